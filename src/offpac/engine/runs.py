"""A block of runs: its whole state as named arrays, and the kernels that advance it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offpac.algorithms.aggregation import require_shared, rows_of
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.protocol import Setting
from offpac.arrays import Array, as_table, read_only, softmax
from offpac.engine import loop
from offpac.engine.binding import Binding, Debug
from offpac.engine.layout import WIDEST, Block, Log, Model, new_cursors
from offpac.errors import InputError

_WIDTHS = 8, 32  # narrower blocks stall on latency, and wider ones leave the first-level cache
_CACHE_BYTES = 400_000
_MEMORY_BYTES = 64_000_000
# A run's state, apart from its parts' tables. Random streams follow from the seed and the step.
_SAVED_TABLES = "theta", "pi", "log_pi", "tempered", "q", "pair_visits", "state_visits"
_SAVED_POSITION = (
    *("state", "episode_step", "begun", "restart", "holding", "held_step_size", "diverged_at"),
)
_SAVED_TRANSITION = "state", "action", "reward", "next_state", "mu", "rho", "episode_step"


def block_width(n_states: int, n_actions: int) -> int:
    """How many runs to advance together. It changes the speed, never the numbers."""
    run_bytes = 40 * n_states * n_actions
    fastest = int(np.clip(_CACHE_BYTES // run_bytes, *_WIDTHS))
    return max(1, min(fastest, _MEMORY_BYTES // run_bytes))


class Runs:
    """One run of an algorithm for each seed. `t` steps have been taken in all of them."""

    def __init__(
        self,
        algorithm: Algorithm,
        setting: Setting,
        seeds: Sequence[int],
        theta: Any = None,
        q: Any = None,
        debug: Debug = False,
        count_visits: bool = False,
    ) -> None:
        self.algorithm = algorithm = algorithm.prepared(setting)
        self.setting, self.seeds, self.t = setting, list(seeds), 0
        self._mask, self._debug = np.array(setting.mask, order="C"), debug
        mask = read_only(self._mask)
        (n_states, n_actions), width = mask.shape, len(seeds)
        if width > WIDEST and not algorithm.is_exact:  # the loop would write past its scratch space
            raise ValueError(f"A block holds at most {WIDEST} runs, not {width}.")
        self.row_of, first = rows_of(algorithm.actor.groups, mask)
        binding = Binding(algorithm, n_actions, not mask.all(), len(first) < n_states, count_visits)
        self._kernels, self.counts_visits = binding.kernels(debug), binding.flags["COUNTS_PAIRS"]
        self._flags = binding.flags

        now, action_keys = new_cursors(seeds)
        if (own := algorithm.actor.initial_theta()) is not None and theta is not None:
            raise InputError("The actor sets its own initial theta, so theta= cannot be given too.")
        start = self._initial(
            "theta", theta if own is None else own, algorithm.actor.init_scale, mask
        )
        if own is not None or theta is not None:
            require_shared("initial theta", start[0], self.row_of, first)
        start, row_mask = np.ascontiguousarray(start[:, first]), mask[first]
        heat = float(getattr(algorithm.behavior, "inverse_temperature", 1.0))
        pi, log_pi = softmax(start, row_mask)
        unused = np.zeros((1, 1, n_actions))
        shapes = {"run": (1,), "state": (n_states,), "pair": mask.shape}
        self.tables = {
            name: np.full((width, *shapes[table.per]), float(table.fill))
            for name, table in binding.tables.items()
        }
        self.block = Block(
            now=now,
            held=now.copy(),
            theta=start,
            pi=pi,
            log_pi=log_pi if binding.flags["LOGS"] else unused,
            tempered=softmax(heat * start, row_mask)[0] if binding.flags["TEMPERS"] else unused,
            q=self._initial("q", q, getattr(algorithm.critic, "init_scale", 0.0), mask),
            pair_visits=np.zeros((width, *mask.shape), np.int64),
            state_visits=np.zeros((width, n_states), np.int64),
            action_keys=action_keys,
            mask=mask,
            row_of=self.row_of,
            spike=np.eye(1, 2 * n_actions - 1, n_actions - 1)[0],
            rates=np.zeros((binding.n_schedules, WIDEST)),
            scratch=np.zeros((2 * n_actions + 3) * WIDEST),
            discount=setting.discount,
            inverse_temperature=heat,
            data=tuple(self.tables[d] if isinstance(d, str) else d for d in binding.data),
        )

    def _initial(self, name: str, given: Any, scale: float, mask: Array) -> Array:
        tables = np.empty((len(self.seeds), *mask.shape))
        if given is not None:
            tables[:] = as_table(name, given, mask.shape)
        else:
            radius = abs(scale) / np.sqrt(len(self.setting.mask))
            for table, seed in zip(tables, self.seeds, strict=True):
                generator = np.random.default_rng([seed, 1 + (name == "q")])
                table[:] = generator.uniform(-radius, radius, mask.shape) + 0.0
        tables[:, ~mask] = 0.0
        return tables

    def set_mask(self, state: int, available: Array) -> None:
        """Change which actions a state has, and with it those that share its row of theta."""
        block, row, grouped = self.block, self.row_of[state], self._flags["GROUPED"]
        if not self._flags["MASKED"]:
            binding = Binding(self.algorithm, len(available), True, grouped, self.counts_visits)
            self._kernels, self._flags = binding.kernels(self._debug), binding.flags
        self._mask[self.row_of == row if grouped else state] = available
        block.pi[:, row], log_pi = softmax(block.theta[:, row], available)
        if self._flags["LOGS"]:
            block.log_pi[:, row] = log_pi
        if self._flags["TEMPERS"]:
            heated = block.inverse_temperature * block.theta[:, row]
            block.tempered[:, row] = softmax(heated, available)[0]

    def state(self) -> dict[str, Array]:
        """All that the runs need to carry on, as views. Saved files hold these names."""
        arrays = {name: getattr(self.block, name) for name in _SAVED_TABLES} | self.tables
        arrays |= {f"now.{name}": self.block.now[name] for name in _SAVED_POSITION}
        arrays |= {f"held.{name}": self.block.held[name] for name in _SAVED_TRANSITION}
        return arrays | {"t": np.array(self.t)}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue from an earlier `state` of the same runs."""
        saved = self._with_softmaxes(saved)
        for name, array in self.state().items():
            if name not in saved or saved[name].shape != array.shape:
                raise InputError(f"The saved state has no array {name!r} of shape {array.shape}.")
            array[...] = saved[name]
        self.block.held["going"] = 1.0  # only a transition that goes on is held
        n_states, n_actions = self.block.mask.shape
        ends = {"state": n_states, "next_state": n_states, "action": n_actions}
        for name, end in ends.items():  # compiled code would follow a bad index
            if max(self.block.now[name].max(), self.block.held[name].max()) >= end:
                raise InputError(f"The saved state has a {name} outside its tables.")
        self.t = int(saved["t"])

    def _with_softmaxes(self, saved: Mapping[str, Array]) -> Mapping[str, Array]:
        """A saved state has only a placeholder for a softmax that no part was seen to read."""
        block, fresh = self.block, {}
        if "theta" not in saved or saved["theta"].shape != block.theta.shape:
            return saved
        for name in ("log_pi", "tempered"):
            own = getattr(block, name)
            if name not in saved or saved[name].shape == own.shape:
                continue
            mask = block.mask[np.unique(self.row_of, return_index=True)[1]]
            if own.shape != block.theta.shape:
                fresh[name] = own
            elif name == "log_pi":
                fresh[name] = softmax(saved["theta"], mask)[1]
            else:
                fresh[name] = softmax(block.inverse_temperature * saved["theta"], mask)[0]
        return {**saved, **fresh}

    def simulate(self, model: Model, count: int) -> None:
        if self.t == 0:
            with np.errstate(over="ignore"):
                self.block.now["state"] = [loop.draw_start(model, now, 0) for now in self.block.now]
        self._kernels["simulate"](self.block, model, self.t + 1, count)
        self.t += count

    def replay(self, transitions: Log) -> None:
        self._kernels["replay"](self.block, transitions, self.t + 1)
        self.t += len(transitions.state)

    def act(self, state: int, counter: int) -> int:
        self.block.now["state"] = state
        return int(self._kernels["act"](self.block, self.t + 1, counter))

    def behavior_policy(self) -> Array:
        """(runs, S, A): the mu that the next step would use in each state."""
        table = np.zeros_like(self.block.q)
        block = self.block._replace(now=self.block.now.copy())
        self._kernels["tabulate_behavior"](block, self.t + 1, table)
        return table

    def policy(self, theta: Array, q: Array) -> Array:
        """The target policy for tables with any leading axes."""
        logits = theta if theta.shape == q.shape else theta[..., self.row_of, :]
        return self.algorithm.actor.target_policy(logits, q, self.block.mask)

    def diverged_at(self) -> Array:
        """For each run, the first step that made a NaN or an infinity, or 0.

        The loop watches theta and q. A part's own tables are checked here, so for them the step
        is the one at which this was first called afterwards.
        """
        now = self.block.now
        if now["bad_behavior"].any():
            raise InputError(
                f"{type(self.algorithm.behavior).__name__}.probabilities must write probabilities "
                "that sum to 1, with 0 for unavailable actions. offpac.check_part shows where "
                "it does not."
            )
        for table in self.tables.values():
            self.note_divergence(table)
        return np.array(now["diverged_at"])

    def note_divergence(self, table: Array) -> None:
        marks = self.block.now["diverged_at"]
        marks[(marks == 0) & ~np.isfinite(table.reshape(len(marks), -1)).all(1)] = max(self.t, 1)
