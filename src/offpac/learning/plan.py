"""A checked description of what to run and what to record."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.actors import Frozen
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.protocol import Setting
from offpac.errors import InputError, as_count, as_flag, brief
from offpac.exact.evaluation import check_mdp
from offpac.exact.linear import chains_of
from offpac.exact.returns import require_finite_returns
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array, as_table
from offpac.theory.metrics import METRICS, Metric, as_metrics

MAX_SEEDS = 1_000_000
MAX_POINTS = 100_000_000  # seeds * evaluations, times the size of a table if there are snapshots
DEFAULT_STEPS = 2_000_000
DEFAULT_EXACT_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Plan:
    """`algorithm` is prepared for `mdp`. `points` are the steps to evaluate at, from 0."""

    mdp: MDP
    algorithm: Algorithm
    seeds: tuple[int, ...]
    points: Array
    metrics: dict[str, Metric]
    snapshots: bool = False
    theta: Array | None = None
    q: Array | None = None
    debug: bool = False

    @property
    def steps(self) -> int:
        return int(self.points[-1])


def setting_of(mdp: MDP) -> Setting:
    return Setting(mdp.mask, mdp.discount, mdp.reward_bound, mdp)


def make_plan(
    mdp: MDP,
    algorithm: Algorithm | str,
    *,
    steps: Any = None,
    seeds: Any = 30,
    eval_every: Any = None,
    eval_at: Any = None,
    eval_log: Any = None,
    metrics: Any = (),
    snapshots: bool = False,
    theta: Any = None,
    q: Any = None,
    debug: bool = False,
) -> Plan:
    """Check the arguments of `train`."""
    check_mdp(mdp)
    prepared = presets.algorithm(algorithm).prepared(setting_of(mdp))
    if mdp.discount == 1:
        require_finite_returns(mdp)
    if steps is None:
        steps = DEFAULT_EXACT_STEPS if prepared.is_exact else DEFAULT_STEPS
    steps, seeds = as_count("steps", steps, 0), as_seeds(seeds)
    most = MAX_POINTS // len(seeds) // (mdp.mask.size if snapshots else 1)
    if eval_every is None and eval_at is None and eval_log is None:
        eval_every = _default_interval(mdp, steps, 1000 if prepared.is_exact else 30)
    recorded = as_metrics(metrics)
    if isinstance(prepared.actor, Frozen):  # its return is constant, so record what it learns
        recorded.setdefault("critic_error", METRICS["critic_error"])
    if prepared.is_exact and (q is not None or METRICS["regret"] in recorded.values()):
        raise InputError(f"{prepared.name!r} samples nothing, so it has no regret and no q to set.")
    return Plan(
        mdp=mdp,
        algorithm=prepared,
        seeds=seeds,
        points=_points(steps, eval_every, eval_at, eval_log, most),
        metrics=recorded,
        snapshots=as_flag("snapshots", snapshots),
        theta=None if theta is None else as_table("theta", theta, mdp.mask.shape),
        q=None if q is None else as_table("q", q, mdp.mask.shape),
        debug=debug,
    )


def _points(steps: int, every: Any, listed: Any, log: Any, most: int) -> Array:
    """The first and last step, and all that the three ways of choosing ask for."""
    every = steps + 1 if every is None else as_count("eval_every", every)
    log = 0 if log is None else as_count("eval_log", log, 2)
    chosen = [] if listed is None else [as_count("eval_at", t, 0, steps) for t in np.ravel(listed)]
    if (count := steps // every + log + len(chosen)) > most:
        raise InputError(
            f"That is {count:,} evaluations of each run, past the limit of {most:,} for these "
            "seeds and snapshots. Raise eval_every."
        )
    spaced = np.geomspace(1, max(steps, 1), log).round().clip(max=steps)
    return np.unique(np.concatenate([np.arange(0, steps, every), chosen, spaced, [steps]])).astype(
        int
    )


def as_seeds(seeds: Any) -> tuple[int, ...]:
    """A count n means 0, ..., n - 1."""
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return tuple(range(as_count("seeds", seeds, 1, MAX_SEEDS)))
    listed = tuple(as_count("A seed", s, 0, 2**63 - 1) for s in islice(seeds, MAX_SEEDS + 1))
    if not 0 < len(listed) <= MAX_SEEDS or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be 1 to {MAX_SEEDS:,} distinct numbers, not {brief(seeds)}.")
    return listed


def _default_interval(mdp: MDP, steps: int, step_ns: float) -> int:
    """1,000 evaluations, or fewer where they would take longer than the learning."""
    work = chains_of(mdp).work + 30 * mdp.mask.size
    count = next((n for n in (1000, 200, 100, 50, 20) if n * work < max(step_ns * steps, 3e7)), 10)
    return max(1, -(-steps // (count if work < 1e9 else 2)))
