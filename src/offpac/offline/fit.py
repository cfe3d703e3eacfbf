"""`fit`: learn from logged transitions. `make_log`: generate some."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from offpac.algorithms import presets
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe
from offpac.arrays import Array, average, uniform_policy
from offpac.engine.recorder import record
from offpac.errors import InputError, as_count, as_number, warn
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import check_mdp, policy_values
from offpac.exact.returns import optimum_of
from offpac.formats.logs.transitions import counted_model, read_log, start_of
from offpac.formats.sources import call_with_options
from offpac.formats.writers import label_column
from offpac.mdp.builder import MAX_OUTCOMES, as_discount
from offpac.mdp.model import MDP
from offpac.mdp.policies import as_policy
from offpac.numerics.random import as_seed
from offpac.offline.held_out import Estimate, estimate_returns
from offpac.offline.replay import replay_until_settled, require_fit_for_logs
from offpac.training.threads import one_blas_thread

THIN = 10  # a pair with fewer rows is thinly covered


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A policy learned from a log. `mdp` is the counted model, and has the labels.

    `values`, `q` and `expected_return` are the policy's in that model, so they are optimistic.
    `held_out` maps "learned" and "logged" to estimates that are not, and `basis` says what those
    rest on. `visits` counts each pair's rows.
    """

    mdp: MDP
    policy: Array
    values: Array
    q: Array
    visits: Array
    expected_return: float
    held_out: dict[str, Estimate]
    basis: str
    passes: int
    settled: bool
    algorithm: str
    settings: dict[str, Any]

    @property
    def thin(self) -> Array:
        """(S,): the states whose recommended action has fewer than 10 rows in the log."""
        chosen = np.take_along_axis(self.visits, self.policy.argmax(1)[:, None], 1)[:, 0]
        return np.asarray((chosen < THIN) & ~self.mdp.terminal)

    def __repr__(self) -> str:
        returns = "".join(
            f", {name} {e.expected_return:.6g} ± {e.stderr:.2g}"
            for name, e in self.held_out.items()
        )
        return (
            f"<Fit of {self.algorithm} to {self.visits.sum():,} rows of {self.mdp.name}{returns}>"
        )


def fit(
    log: Any,
    algorithm: Algorithm | str = "auto",
    *,
    discount: float | None = None,
    start: Any = None,
    held_out: float = 0.2,
    seed: int = 0,
    **options: Any,
) -> Fit:
    """Learn from a file or a DataFrame of transitions, passing over it until the policy settles.

    The policy uses all the rows, and takes only actions that the log tried in that state.
    `held_out` is the share kept from a second fit, to estimate returns; 0 skips that.
    `options` are those of docs/logs.md, such as `columns`.
    """
    recipe, discount = presets.algorithm(algorithm), as_discount(discount)
    share, seed = as_number("held_out", held_out, 0, 0.9), as_seed(seed)
    transitions = call_with_options(read_log, log, options=options)
    require_fit_for_logs(recipe, transitions)
    mdp = counted_model(transitions, discount, start)
    with one_blas_thread():
        learned = replay_until_settled(transitions, mdp, recipe, seed)
        try:
            estimates, basis = estimate_returns(transitions, mdp, recipe, share, seed)
        except InputError as error:
            estimates, basis = {}, f"There is no held-out estimate. On part of the log: {error}"
        policy = np.where(learned.policy < 1e-12, 0.0, learned.policy)
        values, q = policy_values(mdp, policy)
    result = Fit(
        mdp=mdp,
        policy=policy,
        values=values,
        q=np.where(mdp.mask, q, -np.inf),
        visits=transitions.total(),
        expected_return=float(average(mdp.start, values)),
        held_out=estimates,
        basis=basis + f" Returns start from {start_of(transitions)[1]}." * (start is None),
        passes=learned.passes,
        settled=learned.settled,
        algorithm=recipe.name,
        settings=describe(learned.algorithm),
    )
    _warn_of_doubts(result, learned.shortfall)
    return result


def _warn_of_doubts(result: Fit, shortfall: float) -> None:
    if not result.settled or shortfall > 0.01:
        worst = np.nan_to_num(optimum_of(result.mdp).values - result.values, posinf=np.inf)
        warn(
            f"After {result.passes:,} passes the policy has {'' if result.settled else 'not '}"
            f"settled, {worst.max():.3g} below the counted model's optimum in the state "
            f"{name_states(result.mdp, np.arange(len(worst)) == worst.argmax())}. "
            "offpac.solve(MDP.from_log(...)) gives that optimum's policy."
        )
    if result.thin.any():
        warn(
            f"Thin coverage: in {result.thin.sum():,} of {(~result.mdp.terminal).sum():,} states, "
            f"the recommended action has fewer than {THIN} rows in the log: "
            f"{name_states(result.mdp, result.thin)}."
        )


def make_log(
    mdp: MDP,
    policy: Any = None,
    *,
    steps: float = 100_000,
    time_limit: float | None = None,
    seed: int = 0,
) -> Any:
    """A DataFrame of transitions under an (S, A) policy, by default the uniform one.

    Episodes are truncated after `time_limit` steps.
    """
    check_mdp(mdp)
    table = uniform_policy(mdp.mask) if policy is None else as_policy(policy, mdp.mask, mdp)
    limit = 0 if time_limit is None else as_count("time_limit", time_limit)
    steps = as_count("steps", steps, 1, MAX_OUTCOMES)
    log = record(mdp, table, steps, limit, as_seed(seed))
    begins = np.append(True, (log.terminated | log.truncated)[:-1])
    episode = np.cumsum(begins) - 1
    columns = {
        "episode": episode,
        "time": np.arange(steps) - np.flatnonzero(begins)[episode],
        "state": label_column(mdp.states, log.state),
        "action": label_column(mdp.actions, log.action),
        "reward": log.reward,
        "next_state": label_column(mdp.states, log.next_state),
        "terminated": log.terminated,
        "truncated": log.truncated,
        "behavior_probability": log.mu,
    }
    return pd.DataFrame(columns, copy=False)
