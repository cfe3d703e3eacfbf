"""`offpac solve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from offpac.cli import arguments as o
from offpac.cli.cohort import say_cohort, shares_of
from offpac.cli.output import note, say, say_frame, say_json
from offpac.cli.waits import working
from offpac.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from offpac import MDP, Solution

_QUICK = 20_000  # outcomes, up to which the page always has the range of discounts


def solve(
    source: o.Source,
    discount: o.Discount = None,
    start: o.Start = None,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="A policy file, `uniform`, or actions as in a,b,b.")
    ] = None,
    column: o.Columns = None,
    option: o.Options = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write policy.csv, values.csv and report.html here."),
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    otherwise: Annotated[
        str | None,
        Option(metavar="FILE", help="The policy, such as `uniform`, for states that yours lacks."),
    ] = None,
    horizon: o.Horizon = None,
    final_values: o.FinalValues = None,
    average: o.Average = False,
    discount_range: Annotated[
        bool, Option("--discount-range", help="Find the discounts at which the policy stays best.")
    ] = False,
) -> None:
    """Find the exact optimum, and compare a policy of yours with it."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.output_files import Outputs
    from offpac.exact.sensitivity import range_of
    from offpac.exact.shares import is_cohort
    from offpac.exact.simple_rules import rule_for
    from offpac.formats.cost_columns import VALUES, with_costs
    from offpac.mdp.fields import with_fields
    from offpac.report.decision.cohort import as_cohort
    from offpac.report.decision.record import FILES, PAGE
    from offpac.report.decision.rendering import files_of
    from offpac.report.decision.summary import in_words, of_solution
    from offpac.rules.stored import RULE, rule_bytes

    mdp = o.load(
        source, discount, start, column, option, o.criterion(horizon, final_values, average)
    )
    given = None if policy is None else o.policy(policy, mdp, column, otherwise)
    if discount_range and mdp.average:
        raise InputError(f"Average {mdp._sense.reward} has no discount to vary.")
    cohort = is_cohort(mdp) and given is None
    shares = shares_of(mdp) if cohort else None
    traces = {} if shares is None else {"shares.csv": shares.reset_index(allow_duplicates=True)}
    if out is not None:
        names = ["policy.csv", "values.csv", RULE, *traces, *FILES]
        if mdp.grid:
            names += ["policy.png", "policy.pdf"]
        sources = [name for name in (source, policy, otherwise, final_values) if name]
        outputs = Outputs(out, names, "solve", checksum(mdp._digest, given), overwrite, sources)
    with working("Solving"):
        best = offpac.solve(mdp)
    with working("Evaluating your policy"):
        yours = None if given is None else offpac.evaluate(mdp, given)
    is_quick = len(mdp.reward) * (mdp.horizon or 1) <= _QUICK and (mdp.horizon or 1) <= 100
    wanted = discount_range or (out is not None and is_quick and not (mdp.average or cohort))
    with working("Trying other discounts"):
        discounts = range_of(mdp, best.policy) if wanted else None
    with working("Looking for a simple rule"):
        rule = None if cohort else rule_for(mdp, best)
        words = rule and in_words(rule, best)
        table, facts = _table(mdp, best, yours), _facts(mdp, best, yours, discounts)
    facts["simple_rule"] = words and words.model_dump()
    spread = None
    if out is not None:
        from offpac.report.decision.spread import lines_of, spread_of

        with working("Simulating episodes"):
            spread = spread_of(mdp, best, yours)
        facts["spread"] = spread.model_dump()
        with working("Writing the results"):
            summary = of_solution(mdp, best, yours, policy or "", discounts)
            summary = summary.model_copy(update={"spread": spread, "simple_rule": words})
            summary = as_cohort(summary, mdp, best, shares) if cohort else summary
            values = with_fields(with_costs(table, VALUES, mdp.from_costs, for_file=True), mdp)
        with outputs.writing({"values.csv": values} | traces | files_of(summary)) as staging:
            _write_policy(mdp, best, staging)
            if rule and rule.is_optimal:
                (staging / RULE).write_bytes(rule_bytes(rule._rule, mdp.horizon))
        what = "The results" if cohort else "The policy and the values"
        note(f"{what} are in {out}. Open {out / PAGE}")
    if json:
        trace = {} if shares is None else {"shares": shares.to_dict("list")}
        with working("Writing the results"):
            say_json(facts | _by_state(mdp, table) | trace)
        return
    _say(mdp, facts, discounts, cohort)
    if rule:
        title = (
            "The best policy in words:" if rule.is_optimal else "A simpler rule, nearly as good:"
        )
        say("\n  ".join([title, *rule.sentences, rule.caveat]).rstrip() + "\n")
    if spread is not None:
        for line in [*lines_of(spread, mdp._sense, cohort), ""]:
            say(line)
    if cohort:
        say_cohort(mdp, with_costs(table, VALUES, mdp.from_costs), shares, start is not None)
    else:
        known = table.dropna(subset="value") if mdp.horizon else table
        say_frame(with_fields(with_costs(known, VALUES, mdp.from_costs), mdp, alone=True), 20)
    if out is None:
        what = "shares" if traces else "policy"
        note(f"Add --out DIR to write the {what}, the values and a page that explains them.")


