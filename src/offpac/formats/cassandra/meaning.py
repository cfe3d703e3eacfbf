"""What a Cassandra file means: wildcards, overwriting, and rewards by observation."""

import logging
from pathlib import Path

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, as_count, brief, unknown
from offpac.formats.cassandra.syntax import Statement, is_number, parse
from offpac.formats.text import read_text
from offpac.mdp import builder
from offpac.mdp.model import Model, Start
from offpac.mdp.rounding import SUM_TOLERANCE, rows_sum_to_one

MOST_ENTRIES = 30_000_000  # that wildcards and keywords may stand for


class _Declared:
    """The states, actions or observations, which are named by label or by position."""

    def __init__(self, statement: Statement, limit: int) -> None:
        self.kind, words = statement.keyword[:-1], statement.words
        counted = len(words) == 1 and is_number(words[0])
        try:
            self.size = as_count(statement.keyword, words[0] if counted else len(words), 1, limit)
        except InputError as error:
            raise statement.error(error) from None
        self._index = {} if counted else {word: i for i, word in enumerate(words)}
        if not counted and (len(self._index) < len(words) or "*" in words):
            raise statement.error(f"{statement.keyword} must have distinct names, other than '*'.")
        self.labels: int | list[str] = self.size if counted else words

    def find(self, word: str, statement: Statement) -> range:
        if word == "*":
            return range(self.size)
        numbered = word.isascii() and word.isdigit() and len(word) < 10 and int(word) < self.size
        index = self._index.get(word, int(word) if numbered else None)
        if index is None:
            if self._index:
                raise statement.error(unknown(self.kind, word, self._index))
            raise statement.error(f"a {self.kind} must be 0 to {self.size - 1}, not {brief(word)}.")
        return range(index, index + 1)


def _spend(spent: int, statement: Statement) -> int:
    if spent > MOST_ENTRIES:
        raise statement.error(f"the entries up to here expand past the limit of {MOST_ENTRIES:,}.")
    return spent


def _probabilities(
    entries: list[Statement],
    actions: _Declared,
    states: _Declared,
    columns: _Declared,
    start: Array | None,
) -> tuple[Array, Array, Array, Array]:
    """The (pair, column, probability, entry) that stand after later entries overwrite earlier."""
    pieces, spent = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0, int))], 0
    cleared = np.zeros(states.size * actions.size, np.int32)  # the last entry to set the whole row
    for order, entry in enumerate(entries):
        if len(entry.fields) > 3:
            raise entry.error(f"{entry.keyword} takes at most three fields.")
        axes, fields = (actions, states, columns), [*entry.fields, "*", "*"]
        action, state, column = (axis.find(f, entry) for axis, f in zip(axes, fields, strict=False))
        spent = _spend(spent + len(action) * len(state), entry)
        word = entry.words[0].lower() if len(entry.words) == 1 and len(entry.fields) < 3 else ""
        if word == "identity" and len(entry.fields) == 1 and columns.size == states.size:
            rows = cols = np.arange(states.size)
            values = np.ones(states.size)
        elif len(entry.fields) == 1 and word not in ("uniform", "reset"):
            matrix = np.reshape(entry.numbers(states.size * columns.size), (states.size, -1))
            rows, cols = np.nonzero(matrix)
            values = matrix[rows, cols]
        else:
            cols, values = _shared_row(entry, word, column, start)
            _spend(spent + len(action) * len(state) * len(cols), entry)
            rows = np.repeat(np.arange(state.start, state.stop), len(cols))
            cols, values = np.tile(cols, len(state)), np.tile(values, len(state))
        spent = _spend(spent + len(action) * len(rows), entry)
        if not ((values >= 0) & (values <= 1 + SUM_TOLERANCE)).all():
            raise entry.error("a probability must be between 0 and 1.")
        if len(column) == columns.size:
            cleared.reshape(states.size, -1)[
                state.start : state.stop, action.start : action.stop
            ] = order
        for a in action:
            pieces.append((rows * actions.size + a, cols, values, np.full(len(rows), order)))
    pair, target, value, source = (
        np.concatenate(piece)[::-1] for piece in zip(*pieces, strict=True)
    )
    last = np.unique(pair * columns.size + target, return_index=True)[1]
    last = last[(source[last] >= cleared[pair[last]]) & (value[last] != 0)]
    return pair[last], target[last], value[last], source[last]


def _shared_row(
    entry: Statement, word: str, column: range, start: Array | None
) -> tuple[Array, Array]:
    """The columns and values that an entry gives to each row that it names."""
    if word == "uniform":
        row = np.full(len(column), 1 / len(column))
    elif word == "reset" and start is not None:
        row = start
    elif len(entry.fields) == 3:
        (value,) = entry.numbers(1)
        if len(column) == 1:
            return np.array(column), np.array([value])
        row = np.full(len(column) if value else 0, value)
    else:
        row = np.array(entry.numbers(len(column)))
    return np.flatnonzero(row), row[row != 0]


