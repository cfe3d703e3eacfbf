"""Reading a table from any source, and saying which column played which role.

A format's reader is `read(path, roles, options)`, and returns a `RawTable`. Once it is listed in
`READERS`, models, logs and policies can all be read from it.
"""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.errors import InputError, brief, unknown
from offpac.formats.tables.cell_texts import distinct_texts, is_blank
from offpac.formats.tables.column_names import FLAGS, log_reading, simplify
from offpac.formats.tables.delimited import read_delimited
from offpac.formats.tables.frame import Named, is_frame, read_frame
from offpac.formats.tables.headers import OTHER, Roles
from offpac.formats.tables.parquet import read_parquet
from offpac.formats.tables.sheet import FileOptions, RawTable, Sheet
from offpac.formats.tables.xlsx import read_xlsx
from offpac.formats.text import require_file
from offpac.mdp.labels import joined_label
from offpac.mdp.numerals import parse_flag

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Named
READERS = {".csv": read_delimited, ".xlsx": read_xlsx, ".parquet": read_parquet}
_SIGNATURES = {b"PK\x03\x04": ".xlsx", b"PAR1": ".parquet"}
_DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ",", None: None}


def read_sheet(
    source: object,
    roles: Roles,
    sheet: object = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """The columns that have a role."""
    return as_sheet(read_raw(source, roles, sheet, encoding), roles, decimal)


def decimal_mark(decimal: str | None) -> str | None:
    if decimal not in _DECIMALS:
        raise unknown("decimal mark", decimal, ["point", "comma"])
    return _DECIMALS[decimal]


def read_raw(source: object, roles: Roles, sheet: object, encoding: str | None) -> RawTable:
    """The first half of `read_sheet`, after which a role's several columns are still apart."""
    raw = _read_source(source, roles, sheet, encoding)
    if not len(raw.rows):
        raise InputError(f"{raw.name} has a header, but no rows.")
    return raw


def as_sheet(raw: RawTable, roles: Roles, decimal: str | None, says: bool = True) -> Sheet:
    """The second half of `read_sheet`, which `says` how it read the columns.

    A role is left out if the caller has taken its columns from `raw`.
    """
    header, positions = raw.match.header, dict(raw.match.positions)
    unused = {i: column for (role, i), column in raw.columns.items() if role == OTHER}
    for role in [role for role in FLAGS if role in positions and role not in roles.chosen]:
        (position,) = positions[role]
        if not _is_end_flag(raw, role, position):
            unused[position] = raw.columns[role, position]
            del positions[role]
    others = {
        header[i] if header.count(header[i]) == 1 else f"{header[i]} (column {i + 1})": column
        for i, column in sorted(unused.items())
        if not is_blank(column)
    }
    if says:
        read = {
            _meaning(role, positions): [header[i] for i in parts]
            for role, parts in positions.items()
            if not role.startswith("offpac_")
        }
        log_reading(raw.name, read, _ignored(header, positions))
    fields = tuple(header[position] for position in positions.get("state", ()))
    return Sheet(
        name=raw.name,
        columns={
            role: _joined(raw, role, parts, role in roles.gaps)
            for role, parts in positions.items()
            if (role, parts[0]) in raw.columns
        },
        rows=raw.rows,
        unit=raw.unit,
        decimal=decimal_mark(decimal),
        usual_decimal=raw.usual_decimal,
        titles={role: header[parts[0]] for role, parts in positions.items()},
        fields=fields if len(fields) > 1 else None,
        others=others,
    )


def _read_source(source: object, roles: Roles, sheet: object, encoding: str | None) -> RawTable:
    if is_frame(source):
        return read_frame(
            source if isinstance(source, Named) else Named("DataFrame", source), roles
        )
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a file's path or a DataFrame, but got {brief(source)}.")
    path = Path(source).expanduser()
    suffix = format_of(path)
    if sheet is not None and suffix != ".xlsx":
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    return READERS[suffix](path, roles, FileOptions(sheet, encoding))


def format_of(path: Path) -> str:
    """A file's key in `READERS`. Text, workbooks and Parquet are known whatever they are called."""
    if path.is_dir():
        return ".parquet"
    require_file(path)
    if path.suffix.lower() in READERS.keys() - {".csv", *_SIGNATURES.values()}:
        return path.suffix.lower()
    with path.open("rb") as file:
        return _SIGNATURES.get(file.read(4), ".csv")


def _is_end_flag(raw: RawTable, role: str, position: int) -> bool:
    """Whether a column with a flag's name is one. A `timeout` may be a number of seconds."""
    title = simplify(raw.match.header[position])
    is_alone = "terminated" not in raw.match.positions
    if title in ("terminated", "truncated", "terminal") or (title == "done" and is_alone):
        return True
    if title == "islast" and is_alone:
        return False  # alone, it does not say which kind of end it marks
    codes, texts = distinct_texts(raw.columns[role, position])
    return bool(np.array([parse_flag(text) is not None for text in texts])[codes].mean() >= 0.5)


def _meaning(role: str, positions: dict[str, list[int]]) -> str:
    if role != "done":
        return role
    return "either end" if positions.keys() & {"terminated", "truncated"} else "terminated"


def _ignored(header: list[str], positions: dict[str, list[int]]) -> list[str]:
    used = set().union(*positions.values())
    return [title for i, title in enumerate(header) if i not in used and title != f"column {i + 1}"]


def _joined(raw: RawTable, role: str, positions: list[int], has_gaps: bool) -> pa.ChunkedArray:
    """One column of labels such as "(worn, 3)" from several. Different rows never share one."""
    if len(positions) == 1:
        return raw.columns[role, positions[0]]
    parts = [distinct_texts(raw.columns[role, position]) for position in positions]
    combined = np.zeros(len(raw.rows), np.int64)
    for codes, texts in parts:
        combined = pd.factorize(combined * len(texts) + codes)[0]
    labels = []
    for row in np.unique(combined, return_index=True)[1]:
        cells = [texts[codes[row]] for codes, texts in parts]
        if any(cells) and not all(cells) and not has_gaps:
            title = raw.match.header[positions[cells.index("")]]
            raise InputError(
                f"{raw.name}, {raw.unit} {raw.rows[row]}: {brief(title)}, which is part of the "
                f"{role}, is missing."
            )
        labels.append(joined_label(cells) if any(cells) else "")
    column = pa.DictionaryArray.from_arrays(combined.astype(np.int32), pa.array(labels))
    return pa.chunked_array([column])
