"""Policy iteration, with Gauss-Seidel sweeps that carry improvements far between evaluations.

A large problem is first renumbered from its most valuable state down, so that one sweep takes
news all along a path. It is swept for about as long as an exact evaluation would take, which
often settles it, and then evaluations and sweeps take turns. An action changes only for one
that is better by more than the rounding of its own state's terms, so ties cannot cycle. It stops
when no action changes after an evaluation, or a sweep changes no value beyond rounding.

At discount 1 the problem must have no loop that pays nothing, and some policy must surely stop.
"""

from typing import NamedTuple

import numpy as np

from offpac.arrays import Array, checksum, read_only
from offpac.exact.chosen_rows import Rows, copy_row, room_for, typical_reach
from offpac.exact.elimination import VALUES
from offpac.exact.graphs import endless_classes, reachable
from offpac.exact.linear import Solved, Unsolved, compiled_rows
from offpac.exact.options import STOP, Options, Task, first_guess
from offpac.jit.hints import borrow
from offpac.numerics.on_demand import compiled

_SMALL = 300  # states, up to which the last step is always an exact evaluation
_NOISE = 1e-15
_BRIEF = 16  # sweeps between evaluations, where those are quick
_FOLLOW = 8  # sweeps under the chosen options, for each that considers all options
_MOST_STEPS = 3e9  # transitions that are swept in search of a policy whose values do not overflow


class GainingLoop(Exception):
    """A policy gains reward for ever at discount 1. The argument lists its pairs in the model."""


class Optimum(NamedTuple):
    """Each state's chosen pair in the model, or `STOP`, and the values."""

    pair: Array
    values: Solved


def overflow_error(largest_reward: float) -> Unsolved:
    """The refusal of values that are finite, but past the range of floats."""
    cause = "Give the rewards or costs in larger units"
    if largest_reward < 1e280:
        cause = "An episode is so unlikely to end that it lasts that many steps. Lower the discount"
    return Unsolved(f"The values pass 1e308, the largest number that can be held. {cause}.")


def as_policy_table(choice: Array, n_actions: int) -> Array:
    """The (S, A) policy that takes the chosen actions."""
    return np.asarray(choice[:, None] == np.arange(n_actions), dtype=float)


def policy_of(pair: Array, n_actions: int) -> Array:
    """The (S, A) policy that takes each state's chosen pair."""
    return as_policy_table(np.where(pair == STOP, -1, pair % n_actions), n_actions)


class _Terms(NamedTuple):
    """Rows, with the `reward`, `leak` and `tries` of each, as in `Options`."""

    rows: Rows
    reward: Array
    leak: Array
    tries: Array


def _rise(rows: Rows, row: np.uint64, values: Array, value: float) -> tuple[float, float]:
    """A row times the values' differences from `value`, and times the sizes of those."""
    (offsets, columns, flows), rise, spread = rows, 0.0, 0.0
    span = range(np.uint64(offsets[row]), np.uint64(offsets[row + np.uint64(1)]))
    k = np.uint64(span.start)
    while k < span.stop:  # as in `row_times`
        step = flows[k] * (values[np.uint32(columns[k])] - value)
        rise, spread, k = rise + step, spread + abs(step), k + np.uint64(1)
    return rise, spread


@compiled
def _improve(
    terms: _Terms,
    first: Array,
    discount: float,
    values: Array,
    choice: Array,
    begin: int,
    backward: bool,
) -> tuple[float, int]:
    """Give each state from `begin` on its best option's value.

    Returns the largest relative change, and the first state that changed beyond rounding.

    Gains are sums of differences, so they are exactly 0 between equal values, whatever the rounding
    of the probabilities.
    """
    n_states, unsettled, worst = len(values), len(values), 0.0
    for i in range(begin, n_states):
        number = n_states - 1 + begin - i if backward else i
        state = np.uint64(number)
        value, current = values[state], np.uint64(choice[state])
        best, best_gain, best_size, gain_now, size_now = current, -np.inf, 0.0, 0.0, 0.0
        for option in range(np.uint64(first[state]), np.uint64(first[state + np.uint64(1)])):
            rise, spread = _rise(terms.rows, np.uint64(option), values, value)
            reward, leak, tries = terms.reward[option], terms.leak[option], terms.tries[option]
            gain = (reward - leak * value + discount * rise) * tries
            size = (abs(reward) + discount * spread) * tries
            if gain > best_gain:
                best, best_gain, best_size = np.uint64(option), gain, size
            if option == current:
                gain_now, size_now = gain, size
        scale = abs(value) + size_now + 1e-280
        if best_gain - gain_now > _NOISE * (scale + best_size):
            choice[state], gain_now = best, best_gain
        values[state] = value + gain_now
        change = abs(gain_now) / scale
        worst = max(worst, change)
        unsettled = min(unsettled, number if change > _NOISE else n_states)
    return worst, unsettled


