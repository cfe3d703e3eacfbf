"""`rule.json`, which holds a fit's advice or a model's best policy as data.

A range's open end is left out, and so is any other field that has its default.
"""

import json
import math
from dataclasses import fields
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from offpac.errors import InputError
from offpac.formats.text import read_text
from offpac.mdp.rules import Case, Condition, Level, Rule, amounts_of
from offpac.store.files import require_version

FORMAT_VERSION = 1
RULE = "rule.json"

Shares = list[Annotated[float, Field(ge=0, le=1 + 1e-6)]]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class StoredRule(NamedTuple):
    """A rule, and the number of steps that it was made for, if there is a deadline."""

    rule: Rule
    horizon: int | None = None


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Condition(_Strict):
    column: str
    low: float = -math.inf
    high: float = math.inf
    among: list[str] | None = None
    others: bool = False
    gaps: bool = False


class _Level(_Strict):
    column: str
    level: Annotated[int, Field(gt=-(2**53), lt=2**53)]


class _Case(_Strict):
    conditions: list[_Condition]
    shares: Shares
    keeps: bool = False
    stage: Count | None = None
    rows: Count = 0
    logged: Shares = []
    up_to: _Level | None = None


class _File(_Strict):
    format_version: int
    horizon: Annotated[Count, Field(ge=1)] | None
    actions: list[str] = Field(min_length=1)
    cases: list[_Case] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(set(self.actions)) < len(self.actions):
            raise ValueError("an action is repeated")
        for index, case in enumerate(self.cases):
            if case.up_to and (case.shares or not amounts_of(tuple(self.actions))):
                raise ValueError(f"case {index} has a level, so it needs amounts and no shares")
            for shares in () if case.up_to else (case.shares, case.logged or case.shares):
                if len(shares) != len(self.actions) or abs(sum(shares) - 1) > 1e-6:
                    raise ValueError(
                        f"case {index} needs a probability for each action, and their sum must be 1"
                    )
        tests = [test for case in self.cases for test in case.conditions]
        ranged = {t.column for t in tests if (t.low, t.high) != (-math.inf, math.inf)}
        ranged |= {case.up_to.column for case in self.cases if case.up_to}
        for column in ranged & {test.column for test in tests if test.among is not None}:
            raise ValueError(f"the column {column!r} is tested both as a number and as a text")
        return self


def rule_bytes(rule: Rule, horizon: int | None) -> bytes:
    """The file's content, with a line for each case."""

    def given(record: Case | Condition | Level) -> dict[str, object]:
        values = ((field, getattr(record, field.name)) for field in fields(record))
        return {field.name: value for field, value in values if value != field.default}

    def plain(value: object) -> object:
        return given(value) if isinstance(value, Case | Condition | Level) else value.item()  # type: ignore[attr-defined]

    write = json.JSONEncoder(default=plain, allow_nan=False).encode
    head = {"format_version": FORMAT_VERSION, "horizon": horizon, "actions": rule.actions}
    lines = "".join(f" {write(key)}: {write(value)},\n" for key, value in head.items())
    cases = ",\n".join(f"  {write(case)}" for case in rule.cases)
    return f'{{\n{lines} "cases": [\n{cases}\n ]\n}}\n'.encode()


def read_rule(path: Path) -> StoredRule:
    """Undo `rule_bytes`, or refuse a file that is no rule."""
    text = read_text(path)
    try:
        content = json.loads(text)
        require_version(int(content["format_version"]), FORMAT_VERSION, path)
        stored = _File.model_validate(content)
        return StoredRule(
            Rule(tuple(stored.actions), tuple(map(_case, stored.cases))), stored.horizon
        )
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = repr(error)
    raise InputError(f"{path} is damaged, or is no rule: {cause}. Fit or solve again.")


def _case(case: _Case) -> Case:
    conditions = tuple(
        Condition(
            t.column, t.low, t.high, None if t.among is None else tuple(t.among), t.others, t.gaps
        )
        for t in case.conditions
    )
    shares, logged = tuple(case.shares), tuple(case.logged)
    up_to = Level(case.up_to.column, case.up_to.level) if case.up_to else None
    return Case(conditions, shares, case.keeps, case.stage, case.rows, logged, up_to)
