"""From an experiment file to its cells, each of them checked."""

import contextlib
import inspect
import itertools
import math
import re
import tomllib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.overrides import flatten, function_name, part_name
from offpac.algorithms.part import Part
from offpac.algorithms.whole import Whole
from offpac.envs.live import Live
from offpac.errors import InputError, as_count, brief, listing, unknown, warn
from offpac.experiments.cells import Cell, Experiment
from offpac.experiments.schema import RUN_KEYS, ExperimentFile, RunTable, Variant, check_shape
from offpac.formats.text import read_text
from offpac.mdp.specs import MAX_DEPTH, too_deep
from offpac.results.pools import places
from offpac.sources.built_in import PROBLEMS
from offpac.sources.load import is_built_in
from offpac.sources.mdp import MDP
from offpac.sources.problem import load_problem
from offpac.store.manifest import plain
from offpac.training.plan import Plan, make_plan
from offpac.training.settings import RunSettings

MAX_CELLS = 100_000
MAX_NUMBERS = 500_000_000  # in all the curves and tables, which are held in memory at the end
_AXES = ("mdp", "algorithm", "discount", "start", "steps", "theta", "q")
_COLUMNS = ("seed", "step", "expected_return", "gap", "variant", "instance")
_Branch = tuple[dict[str, object], dict[str, list[object]]]  # a variant's fixed values and its axes
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(
    rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{4 * MAX_DEPTH}}}", re.MULTILINE
)


