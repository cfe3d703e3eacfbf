"""Whether a log's columns that have no role could change the answer.

Each is tried as a mark of where episodes end, as a part of what the action does, as a cause, as a
weight, as a group and as a time. Its name plays no part. Whatever rests on chance is tested at a
level that is divided among the columns, so it holds however many there are.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from offpac.arrays import Array, ratio
from offpac.errors import InputError, brief
from offpac.formats.tables.cell_texts import kind_of, label_text
from offpac.formats.tables.sheet import Sheet, decoded
from offpac.logs.reading.causes import FEW, Levels, Unexplained, outcomes, ranks
from offpac.logs.reading.dependence import (
    classes,
    determines,
    evidence,
    indices,
    joint,
    member_of,
    residuals,
)
from offpac.logs.reading.times import by_time, read_times
from offpac.logs.reading.transitions import Transitions
from offpac.mdp.numerals import parse_flag
from offpac.mdp.spellings import one_slip

_FALSE_ALARMS = 0.01  # of each test, over all of a log's columns
_LEAST_COLUMNS = 20  # to divide that among, so that settling one does not raise another
_SMALL = 100  # rows, too few to show that a column is not the state
_TINY = 20  # rows, too few for chance to be ruled out
# Any positive number that predicts the outcome would move its mean if it were a weight. So the
# shift must be this large, as a share of the outcomes' mean distance from their mean: for a number
# that the outcome determines, for one with few values, and for any other.
_TALLY, _STRATA, _MEASUREMENT = 0.1, 0.25, 0.5

_END = (
    "could mark where episodes end. If it does, name it with --column terminated=NAME or --column "
    "truncated=NAME, with true in those rows"
)
_EFFECT = "is set by the action. If it is a cost or a gain, work it into the reward and drop it"
_CAUSE = (
    "goes with both the actions and their outcomes. If it was known before the action, make it a "
    "part of the state by repeating --column state=NAME, or have it allowed for but not acted on "
    "with --column context=NAME"
)
_STATE = (
    "could be the state, since there is no column 'state'. If it was known before the action, name "
    "it with --column state=NAME, or with --column context=NAME if it is not to be acted on"
)
_WEIGHT = (
    "would change the answer if it were a weight or a count, but each row counts once. If it is "
    "one, repeat or resample the rows by it and drop it"
)
_GROUP = "divides the rows into separate histories. Name it with --column episode=NAME"
_ORDER = "puts the rows in another order. If it is the time, name it with --column time=NAME"


def questions_about(
    table: Sheet, log: Transitions, going: Array, ends: str | None
) -> Iterator[str]:
    """A sentence for each of the table's `others` that needs a role.

    `log` has the rows with an action, and `going` marks those that lead to the next one. Each
    column is dropped from the table once it is tested.
    """
    needed = -np.log(_FALSE_ALARMS / max(len(table.others), _LEAST_COLUMNS))
    unexplained = Unexplained(log)
    for title in list(table.others):
        column = _Column(table, title, unexplained, going, needed)
        if doubt := column.doubt(ends):
            yield (
                f"The column {brief(title)} has no role, and {doubt}. If not, leave it out "
                f"with --column ignore={shlex.quote(title)}."
            )
        del table.others[title], column
        table.release()


class _Column:
    """One column, by the log's rows. `needed` is the evidence that counts, as -log p."""

    def __init__(
        self, table: Sheet, title: str, unexplained: Unexplained, going: Array, needed: float
    ) -> None:
        log, self.unexplained = unexplained.log, unexplained
        self.table, self.title, self.log, self.going, self.needed = table, title, log, going, needed
        self._is_given, cells = "next_state" in table, table.others[title]
        head = cells[:100]  # which shows the kind, unless it is blank or has only a few values
        self.kind = kind_of("", head if len(decoded(head).unique()) > FEW else cells)
        self.numbers: Array | None = None
        if self.kind != "text":
            with suppress(InputError):
                self.numbers = table.other(title).numbers(title, may_be_blank=True)[log.row]
        if self.numbers is not None:
            self.codes = ranks(self.numbers)
        else:
            coded = decoded(cells).dictionary_encode("encode").combine_chunks()
            self.codes = coded.indices.to_numpy()[log.row]
            if self.kind == "number":  # with a few words among them
                found = pd.to_numeric(coded.dictionary.to_pandas(), errors="coerce")
                self.numbers = np.where(np.isfinite(found), found, np.nan)[self.codes]
        self.count = np.count_nonzero(np.bincount(self.codes))
        self.links = np.flatnonzero(going).astype(np.int32)

    def doubt(self, ends: str | None) -> str | None:
        """Why it needs a role, if it does."""
        if self._marks_ends(ends):
            return _END
        if not self.is_news:
            return None
        if self._is_effect():
            return _EFFECT
        if not self._is_given and self.going.any():
            if self.count <= 2 and self.log.unit is None and self._marks_joins():
                return _END
            if self._is_group():
                return _GROUP
            if self.log.time is None and self._is_time():
                return _ORDER
        if self._is_cause():
            return _CAUSE
        if self._could_be_state():
            return _STATE
        return _WEIGHT if self._is_weight() and self._adds() else None

    @property
    def is_news(self) -> bool:
        """Whether it does more than number the rows, or rename states or ends."""
        log, numbers = self.log, self.numbers
        if numbers is not None and self.count == len(log) and not (numbers % 1).any():
            in_file = numbers[np.argsort(log.row, kind="stable")]
            steps = np.diff(in_file) if len(log) >= _TINY else np.diff(in_file) == 1
            if (steps > 0).all():
                return False
        keys = [log.state]
        if self.kind in ("text", "flag"):  # a number for each outcome could be its weight
            keys += [log.terminated + 2 * log.truncated] + [log.next_state] * self._is_given
        return not any(determines(key, self.codes) for key in keys)

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.codes, self.numbers, self.needed)

    def _marks_ends(self, ends: str | None) -> bool:
        log, table = self.log, self.table
        if "terminated" in table or "done" in table or self.count > FEW:
            return False
        if ends == "terminated" and not self.going.any():  # single decisions
            return False
        if self.count == 1:  # a tiny log's every row may end, and a long one's 1 is a constant
            is_set = parse_flag(label_text(table.others[self.title][int(log.row[0])].as_py()))
            return bool(ends is None and is_set and len(log) < _TINY)
        values = np.unique([] if self.numbers is None else self.numbers)
        is_discount = len(values) > 1 and values[0] >= 0 and 0.5 <= values[-1] <= 1
        is_flag = self.kind == "flag" or is_discount or (self.count == 2 and 0 in values)
        if ends is None and is_flag:
            return True
        stops = ~self.going
        doubtful = stops & ~log.truncated & (np.isin(log.next_state, log.state) | bool(ends))
        for marked in (self.codes == code for code in np.unique(self.codes[doubtful])):
            # -log of the chance that it marks only last rows, or, where no id shows them, all.
            found = -np.log(stops.mean()) * marked.sum() * stops[marked].all()
            if log.unit is None and self._is_given and marked[stops][:-1].all():
                found = max(found, -np.log(marked.mean()) * (stops.sum() - 1))
            is_clear = found > (0 if is_flag else self.needed + np.log(FEW))
            if is_clear and (ends is None or not marked[stops].all()):
                return True
        return False

    @cached_property
    def _goes_with_actions(self) -> bool:
        return self._levels.steer(self.log)

    def _is_effect(self) -> bool:
        """Whether the action determines it. Numbers may vary under other actions, or by state."""
        action, codes = self.log.action, self.codes
        if determines(action, codes):
            return self.numbers is not None or self._goes_with_actions
        if self.numbers is None:
            return False
        varies = np.bincount(action, member_of(action, codes)[action] != codes)
        is_fixed = (varies == 0)[np.bincount(action) >= _TINY].any()
        return (is_fixed or determines(self.log.pair, codes)) and self._goes_with_actions

    def _is_cause(self) -> bool:
        """Whether it bears on outcomes, and either steered the actions or carries their effects."""
        log, levels, unexplained = self.log, self._levels, self.unexplained
        # Propensities answer for whatever steered the actions.
        may_steer = not log.has_propensities and (not log.is_tabular or levels.confound(log))
        steers = may_steer and (
            not unexplained.known or unexplained.go_with(levels, of_actions=True)
        )
        return (steers or (log.is_tabular and levels.carry(log, self.links))) and self._adds()

    def _adds(self) -> bool:
        """Whether its bearing on outcomes, if it has one, is not just that of known columns."""
        return not self.unexplained.known or self.unexplained.go_with(
            self._levels, of_actions=False
        )

    def _could_be_state(self) -> bool:
        """Whether the log has no state, and this bears on outcomes or has too few rows to tell."""
        log = self.log
        if log.readings:
            return False
        if len(log) < _SMALL or one_slip(self.title, "state"):
            return bool(len(log) < _TINY or self.count < len(log) or self.kind == "number")
        return self._levels.tell_of(log.pair, list(outcomes(log))) and self._adds()

    def _is_tally(self) -> bool:
        """Whether it has one value for each outcome, among a few rewards that pairs share."""
        log, pair, kinds = self.log, self.log.pair, len(np.unique(self.log.reward))
        if kinds > np.clip(len(log) / 2, 2, 1000) or 2 * (np.bincount(pair) == 1).sum() >= len(log):
            return False
        outcome = joint(joint(pair, indices(log.reward)), joint(log.next_state, log.terminated))
        may_be_zero = outcome.max() + 1 == len(log)  # as a count is, in a table with no repeats
        return determines(outcome, self.codes) and bool(may_be_zero or np.all(self.numbers))

    def _is_weight(self) -> bool:
        """Whether weighting by it clearly moves the mean outcome of one pair, or of all."""
        log, weight = self.log, self.numbers
        if weight is None or self.kind == "flag" or not (weight >= 0).all():
            return False
        is_tally, pair, rows = self._is_tally(), log.pair, np.bincount(log.pair)
        if not (is_tally or weight.all()):
            return False
        least = _TALLY if is_tally else _STRATA if self.count <= FEW else _MEASUREMENT
        lean = residuals(pair, weight) * ratio(rows, np.bincount(pair, weight))[pair]
        needed = 0 if is_tally else self.needed + np.log(4 * (FEW + 1) * np.count_nonzero(rows))
        # A finer reading of the state foretells the next one, and is no weight for that.
        responses = [log.reward] if least == _MEASUREMENT else outcomes(log)
        for excess in (residuals(pair, each) for each in responses):
            shuffled = ratio(np.bincount(pair, lean**2) * np.bincount(pair, excess**2), rows - 1)
            sums = [np.bincount(pair, np.abs(excess)), shuffled]
            excess *= lean
            sums += [np.bincount(pair, excess), np.bincount(pair, excess**2)]
            distance, shuffled, shift, shown = (np.append(each, each.sum()) for each in sums)
            score = ratio(np.abs(shift), np.sqrt(np.maximum(shuffled, shown)))
            if ((np.abs(shift) > least * distance) & (-special.log_ndtr(-score) > needed)).any():
                return True
        return False

    def _are_joins(self, marked: Array) -> bool:
        """Whether the links that are marked lead elsewhere than the rest do."""
        pair, following = self.log.pair[self.going], self.log.next_state[self.going]
        if marked.all() or not marked.any():
            return False
        move = joint(pair, following)
        made = np.bincount(move, ~marked)
        new, chance = (made[move[marked]] == 0).sum(), ((made == 1).sum() + 1) / (made.sum() + 1)
        restarts = following == self.log.state[0]
        if len(self.log) < _TINY:
            return bool(new == marked.sum() and restarts[marked].all())
        # A new move is as likely as one that was made once (Good 1953).
        by_chance = special.bdtrc(new - 1, marked.sum(), chance)
        if restarts[marked].all():
            usual = ratio(np.bincount(pair, restarts), np.bincount(pair))
            by_chance = min(by_chance, usual[pair[marked]].prod())
        if by_chance < np.exp(-self.needed):
            return True
        return evidence(pair, marked, classes(following)) > self.needed

    def _marks_joins(self) -> bool:
        """Whether its rarer value is on the row before, or the row after, a change of history."""
        rare, links = self.codes != np.bincount(self.codes).argmax(), self.links
        return len(links) >= _TINY and any(self._are_joins(rare[links + lag]) for lag in (0, 1))

    def _is_group(self) -> bool:
        """Whether its values are histories, which come in blocks or take turns."""
        log, links = self.log, self.links
        group = self.codes if log.unit is None else joint(log.unit, self.codes)
        size = np.count_nonzero(np.bincount(group))
        if size > 0.75 * len(log):
            return False
        if np.count_nonzero(np.diff(group)) + 1 == size:
            return self._are_joins(group[links] != group[links + 1])
        order = np.argsort(group, kind="stable").astype(np.int32)
        own, rows = order[:-1], order[1:]
        apart = (group[own] == group[rows]) & (own != rows - 1) & ~log.ended[own]
        own, rows, pair = own[apart], rows[apart], log.pair
        del group, order
        if not len(rows):
            return False

        def sway(before: Array, rival: Array) -> float:
            """The evidence that the rows `before` lead to these, whatever the `rival` rows do."""
            entered, known = list(classes(log.state[rows])), pair[rival]
            return max(
                evidence(joint(known, self.codes[rows]), pair[before], entered),
                evidence(joint(known, log.state[before]), log.action[before], entered),
            )

        found = sway(own, rows - 1)
        return bool(found > self.needed + np.log(2) and found > sway(rows - 1, own))

    def _is_time(self) -> bool:
        """Whether it has dates, or counts each episode's rows, and the file is in another order."""
        log, table = self.log, self.table.other(self.title)
        unit = np.zeros(len(log), np.int32) if log.unit is None else log.unit
        times = self.numbers
        if times is None:
            try:
                read_times(table.take(log.row[:1]), self.title, unit[:1])
                times = read_times(table.take(log.row), self.title, unit)
            except InputError:
                return False
        order = by_time(unit, times)
        steps = np.diff(times[order])[np.diff(unit[order]) == 0]
        counts = (steps > 0).mean() > 0.5 if self.numbers is None else (steps == 1).all()
        return bool(counts and (np.diff(order) < 0).any())
