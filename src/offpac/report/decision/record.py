"""What a decision page shows, and `decision.json`, the file that it is redrawn from.

The record holds figures and labels, and the page holds the wording. Its size does not grow with
the model's. Totals are returns, so costs are negative here, as everywhere but on the page. A
figure that is unknown or not finite is None. A new field needs a default, so that stored records
still open.
"""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from offpac.errors import InputError
from offpac.store.files import require_version
from offpac.store.migrations.decision import as_version_2

FORMAT_VERSION = 2
RECORD, PAGE = "decision.json", "report.html"
FILES = RECORD, PAGE
MOST_COLOURS = 8

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Mix = list[tuple[str, Share]]  # a state's main actions, each with its probability
Whose = Literal["today", "proposed"]
Omission = Literal["slow", "endless", "huge"]
WHY_MISSING: dict[Omission, str] = {
    "slow": "its runs are too long to simulate quickly",
    "endless": "a run can go on for ever without settling on a total",
    "huge": "some totals are too large to hold",
}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Total(_Record):
    """A return or a difference of returns, with its 95% interval if it is an estimate."""

    value: float | None
    low: float | None = None
    high: float | None = None


class StateRow(_Record):
    """A state in the page's table.

    `rising` is the action whose probability grows most, and `rising_rows` counts the log's rows
    that took it. `frequency` is the state's share of the proposed policy's discounted steps.
    `margin` is what taking the next best action, `runner_up`, once would lose.
    """

    state: str
    proposed: Mix
    today: Mix = []
    rising: str = ""
    worth: float | None = None
    value: float | None = None
    frequency: Share | None = None
    rows: Count | None = None
    rising_rows: Count | None = None
    margin: float | None = None
    runner_up: str = ""


class RuleCase(_Record):
    """A case of a rule, with its conditions in words. If it `keeps`, today's practice stays."""

    conditions: list[str]
    proposed: Mix
    today: Mix = []
    keeps: bool = False
    rows: Count = 0


class InWords(_Record):
    """A model's best policy in sentences, or a simpler one with its `loss` and a `caveat`."""

    sentences: list[str] = Field(min_length=1)
    is_optimal: bool
    loss: float
    caveat: str
    has_ties: bool = False  # it differs from the policy on the rest of the page


class Titles(_Record):
    """What the user calls the action, the reward or cost, and the episode if it has a name."""

    action: str
    reward: str
    episode: str = ""


class Overlap(_Record):
    """For some actions, the share of the rows in which its chance lay between each two `edges`.

    Below the edge `seldom`, an action is almost never taken.
    """

    edges: list[Share]
    seldom: Share
    actions: list[tuple[str, list[Share]]] = Field(min_length=1)
    left_out: Count = 0

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if {len(shares) + 1 for _, shares in self.actions} != {len(self.edges)}:
            raise ValueError("its shares do not match its edges")
        return self


class PictureAxis(_Record):
    """A tick for each cell. With `edges`, it says where the cell begins rather than naming it."""

    name: str
    ticks: list[str] = Field(min_length=1)
    edges: bool = False


class PolicyCells(_Record):
    """One policy: for each cell, the share of each of the picture's actions."""

    policy: Literal["today", "proposed"]
    shares: list[list[Share]]


class Picture(_Record):
    """Policies over cells, each of which is a state or, if `merged`, several neighbours.

    A strip has its cells along `x`, a list down `y`, and a map has both, row by row. A grid is a
    map with its first row on top, an arrow for each action and a mark for each cell. With
    `graded`, the actions are amounts in rising order.
    """

    kind: Literal["strip", "map", "grid", "list"]
    x: PictureAxis | None = None
    y: PictureAxis | None = None
    actions: list[str] = Field(min_length=1, max_length=MOST_COLOURS)
    layers: list[PolicyCells] = Field(min_length=1)
    rows: list[Count] | None = None
    merged: bool = False
    graded: bool = False
    arrows: str = ""
    marks: str = ""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.x is None, self.y is None) != (self.kind == "list", self.kind == "strip"):
            raise ValueError(f"these are not the axes of a {self.kind}")
        cells = (len(self.x.ticks) if self.x else 1) * (len(self.y.ticks) if self.y else 1)
        by_cell = [*(layer.shares for layer in self.layers), *filter(None, (self.rows, self.marks))]
        by_action = [cell for layer in self.layers for cell in layer.shares]
        widths = {len(self.arrows or self.actions), *map(len, by_action)}
        if set(map(len, by_cell)) != {cells} or widths != {len(self.actions)}:
            raise ValueError("its tables do not match its axes and actions")
        return self


