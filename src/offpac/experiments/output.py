"""Writing a results folder with its report, and drawing it again."""

from pathlib import Path

from offpac.experiments.destination import locked
from offpac.experiments.findings import findings_of
from offpac.experiments.old_files import recognise
from offpac.files import MANIFEST, Folder
from offpac.report.page import NAME, write_report
from offpac.results.collection import Results
from offpac.results.folder import COMMAND, DATA, TABLES, load_results, write_results
from offpac.results.manifest import read_manifest


def open_folder(path: Path, overwrite: bool) -> Folder:
    """A results folder that knows its own files, even if they are on no list."""
    folder = Folder(path, overwrite)
    if MANIFEST not in folder.entries():
        folder.inherited = recognise(folder)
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


def redraw(path: Path, overwrite: bool = False) -> None:
    """Draw the figures and the report from the folder's data alone."""
    read_manifest(path)  # so that a wrong path is refused before it is locked
    with locked(path):
        results, folder = load_results(path), open_folder(path, overwrite)
        drawn = [name for name, entry in folder.entries().items() if entry.command == COMMAND]
        folder.check([NAME, *(name for name in drawn if name not in TABLES)], COMMAND)
        with folder.replacing(COMMAND, keep=(MANIFEST, *DATA, *TABLES)) as staging:
            write_report(results, staging, findings_of(results))
