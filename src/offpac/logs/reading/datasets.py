"""Logs that are arrays by name, as D4RL's are, and Minari's datasets, as tables."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, brief
from offpac.formats.tables.frame import Named
from offpac.formats.tables.headers import Roles
from offpac.store.archives import load_arrays

if TYPE_CHECKING:
    from minari import MinariDataset

_MOST_PARTS = 1000  # numbers in one row of an array


def as_table(source: object, roles: Roles) -> tuple[object, Roles]:
    """A source that the tables' reader takes, and its roles. A table is left as it is."""
    if isinstance(source, Mapping):
        return _from_arrays("The dict", source, roles)
    if hasattr(source, "iterate_episodes"):
        return _from_minari(source, roles)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        for folder in (path, path / "data"):
            if (folder / "metadata.json").is_file() and not any(folder.glob("*.parquet")):
                return _from_minari(_open_minari(folder), roles)
        if path.suffix.lower() == ".npz":
            arrays = load_arrays(path, lambda names: [n for n in names if not roles.ignores(n)])
            return _from_arrays(str(path), arrays, roles)
    return source, roles


def _from_arrays(name: str, arrays: Mapping[str, object], roles: Roles) -> tuple[Named, Roles]:
    """An array with several numbers in a row gives a column for each, such as `observations_0`."""
    parts = {
        str(key): _columns(f"{name}: {brief(key)}", str(key), value)
        for key, value in arrays.items()
        if not roles.ignores(str(key)) and not str(key).startswith("metadata")
    }
    columns = {title: cells for each in parts.values() for title, cells in each.items()}
    lengths = {len(cells): title for title, cells in columns.items()}
    if len(lengths) > 1:
        sizes = ", ".join(f"{brief(title)} has {length:,}" for length, title in lengths.items())
        raise InputError(
            f"{name}: each array needs a row for each step, but {sizes}. Give a final observation "
            "in next_observations, and leave any other array out with --column ignore=NAME."
        )
    whole = replace(roles, chosen={}, required=(), optional=tuple(roles.names))
    named = roles.chosen.keys() | {name for names in roles.chosen.values() for name in names}
    keys = [key for key in parts if key not in named]
    usual = {role: [keys[i] for i in at] for role, at in whole.match(keys, name).positions.items()}
    given = {role: names for role, names in usual.items() if len(parts[names[0]]) > 1}
    chosen = {
        role: [title for key in names for title in parts.get(key, [key])]
        for role, names in (given | dict(roles.chosen)).items()
    }
    chosen["ignore"] = [title for title in chosen.get("ignore", ()) if title in columns]
    roles = replace(roles, chosen={}).choosing(
        {role: each for role, each in chosen.items() if each}
    )
    return Named(name, pd.DataFrame(columns, copy=False)), roles


def _columns(place: str, title: str, value: object) -> dict[str, Array]:
    """The columns in an array, or in a dict or tuple of arrays. A single value is a note."""
    if isinstance(value, tuple) and value and all(isinstance(v, np.ndarray | dict) for v in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        found = (
            _columns(place, f"{title}_{key}" if len(value) > 1 else title, each)
            for key, each in value.items()
        )
        return {name: cells for each in found for name, cells in each.items()}
    try:
        array = np.asarray(value)
        array = np.asarray(value, object) if array.dtype.kind == "U" else array
    except ValueError:
        raise InputError(f"{place} has rows of different lengths. Join the episodes.") from None
    if array.ndim == 0:
        return {}
    table = array.reshape(len(array), int(np.prod(array.shape[1:])))
    if table.shape[1] > _MOST_PARTS:
        raise InputError(
            f"{place} has {table.shape[1]:,} numbers in a row, and the limit is {_MOST_PARTS:,}. "
            "Reduce it, or leave it out with --column ignore=NAME."
        )
    return {f"{title}_{i}" if table.shape[1] > 1 else title: each for i, each in enumerate(table.T)}


def _open_minari(folder: Path) -> "MinariDataset":
    try:
        from minari import MinariDataset

        # Without its spaces, Minari would import and run the environment that the file names.
        spaces = {"observation_space", "action_space"}
        if not spaces <= json.loads((folder / "metadata.json").read_bytes()).keys():
            raise ValueError("its metadata.json does not give the spaces")
        return MinariDataset(folder)
    except ImportError:
        raise InputError(f"{folder} needs Minari: pip install 'offpac[minari]'.") from None
    except (ValueError, KeyError, OSError, AssertionError, AttributeError) as error:
        raise InputError(f"{folder} cannot be read as a Minari dataset: {error}") from None


def _from_minari(dataset: "MinariDataset", roles: Roles) -> tuple[Named, Roles]:
    """Each episode has one more observation than it has steps."""
    name, pieces = dataset.id, defaultdict[str, dict[str, list[Array]]](lambda: defaultdict(list))
    for episode in dataset.iterate_episodes():
        pieces["episode"][""].append(np.full(len(episode.rewards), episode.id))
        for part, cells in _columns(name, "", episode.observations).items():
            pieces["observations"][part].append(cells[:-1])
            pieces["next_observations"][part].append(cells[1:])
        for key in ("actions", "rewards", "terminations", "truncations"):
            for part, cells in _columns(name, "", getattr(episode, key)).items():
                pieces[key][part].append(cells)
    arrays = {
        key: {part.removeprefix("_"): np.concatenate(cells) for part, cells in parts.items()}
        for key, parts in pieces.items()
    }
    return _from_arrays(name, arrays, roles)
