"""An output folder, which knows which of its files are ours.

Every output folder has a hidden directory, `.offpac`. Its `files.json` lists each file that we
wrote there, with its SHA-256 and the command that wrote it. A file that is not listed, or no longer
has its checksum, is the user's.

A command's files arrive together or not at all. They are written to `.offpac/new`, and the next
list is written as a journal. Then the earlier files move to `.offpac/old`, the new ones take their
places, and one rename makes the journal the list. While a journal exists, readers look for the
earlier files where they are, and the next writer puts them back.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from offpac.errors import InputError, listing
from offpac.store.files import atomic, explained, file_digest, make_folder, require_version, sync
from offpac.store.locks import has_locks

FORMAT_VERSION = 1
HIDDEN = ".offpac"
MANIFEST = "manifest.json"  # the first to go and the last to arrive
ADVICE = "Choose another --out, or pass --overwrite to replace them."
_LIST = "files.json"
_JOURNAL = "journal.json"
_ARRIVALS = "arrivals.json"


class Written(NamedTuple):
    """A file that we wrote. `inputs` is a digest of what `command` made it from."""

    sha256: str | None
    command: str
    inputs: str = ""


def _read_list(path: Path) -> dict[str, Written]:
    try:
        content = json.loads(path.read_bytes())
        require_version(int(content["format_version"]), FORMAT_VERSION, path)
        entries = {name: Written(**entry) for name, entry in content["files"].items()}
        if any(Path(name).name != name or name in ("", "..", HIDDEN) for name in entries):
            raise ValueError("it names a file outside its folder")
        return entries
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except InputError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{path}, the list of the files that offpac wrote, is damaged: {error!r}. Delete it "
            "to use the folder without its checksums."
        ) from None


def _write_list(path: Path, entries: dict[str, Written]) -> None:
    files = {name: entries[name]._asdict() for name in sorted(entries)}
    with atomic(path) as partial:
        text = json.dumps({"format_version": FORMAT_VERSION, "files": files}, indent=1)
        partial.write_text(text + "\n", encoding="utf-8")


class Folder:
    """An output folder.

    Parameters
    ----------
    path : Path
        Where it is. It need not exist yet.
    overwrite : bool
        Whether the user has asked to replace whatever has the name of a file that we write.
    """

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self.path, self.overwrite = path, overwrite
        self.inherited: dict[str, Written] = {}  # files known to be ours, though no list has them
        self._hidden = path / HIDDEN
        self._new, self._old = self._hidden / "new", self._hidden / "old"
        self._journal = self._hidden / _JOURNAL

    def locate(self, name: str) -> Path:
        """Where a file of the last whole result is, even if a later write was cut short."""
        if self._journal.exists():
            displaced = self._old / name
            if os.path.lexists(displaced):
                return displaced
            arrived = self._arrived()
            if name in arrived and file_digest(self.path / name) == arrived[name].sha256:
                return displaced  # which is missing, as it was from the last whole result
        return self.path / name

    def entries(self) -> dict[str, Written]:
        """The files that we wrote, as they were then."""
        return self.inherited | _read_list(self._hidden / _LIST)

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that we wrote, and that have since been changed or removed."""
        entries = self.entries()
        listed = [name for name in names if name in entries]
        return [name for name in listed if file_digest(self.locate(name)) != entries[name].sha256]

    def check(self, names: Iterable[str], command: str, inputs: str = "") -> None:
        """Refuse if writing these files would lose the user's, or results from other inputs."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(
                f"Cannot use {self.path} as an output folder: {nearest} is not a folder that you "
                "can write to."
            )
        present = [name for name in dict.fromkeys(names) if os.path.lexists(self.locate(name))]
        folders = [name for name in present if self.locate(name).is_dir()]
        if folders:
            raise InputError(
                f"{self.path} has a folder named {listing(folders)}, where a file must go. Move "
                "it, or choose another --out."
            )
        entries = self.entries()
        if self.overwrite:
            return
        unlisted = [name for name in present if name not in entries]
        others = [
            name
            for name in present
            if name in entries
            and (entries[name].command, entries[name].inputs) != (command, inputs)
        ]
        for lost, reason in (
            (unlisted, "which offpac has no record of writing"),
            (self.changed(present), "changed since offpac wrote there"),
            (others, "from another command or other inputs"),
        ):
            if lost:
                raise InputError(f"{self.path} already holds {listing(lost)}, {reason}. {ADVICE}")

    @contextlib.contextmanager
    def replacing(
        self, command: str, inputs: str = "", keep: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yield an empty directory, whose files move into the folder if the block completes.

        Parameters
        ----------
        command : str
            What writes them. Its earlier files are removed, unless the user has changed them.
        inputs : str
            A digest of what they are made from. Replacing files from other inputs takes
            `overwrite`.
        keep : collection of str
            Earlier files of the command that stay.
        """
        from filelock import FileLock

        make_folder(self._hidden)
        with contextlib.ExitStack() as stack:
            if has_locks(self._hidden):
                stack.enter_context(FileLock(self._hidden / "lock"))
            self._recover()
            try:
                self._new.mkdir()
                yield self._new
                self._commit(command, inputs, keep)
            except BaseException:
                with contextlib.suppress(OSError):  # then the journal stays, for the next writer
                    self._recover()
                raise
            self._recover()

    def _commit(self, command: str, inputs: str, keep: Collection[str]) -> None:
        written = {p.name: Written(file_digest(p), command, inputs) for p in self._new.iterdir()}
        arriving = [n for n in written if file_digest(self.path / n) != written[n].sha256]
        self.check(arriving, command, inputs)
        entries = self.entries()
        outdated = {n for n in entries if entries[n].command == command} - {*written, *keep}
        leaving = [*arriving, *outdated.difference(self.changed(outdated))]
        staying = {name: entry for name, entry in entries.items() if name not in outdated}
        for name in arriving:
            sync(self._new / name)
        sync(self._new)
        self._old.mkdir()
        _write_list(self._hidden / _ARRIVALS, {name: written[name] for name in arriving})
        _write_list(self._journal, staying | written)
        for name in sorted(leaving, key=lambda name: (name != MANIFEST, name)):
            if os.path.lexists(self.path / name):
                self._move(name, self.path, self._old)
        for name in sorted(arriving, key=lambda name: (name == MANIFEST, name)):
            self._move(name, self._new, self.path)
        os.replace(self._journal, self._hidden / _LIST)
        sync(self._hidden)

    def _move(self, name: str, source: Path, target: Path) -> None:
        with explained(self.path / name):
            os.replace(source / name, target / name)
        sync(target)
        sync(source)

    def _arrived(self) -> dict[str, Written]:
        """The files that an unfinished write has moved into the folder."""
        arrivals = _read_list(self._hidden / _ARRIVALS)
        return {name: e for name, e in arrivals.items() if not (self._new / name).exists()}

    def _recover(self) -> None:
        """Undo a write that did not finish, and clear up. It may itself be cut short."""
        if any(path.is_symlink() for path in (self._hidden, self._new, self._old)):
            raise InputError(
                f"{self._hidden} is or holds a link, which offpac never makes. Delete it."
            )
        if self._journal.exists():
            self._new.mkdir(exist_ok=True)  # a copy of the folder may lack empty directories
            arrived = self._arrived()
            for name in sorted(arrived, key=lambda name: name != MANIFEST):
                if file_digest(self.path / name) == arrived[name].sha256:
                    self._move(name, self.path, self._new)
            for path in sorted(self._old.glob("*"), key=lambda path: path.name == MANIFEST):
                if not os.path.lexists(self.path / path.name):
                    self._move(path.name, self._old, self.path)
            self._journal.unlink()
            sync(self._hidden)
        for directory in (self._new, self._old):
            if directory.exists():
                shutil.rmtree(directory)
        for path in [self._hidden / _ARRIVALS, *self._hidden.glob(".*.json.*.partial")]:
            path.unlink(missing_ok=True)
