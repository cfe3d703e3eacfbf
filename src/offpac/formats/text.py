"""Opening text files in the encodings that people save them in."""

import codecs
import gzip
import io
import zlib
from pathlib import Path
from typing import IO, Any

from offpac.errors import InputError, closest

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def require_file(path: Path) -> None:
    try:
        with path.open("rb"):
            return
    except OSError as error:
        missing = isinstance(error, FileNotFoundError) and path.parent.is_dir()
        match = (
            closest(path.name, (p.name for p in path.parent.iterdir()), 0.8) if missing else None
        )
        hint = f" Did you mean {match!r}?" if match else ""
        raise InputError(f"Cannot read {path}: {error.strerror}.{hint}") from None


def open_bytes(path: Path) -> Any:
    """The file's content, unpacked if it is gzipped."""
    require_file(path)
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def _encoding(path: Path) -> str:
    with open_bytes(path) as file:
        head = file.read(4096)
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) > max(len(head) / 8, 4 * min(even, odd)):
            return "utf-16-le" if odd > even else "utf-16-be"
        if (b"\0" in head.rstrip(b"\0")) or head.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{path} is not a text file. Save it as CSV or as .xlsx.")
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while head:
                decoder.decode(head)
                head = file.read(1 << 22)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8"


def open_text(path: Path) -> IO[str]:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte order mark, and any line ending."""
    try:
        encoding = _encoding(path)
        return io.TextIOWrapper(open_bytes(path), encoding, errors="backslashreplace", newline="")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read().replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
