"""The formats of a model's file, by suffix.

A reader is `read(path, discount, start, *, options...)`, and ends in `mdp.builder.build_mdp`. Its
keyword-only parameters are the user's options. A writer is `write(model, path)`.
"""

from collections.abc import Callable
from pathlib import Path

from offpac.formats.cassandra.meaning import read_cassandra
from offpac.formats.long_table import read_long_table
from offpac.formats.npz import read_npz, write_model
from offpac.formats.saved_table import write_long_table
from offpac.mdp.model import Model

READERS: dict[str, Callable[..., Model]] = {
    ".mdp": read_cassandra,
    ".pomdp": read_cassandra,
    ".npz": read_npz,
}
WRITERS: dict[str, Callable[[Model, Path], None]] = {
    ".csv": write_long_table,
    ".npz": write_model,
}


def reader_of(path: Path) -> Callable[..., Model]:
    """A file with none of the suffixes is a table, in one of `tables.table_files.READERS`."""
    name = path.name.lower().removesuffix(".gz").removesuffix(".txt")
    return READERS.get(Path(name).suffix, read_long_table)