def _rewards(
    entries: list[Statement], axes: list[_Declared], pair: Array, following: Array, observed: bool
) -> Array:
    """(outcomes, observations), or (outcomes, 1) if no reward depends on the observation."""
    actions, observations = axes[0], axes[3]
    varies = any(len(e.fields) < 4 or e.fields[3] != "*" for e in entries)
    if varies:
        _spend(len(pair) * observations.size, entries[0])
    table, work = np.zeros((len(pair), observations.size if varies else 1)), 0
    for entry in entries:
        if not 1 + observed <= len(entry.fields) <= 4:
            raise entry.error(f"R takes {1 + observed} to 4 fields.")
        given = len(entry.fields)
        action, state, ahead, seen = (
            a.find(f, entry) for a, f in zip(axes, [*entry.fields, *"***"], strict=False)
        )
        shape = [1 if i < given else axes[i].size for i in (1, 2, 3)]
        values = np.reshape(entry.numbers(shape[0] * shape[1] * shape[2]), shape)
        bounds = state.start * actions.size + action.start, state[-1] * actions.size + action.stop
        rows = np.arange(*np.searchsorted(pair, bounds))
        work += len(rows)
        _spend(work // 100, entry)
        if len(ahead) == 1:
            rows = rows[following[rows] == ahead.start]
        if len(action) == 1:
            rows = rows[pair[rows] % actions.size == action.start]
        chosen = values[pair[rows] // actions.size % shape[0], following[rows] % shape[1]]
        table[rows, seen.start : seen.stop] = chosen
    return table


def _start(statement: Statement | None, states: _Declared) -> Array:
    if statement is None or [word.lower() for word in statement.words] == ["uniform"]:
        return np.full(states.size, 1 / states.size)
    words = statement.words
    if statement.keyword == "start" and all(map(is_number, words)):
        whole = all(word.isdigit() for word in words)
        if not whole or (len(words) == states.size and sum(map(float, words)) == 1):
            return np.array(statement.numbers(states.size))
        if len(set(map(float, words))) < len(words):
            raise statement.error(
                f"start must be {states.size:,} probabilities that sum to 1, or a list of "
                f"different states, but got {brief(' '.join(words))}."
            )
    chosen = np.zeros(states.size, dtype=bool)
    for word in words:
        found = states.find(word, statement)
        chosen[found.start : found.stop] = True
    chosen ^= statement.keyword == "start exclude"
    if not chosen.any():
        raise statement.error("it leaves no state to start in.")
    return np.asarray(chosen / chosen.sum())


def read_cassandra(
    path: Path, discount: float | None = None, start: Start = None, *, encoding: str | None = None
) -> Model:
    """The file's MDP. Of a POMDP, that is the underlying one."""
    name = str(path)
    preamble, entries = parse(read_text(path, encoding), name)
    for keyword in ("states", "actions"):
        if keyword not in preamble:
            raise InputError(f"{name}: the preamble must declare '{keyword}:'.")
    states = _Declared(preamble["states"], builder.MAX_STATES)
    actions = _Declared(preamble["actions"], builder.MAX_ACTIONS)
    _spend(states.size * actions.size, preamble["actions"])
    observed = "observations" in preamble
    observations = _Declared(
        preamble.get("observations", Statement(name, "observations", [], ["1"])),
        builder.MAX_STATES,
    )
    by_kind = {kind: [entry for entry in entries if entry.keyword == kind] for kind in "TOR"}
    kind = preamble.get("values", Statement(name, "values", [], ["reward"]))
    word = " ".join(kind.words).lower().removesuffix("s")
    if word not in ("reward", "cost"):
        raise kind.error(
            f"values must be 'reward' or 'cost', but got {brief(' '.join(kind.words))}."
        )
    if "discount" in preamble:
        (stated,) = preamble["discount"].numbers(1)
        if discount is None and not 0 <= stated <= 1:
            raise preamble["discount"].error(f"discount must be between 0 and 1, but got {stated}.")
        discount = stated if discount is None else discount
    try:
        first = builder.as_start(_start(preamble.get("start"), states), range(states.size))
    except InputError as error:
        raise error if str(error).startswith(name) else preamble["start"].error(error) from None
    pair, following, probability, source = _probabilities(
        by_kind["T"], actions, states, states, first
    )
    _require_rows(
        name, "T", np.bincount(pair, minlength=states.size * actions.size) > 0, states, actions
    )
    table = _rewards(
        by_kind["R"], [actions, states, states, observations], pair, following, observed
    )
    reward = table[:, 0]
    if (table != reward[:, None]).any():
        row, seen, chance, _ = _probabilities(by_kind["O"], actions, states, observations, None)
        _spend(states.size * actions.size * observations.size, preamble["observations"])
        emission = np.zeros((states.size * actions.size, observations.size))
        emission[row, seen] = chance
        total = emission.sum(1)
        _require_rows(name, "O", rows_sum_to_one(emission), states, actions)
        arrival = following * actions.size + pair % actions.size
        reward = (table * emission[arrival]).sum(1) / total[arrival]
    mdp = builder.build_mdp(
        states.labels,
        actions.labels,
        builder.Outcomes(pair, probability, following, -reward if word == "cost" else reward),
        discount=discount,
        start=first if start is None and "start" in preamble else start,
        name=name,
        where=lambda outcome: by_kind["T"][source[pair == pair[outcome]].max()].where,
        from_costs=word == "cost",
    )
    if observed:
        logging.getLogger("offpac").info(
            "%s is a POMDP: read its underlying MDP, in which the state is always known.", name
        )
    return mdp


def _require_rows(
    name: str, keyword: str, valid: Array, states: _Declared, actions: _Declared
) -> None:
    if not valid.all():
        indices = zip((states, actions), divmod(int(valid.argmin()), actions.size), strict=True)
        state, action = (
            i if isinstance(axis.labels, int) else axis.labels[i] for axis, i in indices
        )
        raise InputError(
            f"{name}: {keyword} has no probabilities that sum to 1 for action {action!r} in "
            f"state {state!r}."
        )
