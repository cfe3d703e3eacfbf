"""Keeping a second process out of a folder."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from offpac.errors import InputError, warn
from offpac.store.files import explained, make_folder


def has_locks(folder: Path) -> bool:
    """Whether the file system has `flock`, which Lustre and NFS are often mounted without."""
    if sys.platform != "win32":
        import fcntl

        with explained(folder), tempfile.TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
    return True


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when a process dies, so it is never stale."""
    from filelock import FileLock, Timeout

    make_folder(folder)
    if not has_locks(folder):
        warn(
            f"The file system of {folder} has no locks (flock), so a second offpac process there "
            "would go unnoticed. Run one at a time, or choose an --out on another file system."
        )
        yield
        return
    try:
        held = FileLock(folder / ".offpac.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another offpac process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        yield
