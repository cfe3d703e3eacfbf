"""Following a function of outcomes from the start, breadth first, into flat arrays."""

import sys
import time
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from offpac.errors import InputError, brief, failure, listing
from offpac.mdp.builder import MAX_ACTIONS
from offpac.mdp.from_function.found import Found, are_alike
from offpac.mdp.from_function.outcome import as_outcome, malformed
from offpac.mdp.labels import label_of

OutcomeFunction: TypeAlias = Callable[[Any, Any], Iterable[Any] | None]
Actions: TypeAlias = Iterable[Hashable] | Callable[[Any], Iterable[Hashable] | None]

_PATIENCE = 2.0  # seconds before progress is shown
_MOST_OF_A_PAIR = 1_000_000  # outcomes, unless more states than this are allowed
_LONGEST_LABEL = 2_000
_NOTHING = object()


class Search:
    """The outcomes of the first `explored` of `states`, in the order in which they were given.

    Each pair has its state, its action, and the end of its outcomes. The next state of a terminated
    outcome is not followed: it is the entry ~next_state of `endings`.
    """

    def __init__(
        self, outcomes: OutcomeFunction, actions: Actions, max_states: int, max_outcomes: int
    ) -> None:
        self._outcomes, self._max_states, self._max_outcomes = outcomes, max_states, max_outcomes
        self._most_of_a_pair = max(max_states, _MOST_OF_A_PAIR)
        self.states, self.actions, self.endings, self.explored = Found(), Found(), Found(), 0
        self.pair_state, self.pair_action, self.pair_end = array("i"), array("i"), array("i")
        self.probability, self.reward, self.next_state = array("d"), array("d"), array("i")
        self.timed, self.duration = array("i"), array("d")  # the outcomes that give a duration
        self.n_costs = 0  # the outcomes that give a cost and no reward
        self._records: set[type] = set()  # the named tuples among the states
        self._usual: type | None = None  # a type of state that needs no `_place_of`
        if isinstance(actions, Iterable):
            listed = self._numbered(actions)
            self._choices = lambda state: listed
        else:
            self._choices = lambda state: self._numbered(actions(state))
        self._is_shown, self._show_at = False, time.monotonic() + _PATIENCE

    def run(self, starts: Iterable[Hashable], steps: float) -> list[int]:
        """Explore the states that fewer than `steps` steps reach. Returns the starts' positions."""
        try:
            first = [self._place_of(state, None) for state in starts]
        except InputError as error:
            raise InputError(f"start: {error}") from None
        values, depth, end_of_depth = self.states.values, 0, len(self.states.values)
        try:
            for place, state in enumerate(values):  # which grows meanwhile
                if place == end_of_depth:
                    depth, end_of_depth = depth + 1, len(values)
                if depth >= steps:
                    break
                self._explore(place, state)
                self.explored = place + 1
                if len(values) > self._max_states:
                    raise self._endless(f"over {self._max_states:,} states", "max_states")
                if len(self.reward) > self._max_outcomes:
                    raise self._endless(f"over {self._max_outcomes:,} outcomes", "max_outcomes")
                if place % 64 == 63 and len(label_of(values[-1])) > _LONGEST_LABEL:
                    raise self._endless(f"states of over {_LONGEST_LABEL:,} characters")
                if time.monotonic() > self._show_at:
                    self._show(f"Found {len(values):,} states, and followed {place + 1:,}")
        finally:
            if self._is_shown:
                self._show("")
        for twin, place in self.states.twins:
            if place < self.explored:
                require_alike(self._behaviour, twin, values[place])
        return first

    def _explore(self, place: int, state: Hashable) -> None:
        """Most of the time goes here, so the usual outcome takes no call of ours."""
        known, rewards, action = self.states.position.get, self.reward, _NOTHING
        add_chance, add_next = self.probability.append, self.next_state.append
        try:
            for action, choice in self._choices(state):
                given = self._outcomes(state, action)
                rest = iter(() if given is None else given)
                for outcome in islice(rest, self._most_of_a_pair):
                    try:
                        if type(outcome) is tuple and len(outcome) == 3:
                            chance, following, reward = outcome
                        elif type(outcome) is tuple and len(outcome) == 4 and outcome[3] is False:
                            chance, following, reward, _ = outcome
                        else:
                            self._add_in_full(outcome, place, state)
                            continue
                        add_chance(chance)
                        rewards.append(reward)
                        ahead = known(following) if type(following) is self._usual else None
                        if ahead is None:
                            ahead = self._place_of(following, state) if chance > 0 else place
                        add_next(ahead)
                    except TypeError as error:
                        raise malformed(outcome, error) from None
                if next(rest, _NOTHING) is not _NOTHING:
                    raise InputError(
                        f"there are over {self._most_of_a_pair:,} outcomes, perhaps without end. "
                        "Cut them off, and give the last one the rest of the probability."
                    )
                self.pair_state.append(place)
                self.pair_action.append(choice)
                self.pair_end.append(len(rewards))
        except Exception as error:
            doing = "its actions" if action is _NOTHING else f"action {brief(action)}"
            raise failure(f"State {brief(state)}, {doing}", error) from error

    def _add_in_full(self, given: object, place: int, state: Hashable) -> None:
        chance, following, reward, terminated, cost, duration = as_outcome(given)
        if duration is not None:
            self.timed.append(len(self.reward))
            self.duration.append(duration)
        self.n_costs += reward is None
        self.probability.append(chance)
        self.reward.append((0 if reward is None else reward) - (0 if cost is None else cost))
        if not chance > 0:
            self.next_state.append(place)
        elif terminated:
            ending = self.endings.position.get(following)
            self.next_state.append(
                ~(self.endings.add(following, state) if ending is None else ending)
            )
        else:
            self.next_state.append(self._place_of(following, state))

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

        return tuple((action, *possible(action)) for action, _ in self._choices(state))

    def _endless(self, what: str, limit: str = "") -> InputError:
        return InputError(
            f"The model has {what}, and may have no end. The last states found are "
            f"{listing(self.states.values[-4:])}. Cap whatever grows, as in min(stock, 100), or "
            f"give a short horizon.{f' If it is that large, raise {limit}.' if limit else ''}"
        )

    def _show(self, line: str) -> None:
        self._show_at = time.monotonic() + 0.2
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
