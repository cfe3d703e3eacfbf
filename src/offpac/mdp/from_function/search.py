"""Following a function of outcomes from the start, breadth first, into flat arrays."""

import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import Any, TypeAlias

from offpac.errors import InputError, brief, failure, listing
from offpac.mdp.builder import MAX_ACTIONS
from offpac.mdp.from_function.found import Found, are_alike
from offpac.mdp.from_function.outcome import as_outcome, malformed, require_numbers
from offpac.mdp.labels import label_of

OutcomeFunction: TypeAlias = Callable[[Any, Any], Iterable[Any] | None]
Actions: TypeAlias = Iterable[Hashable] | Callable[[Any], Iterable[Hashable] | None]

_PATIENCE = 2.0  # seconds before progress is shown
_MOST_OF_A_PAIR = 1_000_000  # outcomes, unless more states than this are allowed
_BATCH = 500  # outcomes between two checks of the limits
_LONGEST_LABEL = 2_000
_NOTHING = object()


class Search:
    """The outcomes of the first `explored` of `states`, in the order in which they were given.

    `pairs` has each pair's state, action and number of outcomes. The next state of a terminated
    outcome is not followed: it is the entry ~next_state of `endings`.
    """

    def __init__(
        self, outcomes: OutcomeFunction, actions: Actions, max_states: int, max_outcomes: int
    ) -> None:
        self._outcomes, self._max_states, self._max_outcomes = outcomes, max_states, max_outcomes
        self._most_of_a_pair = max(max_states, _MOST_OF_A_PAIR)
        self.states, self.actions, self.endings, self.explored = Found(), Found(), Found(), 0
        self.pairs = array("i")
        self.probability, self.reward, self.next_state = array("d"), array("d"), array("i")
        self.timed, self.duration = array("i"), array("d")  # the outcomes that give a duration
        self.n_costs = 0  # the outcomes that give a cost and no reward
        self._records: set[type] = set()  # the named tuples among the states
        self._usual: type | None = None  # a type of state that needs no `_place_of`
        self._pending: tuple[list[Any], ...] = [], [], [], []  # lists grow faster than arrays do
        self._listed = self._numbered(actions) if isinstance(actions, Iterable) else []
        self._actions = (lambda state: ()) if isinstance(actions, Iterable) else actions
        self._is_shown, self._show_at = False, monotonic() + _PATIENCE

    def run(self, starts: Iterable[Hashable], steps: float) -> list[int]:
        """Explore the states that fewer than `steps` steps reach. Returns the starts' positions."""
        try:
            first = [self._place_of(state, None) for state in starts]
        except InputError as error:
            raise InputError(f"start: {error}") from None
        try:
            self._explore(steps)
        finally:
            if self._is_shown:
                self._show("")
        for twin, place in self.states.twins:
            if place < self.explored:
                require_alike(self._behaviour, twin, self.states.values[place])
        return first

    def _explore(self, steps: float) -> None:
        """Most of the time goes here, so the usual outcome takes no call of ours."""
        values, known, add = self.states.values, self.states.position.get, self.states.add
        function, most, usual = self._outcomes, self._most_of_a_pair, self._usual
        chances, rewards, nexts, pairs = self._pending
        depth, end_of_depth = 0, len(values)
        for place, state in enumerate(values):  # which grows meanwhile
            if place == end_of_depth:
                depth, end_of_depth = depth + 1, len(values)
                if depth >= steps:
                    break
            action: object = _NOTHING
            try:
                for action, choice in self._listed or self._numbered(self._actions(state)):
                    given, before = function(state, action), len(nexts)
                    for outcome in islice(() if given is None else given, most):
                        try:
                            if type(outcome) is tuple and len(outcome) == 3:
                                chance, following, reward = outcome
                            elif (
                                type(outcome) is tuple and len(outcome) == 4 and outcome[3] is False
                            ):
                                chance, following, reward, _ = outcome
                            else:
                                self._add_in_full(outcome, place, state)
                                usual = self._usual
                                continue
                            if type(following) is not usual:
                                ahead = self._place_of(following, state) if chance > 0 else place
                                usual = self._usual
                            elif (ahead := known(following, -1)) < 0:
                                ahead = add(following, state) if chance > 0 else place
                        except TypeError as error:
                            raise malformed(outcome, error) from None
                        chances.append(chance)
                        rewards.append(reward)
                        nexts.append(ahead)
                    count = len(nexts) - before
                    if count == most:
                        raise InputError(
                            f"there are {most:,} outcomes or more, perhaps without end. Cut them "
                            "off, and give the last one the rest of the probability."
                        )
                    pairs += place, choice, count
            except Exception as error:
                doing = "its actions" if action is _NOTHING else f"action {brief(action)}"
                raise failure(f"State {brief(state)}, {doing}", error) from error
            self.explored = place + 1
            if len(nexts) > _BATCH or monotonic() > self._show_at:
                self._store()
        self._store()

    def _store(self) -> None:
        """Move the pending outcomes to the arrays, check the limits, and show progress."""
        (chances, rewards, nexts, pairs), values = self._pending, self.states.values
        try:
            self.probability.fromlist(chances)
            self.reward.fromlist(rewards)
        except (TypeError, OverflowError):
            amounts = zip(chances, rewards, strict=True)
            for place, choice, count in zip(pairs[::3], pairs[1::3], pairs[2::3], strict=True):
                for both in islice(amounts, count):
                    require_numbers(both, values[place], self.actions.values[choice])
            raise
        self.next_state.fromlist(nexts)
        self.pairs.fromlist(pairs)
        for pending in self._pending:
            pending.clear()
        if len(values) > self._max_states:
            raise self._endless(f"over {self._max_states:,} states", "max_states")
        if len(self.reward) > self._max_outcomes:
            raise self._endless(f"over {self._max_outcomes:,} outcomes", "max_outcomes")
        if len(label_of(values[-1])) > _LONGEST_LABEL:
            raise self._endless(f"states of over {_LONGEST_LABEL:,} characters")
        if monotonic() > self._show_at:
            self._show(f"Found {len(values):,} states, and followed {self.explored:,}")

    def _add_in_full(self, given: object, place: int, state: Hashable) -> None:
        chance, following, reward, terminated, cost, duration = as_outcome(given)
        chances, rewards, nexts, _ = self._pending
        if duration is not None:
            self.timed.append(len(self.reward) + len(rewards))
            self.duration.append(duration)
        self.n_costs += reward is None
        chances.append(chance)
        rewards.append((0 if reward is None else reward) - (0 if cost is None else cost))
        if not chance > 0:
            nexts.append(place)
        elif terminated:
            ending = self.endings.position.get(following)
            nexts.append(~(self.endings.add(following, state) if ending is None else ending))
        else:
            nexts.append(self._place_of(following, state))

    def _place_of(self, state: Hashable, before: Hashable) -> int:
        place, kind = self.states.position.get(state), type(state)
        if kind is not self._usual:
            if hasattr(kind, "_fields"):
                self._records.add(kind)
            self._usual = kind if len(self._records) < 2 else None
            other = state if place is None else self.states.values[place]
            if kind is not type(other) and {kind, type(other)} <= self._records:
                raise InputError(
                    f"{brief(state)} and {brief(other)} are equal, as named tuples with equal "
                    "parts are. Make them frozen dataclasses, or give them one type."
                )
        return self.states.add(state, before) if place is None else place

    def _numbered(self, actions: Iterable[Hashable] | None) -> list[tuple[Hashable, int]]:
        """Each action, with its position among all those found."""
        if isinstance(actions, str):
            raise InputError(f"actions must be a list, but got the text {brief(actions)}.")
        listed = [] if actions is None else list(islice(actions, MAX_ACTIONS + 1))
        found = self.actions
        places = [found.position[a] if a in found.position else found.add(a) for a in listed]
        if len(found.values) > MAX_ACTIONS:
            raise InputError(f"there are over {MAX_ACTIONS:,} actions, which is the limit.")
        if len(set(places)) < len(places):
            raise InputError(f"an action is listed twice in {listing(listed)}.")
        return list(zip(listed, places, strict=True))

    def _behaviour(self, state: Hashable) -> tuple[object, ...]:
        def possible(action: Hashable) -> Iterator[object]:
            given = self._outcomes(state, action)
            listed = islice(() if given is None else given, self._most_of_a_pair)
            return (outcome for outcome in map(as_outcome, listed) if outcome.probability > 0)

        choices = self._listed or self._numbered(self._actions(state))
        return tuple((action, *possible(action)) for action, _ in choices)

    def _endless(self, what: str, limit: str = "") -> InputError:
        return InputError(
            f"The model has {what}, and may have no end. The last states found are "
            f"{listing(self.states.values[-4:])}. Cap whatever grows, as in min(stock, 100), or "
            f"give a short horizon.{f' If it is that large, raise {limit}.' if limit else ''}"
        )

    def _show(self, line: str) -> None:
        self._show_at = monotonic() + 0.2
        self._is_shown = sys.stderr is not None and sys.stderr.isatty()
        if self._is_shown:
            print(f"\r{line:<60}\r", end="", file=sys.stderr, flush=True)


def require_alike(function: Callable[[Hashable], object], twin: Hashable, state: Hashable) -> None:
    """Values that differ by drift are one state only if the user's function treats them as one."""
    try:
        if are_alike(function(twin), function(state)):
            return
    except Exception as error:
        raise failure(f"State {brief(twin)}", error) from error
    raise InputError(
        f"The states {brief(state)} and {brief(twin)} differ only by rounding, and yet your "
        "function treats them differently. Round each next state, as in round(x, 9), or count in "
        "whole units."
    )
