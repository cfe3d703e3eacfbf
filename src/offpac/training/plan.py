"""A checked description of what to run and what to record."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from offpac.algorithms import presets
from offpac.algorithms.actors import Frozen
from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.behaviors import has_modes
from offpac.algorithms.deep.base import Deep
from offpac.algorithms.deep.libraries import require_libraries
from offpac.algorithms.presets import AnyAlgorithm
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import StateCritic, require_fit_for_tiles
from offpac.algorithms.usage import tables_read
from offpac.arrays import Array, as_table, checksum
from offpac.engine.agent_runs import AgentRecipe
from offpac.engine.kinds import recipe_for
from offpac.engine.recipe import Recipe
from offpac.envs.live import Live
from offpac.errors import InputError, as_count, as_flag, unknown, warn
from offpac.exact.graphs import first_states, has_endings
from offpac.exact.linear import chains_of
from offpac.exact.returns import require_finite_returns, require_gain_to_learn
from offpac.mdp.criterion import AVERAGE, HORIZON, TOTAL
from offpac.mdp.durations import in_equal_steps
from offpac.mdp.model import Prediction, once_per_model
from offpac.mdp.periods import unrolled
from offpac.metrics.catalog import (
    METRICS,
    Metric,
    as_metrics,
    require_averageable,
    require_measurable,
    require_no_values,
)
from offpac.numerics.pace import log_spaced
from offpac.numerics.random import as_seeds
from offpac.results.plain_result import STEPS_TAKEN, Problem, problem_of
from offpac.results.pools import stream_seed
from offpac.sources.mdp import MDP
from offpac.store.manifest import Machine, environment
from offpac.theory.guarantees import assess
from offpac.training.settings import RunSettings

if TYPE_CHECKING:
    from offpac.networks.recipe import NetworkRecipe

Kind = Literal["sampled", "agent", "networks", "exact", "live", "tiled"]  # of job

MAX_POINTS = 100_000_000  # seeds * evaluations, times the size of a table if there are snapshots
_USUAL = {"sampled": (2_000_000, 30), "exact": (20_000, 30), "live": (200_000, 3)}  # steps, seeds
_USUAL["networks"] = 100_000, 8
_MOST_NETWORK_STEPS = 10**9  # they are counted in 32 bits
_USUAL_EPISODES = 1000
_COUNTS = 1000, 200, 100, 50, 20  # of evaluations
_EPISODE_STEPS = 100  # a guess at an episode's length, for estimates of time


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan(ABC):
    """`algorithm` is prepared for the problem. It is evaluated at `points` on its `clock`."""

    mdp: MDP | None  # None if it is live
    algorithm: AnyAlgorithm
    seeds: tuple[int, ...]
    points: Array
    clock: str = "steps"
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
        return stream_seed(self.instance, seed)

    @property
    def steps(self) -> int:
        """The length of a run, on its clock."""
        return int(self.points[-1])

    @property
    def by_episodes(self) -> bool:
        return self.clock == "episodes"

    @property
    def recorded(self) -> list[str]:
        """The names of its metrics, and by episodes that of its count of steps."""
        return [*self.metrics, *([STEPS_TAKEN] if self.by_episodes else [])]

    @property
    def likely_steps(self) -> int:
        """The transitions of a run, which by episodes can only be guessed."""
        return self.steps * (_EPISODE_STEPS if self.by_episodes else 1)

    @property
    def size(self) -> int:
        """How many numbers its result holds."""
        tables = 3 + (2 * len(self.points) if self.snapshots else 0)
        return len(self.seeds) * (len(self.points) * (2 + len(self.recorded)) + tables * self.pairs)

    @property
    def runs_python(self) -> bool:
        """Whether each step runs Python, which more threads would only slow down."""
        return self.debug or self.mdp is None

    @property
    def modules(self) -> frozenset[str]:
        """The user's own modules that its problem needs."""
        return frozenset()

    @property
    def machine(self) -> Machine:
        """What the bits of its runs depend on, if they are computed here."""
        return environment()

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @property
    @abstractmethod
    def problem(self) -> Problem: ...

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @property
    @abstractmethod
    def name(self) -> str: ...


class Member(NamedTuple):
    """Some of a plan's seeds, as part of a block."""

    plan: Plan
    seeds: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelPlan(Plan):
    mdp: MDP

    @cached_property
    def recipe(self) -> Recipe:
        assert isinstance(self.algorithm, Algorithm)
        used = tables_read(self.metrics.values(), ("visits", "behavior_distribution"))
        counts = "visits" in used or ("behavior_distribution" in used and has_modes(self.algorithm))
        return Recipe(self.algorithm, Setting.of(self.mdp), self.debug, counts)

    @property
    def kind(self) -> Kind:
        return "exact" if self.algorithm.is_exact else "sampled"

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
class AgentPlan(ModelPlan):
    algorithm: Agent

    @cached_property
    def agent_recipe(self) -> AgentRecipe:
        return AgentRecipe(self.algorithm, Setting.of(self.mdp), self.debug)

    @property
    def kind(self) -> Kind:
        return "agent"


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkPlan(ModelPlan):
    algorithm: Deep

    @cached_property
    def network_recipe(self) -> "NetworkRecipe":
        require_libraries(self.algorithm.name)
        from offpac.networks.recipe import NetworkRecipe

        return NetworkRecipe(self.algorithm, self.mdp, self.steps)

    @property
    def kind(self) -> Kind:
        return "networks"

    @property
    def machine(self) -> Machine:
        from offpac.networks.runs import device_name

        versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "optax")}
        versions["JAX's device"] = device_name()
        return environment() | {"versions": environment()["versions"] | versions}


