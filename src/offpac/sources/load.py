"""`load_mdp`: choose the reader for a source. Files are chosen in `formats/model_files.py`."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from offpac.errors import InputError, MissingDiscountError, brief, unknown
from offpac.formats.reader_options import call_with_options
from offpac.mdp.builder import as_discount, with_settings
from offpac.mdp.criterion import AVERAGE, HORIZON
from offpac.mdp.durations import in_equal_steps
from offpac.mdp.model import FinalValues, Model, Start
from offpac.mdp.specs import parse_arguments
from offpac.sources.built_in import PROBLEMS
from offpac.sources.criteria import under_criterion
from offpac.sources.mdp import MDP

if TYPE_CHECKING:
    import gymnasium
    import pandas as pd

MDPSource: TypeAlias = (
    "str | os.PathLike[str] | pd.DataFrame | gymnasium.Env[Any, Any] | MDP | Mapping[Any, Any]"
)


def load_mdp(
    source: MDPSource,
    *,
    discount: float | None = None,
    start: Start = None,
    horizon: int | None = None,
    final_values: FinalValues = None,
    average: bool = False,
    **options: object,
) -> MDP:
    """Read or build a model.

    Parameters
    ----------
    source : str, path, DataFrame, gymnasium.Env, dict or MDP
        A built-in problem such as `"chain:8"`, a Gymnasium id such as `"gym:Taxi-v4"`, an
        environment or its bare `P` dict, a DataFrame with a long or a wide table, or the path of a
        CSV, TSV, xlsx, Parquet, Cassandra or npz file, or of a folder of Parquet files.
    discount : float, optional
        Between 0 and 1. It replaces the source's own, and is needed if the source states none.
    start : label, mapping or array, optional
        The state in which episodes start, or a distribution over the states. If the source has
        none, it is uniform over the states that have an action and do not just loop for nothing.
    horizon : int, optional
        The number of periods. The discount is then 1, unless it is given or a file states it.
        For a table with a `period` column it is the last period, if the rows show which that is.
    final_values : array_like, mapping, function of a state, DataFrame or path, optional
        What each state is worth after the last period, or costs if the model gives costs. States
        that a mapping or a table of `state` and `value` leaves out have 0.
    average : bool
        Whether to judge policies by their long-run reward for each step, with no discount. With
        durations, that and the discount are for each unit of time.
    **options
        The parameters of a problem or an environment, or a reader's options. A table takes
        `columns` (your names for its columns, and those to `ignore`), `sheet`, `model`, `decimal`,
        `match_case`, `distinct` and `first_period`. An npz file takes `keys` and `layout`. A text
        file takes `encoding`, such as `"cp1250"`, which Unicode and Windows-1252 do not need.

    Returns
    -------
    MDP
        The model, checked and with its labels.

    Raises
    ------
    InputError
        If the source cannot be read or is no valid model. The message names the place.

    Examples
    --------
    >>> import offpac
    >>> mdp = offpac.load_mdp("chain:3", discount=0.9)
    >>> mdp.n_states, mdp.n_actions, mdp.discount
    (3, 2, 0.9)
    >>> offpac.load_mdp("grid", map="S.G").states
    ('r0c0', 'r0c1', 'r0c2')
    """
    if is_gym(source):
        from offpac.envs.table import model_behind

        behind = model_behind(source)
        source = source if behind is None else MDP._of(behind)
    if horizon is not None or average:
        has_default = is_gym(source) or (is_built_in(source) and "discount" not in str(source))
        discount = 1.0 if discount is None and has_default else discount
    model = under_criterion(
        lambda: _load(source, discount, start, options), discount, horizon, final_values, average
    )
    return MDP._of(model)


def as_mdp(source: MDPSource, any_criterion: bool = False, *, durations: bool = False) -> MDP:
    """The model that a public function was given: itself, or what `load_mdp` reads.

    A finite horizon and average reward are refused, unless the caller can take `any_criterion`.
    So are `durations` where they matter, unless it takes those.
    """
    try:
        mdp = source if isinstance(source, MDP) else load_mdp(source)
    except MissingDiscountError:
        raise InputError(
            "This source does not state a discount. Load it with one between 0 and 1, and pass "
            "the model instead, as in offpac.load_mdp(source, discount=0.95)."
        ) from None
    if mdp.criterion in (HORIZON, AVERAGE) and not any_criterion:
        raise InputError(
            f"This is for a model with a discount alone, and {mdp.name} has {mdp._terms}. `solve` "
            "and `evaluate` take that. Otherwise, load it with a discount instead."
        )
    return mdp if durations else in_equal_steps(mdp)


def _load(
    source: MDPSource, discount: float | None, start: Start, options: dict[str, object]
) -> Model:
    if is_gym(source):
        from offpac.envs.table import read_gym

        return read_gym(source, discount, start, options)
    if isinstance(source, Model):
        return call_with_options(with_settings, source, discount, start, options=options)
    if isinstance(source, str) and is_built_in(source):
        kind, _, arguments = source.partition(":")
        mdp = with_settings(_built_in(kind, arguments, discount, options), None, start)
        return replace(mdp, name=_with_options(source, options, "," if arguments else ":"))
    given = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    return call_with_options(_reader(given), given, discount, start, options=options)


def is_gym(source: object) -> bool:
    return (
        source.startswith("gym:") if isinstance(source, str) else hasattr(type(source), "unwrapped")
    )


def is_built_in(source: object) -> bool:
    return (
        isinstance(source, str)
        and source.partition(":")[0] in PROBLEMS
        and not os.path.isfile(source)
    )


def _with_options(source: str, options: Mapping[str, object], separator: str) -> str:
    """A name that tells apart problems with different options."""
    shown = ",".join(f"{key}={brief(value)}" for key, value in options.items())
    return source + separator + shown if shown else source


def _reader(source: object) -> Callable[..., Model]:
    """The readers are imported late, so that a built-in problem loads without pandas."""
    from offpac.formats import long_table, model_files
    from offpac.formats.tables.frame import is_frame
    from offpac.sources.outcome_dict import read_outcomes

    if isinstance(source, Mapping):
        return read_outcomes
    if is_frame(source):
        return long_table.read_long_table
    if not isinstance(source, Path):
        raise InputError(
            f"Cannot make an MDP from {brief(source)}. Give a name, a path, a DataFrame, or a "
            "Gymnasium environment or its P. For arrays, use MDP.from_arrays."
        )
    kind = str(source).partition(":")[0]
    if not os.path.exists(source) and not set(kind) & set("./\\") and len(kind) > 1:
        hint = f" For Gymnasium, write gym:{source}." if "-v" in kind else ""
        raise InputError(f"{unknown('problem or file', kind, [*PROBLEMS, 'gym'])}{hint}")
    return model_files.reader_of(source)


def _built_in(
    kind: str, arguments: str, discount: float | None, options: dict[str, object]
) -> Model:
    values, typed = parse_arguments(arguments)
    options = typed | options
    given = options.get("discount") if discount is None else discount
    if given is not None:
        options["discount"] = as_discount(given)
    signature = inspect.signature(PROBLEMS[kind])
    for key in options.keys() - signature.parameters.keys():
        raise unknown(f"{kind} parameter", key, signature.parameters)
    try:
        signature.bind(*values, **options)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise InputError(
            f"{kind} takes ({names}), but got {arguments!r}: {error}. A list goes in [brackets]."
        ) from None
    return PROBLEMS[kind](*values, **options)
