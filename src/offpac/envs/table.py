"""Models from Gymnasium environments that publish their transition table."""

import contextlib
from typing import Any

import gymnasium
import numpy as np

from offpac.arrays import Array
from offpac.envs.model_env import ModelEnv
from offpac.envs.recipe import Env, Supply, is_stock, supply_of
from offpac.envs.stepper import masker_of, one_number
from offpac.envs.trial import DisagreementError, Trial
from offpac.envs.wrappers import DYNAMICS, active_wrappers, is_untouched
from offpac.errors import InputError, brief
from offpac.mdp.builder import from_rows, with_settings
from offpac.mdp.model import Model, Start

DEFAULT_DISCOUNT = 0.99
_Row = tuple[int, int, float, int, float, bool]


class NoTableError(InputError):
    """The environment can be stepped, but has no table that describes it truly."""


def model_behind(source: Any) -> Model | None:
    """The model of an environment from `to_env`, unless something may have changed its steps."""
    is_ours = isinstance(source, gymnasium.Env) and isinstance(source.unwrapped, ModelEnv)
    return source.unwrapped.mdp if is_ours and not _doubt(source) else None


def read_gym(
    source: object,
    discount: float | None = None,
    start: Start = None,
    options: dict[str, Any] | None = None,
) -> Model:
    """The model of an environment, or of "gym:ID" with its options."""
    with contextlib.closing(supply_of(source, options or {})) as supply:
        return read_table(supply, discount, start)


def read_table(supply: Supply, discount: float | None, start: Start) -> Model:
    """The model in `unwrapped.P`. A time limit is a truncation, so it is not part of it.

    Unless the environment is one of Gymnasium's own, untouched, the table is tried against a spare.
    """
    core, name = supply.env.unwrapped, supply.name
    if isinstance(core, ModelEnv):
        model_of_env = model_behind(supply.env)
        if model_of_env is None:
            raise _no_table(name, "a wrapper or a subclass may change what its model says")
        return with_settings(model_of_env, discount, start)
    spaces = core.observation_space, core.action_space
    if not hasattr(core, "P") or not all(isinstance(s, gymnasium.spaces.Discrete) for s in spaces):
        raise _no_table(name, "it does not publish `unwrapped.P` over Discrete spaces")
    doubt = _doubt(supply.env)
    if doubt:
        raise _untrusted(name, doubt)
    rows, own_start = _rows(core, name), start is None
    if own_start:
        start = getattr(core, "initial_state_distrib", None)
    if start is None:
        raise InputError(f"{name} has no `initial_state_distrib`. Give --start or start=.")

    def model(rows: list[_Row]) -> Model:
        return from_rows(
            _labels(core.observation_space),
            list(_labels(core.action_space)),
            rows,
            discount=DEFAULT_DISCOUNT if discount is None else discount,
            start=start,
            name=name,
            obey_flags=True,
            **_picture(core),
        )

    mdp = model(rows)
    masks = _try_table(supply, mdp, own_start)
    lists_forbidden = any((mdp.mask[state] & ~mask).any() for state, mask in masks.items())
    if lists_forbidden:
        mdp = model([row for row in rows if row[0] not in masks or masks[row[0]][row[1]]])
    if lists_forbidden or (masks and np.all(list(masks.values()))):
        _require_every_mask(mdp, masks)
    return mdp


def _no_table(name: str, reason: str, more: str = "") -> NoTableError:
    return NoTableError(
        f"{name} has no true transition table: {reason}. "
        f"`train` can still learn it, by stepping it.{more}"
    )


def _untrusted(name: str, reason: str) -> NoTableError:
    more = " To solve the table as it stands, pass `env.unwrapped.P` with a start and a discount."
    return _no_table(name, reason, more)


