"""Models from Gymnasium environments that publish their transition table."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from offpac.arrays import Array
from offpac.envs.identity import Identity, independent_copy, layers_of
from offpac.envs.recipe import Env, is_stock, make, require_env
from offpac.envs.stepper import masker_of
from offpac.envs.trial import DisagreementError, Trial
from offpac.errors import InputError, brief, warn
from offpac.mdp.builder import from_rows
from offpac.mdp.model import MDP
from offpac.mdp.specs import Start

DEFAULT_DISCOUNT = 0.99
# Wrappers that leave states, actions and rewards as the table has them. Their subclasses may not.
_TRANSPARENT = (
    wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit, wrappers.RecordVideo,
    wrappers.RecordEpisodeStatistics, wrappers.RenderCollection, wrappers.HumanRendering,
)  # fmt: skip
_DYNAMICS = "step", "reset"
_GYMNASIUM = Path(gymnasium.__file__).parent
_Row = tuple[int, int, float, int, float, bool]


class NoTableError(InputError):
    """The environment can be stepped, but has no table that describes it truly."""


def make_env(name: str, options: dict[str, Any]) -> Env:
    return make(name, options).env


def env_name(env: Env) -> str:
    spec = env.unwrapped.spec
    return f"gym:{spec.id if spec else type(env.unwrapped).__name__}"


def read_gym(env: Env, discount: float | None = None, start: Start = None) -> MDP:
    """The model in `env.unwrapped.P`. A time limit is a truncation, so it is not part of it.

    Unless the environment is one of Gymnasium's own, untouched, the table is tried against a copy.
    """
    require_env(env)
    core, name = env.unwrapped, env_name(env)
    reason = _why_no_table(env)
    if reason:
        raise _no_table(name, reason)
    rows, own_start = _rows(core, name), start is None
    if own_start:
        start = getattr(core, "initial_state_distrib", None)
    if start is None:
        raise InputError(f"{name} has no `initial_state_distrib`. Give --start or start=.")

    def model(rows: list[_Row]) -> MDP:
        return from_rows(
            _labels(core.observation_space),
            list(_labels(core.action_space)),
            rows,
            discount=DEFAULT_DISCOUNT if discount is None else discount,
            start=start,
            name=name,
            **_picture(core),
        )

    mdp = model(rows)
    masks = _try_table(core, mdp, own_start)
    if not any((mdp.mask[state] & ~mask).any() for state, mask in masks.items()):
        return mdp
    mdp = model([row for row in rows if row[0] not in masks or masks[row[0]][row[1]]])
    _require_every_mask(mdp, masks)
    return mdp


def _no_table(name: str, reason: str) -> NoTableError:
    return NoTableError(
        f"{name} has no true transition table: {reason}. "
        "`train` can still learn it, by stepping it."
    )


def _labels(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _rows(core: Any, name: str) -> list[_Row]:
    states, actions = _labels(core.observation_space), _labels(core.action_space)
    try:
        rows = [
            (state - states.start, action - actions.start, p, following - states.start, r, ended)
            for state, by_action in _items(core.P)
            for action, outcomes in _items(by_action)
            for p, following, r, ended in outcomes
        ]
    except (TypeError, ValueError):
        raise NoTableError(
            f"{name}: P[state][action] must list (probability, next state, reward, terminated)."
        ) from None
    if not all(0 <= row[0] < len(states) and 0 <= row[1] < len(actions) for row in rows):
        raise InputError(f"{name}: P has a state or an action outside the environment's spaces.")
    return rows


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)


def _why_no_table(env: Env) -> str | None:
    core = env.unwrapped
    spaces = core.observation_space, core.action_space
    if not hasattr(core, "P") or not all(isinstance(s, gymnasium.spaces.Discrete) for s in spaces):
        return "it does not publish `unwrapped.P` over Discrete spaces"
    if getattr(core, "fickle_passenger", False):
        return "`fickle_passenger` changes the destination in a way that `P` leaves out"
    if masker_of(env) not in (None, core):
        return "a wrapper's `action_masks` may forbid actions that `unwrapped.P` lists"
    for layer in layers_of(env):
        if layer is not core and (type(layer) not in _TRANSPARENT or not _is_untouched(layer)):
            return f"the wrapper {type(layer).__name__} may change what `unwrapped.P` says"
    return None


def _is_untouched(layer: object) -> bool:
    """Whether its methods are Gymnasium's own, and none was replaced on the object."""
    if any(callable(getattr(type(layer), name, None)) for name in vars(layer)):
        return False
    codes = [getattr(getattr(type(layer), name, None), "__code__", None) for name in _DYNAMICS]
    return all(code and Path(code.co_filename).is_relative_to(_GYMNASIUM) for code in codes)


def _override(core: object) -> str | None:
    """What has replaced the `step` or `reset` that the table may have been written for."""
    for method in _DYNAMICS:
        owners = [c for c in type(core).__mro__ if method in vars(c) and c is not gymnasium.Env]
        if method in vars(core) or (is_stock(core) and not _is_untouched(core)):
            return "its methods were replaced"
        if len(owners) > 1:
            return f"{owners[0].__name__} overrides the `{method}` of {owners[1].__name__}"
    return None


def _try_table(core: Any, mdp: MDP, own_start: bool) -> dict[int, Array]:
    """Refuse a table that the environment does not follow. Returns the action masks it showed."""
    only_a_table = getattr(type(core), "step", gymnasium.Env.step) is gymnasium.Env.step
    as_made = is_stock(core) and _is_untouched(core) and masker_of(core) is None
    if (only_a_table and "step" not in vars(core)) or as_made:
        return {}
    override, twin = _override(core), independent_copy(core, Identity(core))
    trial, obstacle = None, "it cannot be copied"
    try:
        if twin is not None:
            trial = Trial(twin, mdp, own_start)
    except DisagreementError as error:
        raise _no_table(mdp.name, f"{override}, and {error}" if override else str(error)) from None
    except Exception as error:  # the user's code may raise anything
        obstacle = f"stepping it raised {brief(error)}"
    if trial is None and override:
        raise _no_table(mdp.name, f"{override}, and `P` could not be checked, since {obstacle}")
    doubt = None
    if trial is None:
        doubt = f"It could not be checked against `step`, since {obstacle}"
    elif override:
        doubt = f"A trial agreed with it, but could miss a rare difference, and {override}"
    elif trial.random_rewards:
        doubt = "`step` pays rewards that it does not list, though their means agree in a trial"
    if doubt:
        warn(f"{mdp.name} is read from `P`. {doubt}. To learn from `step` itself, train it live.")
    return trial.masks if trial else {}


def _require_every_mask(mdp: MDP, masks: dict[int, Array]) -> None:
    """A state's mask shows only on arriving there, and the model needs that of each in reach."""
    onward = mdp.next_state[np.isin(mdp._owners(), list(masks)) & ~mdp.terminated]
    unknown = {*onward.tolist(), *np.flatnonzero(mdp.start).tolist()} - masks.keys()
    if unknown:
        state = brief(mdp.states[min(unknown)])
        raise _no_table(
            mdp.name,
            f"`P` lists actions that its action_mask forbids, and a trial never saw the mask of "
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
