"""The parts of states that have several, such as the `stock` and `season` of "(3, winter)"."""

from collections import namedtuple
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from offpac.errors import as_number, brief, failure
from offpac.mdp.labels import Labels, is_integer_text, label_parts
from offpac.mdp.model import Model, once_per_model
from offpac.mdp.numerals import PLAIN_NUMBER

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_WORDS = {"True": True, "False": False, "None": None}
# What offpac's own tables call their columns.
_TAKEN = {"state", "action", "period", "probability", "value", "reward", "cost", "bias", "margin"}
_TAKEN |= {"best_action", "policy_value", "policy_cost", "relative_cost"}


def _value_of(text: str) -> Hashable:
    """The number, flag or tuple that a label spells, or else the label."""
    if is_integer_text(text):
        return int(text)
    if PLAIN_NUMBER.fullmatch(text) and not text.isdigit():
        return float(text)
    parts = label_parts(text)
    return _WORDS.get(text, text) if parts == [text] else tuple(map(_value_of, parts))


@once_per_model
def own_states(mdp: Model) -> Sequence[Hashable]:
    """The states as their user knows them. Those of a file are what their labels spell."""
    if isinstance(mdp.states, Labels) and mdp.states.given is not None:
        return mdp.states.given
    values = [_value_of(str(label)) for label in mdp.states]
    if not mdp.fields:
        return values
    named = namedtuple("State", mdp.fields, rename=True)  # type: ignore[misc]
    return [named(*v) if isinstance(v, tuple) and len(v) == len(mdp.fields) else v for v in values]


def of_each_state(
    mdp: Model, name: str, function: Callable[[Any], T], rows: Iterable[int]
) -> list[T]:
    """What a user's function gives for the states in these rows."""
    states, found = own_states(mdp), []
    for row in rows:
        try:
            found.append(function(states[row]))
        except Exception as error:
            raise failure(f"{name}, in state {brief(states[row])}", error) from error
    return found


def final_amounts(mdp: Model, function: Callable[[Any], float], rows: Iterable[int]) -> list[float]:
    """Final values from a function of the state. True and False count as 1 and 0."""
    return of_each_state(mdp, "final_values", lambda s: as_number("it", 0 + function(s)), rows)


@once_per_model
def field_table(mdp: Model) -> "pd.DataFrame":
    """A row for each state and a column for each field, or with no fields the column `state`.

    A column of numbers is numeric. A state of another shape, such as "sold", has missing values.
    """
    import pandas as pd

    if not mdp.fields:
        kind = object if isinstance(mdp.states[0], str) else None  # which copies no text
        return pd.DataFrame({"state": pd.Series(list(mdp.states), dtype=kind)})
    blank = [None] * len(mdp.fields)
    parts = (label_parts(text) if text[0] == "(" else blank for text in map(str, mdp.states))
    rows = np.array([row if len(row) == len(blank) else blank for row in parts], object)
    columns = {}
    for name, column in zip(mdp.fields, rows.T, strict=True):
        codes, texts = pd.factorize(column)
        values = list(map(_value_of, texts))
        is_numeric = all(type(value) in (int, float) for value in values)
        distinct = pd.array(values if is_numeric else list(texts))
        full = distinct.take(codes, allow_fill=True)
        columns[name] = full if (codes < 0).any() else full.to_numpy()
    return pd.DataFrame(columns)


def with_fields(table: "pd.DataFrame", mdp: Model, *, alone: bool = False) -> "pd.DataFrame":
    """A table that has a column `state` of labels, with a column for each field after that.

    With `alone`, the labels go if the fields tell every state.
    """
    if not mdp.fields:
        return table
    import pandas as pd

    rows = pd.Index(list(mdp.states)).get_indexer(table["state"])
    taken = _TAKEN | set(table)
    fields = field_table(mdp).iloc[rows].set_axis(table.index)
    fields = fields.rename(columns=lambda n: f"{n} of state" if n.lower() in taken else n)
    place, is_told = list(table).index("state"), alone and fields.notna().all(axis=None)
    before = table.iloc[:, : place if is_told else place + 1]
    return pd.concat([before, fields, table.iloc[:, place + 1 :]], axis=1)
