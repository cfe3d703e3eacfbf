"""The table in a Parquet file, or in a folder of them, as pandas, Spark and DuckDB write."""

import re
from pathlib import Path

import numpy as np
import pandas.core.arrays.arrow.extension_types  # noqa: F401  (so that Arrow knows a Period)
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from offpac.errors import InputError, listing
from offpac.formats.tables.frame import from_arrow, from_series, is_plain
from offpac.formats.tables.headers import OTHER, Roles
from offpac.formats.tables.sheet import FileOptions, RawTable, check_length

_HISTORIES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}  # which keep the files that they drop


def read_parquet(path: Path, roles: Roles, _: FileOptions) -> RawTable:
    name = str(path)
    try:
        data = _open_folder(path) if path.is_dir() else ds.dataset(path, format="parquet")
        count = data.count_rows()
        check_length(name, count)
        ranges = _range_index(data)
        match = roles.match([*data.schema.names, *ranges], name)
        stored = len(data.schema)
        columns = {
            (role, i): _column(data, data.schema[i], role)
            if i < stored
            else ranges[match.header[i]]
            for role, i in match.wanted
            if role != OTHER or i >= stored or is_plain(data.schema[i].type)
        }
    except (pa.ArrowException, OSError) as error:
        kind = "not a folder of Parquet files" if path.is_dir() else "a damaged Parquet file"
        raise InputError(f"{path} is {kind}: {error}") from None
    return RawTable(name, "row", np.arange(1, count + 1, dtype=np.int32), match, columns)


def _range_index(data: ds.Dataset) -> dict[str, pa.ChunkedArray]:
    """A named RangeIndex, of which pandas stores only the ends, if every file has its own."""
    names, pieces = set(), []
    for file in data.get_fragments():
        index = next(
            iter((file.physical_schema.pandas_metadata or {}).get("index_columns", ())), ""
        )
        if not isinstance(index, dict) or index["name"] in (None, *data.schema.names):
            return {}
        if len(range(index["start"], index["stop"], index["step"])) != file.count_rows():
            return {}
        names.add(str(index["name"]).strip())
        pieces.append(np.arange(index["start"], index["stop"], index["step"]))
    return {names.pop(): pa.chunked_array(pieces)} if len(names) == 1 else {}


def _column(data: ds.Dataset, field: pa.Field, role: str) -> pa.ChunkedArray:
    table = data.to_table(columns=[field.name])
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", stored).startswith("pandas."):  # a Period, say
        return from_series(table.replace_schema_metadata().to_pandas()[field.name], role)
    return from_arrow(table.column(0))


def _open_folder(path: Path) -> ds.Dataset:
    """Files are taken in counting order, and a partition's value stays text, so 007 is not 7."""
    for folder in (path, *path.resolve().parents, *path.iterdir()):
        for history in [name for name in _HISTORIES if (folder / name).is_dir()]:
            raise InputError(
                f"{folder} has a folder {history}, so it is a {_HISTORIES[history]} table, whose "
                "files also hold deleted rows. Read it with its own library, and pass the "
                "DataFrame or save that as one Parquet file."
            )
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
