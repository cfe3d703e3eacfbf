"""Optimal control at discount 1, where a return is finite only if endless loops pay nothing.

Each loop that pays nothing is merged into one state, which has all the ways out of it and an
option to stop. That leaves no tie between going round and going on, which rounding could decide
wrongly. Afterwards the states of a loop are sent to the way out that was chosen. Any other state
with a way never to pay again may stop too, however unlikely that way is to end the episode.
"""

import contextlib
from dataclasses import replace

import numpy as np

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.graphs import reachable
from offpac.exact.linear import Unsolved, chains_of
from offpac.exact.loops import free_actions, free_loops, loops_of, sure_to_stop
from offpac.exact.options import STOP, Task, options_of, quick_routes
from offpac.exact.policy_iteration import optimise
from offpac.sources.mdp import MDP

_TOLL = 1e-13  # of each reward
_FEW = 100  # states, up to which long decimals are quick


def gaining_loop_error(mdp: MDP, pairs: Array) -> InputError:
    taken = [divmod(pair, mdp.n_actions) for pair in np.sort(pairs)[:9]]
    steps = [f"{mdp.actions[a]!r} in state {mdp.states[s]!r}" for s, a in taken]
    steps[8:] = ["..." for _ in steps[8:]]
    does = mdp._sense.word("gains reward", "lowers it")
    return InputError(
        f"At discount 1 the {mdp._sense.total} is not finite: a loop {does} for ever, by taking "
        f"{', '.join(steps)}. Use a discount below 1."
    )


def _look_for_gaining_loops(mdp: MDP) -> None:
    """Where any state may stop, the best policy closes a loop only if it gains on average."""
    paying = (mdp.expected_reward > 0) & (mdp._ending == 0)
    if not paying.any():
        return
    looping, free = loops_of(mdp, mdp.mask).inside, free_loops(mdp)
    if (paying & looping).any():
        everywhere = np.ones(mdp.n_states, dtype=bool)
        with contextlib.suppress(Unsolved):
            optimise(options_of(mdp, looping & ~free.inside, everywhere, free.label), careful=True)


def _refuse_doomed_start(mdp: MDP, safe: Array) -> None:
    doomed = ~safe & (mdp.start > 0)
    if doomed.any():
        graph, trapped = chains_of(mdp).trapped(1.0 * mdp.mask)
        trap = reachable(graph, doomed) & ~safe
        names = name_states(mdp, trap & trapped if (trap & trapped).any() else trap)
        raise InputError(
            f"At discount 1 the {mdp._sense.total} is not finite: no policy surely ends the "
            f"episode, and {mdp._sense.reward}s go on for ever in a loop among the states {names}. "
            "Use a discount below 1."
        )


def undiscounted_task(mdp: MDP) -> tuple[Task, Array]:
    """The task with no free loop, and the states that can avoid a losing one.

    The others stop in the task, and are worth -inf. Raises `GainingLoop` if one is found.
    """
    _look_for_gaining_loops(mdp)
    free = free_loops(mdp)
    resting = np.asarray(free_actions(mdp).any(1) | ~mdp.mask.any(1))
    safe, allowed = sure_to_stop(mdp, resting)
    _refuse_doomed_start(mdp, safe)
    label = free.label if free.inside.any() else None
    rest = np.where(resting | ~safe, 0.0, -np.inf)
    return Task(mdp, allowed & ~free.inside, rest, label), safe


def with_toll(task: Task) -> Task:
    """The task with each reward a little lower, or the task itself if no rewards can cancel.

    Rewards that should cancel, as shaping rewards do, leave their rounding behind, which a policy
    with very long episodes could collect. In a small model, rewards with few binary digits are
    taken as exact.
    """
    reward = task.mdp.reward
    rounded = (np.frexp(reward)[0] * 2.0**40 % 1 != 0) | (task.mdp.n_states > _FEW)
    if not (reward.min() < 0 < reward.max() and rounded.any()):
        return task
    return replace(task, mdp=replace(task.mdp, reward=reward - _TOLL * rounded * np.abs(reward)))


def ways_out(mdp: MDP, routes: Array, pair: Array) -> Array:
    """Each state's own pair, given the one chosen for its loop and the `routes` (S, A) to that."""
    leaving = np.asarray(routes.any(1) & (pair != STOP))
    if not leaving.any():
        return pair
    allowed = routes & leaving[:, None]
    allowed.ravel()[pair[leaving]] = True
    return np.where(leaving, quick_routes(mdp, allowed, ~leaving), pair)


def own_pairs(mdp: MDP, pair: Array, values: Array) -> Array:
    """The pairs that carry out those chosen for the task. To stop is to take free actions.

    An action that may well end the episode and is just as good serves as a way out of a loop too.
    """
    inside = free_loops(mdp).inside
    if inside.any():
        q = mdp.expected_reward + chains_of(mdp).look_ahead(values)
        tied = (mdp._ending > 1e-3) & (q >= (values - 1e-15 * np.abs(values))[:, None])
        pair = ways_out(mdp, inside | (tied & inside.any(1, keepdims=True)), pair)
    idling = (1 * mdp.mask + free_actions(mdp) + inside).argmax(1)
    stopped = (pair == STOP) & mdp.mask.any(1)
    return np.where(stopped, np.arange(mdp.n_states) * mdp.n_actions + idling, pair)
