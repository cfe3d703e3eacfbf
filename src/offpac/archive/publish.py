"""Writing a results folder with its report and a study's findings, and drawing it again."""

from pathlib import Path

from offpac.arrays import checksum
from offpac.errors import InputError
from offpac.formats.writers import csv_bytes
from offpac.report.findings.analyses import findings_of
from offpac.report.page import NAME, write_report
from offpac.results.collection import PlainResults, manifest_of
from offpac.results.folder import (
    COMMAND,
    DATA,
    TABLES,
    read_folder,
    read_results,
    tables_of,
    write_results,
)
from offpac.results.plain_result import PlainResult
from offpac.results.pools import is_pooled
from offpac.store.locks import locked
from offpac.store.manifest import NUMERICS_VERSION, Manifest, plain, read_manifest
from offpac.store.migrations.unlisted_folder import recognise
from offpac.store.output_folder import MANIFEST, Folder


def open_folder(path: Path, overwrite: bool) -> Folder:
    """A results folder that knows its own files, even if they are on no list."""
    folder = Folder(path, overwrite)

    def tables(manifest: Manifest) -> dict[str, bytes]:
        results = read_results(folder, manifest)
        frames = tables_of(results) | {"summary.csv": results.summary}  # it had no costs then
        return {name: csv_bytes(frame) for name, frame in frames.items()}

    if MANIFEST not in folder.entries():
        folder.inherited = recognise(folder, COMMAND, tables)
    return folder


def publish(results: PlainResults, folder: Folder) -> None:
    """The data and the report arrive together. If drawing fails, the data arrive alone."""
    failure = None
    with folder.replacing(COMMAND) as staging:
        write_results(results, staging)
        try:
            write_report(results, staging, findings_of(results))
        except OSError:
            raise
        except Exception as error:
            failure = error
    if failure is not None:
        raise failure


def save_result(result: PlainResult, path: Path, overwrite: bool) -> None:
    """Save one result. Its key is a digest of its content, so no sweep takes it for its own."""
    tables = result.steps, *result.series.values(), *result.snapshots.values(), result.theta
    tables += tuple(result.memory.values())
    described = plain([result.labels, result.settings, list(result.series)])
    key = checksum(result.problem.digest, described, *tables)
    facts = {
        "numerics_version": NUMERICS_VERSION,
        "name": f"{result.algorithm} on {result.problem.name}",
        "title": "",
        "experiment": {},
        "machines": result._machines,
        "pool": None,
        "analysis": None,
        "figures": [],
    }
    save_results(PlainResults((result,), manifest_of([result], [key], facts)), path, overwrite)


def save_results(results: PlainResults, path: Path, overwrite: bool) -> None:
    """Earlier results may be written again or added to, but none may be lost."""
    if any(map(is_pooled, results.cells)):
        raise InputError(
            "Pooled cells have no tables to save. Save the results that they were pooled from, "
            "and take `pooled` again after loading them."
        )
    with locked(path):
        folder = open_folder(path, overwrite)
        folder.check([MANIFEST, NAME], COMMAND)  # the others are checked as they arrive
        if not overwrite and folder.locate(MANIFEST).exists():
            earlier = _runs_in(read_manifest(path))
            if not earlier <= _runs_in(results.manifest):
                raise InputError(
                    f"{path} holds other results, which saving would lose. Choose another folder, "
                    "or pass overwrite=True to replace them."
                )
        publish(results, folder)


def _runs_in(manifest: Manifest) -> set[tuple[str, int]]:
    return {(cell["key"], seed) for cell in manifest["cells"] for seed in cell["seeds"]}


def redraw(path: Path, overwrite: bool = False) -> None:
    """Draw the figures and the report from the folder's data alone."""
    read_manifest(path)  # so that a wrong path is refused before it is locked
    with locked(path):
        results, folder = read_folder(path), open_folder(path, overwrite)
        drawn = [name for name, entry in folder.entries().items() if entry.command == COMMAND]
        folder.check([NAME, *(name for name in drawn if name not in TABLES)], COMMAND)
        with folder.replacing(COMMAND, keep=(MANIFEST, *DATA, *TABLES)) as staging:
            write_report(results, staging, findings_of(results))
