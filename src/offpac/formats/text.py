"""Opening text files in the encodings that people save them in."""

import gzip
import io
import math
import re
import zlib
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from offpac.errors import InputError, brief, closest

# In order of preference. "utf_32" and "utf_16" are those with a byte order mark.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1", "utf_16_le", "utf_16_be"]
# Text has lines, or is one line that starts in ASCII. Old programs pad its end with NULs.
_TEXT = re.compile(r"(?=[^\r\n]*[\r\n]|\ufeff?[\t -~]{3}|[ -~]*\Z)[^\0]*\0*\Z")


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


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    """The file's content, unpacked if it is gzipped."""
    require_file(path)
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if packed else path.open("rb")


def _encoding(path: Path, given: str | None) -> str:
    """The given encoding, or else the likeliest of ours, in which the whole file can be read."""
    try:
        with _open_bytes(path) as file:
            content = file.read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from None
    if given is not None:
        return _checked(path, content, given)
    # The library says which encodings fit. Its scores suit prose and misjudge tables of symbols.
    matches = from_bytes(
        content, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    for name in sorted((match.encoding for match in matches), key=_ENCODINGS.index):
        start = content[:4096].decode(name, "ignore")
        if start.startswith("ï»¿"):  # saved as UTF-8, and added to in another encoding
            return _checked(path, content, "UTF-8")
        if _TEXT.match(start):
            return name
    raise InputError(
        f"{path} is not a text file. Save it as CSV or as .xlsx. If it is text in an unusual "
        "encoding, name that with --option encoding=NAME."
    )


def _checked(path: Path, content: bytes, encoding: str) -> str:
    """The encoding, or an error that names the first line that is not in it."""
    try:
        content.decode(encoding)
    except LookupError:
        raise InputError(f"{brief(encoding)} is not an encoding, as cp1250 is.") from None
    except UnicodeDecodeError as error:
        line = len((content[: error.start].decode(encoding, "replace") + ".").splitlines())
        raise InputError(f"{path}, line {line}: it is not {encoding} text.") from None
    return encoding


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    """A text file, past any byte order mark, with its line ends as they are."""
    name = _encoding(path, None if encoding is None else str(encoding))
    file = io.TextIOWrapper(_open_bytes(path), name, newline="")
    if file.read(1) != "\ufeff":
        file.seek(0)
    return file


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding) as file:
        return file.read().replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
