"""A Gymnasium environment that is stepped, because it has no table or the user asks for that."""

import contextlib
import uuid
from dataclasses import dataclass

import numpy as np

from offpac.arrays import checksum
from offpac.envs.identity import Identity
from offpac.envs.play import survey
from offpac.envs.recipe import Env, Supply
from offpac.envs.spaces import Numbering, Readings, states_or_readings
from offpac.envs.stepper import Stepper
from offpac.envs.tiles import Box
from offpac.envs.wrappers import require_no_running_state
from offpac.mdp.builder import check_size

_SURVEY_STEPS = 5_000


@dataclass(frozen=True, eq=False)
class Live:
    """A problem to step. Whoever loads one closes its `supply`.

    `identity` is equal for two problems only if they are the same environment. If part of it is
    `opaque`, that cannot be known, and it is equal to no other.
    """

    supply: Supply
    name: str
    discount: float
    states: Numbering | None  # None if the observations are continuous
    box: Box | None  # None if they are not
    actions: Numbering
    identity: str
    opaque: tuple[str, ...]
    modules: frozenset[str]  # the user's own, which another machine would not have
    time_limit: int | None
    at_once: bool = False  # whether its runs follow in this very process and folder

    def open(self) -> contextlib.AbstractContextManager[Env]:
        """The environment for one run.

        A run `at_once` gets a new one, or the user's own, whose wrappers then see its episodes. Any
        other gets a copy, unless that would repeat the draws of a generator which `reset` does not
        seed.
        """
        supply = self.supply
        copies = supply.can_copy and not supply.identity.generators
        if supply.again:
            return supply.spare(copied=copies and not self.at_once)
        if copies and (supply.made or not self.at_once):
            return supply.spare()
        return contextlib.nullcontext(supply.env)


def as_live(supply: Supply, discount: float) -> Live:
    env, found = supply.env, supply.identity
    seen, actions = states_or_readings(env.observation_space), Numbering(env.action_space, "action")
    states, box = seen if isinstance(seen, Numbering) else None, None
    check_size(states.size if states else 1, actions.size)
    identity = _identity(supply)
    require_no_running_state(supply)
    if isinstance(seen, Readings):
        with supply.spare() as spare:
            met = survey(Stepper(spare), _SURVEY_STEPS)
        box = seen.box(np.array([arrival.numbers for arrival in met]))
    return Live(
        supply=supply,
        name=supply.name,
        discount=discount,
        states=states,
        box=box,
        actions=actions,
        identity=identity,
        opaque=tuple(dict.fromkeys(found.opaque)),
        modules=frozenset(found.modules),
        time_limit=env.spec.max_episode_steps if env.spec else None,
    )


def _identity(supply: Supply) -> str:
    """The generators of one that is made again follow from its code and its options.

    Its constructor may also draw a first state, which is no part of what the environment is.
    """
    found = supply.identity
    if found.opaque:
        return uuid.uuid4().hex
    if not supply.again:
        return checksum(found.digest, found.generators)
    with supply.spare() as spare:
        Stepper(spare).reset(0)
        after = Identity(spare)
    return found.digest if after.opaque else after.digest
