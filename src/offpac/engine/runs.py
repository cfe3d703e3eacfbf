"""The runs of one algorithm on one problem, with their whole state as named arrays."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.aggregation import require_shared
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import StateCritic
from offpac.algorithms.usage import usage_of
from offpac.arrays import Array, as_table, softmax
from offpac.engine.block import Block
from offpac.engine.initial import initial_table, weights_for
from offpac.engine.kernels import Debug
from offpac.engine.layout import Log
from offpac.engine.memory import BUFFER
from offpac.engine.recipe import Recipe
from offpac.errors import InputError
from offpac.exact.tables import Tables
from offpac.sources.mdp import MDP

OVERFLOWING = 1e150  # a table with an entry past this is on its way to infinity: squares overflow
_SOFTMAXES = "pi", "log_pi", "tempered"
_COUNTS = "pair_visits", "state_visits"
# The fields that a saved state holds, by their names there. Random streams follow from the seed.
_POSITION = {
    f"now.{name}": name
    for name in (
        *("state", "episode_step", "begun", "restart", "holding", "held_step_size", "diverged_at"),
    )
} | {
    f"held.{name}": f"held_{name}"
    for name in ("state", "action", "reward", "next_state", "mu", "rho", "episode_step")
}


class Runs:
    """One run of a recipe for each seed.

    They form a block of their own, unless they are first made members of a larger one.
    """

    lanes: slice  # their places in the block
    first_tables: "Tables | None" = None  # kept if the policies never change

    def __init__(
        self,
        recipe: Recipe,
        seeds: Sequence[int],
        theta: ArrayLike | None = None,
        q: ArrayLike | None = None,
    ) -> None:
        self.seeds, self.mask = list(seeds), np.array(recipe.setting.mask, order="C")
        self.algorithm = algorithm = recipe.algorithm
        self.row_of, self._grouped = recipe.row_of, recipe.grouped
        self._homes = recipe.first if recipe.grouped else slice(None)  # they hold rows of theta
        self._allocate(recipe)

        own = algorithm.actor.initial_theta()
        if own is not None and theta is not None:
            raise InputError("The actor sets its own initial theta, so theta= cannot be given too.")
        self._start("actor", "theta", theta if own is None else own)
        self._start("critic", "q", q)
        critic = algorithm.critic
        if critic and (q is not None or critic.initial_weights is not None):
            critic._start_from_given(self._critics_tables())

    def _critics_tables(self) -> dict[str, Array]:
        own = [name for name in self.tables if name.startswith("critic.")]
        return {name.removeprefix("critic."): self.tables[name] for name in own}

    @staticmethod
    def of(
        algorithm: Algorithm,
        setting: Setting,
        seeds: Sequence[int],
        theta: ArrayLike | None = None,
        q: ArrayLike | None = None,
        debug: Debug = False,
    ) -> "Runs":
        """For an algorithm that has yet to be prepared."""
        return Runs(Recipe(algorithm.prepared(setting), setting, debug), seeds, theta, q)

    def _allocate(self, recipe: Recipe) -> None:
        (n_states, _), count = self.mask.shape, len(self.seeds)
        self.recipe, self.binding = recipe, recipe.binding
        self.records = self.binding.record.allocate(count, n_states)
        if recipe.masked:
            self._rows("mask")[:] = self.mask
        self.tables = {
            name: np.zeros((count, *memory.shape(n_states)), memory.dtype)
            for name, memory in self.binding.tables.items()
        }
        for name, memory in self.binding.tables.items():
            if memory.fill:  # untouched zeros take no memory
                self.tables[name][:] = memory.fill

    def moved(self, records: Array, tables: Mapping[str, Array], lanes: slice) -> "Runs":
        """Make these runs the given lanes of a block's arrays."""
        self.records, self.lanes = records[lanes], lanes
        self.tables = {name: table[lanes] for name, table in tables.items()}
        return self

    def _start(self, role: str, name: str, given: ArrayLike | None) -> None:
        """Set the actor's "theta" or the critic's "q"."""
        part, features = getattr(self.algorithm, role), self.recipe.features.get(role)
        scale = getattr(part, "init_scale", 0.0)
        if features is None:
            start = initial_table(name, given, scale, self.seeds, self.mask.shape)
            start[:, ~self.mask] = 0.0
            if role == "critic":
                self.q_table[:] = start
                return
            if self._grouped and given is not None:
                require_shared("initial theta", start[0], self.row_of, self.recipe.first)
            self._put_logits(self._homes, start[:, self._homes])
            return
        weights = self._weights(role)
        own = part.initial_weights if role == "critic" else None
        if given is not None:
            table = as_table(name, given, self.mask.shape)
            table = table * self.mask if features.actions else table
            weights[:] = weights_for(name, table, features, weights.shape[2])
        elif own is not None:
            shape = weights.shape[1 : 3 if np.ndim(own) == 2 else 2]
            weights[:] = as_table("critic.initial_weights", own, shape).reshape(features.size, -1)
        else:
            weights[:] = initial_table(name, None, scale, self.seeds, weights.shape[1:])

    def _weights(self, role: str) -> Array:
        """A view of shape (runs, d, columns)."""
        flat = self.tables[f"{role}.weights"]
        return flat.reshape(len(flat), self.recipe.features[role].size, -1)

    def _from_weights(self, role: str) -> Array:
        with np.errstate(all="ignore"):  # diverged runs hold NaN
            return np.where(self.mask, self.recipe.features[role].times(self._weights(role)), 0.0)

    def _keeps(self, name: str) -> bool:
        return bool(getattr(self.binding.record, name) >= 0)

    def _rows(self, name: str) -> Array:
        """A view of one table in the records: (runs, S, A), or (runs, S) for state visits."""
        start = getattr(self.binding.record, name)
        if name == "state_visits":
            return self.records[..., start]
        return self.records[..., start : start + self.mask.shape[1]]

    def _put_logits(self, homes: slice | Array, theta: Array) -> None:
        """Write some rows of theta, and their softmaxes."""
        self._rows("theta")[:, homes] = theta
        self._rows("pi")[:, homes], log_pi = softmax(theta, self.mask[homes])
        if self._keeps("log_pi"):
            self._rows("log_pi")[:, homes] = log_pi
        if self._keeps("tempered"):
            self._rows("tempered")[:, homes] = softmax(self.recipe.heat * theta, self.mask[homes])[
                0
            ]

    @functools.cached_property
    def block(self) -> Block:
        return Block([self])

    @property
    def t(self) -> int:
        """The steps that have been taken."""
        return self.block.t

    @property
    def mdp(self) -> MDP:
        assert self.recipe.setting.mdp is not None
        return self.recipe.setting.mdp

    def field(self, name: str) -> Array:
        """A copy of one of `Run`'s numbers, for each run."""
        return self.block.struct.read(name, self.lanes)

    @property
    def theta(self) -> Array:
        """(runs, S, A): the logits of each state. It may be a view, so copy it to keep it."""
        if not self._keeps("theta"):
            return self._from_weights("actor")
        theta = self._rows("theta")
        return theta[:, self._homes][:, self.row_of] if self._grouped else theta

    def softmax_policy(self) -> Array:
        """(runs, S, A): a copy of the softmax of theta, which is the loop's own if it keeps one."""
        if self._keeps("theta") and not self._grouped:
            return self._rows("pi").copy()
        return np.ascontiguousarray(softmax(self.theta, self.mask)[0])

    @property
    def q_table(self) -> Array:
        """(runs, S, A): a view of the table that the loop reads, for a critic with no features."""
        return self._rows("q")

    @property
    def q(self) -> Array:
        """(runs, S, A): the critic's values. It may be a view, so copy it to keep it.

        A critic of state values has v(s) for each action.
        """
        q = self.q_table if self._keeps("q") else self._from_weights("critic")
        critic = self.algorithm.critic
        reported = critic._reported(q, self._critics_tables()) if critic else q
        return q if reported is q else np.where(self.mask, reported, 0.0)

    @property
    def visits(self) -> Array | None:
        """(runs, S, A): how often each pair was sampled, if that is counted."""
        return self._rows("pair_visits").astype(np.int64) if self._keeps("pair_visits") else None

    def weights(self) -> dict[str, Array]:
        """Views, by role: (runs, d) for state values or features of pairs, else (runs, d, A)."""
        single = {role for role, features in self.recipe.features.items() if features.actions}
        if isinstance(self.algorithm.critic, StateCritic):
            single.add("critic")
        return {
            role: self.tables[f"{role}.weights"] if role in single else self._weights(role)
            for role in self.recipe.features
        }

    def visible_tables(self) -> dict[str, Array]:
        """Views of the weights and of the parts' own tables, by their dotted names."""
        shown = [name for name, memory in self.binding.tables.items() if not memory.hidden]
        weights = {f"{role}.weights": table for role, table in self.weights().items()}
        return {name: self.tables[name] for name in shown} | weights

    def learned(self) -> dict[str, Array]:
        """What a result keeps of each run."""
        weights = {f"weights.{role}": table for role, table in self.weights().items()}
        return {"theta": self.theta, "q": self.q} | weights

    def snapshot(self) -> dict[str, Array]:
        """What a snapshot keeps of each run."""
        return {"theta": self.theta, "q": self.q} | self.visible_tables()

    def add_to_theta(self, change: Array) -> None:
        """Add (runs, S, A) to the logits of an exact actor. What states share gets their sum."""
        if "actor" in self.recipe.features:
            self._weights("actor")[:] += self.recipe.features["actor"].transposed_times(change)
        elif self._grouped:
            homes = np.asarray(self._homes)[self.row_of]
            np.add.at(self._rows("theta").swapaxes(0, 1), homes, change.swapaxes(0, 1))
        else:
            self._rows("theta")[:] += change

    def set_mask(self, state: int, available: Array) -> None:
        """Change which actions a state has, and with it those that share its row of theta."""
        if not self._keeps("mask"):
            saved, old = self.state(), self.recipe
            self._allocate(Recipe(old.algorithm, old.setting, old.debug, old.count_visits, True))
            self.block = Block([self])
            self.restore(saved)
        row = self.row_of[state]
        states = np.flatnonzero(self.row_of == row) if self._grouped else np.array([state])
        self.mask[states] = self._rows("mask")[:, states] = available
        if self._keeps("theta"):
            self._put_logits(states[:1], self._rows("theta")[:, states[:1]])
        self.block.forget_behavior()

    @contextlib.contextmanager
    def in_a_new_episode(self) -> Iterator[None]:
        """Put the runs at an episode's first step, and afterwards back where they were."""
        fields = {name: self.field(name) for name in ("episode_step", "begun")}
        tables = {name: self.tables[name].copy() for name in self._set_at_a_beginning}
        self.block.struct.fill(self.lanes, dict.fromkeys(fields, 0))
        try:
            yield
        finally:
            self.block.struct.fill(self.lanes, fields)
            for name, table in tables.items():
                self.tables[name][:] = table

    @functools.cached_property
    def _set_at_a_beginning(self) -> set[str]:
        """The tables that `begin_episode` hooks may write to."""
        names = set()
        for role, part in self.algorithm.parts.items():
            usage = usage_of(part, ("begin_episode",))
            names |= {f"{role}.{name}" for name in usage.own | usage.unseen}
        return names & self.tables.keys()

    def state(self) -> dict[str, Array]:
        """All that the runs need to carry on, partly as views. Saved files hold these names."""
        arrays = (
            {"t": np.array(self.t)}
            | self.tables
            | ({"q": self.q_table} if self._keeps("q") else {})
        )
        for name in filter(self._keeps, ("theta", *_SOFTMAXES)):
            arrays[name] = self._rows(name)[:, self._homes]
        for name in filter(self._keeps, _COUNTS):
            arrays[name] = self._rows(name).astype(np.int64)
        arrays |= {f"held.{name}": self.field(f"held_{name}") for name in self.binding.held_rows}
        return arrays | {name: self.field(field) for name, field in self._position().items()}

    def _position(self) -> dict[str, str]:
        past = ("last_pi", "last_rho", "follow_on") if self.binding.flags["FOLLOWS"] else ()
        return _POSITION | {f"past.{name}": name for name in past}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue from an earlier `state` of the same runs.

        Softmaxes and held rows that it lacks are taken from its theta, and counts start at 0.
        """
        saved = dict(saved)
        if BUFFER in self.tables and BUFFER in saved and saved[BUFFER].ndim == 3:
            rows = saved[BUFFER].shape[1]
            if rows < min(int(saved["t"]), self.binding.tables[BUFFER].capacity):
                raise InputError(f"The saved state has only {rows:,} rows of {BUFFER!r}.")
            self.block.make_room(rows)
            more = self.tables[BUFFER].shape[1] - rows
            saved[BUFFER] = np.pad(saved[BUFFER], ((0, 0), (0, more), (0, 0)))
        shapes = {name: array.shape for name, array in self.state().items()}
        found = {k for k, shape in shapes.items() if k in saved and saved[k].shape == shape}
        optional = {*_SOFTMAXES, *_COUNTS, *(f"held.{name}" for name in self.binding.held_rows)}
        optional |= self._position().keys() - _POSITION.keys()
        for name in sorted(shapes.keys() - found - optional):
            raise InputError(f"The saved state has no array {name!r} of shape {shapes[name]}.")
        n_states, n_actions = self.mask.shape
        ends = {"now.state": n_states, "held.state": n_states, "held.next_state": n_states}
        for name, end in (ends | {"held.action": n_actions} | self.binding.linear.ends).items():
            if not ((saved[name] >= 0) & (saved[name] < end)).all():  # the loop would follow it
                raise InputError(
                    f"The saved state has a {name.partition('.')[2]} outside its tables."
                )
        if BUFFER in found:
            indices = saved[BUFFER][..., :3]
            if not ((indices >= 0) & (indices < [n_states, n_actions, 2 * n_states])).all():
                raise InputError("The saved state has a replayed transition outside its tables.")

        with np.errstate(all="ignore"):  # diverged runs hold NaN
            if self._keeps("theta"):
                self._put_logits(self._homes, saved["theta"])
        for name in found.intersection(_SOFTMAXES):
            self._rows(name)[:, self._homes] = saved[name]
        for name in found.intersection(("q", *_COUNTS)):
            self._rows(name)[:] = saved[name]
        for name, table in self.tables.items():
            table[:] = saved[name]
        for name, field in self._position().items():
            self.block.struct.write(field, self.lanes, saved[name] if name in found else 0)
        for name in self.binding.held_rows:
            source, held = name.removeprefix("next_"), saved.get(f"held.{name}", 0.0)
            if f"held.{name}" not in found:
                rows = self.row_of[saved["held.state" if name == source else "held.next_state"]]
                held = self._rows(source)[:, self._homes][np.arange(len(rows)), rows]
            self.block.struct.write(f"held_{name}", self.lanes, held)
        self.block.t = int(saved["t"])
        self.block.make_room()
        self.block.forget_behavior()

    def replay(self, transitions: Log) -> None:
        """Learn from given transitions. There must be one run."""
        origin = self.t + 1
        for first, last in self.block.stretches(len(transitions.state)):
            some = Log(*(column[first - origin : last - origin] for column in transitions))
            self.block.kernels.replay(self.block.struct, some, first)

    def behavior_policy(self) -> Array:
        """(runs, S, A): the mu that the next step would use in each state."""
        return self.block.behavior_policy()[self.lanes]

    def act(self, state: int, counter: int, astray: bool) -> tuple[bool, int]:
        """Whether the one run is sound, and an action for it.

        `astray` says that the state is not where the episode has got to. That is a reset with no
        flag, or just a question, and only `observe` will tell.
        """
        block, arguments = self.block, (self.t + 1, state, counter)
        if not astray or not self._acts_by_episode:
            return cast(tuple[bool, int], block.kernels.act(block.struct, *arguments))
        with self.in_a_new_episode():
            return cast(tuple[bool, int], block.kernels.act(block.struct, *arguments))

    @functools.cached_property
    def _acts_by_episode(self) -> bool:
        return bool(self.binding.flags["EPISODIC"]) or self.algorithm.reads("episode_step")

    def observe(self, *transition: float) -> tuple[bool, bool]:
        """`replay` for one transition. Returns whether the run is sound, and wants a restart."""
        block = self.block
        if block.t >= block.full_at:
            block.make_room()
        answer: tuple[bool, bool] = block.kernels.observe(block.struct, block.t + 1, *transition)
        block.t += 1
        return answer

    def sources(self) -> dict[str, Array]:
        """Copies of the arguments of `policy`."""
        return {"theta": self.theta.copy(), "q": self.q.copy()}

    def policy(self, theta: Array, q: Array, mask: Array | None = None) -> Array:
        """The target policy for tables with any leading axes, by default with the runs' mask."""
        return self.algorithm.actor.target_policy(theta, q, self.mask if mask is None else mask)

    def diverged_at(self) -> Array:
        """For each run, the first step that made a NaN or an infinity, or 0.

        The loop watches theta and q. A part's own tables are checked here, so for them the step
        is the one at which this was first called afterwards.
        """
        if self.field("bad_behavior").any():
            raise InputError(
                f"{type(self.algorithm.behavior).__name__}.probabilities must write probabilities "
                "that sum to 1, with 0 for unavailable actions. offpac.check_part shows where "
                "it does not."
            )
        for table in self.visible_tables().values():
            self.note_divergence(table)
        return self.field("diverged_at")

    def note_divergence(self, table: Array) -> None:
        finite = np.isfinite(table)
        if not finite.all():
            marks = self.field("diverged_at")
            marks[(marks == 0) & ~finite.reshape(len(marks), -1).all(1)] = max(self.t, 1)
            self.block.struct.write("diverged_at", self.lanes, marks)
