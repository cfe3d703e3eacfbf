"""Optimal control at discount 1, where a return is finite only if endless loops pay nothing.

Each loop that pays nothing is merged into one state, which has all the ways out of it and an
option to stop. That leaves no tie between going round and going on, which rounding could decide
wrongly. Afterwards the states of a loop are sent to the way out that was chosen. Any other state
with a way never to pay again may stop too, however unlikely that way is to end the episode.
"""

from dataclasses import replace

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import state_values
from offpac.exact.graphs import reachable
from offpac.exact.linear import Solved, chains_of
from offpac.exact.loops import free_actions, free_loops, loops_of, sure_to_stop
from offpac.exact.options import STOP, first_guess, options_of
from offpac.exact.policy_iteration import GainingLoop, Optimum, optimise, policy_of
from offpac.mdp.model import MDP


def _refuse_gaining_loops(mdp: MDP) -> None:
    """Where any state may stop, the best policy closes a loop only if it gains on average."""
    paying = (mdp.expected_reward > 0) & (mdp._ending == 0)
    if not paying.any():
        return
    looping, free = loops_of(mdp, mdp.mask).inside, free_loops(mdp)
    if not (paying & looping).any():
        return
    try:
        everywhere = np.ones(mdp.n_states, dtype=bool)
        optimise(options_of(mdp, looping & ~free.inside, everywhere, free.label), careful=True)
    except GainingLoop as loop:
        pairs = [divmod(pair, mdp.n_actions) for pair in np.sort(loop.args[0])[:9]]
        steps = [f"{mdp.actions[a]!r} in state {mdp.states[s]!r}" for s, a in pairs]
        steps[8:] = ["..." for _ in steps[8:]]
        raise InputError(
            "At discount 1 the return is not finite: a loop gains reward for ever, by taking "
            f"{', '.join(steps)}. Use a discount below 1."
        ) from None


def _refuse_doomed_start(mdp: MDP, safe: Array) -> None:
    doomed = ~safe & (mdp.start > 0)
    if doomed.any():
        graph, trapped = chains_of(mdp).trapped(1.0 * mdp.mask)
        trap = reachable(graph, doomed) & ~safe
        names = name_states(mdp, trap & trapped if (trap & trapped).any() else trap)
        raise InputError(
            "At discount 1 the return is not finite: no policy surely ends the episode, and "
            f"rewards go on for ever in a loop among the states {names}. Use a discount below 1."
        )


def _ways_out(mdp: MDP, pair: Array, values: Array) -> Array:
    """Each state's own pair, given the pair that was chosen for its loop.

    An action that may end the episode and is just as good serves as a way out too.
    """
    free = free_loops(mdp)
    leaving = free.inside.any(1) & (pair != STOP)
    if not leaving.any():
        return pair
    with np.errstate(invalid="ignore"):
        q = mdp.expected_reward + chains_of(mdp).look_ahead(values)
        tied = (mdp._ending > 0) & (q >= (values - 1e-15 * np.abs(values))[:, None])
        tied &= mdp._ending > 1e-3  # or the rounding of many tries would add up
    allowed = (free.inside | tied) & leaving[:, None]
    allowed.ravel()[pair[leaving]] = True
    routes = options_of(mdp, allowed, ~leaving)
    routes = replace(routes, reward=-1.0 * (routes.pair != STOP))
    return np.where(leaving, routes.pair[first_guess(routes)[0]], pair)


def solve_undiscounted(mdp: MDP, careful: bool, toll: float = 0.0) -> Optimum:
    """The optimal pairs and values. A state that cannot avoid a losing loop is worth -inf.

    A `toll` is charged for each step while the policy is chosen, and left out of its values. It
    settles near ties in favour of short episodes.
    """
    _refuse_gaining_loops(mdp)
    free, acting = free_loops(mdp), mdp.mask.any(1)
    resting = np.asarray(free_actions(mdp).any(1) | ~acting)
    safe, allowed = sure_to_stop(mdp, resting)
    _refuse_doomed_start(mdp, safe)
    label = free.label if free.inside.any() else None
    options = options_of(mdp, allowed & ~free.inside, resting | ~safe, label)
    if toll:
        options = replace(options, reward=options.reward - toll * (options.pair != STOP))
    merged = optimise(options, careful)
    index = np.arange(mdp.n_states) if label is None else label
    values = np.where(safe, merged.values.x[index], -np.inf)
    pair = _ways_out(mdp, merged.pair[index], values)
    idling = (1 * mdp.mask + free_actions(mdp) + free.inside).argmax(1)
    pair = np.where((pair == STOP) & acting, np.arange(mdp.n_states) * mdp.n_actions + idling, pair)
    if toll:
        found = state_values(mdp, policy_of(pair, mdp.n_actions))
        return Optimum(pair, Solved(np.where(safe, found.x, -np.inf), found.eliminated))
    return Optimum(pair, Solved(values, merged.values.eliminated))
