"""The shape of an experiment file. Values are checked later, by the code that uses them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from offpac.algorithms.algorithm import ROLES
from offpac.errors import InputError, brief, unknown
from offpac.files import require_version
from offpac.mdp.specs import check_depth

FORMAT_VERSION = 1


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Run(_Strict):
    """What may stand at the top, in a variant, or as an axis. None leaves it to the default."""

    mdp: Any = None
    algorithm: Any = None
    discount: Any = None
    start: Any = None
    live: bool | None = None
    steps: Any = None
    seeds: Any = None
    instances: Any = None
    eval_every: Any = None
    eval_at: Any = None
    eval_log: Any = None
    metrics: Any = None
    snapshots: bool | None = None
    episodes: Any = None
    theta: Any = None
    q: Any = None


class Layer(Run):
    set: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    options: dict[str, Any] = {}


class Variant(Layer):
    name: str


class Figure(_Strict):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]{0,80}$")]
    title: str = ""
    metric: str = "expected_return"
    log: bool = False
    band: Literal["ci", "se"] = "ci"
    where: dict[str, Any] = {}


class File(Layer):
    format_version: int = FORMAT_VERSION
    title: str = ""
    pool: str | None = None
    analysis: str | None = None
    variants: list[Variant] = []
    figures: list[Figure] = []


def check_shape(content: Mapping[str, Any]) -> File:
    check_depth(content, "The key")
    if isinstance(content.get("format_version"), int):
        require_version(content["format_version"], FORMAT_VERSION, "It")
    try:
        return File.model_validate(dict(content))
    except pydantic.ValidationError as error:
        raise _explain(error.errors()[0]) from None


def _explain(fault: Any) -> InputError:
    *parents, key = fault["loc"]
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])[1:]
    if fault["type"] == "extra_forbidden":
        if str(key).partition(".")[0] in ROLES:
            return InputError(f"{place}: an algorithm's settings go under [set] or [grid].")
        kind: Any = {"variants": Variant, "figures": Figure}[parents[0]] if parents else File
        return InputError(
            f"{place}: " * bool(parents) + str(unknown("key", key, kind.model_fields))
        )
    if fault["type"] == "missing":
        return InputError(f"{place} is missing.")
    rule = re.sub(r"dictionary( or instance of \w+)?", "table", fault["msg"]).partition(" ")[2]
    return InputError(f"{place} {rule}, but got {brief(fault['input'])}.")
