"""Optimal control at discount 1, where a return is finite only if endless loops pay nothing."""

from collections import deque
from typing import Any

import numpy as np

from offpac.errors import InputError
from offpac.exact.evaluation import name_states
from offpac.exact.linear import chains_of, mix_rows, reachable
from offpac.exact.policy_iteration import STOP, as_policy_table, iterate_policies
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array
from offpac.numerics.compiling import compiled


@compiled
def _drop_risky(offsets: Array, pairs: Array, allowed: Array, alive: Array, resting: Array) -> None:
    """Forbid actions that may lead to a dead state. A state dies when it has no action left."""
    n_actions, queue, size = allowed.shape[1], np.empty(len(alive), np.int64), 0
    left = np.zeros(len(alive), np.int64)
    for state in range(len(alive)):
        for action in range(n_actions):
            allowed[state, action] &= alive[state]
            left[state] += allowed[state, action]
        alive[state] = left[state] > 0 or resting[state]
        if not alive[state]:
            queue[size], size = state, size + 1
    while size:
        dead, size = queue[size - 1], size - 1
        for k in range(offsets[dead], offsets[dead + 1]):
            state, action = divmod(pairs[k], n_actions)
            if allowed[state, action]:
                allowed[state, action] = False
                left[state] -= 1
                if left[state] == 0:
                    alive[state], queue[size], size = False, state, size + 1


@compiled
def _head_for(offsets: Array, pairs: Array, allowed: Array, reached: Array, choice: Array) -> None:
    """Search backward from the reached states, choosing for each new one a step toward them."""
    queue, size = np.empty(len(reached), np.int64), 0
    for state in range(len(reached)):
        if reached[state]:
            queue[size], size = state, size + 1
    head = 0
    while head < size:
        for k in range(offsets[queue[head]], offsets[queue[head] + 1]):
            state, action = divmod(pairs[k], allowed.shape[1])
            if allowed[state, action] and not reached[state]:
                reached[state], choice[state], queue[size], size = True, action, state, size + 1
        head += 1


def _refuse_gaining_loops(mdp: MDP) -> None:
    """Policy iteration from "stop everywhere" closes a loop only if it gains on average."""
    endless = mdp.mask & (mdp._ending == 0)
    if not (endless & (mdp.expected_reward > 0)).any():
        return
    for choice, values in iterate_policies(mdp, np.full(mdp.n_states, STOP), endless):
        if not np.isfinite(values).all():
            graph, trapped = chains_of(mdp).trapped(as_policy_table(choice, mdp.n_actions))
            loop = reachable(graph, np.arange(mdp.n_states) == trapped.argmax())
            states = np.flatnonzero(loop)[:8]
            steps = [f"{mdp.actions[choice[s]]!r} in state {mdp.states[s]!r}" for s in states]
            raise InputError(
                "At discount 1 the return is not finite: a loop gains reward for ever, by taking "
                f"{', '.join(steps)}{', ...' * (len(steps) == 8)}. Use a discount below 1."
            )


def _safe_policy(mdp: MDP) -> tuple[Array, Array, Array]:
    """A policy that surely ends or rests, the actions that keep that possible, and where."""
    inward = mdp._continuation.tocsc()
    graph: Any = inward.indptr.astype(np.int64), inward.indices.astype(np.int64)
    idle = np.array(~mdp.mask.any(1))
    free, restful = mdp.mask & (mdp.expected_reward == 0), np.ones(mdp.n_states, dtype=bool)
    _drop_risky(graph[0], graph[1], free, restful, idle)
    allowed, alive = mdp.mask.copy(), np.ones(mdp.n_states, dtype=bool)
    while True:
        exits = np.where(restful[:, None], free, allowed * mdp._ending)
        reached = idle | exits.any(1)
        choice = np.where(exits.any(1), exits.argmax(1), STOP)
        _head_for(graph[0], graph[1], allowed, reached, choice)
        if (reached == alive).all():
            return choice, allowed, alive
        alive = reached
        _drop_risky(graph[0], graph[1], allowed, alive, idle)


def solve_undiscounted(mdp: MDP) -> tuple[Array, Array]:
    """The optimal choices and values. A state that cannot avoid a losing loop is worth -inf."""
    _refuse_gaining_loops(mdp)
    choice, allowed, alive = _safe_policy(mdp)
    if (doomed := ~alive & (mdp.start > 0)).any():
        graph = mix_rows(mdp._continuation, mdp.mask.astype(float))
        trap = reachable(graph, doomed) & ~alive
        closed = trap & chains_of(mdp).trapped(mdp.mask.astype(float))[1]
        names = name_states(mdp, closed if closed.any() else trap)
        raise InputError(
            "At discount 1 the return is not finite: no policy surely ends the episode, and "
            f"rewards go on for ever in a loop among the states {names}. Use a discount below 1."
        )
    choice, values = deque(iterate_policies(mdp, choice, allowed), maxlen=1)[0]
    return np.where(alive, choice, mdp.mask.argmax(1)), np.where(alive, values, -np.inf)
