"""`.npz` archives of plain arrays, in which models, learners and checkpoints are stored."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.store.files import atomic

MOST_ARRAY_BYTES = 4_000_000_000
_SMALL = 1 << 20  # bytes


def write_npz(arrays: Mapping[str, ArrayLike], path: Path, durable: bool = True) -> None:
    """A small file is put together in memory, since zipfile seeks and writes for each array."""
    with atomic(path, durable) as partial, partial.open("wb") as file:
        if sum(np.asarray(array).nbytes for array in arrays.values()) > _SMALL:
            np.savez(file, allow_pickle=False, **arrays)
        else:
            content = io.BytesIO()
            np.savez(content, allow_pickle=False, **arrays)
            file.write(content.getbuffer())


def load_arrays(
    path: Path, names: Callable[[list[str]], Iterable[str]] | None = None
) -> dict[str, Array]:
    """An archive's arrays, or those named. Sizes are checked first, and nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
            wanted = members if names is None else names(list(members))
            return {name: _load_member(archive, members[name]) for name in wanted}
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        SyntaxError,
    ) as error:
        raise InputError(f"{path} cannot be read as an .npz of plain arrays: {error}") from None


def _load_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    npy = np.lib.format
    with archive.open(member) as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, which are never loaded")
        if math.prod(shape) * dtype.itemsize > min(MOST_ARRAY_BYTES, member.file_size):
            raise ValueError(
                f"{member.filename} declares shape {shape}, past its data or the 4 GB limit"
            )
    with archive.open(member) as file:
        array: Array = npy.read_array(file, allow_pickle=False)
        file.read()  # reaching the end verifies the checksum
    return array


def pack_json(content: object) -> Array:
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def unpack_json(array: Array) -> Any:
    return json.loads(array.tobytes())
