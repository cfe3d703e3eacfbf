"""The table in a Parquet file, or in a folder of them, as pandas, Spark and DuckDB write."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from offpac.errors import InputError, listing
from offpac.formats.tables.frame import from_arrow, from_series
from offpac.formats.tables.headers import SAMPLE_ROWS, Roles
from offpac.formats.tables.sheet import RawTable, check_length


def read_parquet(path: Path, roles: Roles) -> RawTable:
    name = str(path)
    try:
        data = _open_folder(path) if path.is_dir() else ds.dataset(path, format="parquet")
        match = roles.match(data.schema.names, name)
        count = data.count_rows()
        check_length(name, count)
        columns = {(role, i): _column(data, data.schema[i], role) for role, i in match.wanted}
        plain = {i: data.schema[i].name for i in match.sampled if _is_plain(data.schema[i].type)}
        head = data.head(SAMPLE_ROWS if plain else 0, columns=list(plain.values()))
        samples = {i: from_arrow(column) for i, column in zip(plain, head.columns, strict=True)}
    except (pa.ArrowException, OSError) as error:
        kind = "not a folder of Parquet files" if path.is_dir() else "a damaged Parquet file"
        raise InputError(f"{path} is {kind}: {error}") from None
    return RawTable(name, "row", np.arange(1, count + 1, dtype=np.int32), match, columns, samples)


def _is_plain(kind: pa.DataType) -> bool:
    """Whether a column holds numbers or texts, and not something costly such as images."""
    tests = pa.types.is_primitive, pa.types.is_string, pa.types.is_large_string
    return pa.types.is_dictionary(kind) or any(test(kind) for test in tests)


def _column(data: ds.Dataset, field: pa.Field, role: str) -> pa.ChunkedArray:
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", stored).startswith("pandas."):  # a Period, say
        parts = [pd.read_parquet(file, columns=[field.name]) for file in data.files]
        return from_series(pd.concat(parts).reset_index()[field.name], role)
    return from_arrow(data.to_table(columns=[field.name]).column(0))


def _open_folder(path: Path) -> ds.Dataset:
    """Files are taken in counting order, and a partition's value stays text, so 007 is not 7."""
    found = ds.dataset(path, format="parquet", partitioning="hive")
    files = sorted(found.files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file))
    if not files:
        raise InputError(f"{path} is a folder with no Parquet file in it.")
    schemas = [pq.read_schema(file) for file in files]
    for file, schema in zip(files, schemas, strict=True):
        differing = sorted(set(schema.names) ^ set(schemas[0].names))
        if differing:
            raise InputError(f"{file} and {files[0]} differ in the columns {listing(differing)}.")
    keys = pa.schema((key, pa.string()) for key in found.schema.names if key not in schema.names)
    return ds.dataset(
        files,
        schema=pa.unify_schemas([*schemas, keys], promote_options="permissive"),
        format="parquet",
        partitioning=ds.partitioning(keys, flavor="hive"),
        partition_base_dir=str(path),
    )
