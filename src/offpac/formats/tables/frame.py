"""The table in a pandas DataFrame."""

import numpy as np
import pandas as pd
import pyarrow as pa

from offpac.formats.tables.headers import SAMPLE_ROWS, SUSPECT, Roles
from offpac.formats.tables.sheet import RawTable, cell_texts, decoded, label_text


def is_frame(source: object) -> bool:
    return hasattr(source, "columns") and hasattr(source, "iloc")


def read_frame(frame: pd.DataFrame, roles: Roles) -> RawTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    match = roles.match(list(frame.columns), "DataFrame")
    columns = {(role, i): from_series(frame.iloc[:, i], role) for role, i in match.wanted}
    filled = np.flatnonzero(frame.notna().any(axis=1))
    if len(filled) < len(frame):
        columns = {key: column.take(filled) for key, column in columns.items()}
    head = frame.iloc[filled[:SAMPLE_ROWS]]
    samples = {
        i: from_series(head.iloc[:, i], SUSPECT)
        for i in match.sampled
        if all(map(pd.api.types.is_scalar, head.iloc[:10, i]))  # an image, say, is costly
    }
    return RawTable("DataFrame", "row", filled, match, columns, samples)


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
    column = decoded(column)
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
