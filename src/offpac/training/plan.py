"""A checked description of what to run and what to record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.actors import Frozen
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.protocol import Setting
from offpac.arrays import Array, as_table, checksum
from offpac.errors import InputError, as_count, as_flag, warn
from offpac.exact.linear import chains_of
from offpac.exact.returns import require_finite_returns
from offpac.formats.gym.live import Live
from offpac.mdp.model import MDP
from offpac.numerics.pace import log_spaced
from offpac.numerics.random import as_seeds
from offpac.results.result import Problem, problem_of
from offpac.theory.guarantees import assess
from offpac.theory.metrics import METRICS, Metric, as_metrics, require_measurable

MAX_POINTS = 100_000_000  # seeds * evaluations, times the size of a table if there are snapshots
_INSTANCE_STRIDE = 10**12
_USUAL = {"sampled": (2_000_000, 30), "exact": (20_000, 30), "live": (200_000, 3)}  # steps, seeds


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """`algorithm` is prepared for the problem. `points` are the steps to evaluate at, from 0."""

    algorithm: Algorithm
    seeds: tuple[int, ...]
    points: Array
    theta: Array | None
    q: Array | None
    debug: bool
    pairs: int  # S * A
    slopes: dict[str, float]  # that the theorems guarantee, by metric
    misgiving: str | None  # how it departs from their assumptions
    metrics: dict[str, Metric] = field(default_factory=dict)
    snapshots: bool = False
    instance: int = 0  # its place among pooled problems, each of which has its own random streams

    def stream_seed(self, seed: int) -> int:
        """The seed that gives the run labelled `seed` its random streams and initial tables."""
        return (seed + self.instance * _INSTANCE_STRIDE) % 2**63

    @property
    def steps(self) -> int:
        return int(self.points[-1])

    @property
    def size(self) -> int:
        """How many numbers its result holds."""
        tables = 3 + 2 * len(self.points) * self.snapshots
        return len(self.seeds) * (len(self.points) * (2 + len(self.metrics)) + tables * self.pairs)

    if TYPE_CHECKING:

        @property
        def problem(self) -> Problem: ...

        @property
        def digest(self) -> str: ...

        @property
        def name(self) -> str: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelPlan(Plan):
    mdp: MDP

    @property
    def problem(self) -> Problem:
        return problem_of(self.mdp)

    @property
    def digest(self) -> str:
        return self.mdp._digest

    @property
    def name(self) -> str:
        return self.mdp.name


@dataclass(frozen=True, eq=False, kw_only=True)
class LivePlan(Plan):
    live: Live
    episodes: int  # rollouts of each seed's last policy

    @property
    def problem(self) -> Problem:
        states, actions = self.live.states.labels(), self.live.actions.labels()
        choices = np.ones((len(states), len(actions)), bool)
        known = self.live.name, self.digest, self.live.discount
        return Problem(*known, states, actions, choices, math.nan, math.nan)

    @property
    def digest(self) -> str:
        return checksum(self.live.identity, self.live.discount, self.episodes)

    @property
    def name(self) -> str:
        return self.live.name


def make_plan(
    problem: MDP | Live,
    algorithm: Algorithm | str,
    *,
    steps: Any = None,
    seeds: Any = None,
    eval_every: Any = None,
    eval_at: Any = None,
    eval_log: Any = None,
    metrics: Any = (),
    snapshots: bool = False,
    theta: Any = None,
    q: Any = None,
    episodes: Any = None,
    debug: bool = False,
) -> Plan:
    """Check the arguments of `train`."""
    if isinstance(problem, Live):
        mask = np.ones((problem.states.size, problem.actions.size), bool)
        states, actions = problem.states, problem.actions
        setting = Setting(
            mask, problem.discount, None, _labels=lambda: (states.labels(), actions.labels())
        )
        usual = _USUAL["live"]
    else:
        setting, usual = Setting.of(problem), _USUAL["sampled"]
    prepared = presets.algorithm(algorithm).prepared(setting)
    usual = _USUAL["exact"] if prepared.is_exact else usual
    steps = as_count("steps", usual[0] if steps is None else steps, 0)
    seeds, snapshots = (
        as_seeds(usual[1] if seeds is None else seeds),
        as_flag("snapshots", snapshots),
    )
    keeps_tables = snapshots or setting.mdp is None
    most = MAX_POINTS // len(seeds) // (setting.mask.size if keeps_tables else 1)
    if eval_every is None and eval_at is None and eval_log is None:
        eval_every = _default_interval(setting.mdp, steps, 1000 if prepared.is_exact else 30)
    slopes, misgiving = assess(prepared, setting)
    theta, q = setting._by_label("theta", theta), setting._by_label("q", q)
    common: dict[str, Any] = {
        "algorithm": prepared,
        "seeds": seeds,
        "points": _points(steps, eval_every, eval_at, eval_log, most),
        "theta": None if theta is None else as_table("theta", theta, setting.mask.shape),
        "q": None if q is None else as_table("q", q, setting.mask.shape),
        "debug": debug,
        "pairs": setting.mask.size,
        "slopes": slopes,
        "misgiving": misgiving,
    }
    recorded = as_metrics(metrics)
    if isinstance(problem, Live):
        if recorded or snapshots:
            raise InputError(f"{problem.name} is live, and metrics and snapshots need a model.")
        count = as_count("episodes", 20_000 if episodes is None else episodes, 30)
        return LivePlan(live=problem, episodes=count, **common)
    if episodes is not None:
        raise InputError(f"{problem.name} is evaluated exactly, so it has no use for `episodes`.")
    if problem.discount == 1:
        require_finite_returns(problem)
    if isinstance(prepared.actor, Frozen):  # its return is constant, so record what it learns
        recorded.setdefault("critic_error", METRICS["critic_error"])
    if prepared.is_exact and (q is not None or METRICS["regret"] in recorded.values()):
        raise InputError(f"{prepared.name!r} samples nothing, so it has no regret and no q to set.")
    require_measurable(recorded, prepared)
    for name, metric in recorded.items():
        if metric is not METRICS.get(name):  # a user's function may have a built-in's name
            slopes.pop(name, None)
    return ModelPlan(mdp=problem, metrics=recorded, snapshots=snapshots, **common)


def warn_if_outside_theory(plans: Sequence[Plan]) -> None:
    """One line, however many plans there are."""
    if outside := [plan for plan in plans if plan.misgiving]:
        first, count = outside[0], f"{len(outside):,} of {len(plans):,} cells are like this one: "
        warn(
            count * (len(plans) > 1) + f"{first.algorithm.name!r} on {first.name} is outside the "
            f"paper's theorems. {first.misgiving} See `offpac check`."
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
    spaced = log_spaced(steps, log)
    return np.unique(np.concatenate([np.arange(0, steps, every), chosen, spaced, [steps]])).astype(
        int
    )


def _default_interval(mdp: MDP | None, steps: int, step_ns: float) -> int:
    """1,000 evaluations, or fewer where they would take longer than the learning."""
    if mdp is None:
        return max(1, -(-steps // 10))
    work = chains_of(mdp).work + 30 * mdp.mask.size
    count = next((n for n in (1000, 200, 100, 50, 20) if n * work < max(step_ns * steps, 3e7)), 10)
    return max(1, -(-steps // (count if work < 1e9 else 2)))
