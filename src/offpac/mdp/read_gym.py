"""Models from Gymnasium environments that publish their transition table."""

import warnings
from typing import Any

import gymnasium
import numpy as np

from offpac.errors import InputError
from offpac.mdp.building import from_rows
from offpac.mdp.model import MDP

DEFAULT_DISCOUNT = 0.99
# Wrappers that leave states, actions and rewards as the table has them.
_TRANSPARENT = {
    "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics", "RecordVideo",
    "RenderCollection", "HumanRendering",
}  # fmt: skip


class NoTableError(InputError):
    """The environment can be stepped, but has no table that describes it truly."""


def make_env(name: str, options: dict[str, Any]) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, TypeError, KeyError, ValueError) as error:
        reason = str(error).split(" was raised from")[0]
        raise InputError(f"Gymnasium could not make {name!r} with {options}: {reason}") from None


def env_name(env: Any) -> str:
    return f"gym:{env.spec.id if env.spec else type(env.unwrapped).__name__}"


def read_gym(env: Any, discount: Any = None, start: Any = None) -> MDP:
    """The model in `env.unwrapped.P`. A time limit is a truncation, so it is not part of it."""
    core, name = env.unwrapped, env_name(env)
    if reason := _why_no_table(env):
        raise NoTableError(
            f"{name} has no true transition table: {reason}. "
            "`train` can still learn it, by stepping it."
        )
    n_states, n_actions = int(core.observation_space.n), int(core.action_space.n)
    state_0, action_0 = int(core.observation_space.start), int(core.action_space.start)
    try:
        rows = [
            (state - state_0, action - action_0, p, following - state_0, reward, ended)
            for state, by_action in _items(core.P)
            for action, outcomes in _items(by_action)
            for p, following, reward, ended in outcomes
        ]
    except (TypeError, ValueError):
        raise NoTableError(
            f"{name}: P[state][action] must list (probability, next state, reward, terminated)."
        ) from None
    if not all(0 <= row[0] < n_states and 0 <= row[1] < n_actions for row in rows):
        raise InputError(f"{name}: P has a state or an action outside the environment's spaces.")
    if start is None and (start := getattr(core, "initial_state_distrib", None)) is None:
        raise InputError(f"{name} has no `initial_state_distrib`. Give --start or start=.")
    return from_rows(
        range(state_0, state_0 + n_states),
        list(range(action_0, action_0 + n_actions)),
        rows,
        discount=DEFAULT_DISCOUNT if discount is None else discount,
        start=start,
        name=name,
        **_picture(core),
    )


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)


def _why_no_table(env: Any) -> str | None:
    core = env.unwrapped
    spaces = core.observation_space, core.action_space
    if not hasattr(core, "P") or not all(isinstance(s, gymnasium.spaces.Discrete) for s in spaces):
        return "it does not publish `unwrapped.P` over Discrete spaces"
    if getattr(core, "fickle_passenger", False):
        return "`fickle_passenger` changes the destination in a way that `P` leaves out"
    while env is not core:
        if type(env).__name__ not in _TRANSPARENT:
            return f"the wrapper {type(env).__name__} may change what `unwrapped.P` says"
        env = env.env
    return None


def _picture(core: Any) -> dict[str, Any]:
    kind = type(core).__name__
    if kind == "FrozenLakeEnv":
        rows = (b"".join(row).decode().replace("F", ".") for row in core.desc)
        return {"grid": tuple(rows), "moves": "LDRU"}
    if kind == "CliffWalkingEnv":
        cells = np.where(core._cliff, "H", ".")
        cells[-1, 0], cells[-1, -1] = "S", "G"
        return {"grid": tuple("".join(row) for row in cells), "moves": "URDL"}
    return {}