def _labels(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _rows(core: Any, name: str) -> list[_Row]:
    states, actions = _labels(core.observation_space), _labels(core.action_space)
    try:
        rows = [
            (s - states.start, a - actions.start, p, n - states.start, one_number("reward", r), end)
            for s, by_action in _items(core.P)
            for a, outcomes in _items(by_action)
            for p, n, r, end in outcomes
        ]
    except InputError as error:
        raise InputError(f"{name}, in P: {error}") from None
    except (TypeError, ValueError):
        raise NoTableError(
            f"{name}: P[state][action] must list (probability, next state, reward, terminated)."
        ) from None
    if not all(0 <= row[0] < len(states) and 0 <= row[1] < len(actions) for row in rows):
        raise InputError(f"{name}: P has a state or an action outside the environment's spaces.")
    return rows


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)


def _doubt(env: Env) -> str | None:
    """What stands between the table and the steps that it was written for.

    No trial could clear it, since the difference may be a rare one.
    """
    core = env.unwrapped
    if getattr(core, "fickle_passenger", False):
        return "`fickle_passenger` changes the destination in a way that `P` leaves out"
    if masker_of(env) not in (None, core):
        return "a wrapper's `action_masks` may forbid actions that `unwrapped.P` lists"
    for wrapper in active_wrappers(env):
        return f"the wrapper {type(wrapper).__name__} may change what `unwrapped.P` says"
    if vars(core).keys() & DYNAMICS or (is_stock(core) and not is_untouched(core)):
        return "its methods were replaced"
    for method in DYNAMICS:
        owners = [kind.__name__ for kind in type(core).__mro__ if _implements(kind, method)]
        if len(owners) > 1:
            return f"{owners[0]} overrides the `{method}` of {owners[1]}"
    return None


def _implements(kind: type, method: str) -> bool:
    own = vars(kind).get(method) if kind is not gymnasium.Env else None
    return own is not None and not getattr(own, "__isabstractmethod__", False)


def _try_table(supply: Supply, mdp: Model, own_start: bool) -> dict[int, Array]:
    """Refuse a table that the environment does not follow. Returns the action masks it showed."""
    core = supply.env.unwrapped
    only_a_table = not any(_implements(kind, "step") for kind in type(core).__mro__)
    if only_a_table or (is_stock(core) and masker_of(core) is None):
        return {}
    if not supply.again and not supply.can_copy:
        raise _untrusted(mdp.name, "`P` could not be checked, since it cannot be copied")
    try:
        with supply.spare() as spare:
            return Trial(spare.unwrapped, mdp, own_start).masks
    except NotImplementedError:
        return {}
    except DisagreementError as error:
        raise _no_table(mdp.name, str(error)) from None
    except Exception as error:  # the user's code may raise anything
        reason = f"`P` could not be checked, since stepping it raised {brief(error)}"
        raise _untrusted(mdp.name, reason) from None


def _require_every_mask(mdp: Model, masks: dict[int, Array]) -> None:
    """A state's mask shows only on arriving there, and the model needs that of each in reach."""
    onward = mdp.next_state[np.isin(mdp._owners(), list(masks)) & ~mdp.terminated]
    unknown = {*onward.tolist(), *np.flatnonzero(mdp.start).tolist()} - masks.keys()
    if unknown:
        state = brief(mdp.states[min(unknown)])
        raise _untrusted(
            mdp.name,
            f"`P` may list actions that its action_mask forbids, and a trial never saw the mask of "
            f"state {state}. Leave those actions out of `P`",
        )


def _picture(core: Any) -> dict[str, Any]:
    kind = type(core).__name__ if is_stock(core) else ""
    if kind == "FrozenLakeEnv":
        rows = (b"".join(row).decode().replace("F", ".") for row in core.desc)
        return {"grid": tuple(rows), "moves": "LDRU"}
    if kind == "CliffWalkingEnv":
        cells = np.where(core._cliff, "H", ".")
        cells[-1, 0], cells[-1, -1] = "S", "G"
        return {"grid": tuple("".join(row) for row in cells), "moves": "URDL"}
    return {}
