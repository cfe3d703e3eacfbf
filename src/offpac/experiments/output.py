"""Writing a results folder with its report and a study's findings, and drawing it again."""

from collections.abc import Callable, Iterator
from pathlib import Path

from offpac.arrays import checksum
from offpac.errors import InputError, warn
from offpac.experiments.studies import long_run, optimality, tracking, tuned
from offpac.formats.writers import csv_bytes
from offpac.report.figures import Section
from offpac.report.page import NAME, write_report
from offpac.report.style import styled
from offpac.results.collection import Results, collect
from offpac.results.folder import (
    COMMAND,
    DATA,
    TABLES,
    load_results,
    read_results,
    tables_of,
    write_results,
)
from offpac.results.pools import is_pooled
from offpac.results.result import Result
from offpac.store.locks import locked
from offpac.store.manifest import NUMERICS_VERSION, Manifest, plain, read_manifest
from offpac.store.migrations.unlisted_folder import recognise
from offpac.store.output_folder import MANIFEST, Folder

ANALYSES: dict[str, Callable[[Results], Iterator[Section]]] = {
    "tracking": tracking.findings,
    "optimality": optimality.findings,
    "mismatch": tuned.mismatch,
    "features": tuned.features,
    "collision": tuned.collision,
    "long-run": long_run.findings,
}


def findings_of(results: Results) -> list[Section]:
    """The sections that a shipped study's analysis puts in its report."""
    name = results.manifest.get("analysis") or ""
    if name not in ANALYSES:
        return []
    try:
        with styled():
            return list(ANALYSES[name](results))
    except KeyError as error:  # a user's copy of a study may have dropped a metric or an axis
        warn(f"The analysis {name!r} is left out, since these results have no {error}.")
        return []


def open_folder(path: Path, overwrite: bool) -> Folder:
    """A results folder that knows its own files, even if they are on no list."""
    folder = Folder(path, overwrite)

    def tables(manifest: Manifest) -> dict[str, bytes]:
        frames = tables_of(read_results(folder, manifest))
        return {name: csv_bytes(frame) for name, frame in frames.items()}

    if MANIFEST not in folder.entries():
        folder.inherited = recognise(folder, COMMAND, tables)
    return folder


def publish(results: Results, folder: Folder) -> None:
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


def save_result(result: Result, path: Path, overwrite: bool) -> None:
    """Save one result. Its key is a digest of its content, so no sweep takes it for its own."""
    tables = result.steps, *result.series.values(), *result.snapshots.values(), result.theta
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
    save_results(collect([result], [key], facts), path, overwrite)


def save_results(results: Results, path: Path, overwrite: bool) -> None:
    """Earlier results may be written again or added to, but none may be lost."""
    if any(map(is_pooled, results)):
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
        results, folder = load_results(path), open_folder(path, overwrite)
        drawn = [name for name, entry in folder.entries().items() if entry.command == COMMAND]
        folder.check([NAME, *(name for name in drawn if name not in TABLES)], COMMAND)
        with folder.replacing(COMMAND, keep=(MANIFEST, *DATA, *TABLES)) as staging:
            write_report(results, staging, findings_of(results))
