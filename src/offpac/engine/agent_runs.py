"""The runs of one agent on one problem, with what jobs and `Learner` need of a `Runs`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.agent import Agent
from offpac.algorithms.contract import check_agent, check_names
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, as_table, greedy_policy, read_only
from offpac.engine import agent_memory
from offpac.engine.agent_binding import AgentBinding
from offpac.engine.agent_loop import AGENT_FIELDS, NOWHERE
from offpac.engine.agent_memory import ReadOnlyMemory, first_memory, where
from offpac.engine.kernels import Debug, Kernels, dependencies_of, kernels_for
from offpac.engine.layout import Log, stream_keys
from offpac.engine.sampler import sampling_fields
from offpac.errors import InputError, brief
from offpac.exact.tables import Tables
from offpac.jit.lane_struct import LaneStruct
from offpac.sources.mdp import MDP

STRETCH = 4096  # the steps between calls of `grow`, and between a Learner's searches for NaN
_POSITION = "state", "episode_step", "restart", "diverged_at", "asked"


class AgentRecipe:
    """A prepared agent as it applies to one problem, checked with a trial of its `init`."""

    is_steady = False

    def __init__(self, algorithm: Agent, setting: Setting, debug: Debug = False) -> None:
        check_agent(algorithm)
        self.algorithm, self.setting, self.debug = algorithm, setting, debug
        memory = first_memory(algorithm, setting, np.uint64(0))
        check_names(algorithm, list(memory))
        self.binding = AgentBinding(algorithm, memory, setting.mask.shape[1])
        self.layout = _layout(memory)
        self.starts_finite = [np.isfinite(array).all() for array in memory.values()]
        self.bytes = sum(array.nbytes for array in memory.values()) + 8 * setting.mask.size
        self.shown = max(setting.mask.size, *(array.size for array in memory.values()))
        shaped = [name for name, array in memory.items() if array.shape == setting.mask.shape]
        self.tables = {name for name in shaped if memory[name].dtype.kind != "c"} & {"theta", "q"}
        self.has_values = "q" in self.tables or hasattr(algorithm, "values")


def _layout(memory: Mapping[str, Array]) -> list[tuple[str, str, tuple[int, ...]]]:
    return [(name, array.dtype.name, array.shape) for name, array in memory.items()]


class AgentRuns:
    """One run for each seed. They take their steps one after another, and are their own block."""

    def __init__(
        self,
        recipe: AgentRecipe,
        seeds: Sequence[int],
        theta: ArrayLike | None = None,
        q: ArrayLike | None = None,
    ) -> None:
        self.recipe, self.algorithm, self.seeds = recipe, recipe.algorithm, list(seeds)
        self.size, self.lanes, self.t = len(seeds), slice(0, len(seeds)), 0
        setting = recipe.setting
        self.mask = np.array(setting.mask, order="C")
        self.row_of = np.arange(len(self.mask))
        self.visits = np.zeros((self.size, *self.mask.shape), np.int64)
        self._mu = np.zeros((self.size, self.mask.shape[1]))
        self.struct = LaneStruct(AGENT_FIELDS, self.size, 1)
        fields = stream_keys(seeds) | {"discount": setting.discount, "asked": NOWHERE}
        fields["is_masked"] = not self.mask.all()
        self.struct.fill(self.lanes, fields | (sampling_fields(setting.mdp) if setting.mdp else {}))
        self._allocate(
            [first_memory(self.algorithm, setting, key) for key in self.field("part_key")]
        )
        for name, given in (("theta", theta), ("q", q)):
            if given is not None:
                self._start(name, given)

    def _allocate(self, memories: list[dict[str, Array]]) -> None:
        """Arrays of fixed size go side by side, so that NumPy can search all runs at once."""
        agent = self.algorithm
        if any(_layout(memory) != self.recipe.layout for memory in memories):
            raise InputError(
                f"{where(agent, 'init')} must return the same names, shapes and dtypes every time."
            )
        fixed = [name for name in memories[0] if name not in agent.growing]
        self.tables = {name: np.stack([memory[name] for memory in memories]) for name in fixed}
        self._growing = [{name: memory[name] for name in agent.growing} for memory in memories]

    def _start(self, name: str, given: ArrayLike) -> None:
        if name not in self.recipe.tables or self.tables[name].dtype.kind != "f":
            raise InputError(
                f"{self.algorithm.name!r} has no use for an initial {name}, since its memory has "
                f"no {name} of floats with shape {self.mask.shape}."
            )
        self.tables[name][:] = np.where(self.mask, as_table(name, given, self.mask.shape), 0.0)

    def _memory(self, run: int) -> dict[str, Array]:
        own = self._growing[run]
        names = (name for name, *_ in self.recipe.layout)
        return {name: own[name] if name in own else self.tables[name][run, ...] for name in names}

    @cached_property
    def _kernels(self) -> Kernels:
        binding = self.recipe.binding
        return kernels_for(binding, dependencies_of(binding).digest, 1, self.recipe.debug)

    @cached_property
    def _arguments(self) -> list[tuple[Any, ...]]:
        """Each run's `Own`."""
        mask, settings = read_only(self.mask), tuple(self.recipe.binding.settings)
        return [
            (mask, self.visits[run], self._mu[run], settings, tuple(self._memory(run).values()))
            for run in range(self.size)
        ]

    @cached_property
    def _views(self) -> list[ReadOnlyMemory]:
        return [ReadOnlyMemory(self._memory(run)) for run in range(self.size)]

    def _forget_views(self) -> None:
        for name in ("_arguments", "_views"):
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, object]:
        """A copy must make its own views."""
        made = "_first", "_kernels", "_arguments", "_views"
        return {name: value for name, value in vars(self).items() if name not in made}

    def _on_a_copy(self, run: int) -> tuple[Any, ...]:
        """A run's `Own` for asking a question, which must leave no trace."""
        mask, visits, mu, settings, memory = self._arguments[run]
        return mask, visits, mu.copy(), settings, tuple(array.copy() for array in memory)

    @property
    def block(self) -> Self:
        return self

    @property
    def members(self) -> list[Self]:
        return [self]

    cohorts = members

    @property
    def mdp(self) -> MDP:
        assert self.recipe.setting.mdp is not None
        return self.recipe.setting.mdp

    def field(self, name: str) -> Array:
        """A copy of one of `AgentRun`'s numbers, for each run."""
        return self.struct.read(name, self.lanes)

    def diverged_at(self) -> Array:
        """For each run, the step at which it was seen to have diverged, or 0.

        That is looked into when its policy is asked for, and when its probabilities are invalid.
        """
        return self.field("diverged_at")

    # Taking steps

    def simulate(self, count: int) -> None:
        """Take `count` sampled steps in every run."""
        self.play(count, -1)

    def play(self, count: int, episodes: int) -> int:
        """`simulate`, but a block of one run stops once so many episodes have ended.

        Returns how many did.
        """
        total = 0
        for first, last in self._stretches(count):
            self.t = last - 1
            for run in np.flatnonzero(self.diverged_at() == 0).tolist():
                arguments = run, self._arguments[run], first, last, episodes - total
                try:
                    taken, ended = self._kernels.simulate(self.struct, *arguments)
                except Exception as error:
                    self._blame_nan(run, error)
                    continue
                total += ended
                if total == episodes:
                    self.t = taken
                    return int(total)
                if taken < last - 1:
                    self._stop(run, taken + 1)
        return total

    def replay(self, transitions: Log) -> None:
        """Learn from given transitions. There must be one run."""
        origin = self.t + 1
        for first, last in self._stretches(len(transitions.state)):
            some = Log(*(column[first - origin : last - origin] for column in transitions))
            try:
                self.t = self._kernels.replay(self.struct, self._arguments[0], some, first)
            except Exception as error:
                self.t = self._blame_nan(0, error) - 1
                return None
            if self.t < last - 1:
                return self._stop(0, self.t + 1)
        self._find_nan()

    def act(self, state: int, counter: int, astray: bool) -> tuple[bool, int]:
        """Whether the one run is sound, and an action for it.

        `astray` says that the state is not where the episode has got to. That may be just a
        question, and so is a second state in one step: their answers leave no trace.
        """
        run = self._first
        asked, own = run.asked, self._arguments[0]
        if asked == NOWHERE and not astray:
            self._make_room()
            own = self._arguments[0]
        elif asked != state:
            own = self._on_a_copy(0)
        episode_step = 0 if astray else run.episode_step
        try:
            valid, action = self._kernels.act(
                self.struct, own, self.t + 1, episode_step, state, counter
            )
        except Exception as error:
            self._blame_nan(0, error)
            return False, 0
        if not valid:
            self._stop(0, self.t + 1, own)
        if own is not self._arguments[0]:
            run.asked = asked
        return valid, action

    @cached_property
    def _first(self) -> Any:
        return self.struct[0]

    def observe(self, *transition: float) -> tuple[bool, bool]:
        """`replay` for one transition. Returns whether the run is sound, and wants a restart."""
        if self._first.asked == NOWHERE:
            self._make_room()
        own = self._arguments[0]
        try:
            sound, restart = self._kernels.observe(self.struct, own, self.t + 1, *transition)
        except Exception as error:
            self.t = self._blame_nan(0, error)
            return False, False
        if not sound:
            self._stop(0, self.t + 1)
        self.t += 1
        if self.t % STRETCH == 0:
            self._find_nan()
        return not self._first.diverged_at, restart

    def set_mask(self, state: int, available: Array) -> None:
        """Change which actions a state has."""
        self.mask[state], self._first.is_masked = available, True

    def _stretches(self, count: int) -> Iterator[tuple[int, int]]:
        """The next `count` steps, in ranges for which the growing arrays have room."""
        end = self.t + count
        while self.t < end:
            self._make_room()
            room = STRETCH - self.t % STRETCH if self.algorithm.growing else count
            yield self.t + 1, min(end, self.t + room) + 1

    def _make_room(self) -> None:
        """Call `grow` if it is due. It is so at fixed steps, whatever the pauses."""
        if self.t % STRETCH or not self.algorithm.growing:
            return
        for own, memory in zip(self._growing, self._views, strict=True):
            longer = agent_memory.call(self.algorithm, "grow", memory, STRETCH)
            if not isinstance(longer, Mapping) or not all(
                name in own and _extends(array, own[name]) for name, array in longer.items()
            ):
                raise InputError(
                    f"{where(self.algorithm, 'grow')} must return a dict of arrays that `growing` "
                    f"names, changed only in their first axis, but returned {brief(longer)}."
                )
            if longer:
                own |= {name: np.array(array, order="C") for name, array in longer.items()}
                self._forget_views()

    # Divergence

    def _mark(self, runs: Array, step: int) -> None:
        marks = self.diverged_at()
        self.struct.write("diverged_at", self.lanes, np.where(runs & (marks == 0), step, marks))

    def _find_nan(self) -> None:
        """An infinity may be meant, as the value of an untried action is, but a NaN never is."""
        for table in self.tables.values():
            if table.dtype.kind in "fc" and np.isnan(table).any():
                self._mark(np.isnan(table).reshape(self.size, -1).any(1), max(self.t, 1))

    def _blame_nan(self, run: int, error: Exception) -> int:
        """The step at which a run with NaN in memory failed, as a draw from it does.

        That is noted as its divergence. Any other run's error is raised again.
        """
        step = int(self.visits[run].sum()) + 1
        if not self._has_diverged(run, step, np.zeros(1), self._arguments[run][-1]):
            raise error
        return step

    def _stop(self, run: int, step: int, own: tuple[Any, ...] | None = None) -> None:
        """The probabilities of this step are invalid."""
        _, _, mu, _, memory = own or self._arguments[run]
        state = int(self.field("asked")[run])
        place = f"{where(self.algorithm, 'probabilities')}, at step {step:,} in state {state},"
        if not self._has_diverged(run, step, mu, memory):
            self.struct.write("asked", slice(run, run + 1), NOWHERE)
            raise InputError(f"{place} gave {agent_memory.fault_of_row(mu, self.mask[state])}.")

    def _has_diverged(self, run: int, step: int, chances: Array, memory: Sequence[Array]) -> bool:
        """Whether invalid probabilities follow from a memory that overflowed. If so, note it."""
        lost = any(np.isnan(array).any() for array in memory)
        if not lost and not np.isfinite(chances).all():
            pairs = zip(memory, self.recipe.starts_finite, strict=True)
            lost = any(np.isinf(array).any() for array, was_finite in pairs if was_finite)
        self._mark(lost & (np.arange(self.size) == run), max(step, 1))
        return lost

    # What has been learned

    def _table(self, method: str) -> Array:
        """(runs, S, A): what `policy` or `values` returns. A run that diverged is not asked."""
        table = np.full(self.visits.shape, np.nan)
        for run in np.flatnonzero(self.diverged_at() == 0).tolist():
            table[run] = agent_memory.table_from(
                self.algorithm, method, self._views[run], self.mask.shape
            )
        return table

    def _own_policy(self) -> Array:
        self._find_nan()
        mask = self.recipe.setting.mask
        acts = mask.any(1)
        with np.errstate(all="ignore"):  # the rows of states with no action may hold anything
            policy = self._table("policy")
            invalid = ~agent_memory.valid_rows(policy, mask) & acts
            for run in np.flatnonzero(invalid.any(1) & (self.diverged_at() == 0)).tolist():
                state = int(invalid[run].argmax())
                if not self._has_diverged(run, self.t, policy[run], self._arguments[run][-1]):
                    fault = agent_memory.fault_of_row(policy[run, state], mask[state])
                    raise InputError(
                        f"{where(self.algorithm, 'policy')}, at step {self.t:,} in state {state}, "
                        f"gave {fault}."
                    )
            return np.where(mask, policy / policy.sum(-1, keepdims=True), 0.0)

    def _named(self, name: str) -> Array:
        if name not in self.recipe.tables:
            return np.full(self.visits.shape, np.nan)
        return np.where(self.mask, self.tables[name].astype(float), 0.0)

    @property
    def theta(self) -> Array:
        """(runs, S, A): `memory.theta` if it has that shape, or else NaN."""
        return self._named("theta")

    @property
    def q(self) -> Array:
        """(runs, S, A): the agent's `values`, or NaN if it has none."""
        if hasattr(self.algorithm, "values"):
            return np.where(self.mask, self._table("values"), 0.0)
        return self._named("q")

    def sources(self) -> dict[str, Array]:
        """Copies of the arguments of `policy`."""
        return {"policy": self._own_policy(), "q": self.q}

    def policy(self, own: Array, q: Array, mask: Array | None = None) -> Array:
        """The agent's policy among the actions of a mask. Where it has none, q chooses."""
        if mask is None or not (own * ~mask).any():
            return own
        kept = own * mask
        total = kept.sum(-1, keepdims=True)
        fallback = greedy_policy(np.nan_to_num(q), mask)
        return np.asarray(np.divide(kept, total, out=fallback, where=total > 0))

    def weights(self) -> dict[str, Array]:
        return {}

    def learned(self) -> dict[str, Array]:
        """What a result keeps of each run."""
        memory = {f"memory.{name}": table for name, table in self.tables.items()}
        return {"theta": self.theta, "q": self.q} | memory

    def snapshot(self) -> dict[str, Array]:
        """What a snapshot keeps of each run."""
        memory = {f"memory.{name}": table for name, table in self.tables.items()}
        return ({"q": self.q} if self.recipe.has_values else {}) | memory

    def behavior_policy(self) -> Array:
        """(runs, S, A): the mu that the next step would use in each state."""
        out, acts = np.zeros(self.visits.shape), np.flatnonzero(self.mask.any(1))
        for run in range(self.size):
            own = self._on_a_copy(run)
            self._kernels.tabulate(self.struct, run, own, self.t + 1, acts, out[run])
        return out

    def as_tables(self) -> Tables:
        """What a metric is given. It is good until the runs advance."""
        policy, q = self.sources().values()
        return Tables(
            mdp=self.mdp,
            theta=self.theta,
            q=q,
            policy=policy,
            t=self.t,
            _behavior=self.behavior_policy,
            _visits=read_only(self.visits),
            _has_modes=True,
            _own=lambda: {name: read_only(table) for name, table in self.tables.items()},
        )

    # Saving

    def state(self) -> dict[str, Array]:
        """All that the runs need to carry on, partly as views. Saved files hold these names."""
        arrays = {"t": np.array(self.t), "pair_visits": self.visits, "now.mu": self._mu}
        arrays |= {f"now.{name}": self.field(name) for name in _POSITION}
        arrays |= {f"memory.{name}": table for name, table in self.tables.items()}
        for name in self.algorithm.growing:
            rows = np.array([len(own[name]) for own in self._growing])
            first = self._growing[0][name]
            padded = np.zeros((self.size, rows.max(), *first.shape[1:]), first.dtype)
            for run, own in enumerate(self._growing):
                padded[run, : rows[run]] = own[name]
            arrays |= {f"memory.{name}": padded, f"rows.{name}": rows}
        return arrays

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue from an earlier `state` of the same runs."""
        growing = {f"memory.{name}" for name in self.algorithm.growing}
        for name, array in self.state().items():
            found = saved.get(name)
            if name in growing and found is not None and found.shape[:1] == (self.size,):
                fits = _extends(found[0], array[0])
            else:
                fits = found is not None and (found.shape, found.dtype) == (
                    array.shape,
                    array.dtype,
                )
            if not fits:
                raise InputError(
                    f"The saved state has no array {name!r} of {array.dtype} with shape "
                    f"{array.shape}."
                )
        if not ((saved["now.state"] >= 0) & (saved["now.state"] < len(self.mask))).all():
            raise InputError("The saved state has a state outside its tables.")
        self.t, self.visits[:], self._mu[:] = int(saved["t"]), saved["pair_visits"], saved["now.mu"]
        self.struct.fill(self.lanes, {name: saved[f"now.{name}"] for name in _POSITION})
        for name, table in self.tables.items():
            table[:] = saved[f"memory.{name}"]
        for run, own in enumerate(self._growing):
            own |= {k: saved[f"memory.{k}"][run, : saved[f"rows.{k}"][run]].copy() for k in own}
        self._forget_views()


def _extends(new: object, old: Array) -> bool:
    """Whether `new` is an array that differs from `old` at most in its length."""
    if not isinstance(new, np.ndarray):
        return False
    return (new.ndim, new.shape[1:], new.dtype) == (old.ndim, old.shape[1:], old.dtype)