@compiled
def _copy_choices(terms: _Terms, choice: Array, copied: Array, chosen: _Terms) -> int:
    """Bring `chosen` up to date, which has the `copied` options. Returns how many were stale."""
    terms, chosen, changed = borrow(terms), borrow(chosen), 0
    for state in range(len(choice)):
        option = choice[state]
        if option != copied[state]:
            copy_row(terms.rows, option, 1.0, chosen.rows, state)
            chosen.reward[state], chosen.leak[state] = terms.reward[option], terms.leak[option]
            chosen.tries[state], copied[state], changed = terms.tries[option], option, changed + 1
    return changed


@compiled
def _follow(chosen: _Terms, discount: float, values: Array, start: int, sweeps: int) -> None:
    """Like `_improve`, with one option for each state.

    The states settle from the first on, so each sweep begins where the last one began to matter.
    """
    (rows, reward, leak, tries), size, begin = chosen, np.uint64(len(values)), np.uint64(start)
    for _ in range(sweeps):
        first, begin = begin, size
        for state in range(first, size):
            value = values[state]
            rise = _rise(rows, np.uint64(state + state), values, value)[0]
            gain = (reward[state] - leak[state] * value + discount * rise) * tries[state]
            values[state] = value + gain
            if begin == size and abs(gain) > _NOISE / 4 * abs(value):
                begin = np.uint64(state)


class _Search:
    """The choices and values so far."""

    def __init__(self, options: Options, choice: Array) -> None:
        self.options, self.choice = options, choice
        self.values = np.zeros(options.n_states)
        numbers = map(read_only, (options.reward, options.leak, options.tries))
        self._terms = _Terms(compiled_rows(options.rows), *numbers)
        longest = np.maximum.reduceat(np.diff(options.rows.indptr), options.first[:-1])
        self._chosen = _Terms(room_for(longest), *np.empty((3, options.n_states)))
        self._copied = np.full(options.n_states, -1)

    def improve(self, begin: int = 0, backward: bool = False) -> tuple[float, int]:
        model = self._terms, read_only(self.options.first), self.options.discount
        return _improve(*model, self.values, self.choice, begin, backward)

    def _copy(self) -> int:
        return _copy_choices(self._terms, self.choice, self._copied, self._chosen)

    def sweep(self, count: int) -> bool:
        """About `count` sweeps. Returns whether they settled.

        They pass over the states that have settled, until a whole one is needed to be sure.
        """
        size, done, backward, follow, begin = self.options.n_states, 0, False, _FOLLOW, 0
        while done < count:
            backward, is_whole = not backward, begin == 0
            change, begin = self.improve(begin, backward)
            if change <= _NOISE and is_whole:
                return bool(np.isfinite(self.values).all())
            done += 4
            if change <= _NOISE or size <= _SMALL:
                begin, follow = 0, 1  # what a whole sweep then finds is mostly rounding
                continue
            follow = min(2 * follow, 8 * _FOLLOW) if self._copy() < size / 1000 else _FOLLOW
            _follow(self._chosen, self.options.discount, self.values, begin, follow)
            done += follow
        return False

    def evaluate(self) -> Solved:
        chain, paid = self.options.chain(self.choice), self.options.reward[self.choice]
        solved = chain.solve(np.ones((chain.n_states, 1)), paid[None], VALUES)
        return solved._replace(x=solved.x[0])

    def break_loops(self, stopping: Array) -> None:
        """Where the choices loop for ever, go back to those of `stopping`, which surely stop."""
        for attempt in range(4 if self.options.discount == 1 else 0):
            chain, paid = self.options.chain(self.choice), self.options.reward[self.choice]
            graph = chain.continuation.copy()
            graph.sum_duplicates()
            trapped, marked = endless_classes(graph, chain.ending[:, 0] > 0)
            if not trapped.any():
                return
            if (paid[trapped] > 0).any():  # count the rewards from a marked state back to itself
                moving = 1.0 * (trapped & ~marked)
                rewards = chain.values(moving[:, None], paid * moving, np.abs(paid) * moving)
                gaining = marked & (
                    paid + graph @ rewards[0] > 1e-12 * (np.abs(paid) + graph @ rewards[1])
                )
                if gaining.any():
                    loop = reachable(graph, np.arange(len(paid)) == gaining.argmax())
                    raise GainingLoop(self.options.pair[self.choice[loop]])
            undone = trapped if attempt < 3 else reachable(graph.T, trapped)
            self.choice[undone] = stopping[undone]

    def patience(self) -> int:
        """Roughly the number of sweeps that take as long as one exact evaluation."""
        size = self.options.n_states
        if size <= _SMALL:
            return _BRIEF
        self._copy()
        width = typical_reach(self._chosen.rows)
        return _BRIEF if width > size / 20 else int(np.clip(4 * width, _BRIEF, 4000))


