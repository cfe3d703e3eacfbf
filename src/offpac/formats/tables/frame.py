"""The table in a DataFrame: pandas' own, or any that Arrow can take, such as polars'."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.formats.tables.cell_texts import cell_texts, decoded, label_text
from offpac.formats.tables.headers import OTHER, Roles
from offpac.formats.tables.sheet import RawTable


@dataclass(frozen=True, eq=False)
class Named:
    """A DataFrame, and what messages call it."""

    name: str
    frame: "pd.DataFrame | pa.Table"


def is_frame(source: object) -> bool:
    is_tabular = hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__")
    return isinstance(source, Named) or (is_tabular and hasattr(source, "columns"))


def read_frame(source: Named, roles: Roles) -> RawTable:
    """Rows count from 0, and blank ones are left out."""
    is_pandas = hasattr(source.frame, "iloc")
    frame = _with_row_names(source.frame, roles) if is_pandas else pa.table(source.frame)
    match = roles.match(list(frame.columns) if is_pandas else frame.column_names, source.name)
    if is_pandas:
        columns = {
            (role, i): from_series(frame.iloc[:, i], role)
            for role, i in match.wanted
            if role != OTHER or all(map(pd.api.types.is_scalar, frame.iloc[:10, i]))
        }
    else:
        columns = {
            (role, i): from_arrow(frame[i])
            for role, i in match.wanted
            if role != OTHER or is_plain(frame[i].type)
        }
    filled = np.zeros(len(frame), bool)
    for column in columns.values():
        filled |= np.asarray(column.is_valid(), bool)
    rows = np.flatnonzero(filled)
    if len(rows) < len(frame):
        columns = {key: column.take(rows) for key, column in columns.items()}
    return RawTable(source.name, "row", rows, match, columns)


def _with_row_names(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """An index is a column if it has a name, or if its labels may be states that have none."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    lacks_state = "state" in roles.spared and ("state",) in roles.missing(list(frame.columns))
    is_default = isinstance(frame.index, pd.RangeIndex) or frame.index.nlevels > 1
    return frame.reset_index(names="") if lacks_state and not is_default else frame


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column holds single values, and not something costly such as images."""
    tests = (
        pa.types.is_nested,
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_binary_view,
    )
    return not isinstance(kind, pa.BaseExtensionType) and not any(test(kind) for test in tests)


def from_series(series: pd.Series, role: str) -> pa.ChunkedArray:
    """A column in one of the types that `Sheet` reads. Periods and intervals read as they print."""
    dtype = series.cat.categories.dtype if series.dtype == "category" else series.dtype
    if role == "time" and isinstance(dtype, pd.PeriodDtype):
        series = series.astype(dtype).dt.to_timestamp()
    elif isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        return _as_texts(series, role)
    try:
        return from_arrow(pa.table({"c": series})["c"])
    except (pa.ArrowException, TypeError, OverflowError):  # mixed types, or tuples
        return _as_texts(series, role)


def _as_texts(series: pd.Series, role: str) -> pa.ChunkedArray:
    cells = series.astype(object).where(series.notna(), None)
    return pa.chunked_array([cell_texts(role, list(cells))], pa.string())


def from_arrow(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in one of the types that `Sheet` reads. Lists, structs and maps become labels."""
    if pa.types.is_dictionary(column.type):  # Arrow cannot pick from polars' kind of text
        values = from_arrow(pa.chunked_array([], column.type.value_type)).type
        column = decoded(column.cast(pa.dictionary(pa.int64(), values)))
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        cells = column.to_pylist()
        if pa.types.is_map(column.type):
            cells = [None if cell is None else dict(cell) for cell in cells]
        texts = [None if cell is None else label_text(cell) for cell in cells]
        return pa.chunked_array([texts], pa.string())
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:  # packed bytes, such as an array's
            return pa.chunked_array([[c and c.hex() for c in column.to_pylist()]], pa.string())
    textual = pa.types.is_large_string, pa.types.is_string_view, pa.types.is_null
    return column.cast(pa.string()) if any(test(column.type) for test in textual) else column
