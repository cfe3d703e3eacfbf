"""`.npz` files: offpac's own layout, and dense arrays under other people's key names."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, unknown
from offpac.formats.extras import prediction_arrays, state_notes, with_extras
from offpac.formats.tables.column_names import log_reading
from offpac.formats.tables.questions import Questions
from offpac.formats.text import require_file
from offpac.mdp.builder import Outcomes, as_discount, build_mdp, check_size, with_criterion
from offpac.mdp.criterion import AVERAGE, HORIZON
from offpac.mdp.from_arrays.cube import read_arrays
from offpac.mdp.model import Model, Start
from offpac.mdp.numerals import parse_flag
from offpac.mdp.spans import checked_ranges
from offpac.store.archives import load_arrays, pack_json, unpack_json, write_npz
from offpac.store.files import require_version

# 2 added a horizon and the average, and 3 durations, periods, features and policies.
FORMAT_VERSION = 3
_HEADER = ("name", "states", "actions", "discount", "grid", "moves", "from_costs")
_ARRAYS = (
    "start",
    "offsets",
    "probability",
    "next_state",
    "reward",
    "terminated",
    "reward_sd",
    "duration",
    "period",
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
    "duration": ("duration", "durations"),
    "states": ("states",),
    "actions": ("actions",),
    "layout": ("layout",),
}
# Arrays that plainly describe a model without being part of it. The last three are ICU-Sepsis's.
_NOTES = re.compile(
    r"(n|num)_?(states|actions)|(state|action)_?(ids?|index)|seed"
    r"|expert_policy|state_cluster_centers|sofa_scores"
)


def write_model(mdp: Model, path: Path) -> None:
    """In the oldest version that can hold the model, so that older releases open what they can."""
    arrays = {name: getattr(mdp, name) for name in _ARRAYS if getattr(mdp, name) is not None}
    terms = ("horizon", "average") if mdp.criterion in (HORIZON, AVERAGE) else ()
    header = pack_json({name: getattr(mdp, name) for name in (*_HEADER, *terms)} | state_notes(mdp))
    is_new = mdp.prediction or {"duration", "period"} & arrays.keys() or mdp.unexplored is not None
    version = np.array(3 if is_new else 2 if terms else 1)
    write_npz({"offpac_format": version, "header": header} | arrays | prediction_arrays(mdp), path)


def refuse_a_log(name: object, keys: Iterable[object]) -> None:
    """Say so if arrays by these names are logged steps, as D4RL keeps them."""
    names = {str(key).lower().removesuffix("s") for key in keys}
    if {"action", "reward"} <= names and names & {"observation", "ob", "state"}:
        raise InputError(
            f"{name} holds logged steps, and not a model's P and R. Give it to `fit` for advice, "
            "or to MDP.from_log for the model that it suggests."
        )


def read_npz(
    path: Path,
    discount: float | None = None,
    start: Start = None,
    *,
    keys: Mapping[str, str | list[str]] | None = None,
    layout: str | None = None,
) -> Model:
    require_file(path)
    found, questions = {}, Questions(str(path))

    def choose(present: list[str]) -> Iterable[str]:
        if "offpac_format" in present:
            return present
        found.update(_roles(path, present, keys or {}, questions))
        return found.values()

    arrays = load_arrays(path, choose)
    given: dict[str, Any] = {role: _value(role, arrays[key]) for role, key in found.items()}
    own = {"discount": discount, "start": start, "layout": layout}
    given |= {role: value for role, value in own.items() if value is not None}
    with questions.noting():
        if "offpac_format" in arrays:
            mdp = _read_own(str(path), arrays, discount, start)
        elif {"P", "R"} <= found.keys():
            mdp = read_arrays(**given, name=str(path))
        else:
            as_discount(given.get("discount"))
    questions.settle()
    return mdp


def _value(role: str, array: Array) -> object:
    """An array as its role takes it. Labels come one to a row, and a lone number is a count."""
    plain = array.astype(str) if array.dtype.kind == "S" else array
    if role in ("states", "actions"):
        rows = plain.tolist()
        return [tuple(x) if isinstance(x, list) else x for x in rows] if array.ndim else None
    return plain if plain.ndim else plain.item()


def _roles(
    path: Path, present: list[str], keys: Mapping[str, str | list[str]], questions: Questions
) -> dict[str, str]:
    """The key of each role. Every other array must be a note, or be ignored by name."""
    found, free, roles = {}, list(present), [*_USUAL_KEYS, "ignore"]
    for role, chosen in keys.items():
        if role not in roles:
            raise unknown("array role", role, roles)
        if role != "ignore" and not isinstance(chosen, str):
            raise InputError(f"{path}: {role} is one array, but got {brief(chosen)}.")
        for key in [chosen] if isinstance(chosen, str) else chosen:
            if key not in present:
                raise unknown(f"key of {path}:", key, present)
            found[role], free = key, [other for other in free if other != key]
    found.pop("ignore", None)
    for role in [role for role in _USUAL_KEYS if role not in found]:
        matches = [role] if role in free else [k for k in free if k.lower() in _USUAL_KEYS[role]]
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches or role in ("P", "R"):
            questions.add(
                f"which of {listing(matches or free, 20)} is {role}? Name it with "
                f"--key {role}=NAME, or keys={{{role!r}: NAME}}."
            )
    if "P" not in keys and ("P" not in found or "observations" in present):
        refuse_a_log(path, present)
    unused = [key for key in free if key not in found.values() and not _is_note(path, key, found)]
    if unused:
        questions.add(
            f"the arrays {listing(unused, 20)} have no role, and could change the model. Give each "
            f"one of {listing(roles, 20)}, as in --key ignore={unused[0]} or "
            f"keys={{'ignore': {unused[:20]}}}. `terminated` is true for a step that is the last."
        )
    ignored = [key for key in present if key not in found.values()]
    log_reading(str(path), {role: [key] for role, key in found.items()}, ignored)
    return found


def _is_note(path: Path, key: str, found: Mapping[str, str]) -> bool:
    """Whether an array is known to be a description, or is text that picks out no states."""
    if _NOTES.fullmatch(key.lower()):
        return True
    wanted = key, found.get("states", key)
    try:
        array, states = map(load_arrays(path, lambda _: wanted).__getitem__, wanted)
    except InputError:
        return False
    if array.dtype.kind not in "SU":
        return not array.size
    texts = set(array.astype(str).flat)
    return not texts < set(states.astype(str).flat) and None in map(parse_flag, texts)


def _read_own(name: str, arrays: dict[str, Array], discount: float | None, start: Start) -> Model:
    try:
        require_version(int(arrays["offpac_format"]), FORMAT_VERSION, "it")
        header, counts = unpack_json(arrays["header"]), np.diff(arrays["offsets"])
        states, actions = header["states"], header["actions"]
        check_size(len(states), len(actions), int(counts.sum()))
        kinds = {"probability": float, "next_state": np.int64, "reward": float, "terminated": bool}
        lists = {key: arrays[key].astype(kind, copy=False) for key, kind in kinds.items()}
        lists |= {
            key: arrays[key].astype(float) for key in arrays.keys() & {"reward_sd", "duration"}
        }
        if counts.shape != (len(states) * len(actions),) or any(
            a.shape != (counts.sum(),) for a in lists.values()
        ):
            raise ValueError("its arrays differ in length")
        if "period" in arrays:
            lists["period"] = checked_ranges(arrays["period"], int(counts.sum()))
        mdp = build_mdp(
            states,
            actions,
            Outcomes(np.repeat(np.arange(len(counts), dtype=np.int32), counts), **lists),
            discount=header["discount"] if discount is None else discount,
            start=arrays["start"] if start is None else start,
            name=name,
            groups=arrays.get("groups"),
            from_costs=header["from_costs"],
            obey_flags=True,
        )
        mdp = with_extras(mdp, header["grid"], header["moves"], arrays | header)
        average = bool(header.get("average")) and discount is None
        return with_criterion(mdp, header.get("horizon"), arrays.get("final_values"), average)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"this is not a whole saved MDP ({error!r}).") from None