def optimise(options: Options, careful: bool = False) -> Optimum:
    """The best option of each state. With `careful`, the values come from an exact evaluation.

    Raises `Unsolved` if no policy was found whose values can be held.
    """
    size, rank = options.n_states, np.arange(options.n_states)
    if size <= _SMALL and options.discount < 1:
        choice = np.lexsort((-options.reward, options.owner))[options.first[:-1]]
    else:
        guess, rank = first_guess(options)
        place = guess - options.first[:-1]
        options, choice = options.renumbered(rank), guess
        choice[rank] = options.first[rank] + place
    with np.errstate(all="ignore"):
        choice, found = _iterate(_Search(options, choice), careful or size <= _SMALL)
    return Optimum(options.pair[choice[rank]], found._replace(x=found.x[rank]))


def optimise_task(task: Task, careful: bool = False) -> Optimum:
    """Like `optimise`, for each of the model's states. Merged ones share one pair."""
    pair, found = optimise(task.options, careful)
    return Optimum(pair[task.index], found._replace(x=found.x[task.index]))


def _iterate(search: _Search, careful: bool) -> tuple[Array, Solved]:
    options, stopping, patience = search.options, search.choice.copy(), search.patience()
    if not careful and patience > _BRIEF:
        # Start low, since values rise toward the optimum much faster than they fall.
        horizon = 1 / max(1 - options.discount, 0.1 / options.n_states)
        search.values[:] = min(0.0, np.median(options.reward[search.choice])) * horizon
        if search.sweep(patience):
            return search.choice, Solved(search.values, False)
        if options.discount == 1:  # values that are still falling make poor choices
            search.choice[:] = stopping
    seen: set[str] = set()
    found, earlier, hopeful = None, np.inf, 0
    while True:
        search.break_loops(stopping)
        key = checksum(search.choice)
        if found and key in seen:
            return stopping, found
        seen.add(key)
        latest = search.evaluate()
        if not np.isfinite(latest.x).all():  # look for a quicker policy, from optimistic values
            if found or hopeful > min(20_000, _MOST_STEPS / (1 + options.rows.nnz)):
                raise overflow_error(np.abs(options.reward).max())
            if not hopeful:
                search.values[:] = 0.0
            hopeful = 2 * hopeful or patience
            search.sweep(hopeful)
            continue
        found, stopping, search.values = latest, search.choice.copy(), latest.x.copy()
        change = search.improve()[0]
        if (search.choice == stopping).all() or earlier / 2 <= change < 1e-13:
            return stopping, found
        earlier = change
        # If evaluations keep failing to settle it, news must travel far, which sweeps do for less.
        if search.sweep(max(_BRIEF * min(len(seen), 4), patience // 4)) and not careful:
            return search.choice, Solved(search.values, False)
