"""What `offpac solve` prints for a model with no choice."""

from typing import TYPE_CHECKING

from offpac.cli.output import note, say, say_frame, say_table
from offpac.cli.waits import working

if TYPE_CHECKING:
    import pandas as pd

    from offpac import MDP

_MOST_STATES, _MOST_SHARES = 16_000, 5_000_000  # a spreadsheet has room for so many columns


def shares_of(mdp: "MDP") -> "pd.DataFrame | None":
    """A cohort's shares, unless it has durations or they are too many to write."""
    from offpac.exact.shares import USUAL_PERIODS, state_shares

    if mdp.duration is not None:
        return None
    if mdp.n_states > _MOST_STATES or mdp.n_states * (mdp.horizon or USUAL_PERIODS) > _MOST_SHARES:
        note("The shares in each state are too many to show. offpac.state_shares gives them.")
        return None
    with working("Following the cohort"):
        return state_shares(mdp)


def say_cohort(
    mdp: "MDP", values: "pd.DataFrame", shares: "pd.DataFrame | None", has_start: bool
) -> None:
    """The first period's rows of `values`, less what concerns a choice, and then the shares."""
    from offpac.report.decision.cohort import fullest, spaced

    first = values.head(mdp.n_states)
    say_frame(first.drop(columns=["period", "best_action", "margin"], errors="ignore"), 20)
    if shares is not None:
        shown = fullest(spaced(shares, 13), 8)
        say("\nThe share in each state at the start of a period:")
        rows = [[period, *map("{:.2%}".format, row)] for period, *row in shown.itertuples()]
        say_table(["period", *map(str, shown.columns)], rows)
    if not has_start and (mdp.start > 0).sum() > 1:
        note("The cohort starts spread over several states. To put it in one, add --start STATE.")