@dataclass(frozen=True, eq=False, kw_only=True)
class LivePlan(Plan):
    live: Live
    episodes: int  # rollouts of each seed's last policy
    mdp: None = None

    @property
    def kind(self) -> Kind:
        return "tiled" if self.live.box else "live"

    @property
    def modules(self) -> frozenset[str]:
        return self.live.modules

    @property
    def problem(self) -> Problem:
        states = self.live.states.labels() if self.live.states else ()
        actions = self.live.actions.labels()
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
    problem: MDP | Live, algorithm: AnyAlgorithm | str, run: RunSettings, debug: bool = False
) -> Plan:
    """Check the settings against the problem and the algorithm, and fill in the defaults."""
    if isinstance(problem, MDP):
        problem = _learnable(problem)
    algorithm = presets.algorithm(algorithm)
    usual = _USUAL["exact" if algorithm.is_exact else "sampled"]
    usual = _USUAL["networks"] if isinstance(algorithm, Deep) else usual
    usual = _USUAL["live"] if isinstance(problem, Live) else usual
    clock = _clock(run, problem, algorithm)
    by_episodes = clock == "episodes"
    length = _USUAL_EPISODES if by_episodes else usual[0]
    steps = as_count("steps", length if run.steps is None else run.steps, 0)
    if isinstance(problem, Live):
        if problem.box and algorithm == presets.algorithm("auto"):
            algorithm = presets.algorithm("auto-tiles")
        setting = _live_setting(problem, algorithm, None if by_episodes else steps)
    else:
        setting = Setting.of(problem)
    prepared = algorithm.prepared(setting)
    seeds = as_seeds(usual[1] if run.seeds is None else run.seeds)
    snapshots = as_flag("snapshots", run.snapshots)
    kept = setting.mask.size
    if (snapshots or setting._box) and not isinstance(prepared, Deep):
        kept = recipe_for(prepared, setting).shown
    most = MAX_POINTS // len(seeds) // (kept if snapshots else 1)
    if setting.mdp is None:  # a run keeps each evaluation's tables until it has rolled them out
        most = min(most, MAX_POINTS // kept)
    if run.eval_every is None and run.eval_at is None and run.eval_log is None:
        step_ns = 1000 if prepared.is_exact else 30 * (_EPISODE_STEPS if by_episodes else 1)
        step_ns, counts = (5000, _COUNTS[2:]) if isinstance(prepared, Deep) else (step_ns, _COUNTS)
        run = replace(run, eval_every=_default_interval(setting.mdp, steps, step_ns, counts))
    slopes, misgiving = assess(prepared, setting) if isinstance(prepared, Algorithm) else ({}, None)
    theta, q = setting._by_label("theta", run.theta), setting._by_label("q", run.q)
    common: dict[str, Any] = {
        "algorithm": prepared,
        "seeds": seeds,
        "points": _points(steps, run, most),
        "clock": clock,
        "theta": None if theta is None else as_table("theta", theta, setting.mask.shape),
        "q": None if q is None else as_table("q", q, setting.mask.shape),
        "debug": debug,
        "pairs": setting.mask.size,
        "slopes": {} if by_episodes else slopes,  # the rates are in steps
        "misgiving": misgiving,
    }
    recorded = as_metrics(run.metrics, ("clock", STEPS_TAKEN) if by_episodes else ())
    if isinstance(problem, Live):
        if recorded or snapshots:
            raise InputError(f"{problem.name} is live, and metrics and snapshots need a model.")
        if problem.box and isinstance(prepared, Algorithm):
            require_fit_for_tiles(prepared)
        episodes = 1000 if problem.box else 20_000
        count = as_count("episodes", episodes if run.episodes is None else run.episodes, 30)
        return LivePlan(live=problem, episodes=count, **common)
    if run.episodes is not None:
        raise InputError(f"{problem.name} is evaluated exactly, so it has no use for `episodes`.")
    if problem.criterion is TOTAL:
        require_finite_returns(problem)
    if problem.criterion is AVERAGE:
        require_averageable(recorded, problem)
    if isinstance(prepared, Deep):
        recorded.setdefault("critic_error", METRICS["critic_error"])
        return _checked(NetworkPlan(mdp=problem, metrics=recorded, snapshots=snapshots, **common))
    if isinstance(prepared, Agent):
        plan = AgentPlan(mdp=problem, metrics=recorded, snapshots=snapshots, **common)
        if not plan.agent_recipe.has_values:
            require_no_values(recorded, prepared.name)
        return plan
    if isinstance(prepared.actor, Frozen):  # its return is constant, so record what it learns
        name = "value_error" if isinstance(prepared.critic, StateCritic) else "critic_error"
        recorded.setdefault(name, METRICS[name])
    if prepared.is_exact and (q is not None or METRICS["regret"] in recorded.values()):
        raise InputError(f"{prepared.name!r} samples nothing, so it has no regret and no q to set.")
    require_measurable(recorded, prepared)
    for name, metric in recorded.items():
        if metric is not METRICS.get(name):  # a user's function may have a built-in's name
            slopes.pop(name, None)
    return ModelPlan(mdp=problem, metrics=recorded, snapshots=snapshots, **common)


def _checked(plan: NetworkPlan) -> NetworkPlan:
    name, mdp = plan.network_recipe.algorithm.name, plan.mdp  # making that checks the settings
    if plan.theta is not None or plan.q is not None:
        raise InputError(f"{name!r} has networks, so it has no table theta or q to set.")
    if plan.by_episodes:
        raise InputError(f'{name!r} runs several episodes at once. Use clock="steps".')
    first_states(mdp)  # which refuses a model with none
    as_count("With networks, steps", plan.steps, 0, _MOST_NETWORK_STEPS)
    return plan


def _clock(run: RunSettings, problem: MDP | Live, algorithm: AnyAlgorithm) -> str:
    if run.clock in (None, "steps"):
        return "steps"
    if run.clock != "episodes":
        raise unknown("clock", run.clock, ("steps", "episodes"))
    if algorithm.is_exact:
        raise InputError(
            f'{algorithm.name!r} samples nothing, so it has no episodes. Use clock="steps".'
        )
    if isinstance(problem, MDP) and not has_endings(problem):
        raise InputError(
            f"The episodes of {problem.name} never end, so they cannot be counted. Give it a "
            'horizon, as in load_mdp(..., horizon=20) or --horizon 20, or use clock="steps".'
        )
    return "episodes"


def _learnable(mdp: MDP) -> MDP:
    mdp = in_equal_steps(mdp)
    if mdp.criterion is AVERAGE:
        require_gain_to_learn(mdp)
    return _over_periods(mdp) if mdp.criterion is HORIZON else mdp


@once_per_model
def _over_periods(mdp: MDP) -> MDP:
    """The unrolled model, in which each period has its own copy of the problem's features."""
    if mdp.prediction is None:
        return MDP._of(unrolled(mdp))
    (features, *others), periods = mdp.prediction, mdp.horizon or 0
    apart = sparse.kron(sparse.eye_array(periods), features, format="csr")
    repeated = (None if table is None else np.concatenate([table] * periods) for table in others)
    return MDP._of(replace(unrolled(mdp), prediction=Prediction(apart, *repeated)))


def _live_setting(problem: Live, algorithm: AnyAlgorithm, steps: int | None) -> Setting:
    replay = algorithm.replay if isinstance(algorithm, Algorithm) else None
    # A continuous problem's states are slots for its latest observations, at most two a step.
    kept = replay.capacity if replay else 0
    slots = 4 + 2 * (kept if steps is None else min(kept, steps))
    states, actions = problem.states, problem.actions
    mask = np.ones((states.size if states else slots, actions.size), bool)

    def labels() -> tuple[Sequence[object], Sequence[object]]:
        return states.labels() if states else range(slots), actions.labels()

    return Setting(mask, problem.discount, None, _labels=labels, _box=problem.box)


def _points(steps: int, run: RunSettings, most: int) -> Array:
    """The first and last step, and all that the three ways of choosing ask for."""
    every = steps + 1 if run.eval_every is None else as_count("eval_every", run.eval_every)
    log = 0 if run.eval_log is None else as_count("eval_log", run.eval_log, 2)
    listed = () if run.eval_at is None else np.ravel(run.eval_at)
    chosen = [as_count("eval_at", t, 0, steps) for t in listed]
    count = steps // every + log + len(chosen)
    if count > most:
        raise InputError(
            f"That is {count:,} evaluations of each run, past the limit of {most:,} for these "
            "seeds and snapshots. Raise eval_every."
        )
    points = np.concatenate([np.arange(0, steps, every), chosen, log_spaced(steps, log), [steps]])
    return np.unique(points).astype(int)


def _default_interval(mdp: MDP | None, steps: int, step_ns: float, counts: Sequence[int]) -> int:
    """For the first count of evaluations that would not take longer than the learning."""
    if mdp is None:
        return max(1, -(-steps // 10))
    work = chains_of(mdp).work + 30 * mdp.mask.size
    count = next((n for n in counts if n * work < max(step_ns * steps, 3e7)), 10)
    return max(1, -(-steps // (count if work < 1e9 else 2)))


def warn_if_outside_theory(plans: Sequence[Plan]) -> None:
    """One line, however many plans there are."""
    outside = [plan for plan in plans if plan.misgiving]
    if not outside:
        return
    first = outside[0]
    message = (
        f"{first.algorithm.name!r} on {first.name} is outside the paper's theorems. "
        f"{first.misgiving} See `offpac check`."
    )
    if len(plans) > 1:
        message = f"{len(outside):,} of {len(plans):,} cells are like this one: {message}"
    warn(message)