class Cohort(_Record):
    """A model with no choice: the `values` of its first `states`, and shares in some `periods`."""

    states: Count
    values: list[tuple[str, float | None]]
    periods: list[Count] = []
    shares: list[tuple[str, list[Share]]] = Field(default=[], max_length=MOST_COLOURS)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        fits = all(len(own) == len(self.periods) > 1 for _, own in self.shares)
        if not fits or self.periods != sorted(set(self.periods) - {0}):
            raise ValueError("its shares do not match its periods")
        return self


class Evidence(_Record):
    """What a log has to offer.

    Attributes
    ----------
    rows : int
        The number of its rows.
    few : int
        An action with fewer rows than this in a state is thin there.
    thin_share : float or None
        The share of the gain that rests on thin data.
    uncovered : float
        The share of the proposed policy's steps that the log says nothing about.
    bounds : Total or None
        The least and the most that its return can then be.
    is_counted : bool
        Whether the figures take the state to sum up the past, as a counted model does.
    propensities : str or None
        Whether the chances of the logged actions were "logged" or "estimated", if that is known.
    allowed_for : list of str
        The columns that estimated chances allow for.
    method : str
        How the figures were made, for a specialist.
    """

    rows: Count
    few: Count
    thin_share: Share | None = None
    uncovered: Share = 0.0
    bounds: Total | None = None
    overlap: Overlap | None = None
    is_counted: bool = True
    propensities: Literal["logged", "estimated"] | None = None
    allowed_for: list[str] = []
    method: str = ""


class PolicySpread(_Record):
    """The returns of one policy's episodes: the 5%, 50% and 95% points, and the mean of the lowest
    5%. `bars` has the middle and the share of each bar that is not empty, in rising order."""

    low: float
    median: float
    high: float
    worst: float
    bars: list[tuple[float, Share]] = Field(min_length=1)


class Spread(_Record):
    """How the total varies over simulated episodes.

    Attributes
    ----------
    episodes : int
        How many were drawn for each of the `policies`.
    length : int or None
        Under average reward, the steps that an episode covers, or the time if it `is_timed`.
    width : float
        That of a bar, or 0 if each stands for one total.
    missing : dict
        The policies that were left out, and why.
    """

    episodes: Count
    length: Count | None = None
    is_timed: bool = False
    width: float = Field(ge=0)
    policies: dict[Whose, PolicySpread]
    missing: dict[Whose, Omission] = {}


class Decision(_Record):
    """A proposed policy, and how it compares with today's if there is one.

    Attributes
    ----------
    columns : list of str
        What the source calls the state, if it has its own names.
    start : str or None
        The state that totals start from, or None if they are averaged over several.
    starts : str
        Those several in words, if the model states them.
    span : str
        Whether the process is "endless", so that a total is also a steady amount for each step,
        has "episodes" that end, or is over after "one step".
    gist : list of str
        The proposed policy in a sentence or two, if it is that simple.
    rule : list of RuleCase
        Its cases, if they are drawn as a tree. They read the `rule_columns`.
    sentences : list of str
        Its outline, if they are not.
    table : list of StateRow
        The changes that are worth most or, with nothing to compare, the commonest states.
    candidates : int
        How many rows the table would have if it were whole.
    ties : int
        The states whose action differs from today's and is no better.
    worth : float or None
        The sum of the worths of all states.
    timed : bool
        Whether steps have durations, so that the discount and the average are for a unit of time.
    discount_range : pair of float or None
        The discounts between which the best policy stays the same.
    """

    format_version: int = FORMAT_VERSION
    offpac: str
    command: Literal["solve", "fit", "estimate"]
    source: str
    policy_source: str = ""
    titles: Titles
    columns: list[str] = []
    costs: bool
    discount: Share
    states: Count
    start: str | None
    starts: str = ""
    span: Literal["endless", "episodes", "one step"]
    verdict: Literal["better", "unclear", "worse", "same"] | None = None
    proposed: Total
    today: Total | None = None
    gain: Total | None = None
    evidence: Evidence | None = None
    gist: list[str] = []
    rule: list[RuleCase] = []
    rule_columns: list[str] = []
    sentences: list[str] = []
    simple_rule: InWords | None = None
    table: list[StateRow]
    candidates: Count
    ties: Count = 0
    worth: float | None = None
    picture: Picture | None
    horizon: Count | None = None
    has_final_values: bool = False
    average: bool = False
    timed: bool = False
    cohort: Cohort | None = None
    discount_range: tuple[Share, Share] | None = None
    spread: Spread | None = None


def record_bytes(decision: Decision) -> bytes:
    """A line for each field keeps the file short and readable."""
    fields = decision.model_dump().items()
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields)
    return f"{{\n{lines}\n}}\n".encode()


def read_decision(path: Path) -> Decision:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
        require_version(version, FORMAT_VERSION, path)
        return Decision.model_validate(as_version_2(content) if version == 1 else content)
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = repr(error)
    raise InputError(
        f"{path} is damaged, or is not offpac's: {cause}. Repeat the command that wrote it, with "
        "--overwrite."
    )
