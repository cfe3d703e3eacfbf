"""Reading text files in the encodings that people save them in."""

import gzip
import re
import zlib
from pathlib import Path

from offpac.errors import InputError, brief, closest

_NAME_IT = "--option encoding=NAME"
_UTF8_LETTER = re.compile(rb"^\xef\xbb\xbf|[\xc2\xc3][\x80-\xbf]")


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


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, unpacked if it is gzipped, with newlines as its line ends."""
    require_file(path)
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from None
    if not content.strip(b"\xef\xbb\xbf\xfe\xff"):  # empty, but for a byte order mark
        return ""
    if encoding is not None:
        text = _decoded(path, content, str(encoding))
    else:
        from bs4.dammit import UnicodeDammit

        found = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"])
        text = found.unicode_markup or ""
        if found.original_encoding in ("cp1252", "latin-1") and _UTF8_LETTER.search(content):
            _decoded(path, content, "UTF-8")  # two encodings in a file spell one label in two ways
        del found
    del content
    text = text.removeprefix("\ufeff").rstrip("\x1a\0")  # old programs pad the end
    if "\0" in text[:100].partition("\n")[0]:
        raise InputError(
            f"{path} is not a text file. Save it as CSV or as .xlsx. If it is text in an unusual "
            f"encoding, such as utf-16-le, name that with {_NAME_IT}."
        )
    first_end = re.search("[\r\n]", text)
    if first_end and first_end[0] == "\r":
        return text.replace("\r\n", "\n").replace("\r", "\n")
    return text  # in which a carriage return may be part of a quoted label


def _decoded(path: Path, content: bytes, encoding: str) -> str:
    """The text, or an error that names the first line that is not in the encoding."""
    try:
        return content.decode(encoding)
    except LookupError:
        raise InputError(f"{brief(encoding)} is not an encoding, as cp1250 is.") from None
    except UnicodeDecodeError as error:
        line = len((content[: error.start].decode(encoding, "replace") + ".").splitlines())
        raise InputError(
            f"{path}, line {line}: it is not {encoding} text. Save the whole file in one "
            f"encoding, or name the right one with {_NAME_IT}."
        ) from None
