"""`.npz` files: offpac's own layout, and dense arrays under other people's key names."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown, warn
from offpac.files import require_version
from offpac.formats.arrays.reader import read_arrays
from offpac.formats.criteria import as_saved
from offpac.formats.tables.column_names import log_reading, simplify, suggested_kind
from offpac.formats.text import require_file
from offpac.formats.writers import write_npz
from offpac.mdp.builder import Outcomes, build_mdp, check_size
from offpac.mdp.criterion import AVERAGE, HORIZON
from offpac.mdp.model import MDP
from offpac.mdp.specs import Start

FORMAT_VERSION = 2  # which added a horizon and the average. Other models are still version 1
MOST_ARRAY_BYTES = 4_000_000_000
_HEADER = ("name", "states", "actions", "discount", "grid", "moves", "from_costs")
_ARRAYS = (
    "start",
    "offsets",
    "probability",
    "next_state",
    "reward",
    "terminated",
    "reward_sd",
    "groups",
    "final_values",
)
_USUAL_KEYS = {
    "P": ("p", "t", "transitions", "transition", "tx_mat"),
    "R": ("r", "rewards", "reward", "r_mat"),
    "start": ("start", "d_0", "p0", "initial"),
    "discount": ("discount", "gamma"),
    "mask": ("mask",),
    "terminated": ("terminated",),
    "states": ("states",),
    "actions": ("actions",),
}
_SUGGESTED_ROLES = {  # by the kind that a name suggests, or by the name itself
    "end": "terminated",
    "start": "start",
    "mu0": "start",
    "rho0": "start",
    "discount": "discount",
    "beta": "discount",
    "going on": "mask",
    "available": "mask",
    "feasible": "mask",
    "legal": "mask",
}


def load_arrays(
    path: Path, names: Callable[[list[str]], Iterable[str]] | None = None
) -> dict[str, Array]:
    """An archive's arrays, or those named. Sizes are checked first, and nothing is unpickled."""
    require_file(path)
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


def write_model(mdp: MDP, path: Path) -> None:
    arrays = {name: getattr(mdp, name) for name in _ARRAYS if getattr(mdp, name) is not None}
    terms = ("horizon", "average") if mdp.criterion in (HORIZON, AVERAGE) else ()
    header = pack_json({name: getattr(mdp, name) for name in (*_HEADER, *terms)})
    write_npz(
        {"offpac_format": np.array(FORMAT_VERSION if terms else 1), "header": header} | arrays, path
    )


def read_npz(
    path: Path,
    discount: float | None = None,
    start: Start = None,
    *,
    keys: Mapping[str, str] | None = None,
    layout: str = "state,action,next",
) -> MDP:
    found: dict[str, str] = {}

    def choose(present: list[str]) -> list[str]:
        if "offpac_format" in present:
            return present
        found.update(_find_keys(path, present, keys or {}))
        _account_for_keys(str(path), present, found)
        return list(found.values())

    arrays = load_arrays(path, choose)
    try:
        if not found:
            return _read_own(str(path), arrays, discount, start)
        given: dict[str, Any] = {role: arrays[key] for role, key in found.items()}
        for role in given.keys() & {"discount", "start"}:
            given[role] = given[role].item() if given[role].ndim == 0 else given[role]
        for role in given.keys() & {"states", "actions"}:
            given[role] = given[role].astype(str).tolist() if given[role].ndim == 1 else None
        given |= {k: v for k, v in (("discount", discount), ("start", start)) if v is not None}
        return read_arrays(**{"discount": None} | given, layout=layout, name=str(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _find_keys(path: Path, present: list[str], keys: Mapping[str, str]) -> dict[str, str]:
    for role, key in keys.items():
        if role not in _USUAL_KEYS:
            raise unknown("array role", role, _USUAL_KEYS)
        if not isinstance(key, str):
            raise InputError(f"{path}: {role} is one array, but got {brief(key)}.")
        if key not in present:
            raise unknown(f"key of {path}:", key, present)
    found = dict(keys)
    for role in [role for role in _USUAL_KEYS if role not in keys]:
        matches = [k for k in present if k.lower() in _USUAL_KEYS[role] and k not in keys.values()]
        matches = [role] if role in matches else matches
        if len(matches) > 1 or (not matches and role in ("P", "R")):
            raise InputError(
                f"{path}: which of {listing(matches or present, 20)} is {role}? Name it with "
                f"--key {role}=NAME, or keys={{{role!r}: NAME}}."
            )
        if matches:
            found[role] = matches[0]
    return found


def _account_for_keys(name: str, present: list[str], found: dict[str, str]) -> None:
    ignored = [key for key in present if key not in found.values()]
    log_reading(name, {role: [key] for role, key in found.items()}, ignored)
    for key in ignored:
        role = _SUGGESTED_ROLES.get(suggested_kind(key) or simplify(key))
        if role and role not in found:
            warn(
                f"{name}: the array {brief(key)} is ignored. If it is the model's {role}, name it "
                f"with --key {role}=NAME, or keys={{{role!r}: NAME}}."
            )


def _read_own(name: str, arrays: dict[str, Array], discount: float | None, start: Start) -> MDP:
    try:
        require_version(int(arrays["offpac_format"]), FORMAT_VERSION, "it")
        header, counts = unpack_json(arrays["header"]), np.diff(arrays["offsets"])
        states, actions = header["states"], header["actions"]
        check_size(len(states), len(actions), int(counts.sum()))
        kinds = {"probability": float, "next_state": np.int64, "reward": float, "terminated": bool}
        lists = {key: arrays[key].astype(kind, copy=False) for key, kind in kinds.items()}
        lists |= {key: arrays[key].astype(float) for key in arrays.keys() & {"reward_sd"}}
        if counts.shape != (len(states) * len(actions),) or any(
            a.shape != (counts.sum(),) for a in lists.values()
        ):
            raise ValueError("its arrays differ in length")
        mdp = build_mdp(
            states,
            actions,
            Outcomes(np.repeat(np.arange(len(counts), dtype=np.int32), counts), **lists),
            discount=header["discount"] if discount is None else discount,
            start=arrays["start"] if start is None else start,
            name=name,
            groups=arrays.get("groups"),
            grid=header["grid"] and tuple(header["grid"]),
            moves=header["moves"],
            from_costs=header["from_costs"],
            obey_flags=True,
        )
        terms = header.get("horizon"), arrays.get("final_values"), header.get("average", False)
        return as_saved(mdp, *terms, has_discount=discount is not None)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"this is not a whole saved MDP ({error!r}).") from None
