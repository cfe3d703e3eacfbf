"""Giving a model a finite horizon with its final values, or the average criterion."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, as_table
from offpac.errors import InputError, as_count, as_flag, as_number, listing
from offpac.mdp.builder import NEEDS_DISCOUNT, as_discount
from offpac.mdp.labels import positions
from offpac.mdp.model import Model
from offpac.mdp.specs import parse_arguments

MOST_PERIODS = 10_000_000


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
    return with_criterion(mdp, horizon, final_values, average)


def with_criterion(mdp: Model, horizon: object, final_values: object, average: object) -> Model:
    """Whatever is not given stays as the model has it."""
    if as_flag("average", average):
        if horizon is not None or final_values is not None:
            raise InputError("Average reward is over an endless run, so it has no horizon.")
        return replace(mdp, average=True, discount=1.0, horizon=None, final_values=None)
    if horizon is not None:
        mdp = replace(mdp, horizon=as_count("horizon", horizon, 1, MOST_PERIODS), average=False)
    if final_values is None:
        return mdp
    if mdp.horizon is None:
        raise InputError("Final values are paid at the horizon, so give one, such as --horizon 12.")
    values = _final_values(mdp, final_values)
    return replace(mdp, final_values=values if values.any() else None)


def as_saved(
    mdp: Model, horizon: object, final_rewards: object, average: object, has_discount: bool
) -> Model:
    """With the criterion that a file stored. A discount from the user replaces an average."""
    plain = replace(mdp, from_costs=False)  # stored final values are rewards already
    found = with_criterion(plain, horizon, final_rewards, bool(average) and not has_discount)
    return replace(found, from_costs=mdp.from_costs)


def _final_values(mdp: Model, given: object) -> Array:
    """As rewards. They are costs if the model's own amounts are, unless a file's column says."""
    is_cost = mdp.from_costs
    if isinstance(given, str) and "=" in given and not os.path.isfile(given):
        given = parse_arguments(given)[1]
    if isinstance(given, str | os.PathLike) or hasattr(given, "columns"):
        given, kind = _read_table(given)
        is_cost = {"value": is_cost, "reward": False, "cost": True}[kind]
    if hasattr(given, "items"):
        entries, values = list(given.items()), np.zeros(mdp.n_states)
        places = positions("state with a final value", mdp.states, [label for label, _ in entries])
        values[places] = [as_number("A final value", value) for _, value in entries]
    else:
        values = as_table("final_values", given, (mdp.n_states,))
    return np.asarray((-1.0 if is_cost else 1.0) * values + 0.0)


def _read_table(source: object) -> tuple[Mapping[str, float], str]:
    """Each state's amount, and whether it is a reward, a cost or a value in the model's terms."""
    from offpac.formats.tables.headers import MissingColumnError, Roles
    from offpac.formats.tables.reader import read_sheet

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
    kind = next(role for role in ("value", "reward", "cost") if role in table)
    table = replace(table, numeric=(kind,))
    codes, labels = table.labels("state")
    table.require(codes == np.arange(len(codes)), "this state is listed twice")
    amounts = dict(zip(labels, table.numbers(kind).tolist(), strict=True))
    is_ours = kind == "value" and "best_action" in table  # a values.csv, where costs are negated
    return amounts, "reward" if is_ours else kind