def read_experiment(path: Path, **changes: object) -> Experiment:
    """`changes` that are not None replace a study's own. A variant's steps keep their share."""
    content = _read_toml(path)
    given = {key: value for key, value in changes.items() if value is not None}
    for variant in content.get("variants", []) if given else ():
        if "seeds" in given:
            variant.pop("seeds", None)
        if "steps" in given and "steps" in variant:
            share = variant["steps"] / content["steps"]
            variant["steps"] = math.ceil(share * as_count("steps", given["steps"], 0))
    try:
        with contextlib.chdir(path.parent):  # its paths and imports are relative to it
            return make_experiment(content | given, path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    deep = _DEEP_KEY.search(text)  # the parser's time grows with the square of a key's length
    if deep:
        line = text.count("\n", 0, deep.start()) + 1
        raise too_deep(f"{path}, line {line}: the key")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep(f"{path}: a list or a table") from None
    except ValueError as error:
        hint = ""
        if "scape" in str(error) or "hex" in str(error):
            hint = " In a Windows path, write / for each backslash."
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def make_experiment(content: Mapping[str, object], name: str, debug: bool = False) -> Experiment:
    file = check_shape(content)
    if len({variant.name for variant in file.variants}) < len(file.variants):
        raise InputError("Each variant needs a name of its own.")
    branches = [_branch(file, variant) for variant in file.variants] or [_branch(file, None)]
    count = sum(math.prod(map(len, axes.values())) for _, axes in branches)
    if count > MAX_CELLS:
        raise InputError(f"It has {count:,} cells, past the limit of {MAX_CELLS:,}.")
    cells, numbers = [], 0
    problems, algorithms = dict[Hashable, MDP | Live](), dict[Hashable, presets.AnyAlgorithm]()
    for fixed, point in _points(branches):
        swept = {key: plain_setting(value) for key, value in point.items()}
        try:
            plan = _plan(fixed | point, point.keys(), problems, algorithms, debug)
        except InputError as error:
            if not swept:
                raise
            where = ", ".join(f"{key} = {brief(value)}" for key, value in swept.items())
            raise InputError(f"In the cell {where}: {error}") from None
        numbers += plan.size
        if numbers > MAX_NUMBERS:
            raise InputError(
                f"Its results would pass the limit of {MAX_NUMBERS:,} numbers. Raise eval_every, "
                "or use fewer seeds or cells."
            )
        cells.append(Cell(plan, {k: v for k, v in swept.items() if k not in ("mdp", "algorithm")}))
    pooled = file.pool or ("instance" if any("instance" in c.swept for c in cells) else None)
    if pooled is not None:  # an interval across instances needs them to be independent
        cells = [
            replace(cell, plan=replace(cell.plan, instance=place))
            for cell, place in zip(cells, places((c.labels for c in cells), pooled), strict=True)
        ]
    for problem in problems.values():
        if isinstance(problem, Live) and problem.opaque:
            warn(
                f"{problem.name} has parts that cannot be compared ({listing(problem.opaque)}), "
                "so its results are never reused, and a stopped sweep cannot resume them."
            )
    return Experiment(
        name=name,
        cells=cells,
        title=file.title,
        pool=pooled,
        analysis=file.analysis,
        figures=[f.model_dump() | {"where": flatten(f.where)} for f in file.figures],
        source=plain_setting({key: value for key, value in content.items() if value is not None}),
    )


def plain_setting(value: object) -> Any:
    """A setting as plain data, for the columns and the manifest."""
    if isinstance(value, Mapping):
        return {key: plain_setting(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain_setting(item) for item in value]
    if isinstance(value, Whole) and value.name:
        return value.name
    if isinstance(value, Part):
        settings = ", ".join(f"{k}={plain_setting(v)}" for k, v in value.settings().items())
        return f"{part_name(type(value))}({settings})"
    if callable(value):
        return function_name(value)
    return value.name if hasattr(value, "name") and isinstance(value.name, str) else plain(value)


def _fixed(layer: RunTable) -> dict[str, object]:
    fixed = {key: getattr(layer, key) for key in RUN_KEYS if getattr(layer, key) is not None}
    fixed |= {f"mdp.{key}": value for key, value in layer.options.items()}
    for key, value in flatten(layer.set).items():
        if key in RUN_KEYS:
            raise InputError(f"{key!r} is under [set], but belongs above it, before any [table].")
        fixed[key] = value
    return fixed


def _axes(layer: RunTable) -> dict[str, list[object]]:
    axes = {}
    for key, values in flatten(layer.grid).items():
        if key in RUN_KEYS and key not in _AXES:
            raise InputError(f"{key!r} is under [grid], but belongs above it, before any [table].")
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise InputError(f"The axis {key!r} must be a list of values, but got {brief(values)}.")
        axes[key] = values.tolist() if isinstance(values, np.ndarray) else list(values)
        labels = [plain_setting(value) for value in axes[key]]
        if len({x if isinstance(x, float | int) else repr(x) for x in labels}) < len(labels):
            raise InputError(
                f"The axis {key!r} has the same value or name twice: {brief(labels)}. If they "
                f"differ, make each a variant with its own name: "
                f"variants=[{_variant(key)}, ...]."
            )
    return axes


def _variant(key: str) -> str:
    """A variant that sets this key, as it is written in Python."""
    setting = f'"{key}": ...' if key in RUN_KEYS else f'"set": {{"{key}": ...}}'
    return f'{{"name": "first", {setting}}}'


def _branch(file: ExperimentFile, variant: Variant | None) -> _Branch:
    """The fixed values and the axes of one variant, whose own come before the file's."""
    fixed, axes = _fixed(file), _axes(file)
    clash = fixed.keys() & axes.keys()
    if variant is not None:
        own, own_axes = _fixed(variant), _axes(variant)
        clash |= own.keys() & (axes | own_axes).keys() | axes.keys() & own_axes.keys()
        fixed, axes = fixed | own, {"variant": [variant.name], **axes, **own_axes}
    if clash:
        raise InputError(f"{min(clash)!r} is an axis, so it cannot be given elsewhere as well.")
    if "instances" in fixed:
        axes["instance"] = list(range(as_count("instances", fixed.pop("instances"), 1, MAX_CELLS)))
    return fixed, axes


def _points(branches: list[_Branch]) -> Iterator[tuple[dict[str, object], dict[str, object]]]:
    for fixed, axes in branches:
        for values in itertools.product(*axes.values()):
            yield fixed, dict(zip(axes, values, strict=True))


def _identity(values: Mapping[str, object]) -> Hashable:
    """An object's repr may leave out what tells it from another, so objects count by their ids."""
    return tuple(
        (key, repr(value) if isinstance(value, str | Path | int | float) else id(value))
        for key, value in values.items()
    )


def _plan(
    values: dict[str, Any],
    axes: Iterable[str],
    problems: dict[Hashable, MDP | Live],
    algorithms: dict[Hashable, presets.AnyAlgorithm],
    debug: bool,
) -> Plan:
    """`problems` and `algorithms` keep those that earlier cells have made."""
    values = {key: value for key, value in values.items() if key != "variant"}
    if "mdp" not in values:
        raise InputError('It names no problem. Add a line such as mdp = "chain:8" at the top.')
    of_problem = ("mdp", "discount", "start", "live", "instance")
    asked = {key: values.pop(key) for key in list(values) if key.partition(".")[0] in of_problem}
    identity = _identity(asked)
    if identity not in problems:
        problems[identity] = _problem(asked)
    run = {key: values.pop(key) for key in RUN_KEYS if key in values}
    recipe = run.pop("algorithm", "auto")
    problem = problems[identity]
    if isinstance(problem, Live) and problem.box and recipe == "auto":
        recipe = "auto-tiles"
    identity = _identity(values | {"algorithm": recipe})
    if identity not in algorithms:
        base = presets.algorithm(recipe)
        known = [*_AXES, *base.settings()]
        for word in (key.partition(".")[0] for key in values if key in axes):
            if word not in known:
                raise unknown("axis", word, known)
        algorithms[identity] = presets.algorithm(base, values)
    plan = make_plan(problem, algorithms[identity], RunSettings(**run), debug)
    taken = {*RUN_KEYS, *_COLUMNS, *plan.metrics}
    for key in sorted(taken.intersection(axes, plan.algorithm.settings())):
        raise InputError(
            f"The axis {key!r} is a setting of {plan.algorithm.name!r}, but experiments have "
            "another use for that name. Rename the setting."
        )
    return plan


def _problem(asked: dict[str, Any]) -> MDP | Live:
    options = {key.removeprefix("mdp."): value for key, value in asked.items()}
    source, instance = options.pop("mdp"), options.pop("instance", None)
    if isinstance(source, list):
        raise InputError("mdp must be one problem. A list of them goes under [grid].")
    if instance is None:
        return load_problem(source, **options)
    make = PROBLEMS[source.partition(":")[0].strip()] if is_built_in(source) else None
    if (
        not make
        or "seed" not in inspect.signature(make).parameters
        or "seed=" in source
        or "seed" in options
    ):
        raise InputError(
            f"`instances` sets the seed of a random problem such as garnet, which {brief(source)} "
            'leaves no room for. To pool your own models, list them and write pool = "mdp".'
        )
    problem = load_problem(source, **options | {"seed": instance})
    return replace(problem, name=problem.name.removesuffix(f"seed={instance}")[:-1])