def _table(mdp: "MDP", best: "Solution", yours: "Solution | None") -> "pd.DataFrame":
    """A row for each state, or for each period and state."""
    import numpy as np
    import pandas as pd

    from offpac.formats.writers import label_column

    periods = mdp.horizon or 1
    rows = periods * mdp.n_states
    choices = np.where(mdp.terminal, -1, best.choices).ravel()
    columns = {
        "period": np.arange(rows) // mdp.n_states + 1 if mdp.horizon else None,
        "state": label_column(mdp.states, np.arange(rows) % mdp.n_states),
        "value": best.values.ravel()[:rows],
        "best_action": np.array([*mdp.actions, ""], object)[choices],
        "policy_value": yours and yours.values.ravel()[:rows],
        "bias": best.bias,
        "margin": np.where(choices < 0, np.nan, best.margin.ravel()),
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})


def _facts(
    mdp: "MDP", best: "Solution", yours: "Solution | None", discounts: tuple[float, float] | None
) -> dict[str, object]:
    facts: dict[str, object] = {
        "expected_return": best.expected_return,
        "error_bound": best.error_bound,
        "discount": mdp.discount,
        "costs_negated": mdp.from_costs,
        "criterion": str(mdp.criterion),
        "start": {mdp.states[s]: float(mdp.start[s]) for s in mdp.start.nonzero()[0]},
    }
    if yours is not None:
        gap = max(0.0, best.expected_return - yours.expected_return)
        facts |= {"policy_return": yours.expected_return, "gap": gap}
    optional = {"horizon": mdp.horizon, "discount_range": discounts}
    return facts | {key: value for key, value in optional.items() if value}


def _by_state(mdp: "MDP", table: "pd.DataFrame") -> dict[str, object]:
    """With a horizon these are the first period's, and `periods` has every period's."""
    names = {"value": "values", "best_action": "policy", "bias": "bias", "margin": "margin"}
    lists = {key: table[name].tolist() for name, key in names.items() if name in table}
    lists["policy"] = [None if action == "" else action for action in lists["policy"]]
    periods = [
        {
            key: dict(zip(mdp.states, own[first : first + mdp.n_states], strict=True))
            for key, own in lists.items()
        }
        for first in range(0, len(table), mdp.n_states)
    ]
    return {**periods[0], **({"periods": periods} if mdp.horizon else {})}


def _say(
    mdp: "MDP", facts: dict[str, Any], discounts: tuple[float, float] | None, cohort: bool
) -> None:
    from offpac.report.decision.rendering import discount_text

    actions, kind = ("no choice", "Expected") if cohort else (f"{mdp.n_actions} actions", "Optimal")
    say(f"{mdp.name}: {mdp.n_states:,} states, {actions}, {mdp._terms}")
    say(f"Start: {mdp._start_text}")
    unit = " a step" if mdp.duration is None else " for each unit of time"
    each = unit if mdp.average else ""
    sense = mdp._sense
    bound = f"{sense.word('values', 'costs')} are within {facts['error_bound']:.1e}"
    optimum = sense.shown(facts["expected_return"])
    say(f"{f'{kind} {sense.total}:':15} {optimum:.10g}{each} ({bound})")
    if "gap" in facts:
        gap = f"{facts['gap']:.4g} {sense.word('below', 'above')} the optimum"
        say(f"Your policy:    {sense.shown(facts['policy_return']):.10g} ({gap})")
    if discounts:
        low, high = discount_text(discounts[0], True), discount_text(discounts[1], False)
        say(f"The policy stays optimal for discounts from {low} to {high}.")
    if mdp.average and mdp.terminated.any():
        verb = sense.word("earns", "costs")
        say(f"An episode that ends {verb} 0 for ever after. It is not started again.")
    say()


def _write_policy(mdp: "MDP", best: "Solution", folder: Path) -> None:
    import pandas as pd

    from offpac.formats.writers import policy_frame, write_csv
    from offpac.mdp.fields import with_fields

    tables = (best.policy * ~mdp.terminal[:, None]).reshape(-1, *mdp.mask.shape)
    frames = {t: policy_frame(mdp.states, mdp.actions, each) for t, each in enumerate(tables, 1)}
    policy = pd.concat(frames, names=["period"]).reset_index(0, drop=not mdp.horizon)
    write_csv(with_fields(policy, mdp), folder / "policy.csv")
    if mdp.grid:
        from offpac.report import policy_map, style

        with style.styled():
            when = " for the first period" if mdp.horizon else ""
            figure, (ax,) = style.panels(1, f"{mdp.name}: an optimal policy{when}")
            values = best.values.reshape(-1, mdp.n_states)[0]
            policy_map.draw_policy(ax, mdp.grid, mdp.moves, tables[0], values, mdp._sense)
            style.save_figure(figure, folder / "policy")
