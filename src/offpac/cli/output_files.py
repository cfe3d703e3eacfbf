"""The files of a command that computes in one go: `solve`, `fit`, `estimate` and `log`."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from offpac.cli.waits import working
from offpac.errors import InputError
from offpac.formats.writers import write_csv
from offpac.store.manifest import plain
from offpac.store.output_folder import Folder

Tables = Mapping[str, pd.DataFrame | dict[str, object] | bytes]


def _is_same_file(source: str | Path, target: Path) -> bool:
    source = os.path.expanduser(source)
    return os.path.isfile(source) and target.is_file() and target.samefile(source)


class Outputs:
    """Make it before the work, since that is when it refuses to lose a file.

    Parameters
    ----------
    folder : Path
        Where to write.
    names : sequence of str
        Every file that the command will write.
    command, inputs : str
        As in `Folder.replacing`.
    overwrite : bool
        Whether the user has asked to replace what is there.
    sources : sequence of str or Path
        What the command reads. None of these files is replaced, even with `overwrite`.
    """

    def __init__(
        self,
        folder: Path,
        names: Sequence[str],
        command: str,
        inputs: str,
        overwrite: bool,
        sources: Sequence[str | Path] = (),
    ) -> None:
        for source, name in itertools.product(sources, names):
            if _is_same_file(source, folder / name):
                raise InputError(
                    f"{source} is an input of this command, which would write its own {name} "
                    "over it. Choose another --out, or move the input."
                )
        self._folder, self._origin = Folder(folder, overwrite), (command, inputs)
        self._folder.check(names, command, inputs)

    @contextlib.contextmanager
    def writing(self, tables: Tables) -> Iterator[Path]:
        """Write tables by file name, together with any files put in the directory it yields."""
        with working("Writing the results"), self._folder.replacing(*self._origin) as staging:
            for name, table in tables.items():
                if isinstance(table, bytes):
                    (staging / name).write_bytes(table)
                elif isinstance(table, dict):
                    text = json.dumps(plain(table), indent=1) + "\n"
                    (staging / name).write_bytes(text.encode())
                elif name.lower().endswith(".parquet"):
                    table.to_parquet(staging / name)
                else:
                    write_csv(table, staging / name)
            yield staging

    def write(self, tables: Tables) -> None:
        """Write CSV, Parquet or JSON files, or given bytes, by name."""
        with self.writing(tables):
            pass
