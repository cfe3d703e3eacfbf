"""Writing tables and arrays, with text that stays text in a spreadsheet."""

import csv
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from offpac.arrays import Array
from offpac.mdp.numerals import PLAIN_NUMBER
from offpac.store.files import atomic

if TYPE_CHECKING:
    import pandas as pd

    from offpac.mdp.model import Model

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_ODD_BREAK = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def guard(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not PLAIN_NUMBER.fullmatch(value):
        return "'" + value
    return value


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def guarded(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A DataFrame with all its text guarded."""
    safe = frame.rename(columns=guard)
    for name, column in safe.items():
        if column.dtype.kind not in "biuf":
            safe[name] = np.fromiter(map(guard, column), object, len(column))
    return safe


def csv_bytes(frame: "pd.DataFrame") -> bytes:
    """UTF-8 with full precision. Excel needs a byte order mark to read anything beyond ASCII."""
    safe = guarded(frame)
    text: str = safe.to_csv(index=False, lineterminator="\n")
    if _ODD_BREAK.search(text):  # the csv module quotes only the line break that it writes itself
        text = safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    with atomic(path) as partial:
        partial.write_bytes(csv_bytes(frame))


def label_column(labels: Sequence[Hashable], index: Array) -> Array:
    return np.array(labels, dtype=None if labels and not isinstance(labels[0], str) else object)[
        index
    ]


def pair_frame(
    states: Sequence[Hashable], actions: Sequence[Hashable], shown: Array, **tables: Array
) -> "pd.DataFrame":
    """A DataFrame with a row for each shown (state, action), and a column for each table."""
    import pandas as pd

    state, action = np.nonzero(shown)
    labels = {"state": label_column(states, state), "action": label_column(actions, action)}
    return pd.DataFrame(labels | {name: table[shown] for name, table in tables.items()})


def policy_frame(
    states: Sequence[Hashable], actions: Sequence[Hashable], policy: Array
) -> "pd.DataFrame":
    """The rows of a policy file: one for each action that the policy may take."""
    return pair_frame(states, actions, policy > 0, probability=policy)


def value_frame(mdp: "Model", policy: Array, values: Array) -> "pd.DataFrame":
    """Each state's value and likeliest action."""
    import pandas as pd

    likeliest = zip(policy.argmax(1), mdp.terminal, strict=True)
    chosen = ["" if ended else mdp.actions[action] for action, ended in likeliest]
    return pd.DataFrame({"state": mdp.states, "value": values, "best_action": chosen})
