"""What the algorithms that are written as one class share."""

from dataclasses import replace
from typing import Any, Self, cast

from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.part import Part
from offpac.algorithms.setting import Setting


class Whole(Part, BaseAlgorithm, named=False):
    """An algorithm whose annotated attributes are its hyperparameters, or groups of them."""

    name: str = ""

    def settings(self) -> dict[str, Any]:
        """The hyperparameters by name."""
        return {key: value for key, value in super().settings().items() if key != "name"}

    def prepared(self, setting: Setting) -> Self:
        """The algorithm after its own `prepare`, and that of each part in its settings."""
        return cast(Self, _prepared(self, setting, self))

    @property
    def pieces(self) -> dict[str, Part]:
        """Itself, without its name."""
        return {"agent": replace(self, name="")}


def _prepared(part: Part, setting: Setting, whole: Whole) -> Part:
    inner = {k: v for k, v in part.settings().items() if isinstance(v, Part)}
    filled = replace(part, **{k: _prepared(v, setting, whole) for k, v in inner.items()})
    return filled.prepare(setting, whole)  # type: ignore[arg-type]
