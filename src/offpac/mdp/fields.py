"""The parts of states that have several, such as the `stock` and `season` of "(3, winter)"."""

from collections import namedtuple
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from offpac.mdp.labels import Labels, is_integer_text, label_parts
from offpac.mdp.model import Model, once_per_model
from offpac.mdp.numerals import PLAIN_NUMBER

if TYPE_CHECKING:
    import pandas as pd

_WORDS = {"True": True, "False": False, "None": None}
# What offpac's own tables call their columns.
_TAKEN = {"state", "action", "period", "probability", "value", "reward", "cost", "bias", "margin"}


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
    if not mdp.fields:
        return mdp.states
    named = namedtuple("State", mdp.fields, rename=True)  # type: ignore[misc]
    values = (_value_of(str(label)) for label in mdp.states)
    return [named(*v) if isinstance(v, tuple) and len(v) == len(mdp.fields) else v for v in values]


@once_per_model
def field_table(mdp: Model) -> "pd.DataFrame":
    """A row for each state and a column for each field, or with no fields the column `state`.

    A column of numbers is numeric. A state of another shape, such as "sold", has missing values.
    """
    import pandas as pd

    if not mdp.fields:
        return pd.DataFrame({"state": list(mdp.states)})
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


def with_fields(table: "pd.DataFrame", mdp: Model) -> "pd.DataFrame":
    """A table that has a column `state` of labels, with a column for each field after that."""
    if not mdp.fields:
        return table
    import pandas as pd

    rows = pd.Index(list(mdp.states)).get_indexer(table["state"])
    taken = _TAKEN | set(table)
    fields = field_table(mdp).iloc[rows].set_axis(table.index)
    fields = fields.rename(columns=lambda n: f"{n} of state" if n.lower() in taken else n)
    after = list(table).index("state") + 1
    return pd.concat([table.iloc[:, :after], fields, table.iloc[:, after:]], axis=1)
