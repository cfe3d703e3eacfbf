"""Single files: writing one whole and durably, its digest, and its format's version."""

import contextlib
import errno
import hashlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from offpac.errors import InputError

_UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def sync(path: Path) -> None:
    """Wait until a file's content, or a directory's names, would survive a power cut."""
    if path.is_dir():
        with contextlib.suppress(OSError):  # Windows and some network file systems cannot
            _flush(os.open(path, os.O_RDONLY))
    else:
        _flush(os.open(path, os.O_RDWR))


def _flush(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Adds the likely cause to a refusal of permission."""
    try:
        yield
    except PermissionError as error:
        raise PermissionError(
            f"Cannot use {path}: {error.strerror or error}. If it is open in Excel or another "
            "program, close it and try again. Otherwise check its permissions, or write elsewhere."
        ) from None


@contextlib.contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block completes.

    Unless it is `durable`, nothing waits for the disk, so a power cut may damage the file.
    """
    partial = path.with_name(f".{path.name[:60]}.{secrets.randbelow(10**12)}.partial")
    with explained(path):
        try:
            yield partial
            if durable:
                sync(partial)
            os.replace(partial, path)
            if durable:
                sync(path.parent)
        finally:
            partial.unlink(missing_ok=True)


def file_digest(path: Path) -> str | None:
    """A file's SHA-256, or None if there is no such file."""
    with explained(path):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {folder} as an output folder: {error.strerror}.") from None


def require_version(found: float, newest: int, subject: object) -> None:
    """Refuse a stored format from a later offpac. `subject` names the file in the message."""
    if found > newest:
        raise InputError(
            f"{subject} has format version {found:g}, and this offpac reads up to {newest}. "
            "Upgrade offpac to read it."
        )
