"""A results folder of version 0.1.0, which has no list of our files. Their content tells them."""

import base64
import io
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from offpac.errors import InputError
from offpac.store.files import file_digest
from offpac.store.manifest import Manifest, read_manifest
from offpac.store.output_folder import MANIFEST, Folder, Written

_REPORT = "report.html"


def recognise(
    folder: Folder, command: str, tables_of: Callable[[Manifest], Mapping[str, bytes]]
) -> dict[str, Written]:
    """The entries that the folder's list would have. A file in doubt is the user's.

    `tables_of` gives the CSV files that the folder's data would make today, by name.
    """
    try:
        manifest = read_manifest(folder.path)
        names = [MANIFEST, "curves.parquet", "policies.parquet"]
        if any(cell["snapshots"] for cell in manifest["cells"]):
            names.append("snapshots.npz")
    except (InputError, KeyError, TypeError, IsADirectoryError):
        return {}
    try:
        tables = tables_of(manifest)
    except InputError:
        return {MANIFEST: Written(file_digest(folder.locate(MANIFEST)), command)}
    names += [name for name, table in tables.items() if _holds(folder.locate(name), table)]
    names += _report_files(folder)
    return {name: Written(file_digest(folder.locate(name)), command) for name in names}


def _holds(path: Path, table: bytes) -> bool:
    try:
        expected = pd.read_csv(io.BytesIO(table))
        pd.testing.assert_frame_equal(pd.read_csv(path), expected, rtol=1e-9, atol=1e-12)
    except (AssertionError, OSError, ValueError):
        return False
    return True


def _report_files(folder: Folder) -> Iterator[str]:
    """The report, and those of the files it names that still agree with it."""
    path = folder.locate(_REPORT)
    html = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    listed = re.search(r'<meta name="offpac-files" content="([^"]*)"', html)
    if listed is None:
        return
    yield _REPORT
    for name in listed[1].split():
        if re.fullmatch(r"[\w.-]+\.(png|pdf|csv)", name):
            path = folder.locate(name)
            if path.is_file() and _agrees(path, html):
                yield name


def _agrees(path: Path, html: str) -> bool:
    content = path.read_bytes()
    if path.suffix == ".png":
        return f'base64,{base64.b64encode(content).decode()}"' in html
    if path.suffix == ".pdf":  # Matplotlib dates a PDF unless it is told not to, as ours are
        return b"/Creator (Matplotlib" in content and b"Date (" not in content
    try:
        table = pd.read_csv(path)
    except ValueError:
        return False
    numbers = table.select_dtypes(float).to_numpy().ravel()
    texts = [*table.columns, *(f"{x:.5g}" for x in numbers if pd.notna(x) and x % 1)]
    return all(f">{text}<" in html for text in texts)
