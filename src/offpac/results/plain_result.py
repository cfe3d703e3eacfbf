"""The runs of one algorithm on one problem, as plain data."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError, as_count, brief, unknown
from offpac.exact.returns import optimum_of, returns_and_gaps
from offpac.mdp.model import once_per_model
from offpac.mdp.sense import Sense
from offpac.results.acting import allowed_by, masked_policy, place_among, tiled_policy
from offpac.sources.mdp import MDP
from offpac.store.manifest import Machine, environment
from offpac.theory.rates import Rate, fit_rate

STEPS_TAKEN = "steps_taken"  # the series in which runs by episodes count their steps
RETURNS = "expected_return", "episode_return"  # the series that a person may read as costs


@dataclass(frozen=True, eq=False)
class Problem:
    """What results keep of a model. `choices` (S, A) marks the actions of non-terminal states."""

    name: str
    digest: str
    discount: float
    states: tuple[Hashable, ...]
    actions: tuple[Hashable, ...]
    choices: Array
    optimal_return: float
    uniform_return: float
    from_costs: bool = False
    grid: tuple[str, ...] | None = None
    moves: str = ""
    average: bool = False  # whether returns are rewards for each step


class Judged(Protocol):
    """A problem, or something on one, that knows what its returns are."""

    @property
    def average(self) -> bool: ...

    @property
    def from_costs(self) -> bool: ...


def sense_of(problem: Judged, metric: str = "expected_return") -> Sense:
    """How a person reads a metric. Gaps, scores and errors are the same with costs."""
    return Sense(problem.from_costs and metric in RETURNS)


@once_per_model
def problem_of(mdp: MDP) -> Problem:
    return Problem(
        name=mdp.name,
        digest=mdp._digest,
        discount=mdp.discount,
        states=mdp.states,
        actions=mdp.actions,
        choices=mdp.mask & ~mdp.terminal[:, None],
        optimal_return=optimum_of(mdp).expected_return,
        uniform_return=float(returns_and_gaps(mdp, uniform_policy(mdp.mask))[0]),
        from_costs=mdp.from_costs,
        grid=mdp.grid,
        moves=mdp.moves,
        average=mdp.average,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlainResult:
    """A `Result` that can neither save nor draw itself. The fields are described there."""

    problem: Problem
    algorithm: str
    settings: dict[str, Any]
    seeds: tuple[int, ...]
    steps: Array
    series: dict[str, Array]
    policies: Array
    theta: Array
    q: Array
    values: Array
    diverged: dict[int, int]
    clock: str = "steps"
    snapshots: dict[str, Array] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    memory: dict[str, Array] = field(default_factory=dict)
    swept: dict[str, Any] = field(default_factory=dict)
    guaranteed_slopes: dict[str, float] = field(default_factory=dict)
    needs_mask: bool = False
    _machines: list[Machine] = field(default_factory=lambda: [environment()])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each seed and step, with a column for each of `series`."""
        index = {
            "seed": np.repeat(self.seeds, len(self.steps)),
            "step": np.tile(self.steps, len(self.seeds)),
        }
        return pd.DataFrame(index | {name: values.ravel() for name, values in self.series.items()})

    @property
    def labels(self) -> dict[str, Any]:
        """What tells this cell from the others of an experiment."""
        clock = {} if self.clock == "steps" else {"clock": self.clock}
        return {"mdp": self.problem.name, "algorithm": self.algorithm} | clock | self.swept

    @property
    def optimal_return(self) -> float:
        """The best return that any policy has, or NaN in a live environment."""
        return self.problem.optimal_return

    @property
    def final_returns(self) -> Array:
        """Each seed's last return."""
        return self.series["expected_return"][:, -1]

    @property
    def final_return(self) -> float:
        """The mean of `final_returns`."""
        return float(self.final_returns.mean())

    @property
    def episode_return(self) -> float:
        """In a live environment, the mean undiscounted return of the last policies' rollouts.

        It is NaN for a model, and where rollouts stopped before their episodes did.
        """
        returns = self.series.get("episode_return") if self.is_live else None
        return math.nan if returns is None else float(returns[:, -1].mean())

    @property
    def median_run(self) -> int:
        """The row of the run with the middle final return, among those that did not diverge."""
        healthy = int((~np.isnan(self.final_returns)).sum())
        return int(np.argsort(self.final_returns, kind="stable")[healthy // 2])

    @property
    def is_live(self) -> bool:
        """Whether returns are estimates from rollouts, with their errors in `return_stderr`."""
        return "return_stderr" in self.series

    @property
    def stderr(self) -> float:
        """The standard error of `final_return`. One seed has none, but for that of its rollouts."""
        across = standard_error(self.final_returns)
        if not self.is_live:
            return float(across)
        rollouts = self.series["return_stderr"][:, -1]
        return float(np.fmax(across, np.sqrt((rollouts**2).sum()) / len(rollouts)))

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% t interval for `final_return`."""
        factor = special.stdtrit(len(self.seeds) - 1, 0.975) if len(self.seeds) > 1 else 1.96
        reach = float(factor * self.stderr)
        return self.final_return - reach, self.final_return + reach

    def act(
        self,
        observation: object,
        run: int | None = None,
        rng: np.random.Generator | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Hashable:
        """An action of the learned policy.

        Parameters
        ----------
        observation : object
            A state's label, or an observation of the environment, as its wrappers gave them.
        run : int, optional
            The row of the run to ask. By default `median_run`.
        rng : numpy.random.Generator, optional
            If given, the action is drawn from the policy. Otherwise it is the likeliest.
        mask : array of bool, optional
            Which actions are allowed this time, if the observation does not settle that. It must
            be given if the result `needs_mask`.

        Returns
        -------
        label
            One of `problem.actions`, which for a `Discrete` space is what `env.step` takes.

        Examples
        --------
        >>> import offpac
        >>> offpac.train("chain:3", "exact-natural", steps=500, seeds=1).act(0)
        1
        """
        run = self.median_run if run is None else as_count("run", run, 0, len(self.seeds) - 1)
        if self.seeds[run] in self.diverged:
            raise InputError(f"The run with seed {self.seeds[run]} diverged, so it has no policy.")
        if mask is None and self.needs_mask:
            raise InputError(
                f"{self.problem.name} has an action mask that the policy cannot tell from the "
                "observation. Give the current one, as in act(observation, mask=mask)."
            )
        allowed = allowed_by(mask, len(self.problem.actions))
        if self.problem.states:
            state = place_among(self.problem.states, observation)
            chances = masked_policy(self.policies[run, state], self.q[run, state], allowed)
        else:
            weights = {role: table[run] for role, table in self.weights.items()}
            chances = tiled_policy(self.settings, weights, observation, allowed)
        if not chances.any():
            raise InputError(f"The state {brief(observation)} has no action.")
        index = chances.argmax() if rng is None else rng.choice(len(chances), p=chances)
        actions = self.problem.actions
        own: Sequence[Hashable] = getattr(actions, "given", None) or actions  # a function's own
        return own[int(index)]

    def rate(self, metric: str = "gap", since: float | None = None) -> Rate:
        """The slope of log(mean metric) against log(t + offset), with a 95% interval over seeds.

        The offset is that of the critic's step size for its error, and otherwise the actor's.

        Parameters
        ----------
        metric : str
            One of `series`.
        since : int, optional
            The first step to use. The default leaves out the first tenth of the run.

        Returns
        -------
        Rate
            The `slope`, its `interval`, and the slope that the paper `guaranteed`, if any.

        Examples
        --------
        >>> import offpac
        >>> result = offpac.train("chain:4", "kl", steps=200_000, seeds=3, eval_log=20)
        >>> result.rate("gap").slope < 0
        True
        """
        if metric not in self.series:
            raise unknown("recorded metric", metric, self.series)
        roles = ("critic", "actor") if metric == "critic_error" else ("actor", "critic")
        offsets = (
            self.settings.get(f"{role}.step_size.offset", 0.0)
            for role in roles
            if self.settings.get(f"{role}.step_size.clock") == self.clock
        )
        promised = self.guaranteed_slopes.get(metric)
        return fit_rate(self.steps, self.series[metric], next(offsets, 0.0), since, promised)

    def __repr__(self) -> str:
        trouble = f", {len(self.diverged)} diverged" if self.diverged else ""
        sense = sense_of(self.problem)
        beside = f"optimum {sense.shown(self.optimal_return):.6g}"
        if self.is_live:
            beside = "95% interval {:.4g} to {:.4g}".format(*sense.ends(*self.interval))
        return (
            f"<Result of {self.algorithm} on {self.problem.name}: {sense.total} "
            f"{sense.shown(self.final_return):.6g} ({beside}), {len(self.seeds)} seeds{trouble}>"
        )


def shared_clock(cells: Iterable[PlainResult]) -> str:
    """The clock of results that are to be set side by side."""
    names = {cell.clock: cell.algorithm for cell in cells}
    if len(names) > 1:
        raise InputError(
            f"These results cannot be set side by side: {brief(names['steps'])} counts steps, and "
            f"{brief(names['episodes'])} counts episodes. Train them with the same `clock`."
        )
    return next(iter(names), "steps")


def standard_error(values: Array) -> Array:
    """Of the mean over the first axis."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(values.std(0, ddof=1) / np.sqrt(len(values)))
