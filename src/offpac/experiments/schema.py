"""The shape of an experiment file. Values are checked later, by the code that uses them."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from offpac.algorithms.algorithm import ROLES
from offpac.errors import InputError, brief, unknown
from offpac.mdp.specs import check_depth
from offpac.store.files import require_version
from offpac.training.settings import RUN_SETTINGS

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

FORMAT_VERSION = 1


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Subject(_Strict):
    """What is run, and on what."""

    mdp: object = None
    algorithm: object = None
    discount: object = None
    start: object = None
    live: bool | None = None
    instances: object = None


# What may stand at the top, in a variant, or as an axis. None leaves it to the default.
RUN_KEYS = (*_Subject.model_fields, *RUN_SETTINGS)
_unchecked: dict[str, Any] = dict.fromkeys(RUN_SETTINGS, (object, None))
_Run = pydantic.create_model("_Run", __base__=_Strict, **_unchecked)


class RunTable(_Run, _Subject):  # type: ignore[misc, valid-type]
    set: dict[str, object] = {}
    grid: dict[str, object] = {}
    options: dict[str, object] = {}


class Variant(RunTable):
    name: str


class FigureTable(_Strict):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]{0,80}$")]
    title: str = ""
    metric: str = "expected_return"
    log: bool = False
    band: Literal["ci", "se"] = "ci"
    where: dict[str, object] = {}


class ExperimentFile(RunTable):
    format_version: int = FORMAT_VERSION
    title: str = ""
    pool: str | None = None
    analysis: str | None = None
    variants: list[Variant] = []
    figures: list[FigureTable] = []


def check_shape(content: Mapping[str, object]) -> ExperimentFile:
    check_depth(content, "The key")
    version = content.get("format_version")
    if isinstance(version, int):
        require_version(version, FORMAT_VERSION, "It")
    try:
        file: ExperimentFile = ExperimentFile.model_validate(dict(content))
    except pydantic.ValidationError as error:
        raise _explain(error.errors()[0]) from None
    return file


def _explain(fault: "ErrorDetails") -> InputError:
    *parents, key = fault["loc"]
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])[1:]
    if fault["type"] == "extra_forbidden":
        if str(key).partition(".")[0] in ROLES:
            return InputError(f"{place}: an algorithm's settings go under [set] or [grid].")
        if not parents:
            return unknown("key", key, ExperimentFile.model_fields)
        known = Variant.model_fields if parents[0] == "variants" else FigureTable.model_fields
        return InputError(f"{place}: {unknown('key', key, known)}")
    if fault["type"] == "missing":
        return InputError(f"{place} is missing.")
    rule = re.sub(r"dictionary( or instance of \w+)?", "table", fault["msg"]).partition(" ")[2]
    return InputError(f"{place} {rule}, but got {brief(fault['input'])}.")
