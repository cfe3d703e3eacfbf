"""A Gymnasium environment that is stepped, because it has no table or the user asks for that."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from offpac.arrays import Array, checksum
from offpac.envs.identity import Identity, copy_env, independent_copy
from offpac.envs.readings import Readings, is_continuous
from offpac.envs.recipe import Env, Made, make, parse_source, require_env
from offpac.envs.stepper import Numbering, Stepper
from offpac.envs.table import DEFAULT_DISCOUNT, NoTableError, env_name, read_gym
from offpac.errors import InputError, brief
from offpac.formats.sources import Source, gym_name, is_gym, load_mdp
from offpac.mdp.builder import as_discount, check_size
from offpac.mdp.model import MDP
from offpac.mdp.specs import Start
from offpac.mdp.tiles import Box

_MOST_STATES = 1_000_000
_WANDER_STEPS = 5_000


@dataclass(frozen=True, eq=False)
class Live:
    """`open` gives the environment for one run.

    `identity` is equal for two problems only if they are the same environment. If part of it is
    `opaque`, that cannot be known, and it is equal to no other.
    """

    name: str
    open: Callable[[], Env]
    discount: float
    states: Numbering | None  # None if the observations are continuous
    actions: Numbering
    identity: str
    opaque: tuple[str, ...]
    modules: frozenset[str]  # the user's own, which another machine would not have
    time_limit: int | None = None
    box: Box | None = None  # the usual range of continuous observations

    def stepping(self, env: Env) -> "Live":
        """The same problem, with every run in this very object."""
        return replace(self, open=lambda: env)


def load_problem(
    source: Source,
    *,
    discount: float | None = None,
    start: Start = None,
    live: bool = False,
    **options: Any,
) -> MDP | Live:
    """A model, or else a live environment if it has no table or `live` is asked for."""
    if not is_gym(source):
        if live:
            raise InputError(f"Only a Gymnasium environment can be live, but got {brief(source)}.")
        return load_mdp(source, discount=discount, start=start, **options)
    terms = {
        key: options.pop(key) for key in options.keys() & {"horizon", "final_values", "average"}
    }
    if any(value is not None and value is not False for value in terms.values()):
        if live:
            raise InputError("A live environment ends its own episodes, so it takes no horizon.")
        return load_mdp(source, discount=discount, start=start, **terms, **options)
    if isinstance(source, str):
        made, name = make(*parse_source(source, options)), gym_name(source, options)
    elif options:
        raise InputError(
            f"An environment that is already made takes no options, but got {brief(options)}. "
            'Name it instead, as in "gym:FrozenLake-v1".'
        )
    else:
        env = cast(Env, source)
        require_env(env)
        made, name = Made(env, None), env_name(env)
    why = ""
    if not live:
        try:
            return replace(read_gym(made.env, discount, start), name=name)
        except NoTableError as error:
            why = f" {error}"
    if start is not None:
        raise InputError(f"A live environment chooses its own start, so none can be given.{why}")
    return _live(made, name, as_discount(DEFAULT_DISCOUNT if discount is None else discount))


def _live(made: Made, name: str, discount: float) -> Live:
    env = made.env
    space, actions = env.observation_space, Numbering(env.action_space, "action")
    readings = Readings(space) if is_continuous(space) else None
    states = None if readings else Numbering(space, "observation")
    if states and states.size > _MOST_STATES:
        raise InputError(f"It has {states.size:,} observations, past the limit {_MOST_STATES:,}.")
    check_size(states.size if states else 1, actions.size)
    found = Identity(env)
    twin = independent_copy(env, found)
    if found.opaque:
        identity = uuid.uuid4().hex
    elif made.again:  # its generators follow from its code and its options
        identity = _digest_after_reset(made.again() if twin is None else twin) or found.digest
    else:
        identity = checksum(found.digest, found.generators)
    problem = Live(
        name=name,
        open=partial(copy_env, env),
        discount=discount,
        states=states,
        actions=actions,
        identity=identity,
        opaque=tuple(dict.fromkeys(found.opaque)),
        modules=frozenset(found.modules),
        time_limit=env.spec.max_episode_steps if env.spec else None,
    )
    # Copies of a generator that `reset` does not seed would give every run the same draws.
    if found.generators or twin is None:
        problem = replace(problem, open=made.again) if made.again else problem.stepping(env)
    if readings is None:
        return problem
    seen = np.empty(0) if readings.is_bounded else _wander(Stepper(problem.open()), actions.size)
    return replace(problem, box=readings.box(seen))


def _wander(env: Stepper, n_actions: int) -> Array:
    """The observations of a fixed random walk, which show the range of unbounded ones."""
    generator, arrival, seen = np.random.default_rng(0), env.reset(0), []
    for _ in range(_WANDER_STEPS):
        seen.append(arrival.numbers)
        allowed = np.arange(n_actions) if arrival.mask is None else np.flatnonzero(arrival.mask)
        arrival = env.step(allowed[generator.integers(len(allowed))])
        if arrival.terminated or arrival.truncated:
            arrival = env.reset()
    return np.array(seen)


def _digest_after_reset(spare: Env) -> str | None:
    """A constructor may draw a first state, which is no part of what the environment is."""
    Stepper(spare).reset(0)
    found = Identity(spare)
    spare.close()
    return None if found.opaque else found.digest
