"""Giving a model a finite horizon with its final values, or the average criterion."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from offpac.errors import InputError, listing
from offpac.mdp.builder import NEEDS_DISCOUNT, as_discount, with_criterion
from offpac.mdp.fields import final_amounts
from offpac.mdp.frontier import require_explored
from offpac.mdp.model import Model
from offpac.mdp.span_checks import require_every_period, with_own_horizon
from offpac.mdp.specs import parse_arguments


def under_criterion(
    read: Callable[[], Model],
    discount: object,
    horizon: object,
    final_values: object,
    average: object,
) -> Model:
    """A model from `read`, which needs no discount if there is a horizon or an average."""
    if average and discount is not None and as_discount(discount) < 1:
        raise InputError("Average reward has no discount. Give one or the other.")
    token = NEEDS_DISCOUNT.set(horizon is None and not average)
    try:
        mdp = read()
    finally:
        NEEDS_DISCOUNT.reset(token)
    is_cost = mdp.from_costs  # final values are in the model's terms, unless a column says
    if isinstance(final_values, str) and "=" in final_values and not os.path.isfile(final_values):
        final_values = parse_arguments(final_values)[1]
    if isinstance(final_values, str | os.PathLike) or hasattr(final_values, "columns"):
        final_values, kind = _read_table(final_values)
        is_cost = {"value": is_cost, "reward": False, "cost": True}[kind]
    if callable(final_values):
        final_values = final_amounts(mdp, final_values, range(mdp.n_states))
    if mdp.period is None:
        mdp = with_criterion(mdp, horizon, final_values, average, is_cost)
        require_explored(mdp)
        return mdp
    mdp = with_own_horizon(mdp, horizon, average)
    mdp = with_criterion(mdp, horizon, final_values, False, is_cost)
    require_every_period(mdp)
    return mdp


def _read_table(source: object) -> tuple[Mapping[str, float], str]:
    """Each state's amount, and whether it is a reward, a cost or a value in the model's terms."""
    from offpac.formats.tables.headers import MissingColumnError, Roles
    from offpac.formats.tables.table_files import read_sheet

    try:
        table = read_sheet(
            source, Roles((("state",), ("value", "reward", "cost")), ("best_action",))
        )
    except MissingColumnError as error:
        raise InputError(
            f"{error.cause} A table of final values has the columns state and value."
        ) from None
    if "best_action" not in table and (stray := table.unexplained_titles()):
        raise InputError(
            f"{table.name}: a table of final values has no use for the numbers or flags in "
            f"{listing(stray)}. Remove them if they do not matter."
        )
    kinds = [role for role in ("value", "reward", "cost") if role in table]
    kind, table = kinds[-1], replace(table, numeric=tuple(kinds))
    if kinds == ["value", "cost"]:  # a values.csv has each cost twice, and one may be edited
        agree = np.isclose(table.numbers("cost"), -table.numbers("value"), rtol=1e-6, atol=0)
        table.require(agree, "the cost and the value disagree. Remove one of the two columns")
    elif len(kinds) > 1:
        kind = kinds[0]
    codes, labels = table.labels("state")
    table.require(codes == np.arange(len(codes)), "this state is listed twice")
    amounts = dict(zip(labels, table.numbers(kind).tolist(), strict=True))
    is_ours = kind == "value" and "best_action" in table  # a values.csv, whose values are returns
    return amounts, "reward" if is_ours else kind
