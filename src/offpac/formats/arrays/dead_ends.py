"""States that arrays leave with no action.

In a model such a state ends the episode for free. In the Bellman equation of the arrays it does
not: it is worth -inf if all its rewards are, and its reward if its rows of P are zero.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from offpac.arrays import Array
from offpac.errors import InputError, brief, listing, warn
from offpac.mdp.builder import Outcomes
from offpac.mdp.model import MDP


def _goes_on(outcomes: Outcomes) -> Array:
    assert outcomes.terminated is not None
    return ~outcomes.terminated


def avoid_dead_ends(
    outcomes: Outcomes, allowed: Array, names: Sequence[object], n_actions: int
) -> tuple[Outcomes, Array]:
    """The outcomes of the pairs that are worth more than -inf, and (S,) the states that are not."""
    pair, following, n_states = outcomes.pair, outcomes.next_state, len(names)
    available, dead = np.zeros((n_states, n_actions), bool), np.zeros(n_states, bool)
    forbidden = pair[(outcomes.reward == -np.inf) & allowed]
    available.ravel()[pair[allowed]] = True
    available.ravel()[forbidden] = False
    dead[forbidden // n_actions] = True
    dead &= ~available.any(1)
    going = allowed & available.ravel()[pair] & _goes_on(outcomes)
    if dead[following[going]].any():
        before = available.sum()
        shape = n_states, available.size
        entries = sparse.csr_array((going[going], (following[going], pair[going])), shape=shape)
        pending = np.flatnonzero(dead).tolist()
        while pending:
            state = pending.pop()
            for doomed in entries.indices[entries.indptr[state] : entries.indptr[state + 1]]:
                source, action = divmod(int(doomed), n_actions)
                available[source, action] = False
                if not dead[source] and not available[source].any():
                    dead[source] = True
                    pending.append(source)
        shown = listing(names[i] for i in np.flatnonzero(dead)[:9])
        if not available.any():
            raise InputError(f"Every policy meets a reward of -inf, from the states {shown}.")
        warn(
            f"The states {shown} have no action that avoids a reward of -inf. So the "
            f"{before - available.sum():,} action(s) that may lead there are unavailable too, and "
            "the value of 0 shown for those states means nothing. To end an episode in a state, "
            "give it zero rows in P and a reward of 0."
        )
    keep = allowed & available.ravel()[pair]
    columns: Any = (None if column is None else column[keep] for column in outcomes)
    return Outcomes(*columns), dead


def warn_of_masked_states(
    outcomes: Outcomes, allowed: Array, names: Sequence[object], n_actions: int
) -> None:
    """Name each state that can be entered and would move or pay, but has every action masked."""
    if allowed.all():
        return
    state, following = outcomes.pair // n_actions, outcomes.next_state
    silenced, entered = np.zeros((2, len(names)), bool)
    silenced[state[(following != state) | (outcomes.reward != 0)]] = True
    silenced[state[allowed]] = False
    entered[following[allowed & _goes_on(outcomes)]] = True
    found = np.flatnonzero(silenced & entered)
    if len(found):
        warn(
            f"The mask leaves no action in the states {listing(names[i] for i in found[:9])}, so "
            "reaching one ends the episode with no further reward or cost."
        )


def require_live_start(mdp: MDP, dead: Array) -> None:
    doomed = np.flatnonzero(dead & (mdp.start > 0))
    if len(doomed):
        raise InputError(
            f"The start state {brief(mdp.states[doomed[0]])} has no action that avoids a reward "
            "of -inf."
        )


def pay_at_zero_rows(
    outcomes: Outcomes,
    empty: Array,
    offered: Array,
    reward: Array,
    by_state: bool,
    names: Sequence[object],
) -> Outcomes:
    """A state whose rows of P are all zero pays its own reward, if R is `by_state`, and ends.

    An action's reward belongs to the action, which a zero row rules out. The tables are (S, A).
    """
    final = np.asarray(empty.all(1))
    usable = empty & offered & np.isfinite(reward)
    paying = usable & (reward != 0)
    lost = np.argwhere(paying)
    if len(lost) and not by_state:
        state, action = lost[0]
        warn(
            f"{len(lost):,} action(s) have a zero row in P, so they are unavailable and their "
            f"rewards are ignored, such as {reward[state, action]:g} in state "
            f"{brief(names[state])}. If one pays and ends the episode, give it any next state and "
            "set `terminated`. If it is unavailable, say so with `mask`."
        )
    barred = final & (offered & (reward == -np.inf)).all(1)
    barred &= np.isin(np.arange(len(final)), outcomes.next_state[_goes_on(outcomes)])
    if barred.any():
        warn(
            f"The states {listing(names[i] for i in np.flatnonzero(barred)[:9])} have zero rows "
            "in P, so they have no action, and end the episode for free despite rewards of -inf."
        )
    final &= paying.any(1)
    if not (by_state and final.any()):
        return outcomes
    warn(
        f"The states {listing(names[i] for i in np.flatnonzero(final)[:9])} have only zero rows in "
        "P, but a reward. Each pays it once and ends the episode. If it should not, set it to 0."
    )
    state, action = np.nonzero(usable & final[:, None])
    ones = np.ones(len(state))
    added = state * empty.shape[1] + action, ones, state, reward[state, action], ones > 0
    given: Any = outcomes[: len(added)]
    return Outcomes(*map(np.append, given, added))
