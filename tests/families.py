"""Structured models, and a solver for them that shares nothing with offpac's."""

import functools

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import linalg

import offpac


def from_outcomes(n_states, n_actions, state, action, following, probability, reward, **settings):
    """`reward` is (S, A). A state with no outcomes ends the episode."""
    rows = (np.ravel(state) * n_actions + np.ravel(action), np.ravel(following))
    P = sparse.csr_array((np.ravel(probability), rows), (n_states * n_actions, n_states))
    return offpac.MDP.from_arrays(P, reward, layout="state,action,next", **settings)


def lattice(shape, slip=0.1, step=-1.0, goals=None, discount=0.99, start=0):
    """A move along each axis in each direction, which slips to the others evenly. `goals` maps
    the states that end the episode to what entering them pays, by default the last to 0."""
    size, n_actions = int(np.prod(shape)), 2 * len(shape)
    goals = {size - 1: 0.0} if goals is None else goals
    place = np.indices(shape).reshape(len(shape), -1)
    moves = np.kron(np.eye(len(shape), dtype=int), [[-1], [1]])
    beside = np.stack([np.ravel_multi_index(place + m[:, None], shape, "clip") for m in moves], 1)
    chances = np.where(np.eye(n_actions), 1 - slip, slip / (n_actions - 1))
    bonus = np.zeros(size)
    bonus[list(goals)] = list(goals.values())
    acting = np.setdiff1d(np.arange(size), list(goals))
    state, action, move = np.meshgrid(acting, range(n_actions), range(n_actions), indexing="ij")
    outcomes = state, action, beside[state, move], chances[action, move]
    reward = step + bonus[beside] @ chances.T
    reward[list(goals)] = 0
    return from_outcomes(size, n_actions, *outcomes, reward, discount=discount, start=start)


def tandem_queue(room, discount=0.99):
    """Two queues in a row, each holding up to `room` - 1. Serving either one fast costs extra."""
    first, second = np.indices((room, room)).reshape(2, -1)
    passes, state = (first > 0) & (second < room - 1), np.arange(room * room)
    targets = np.stack(
        [
            state + room * (first < room - 1),
            state - (room - 1) * passes,
            state - (second > 0),
            state,
        ]
    )
    rates = np.array([[0.25, a, b, 0.75 - a - b] for a in (0.2, 0.35) for b in (0.2, 0.35)])
    reward = -(first + 2.0 * second)[:, None] / 10 - [0, 2, 2, 4]
    state, action, event = np.meshgrid(state, range(4), range(4), indexing="ij")
    outcomes = state, action, targets[event, state], rates[action, event]
    return from_outcomes(room * room, 4, *outcomes, reward, discount=discount, start=0)


def inventory(room, orders=6, discount=0.99):
    """Order 0, 3, 6, ... units, then sell to a binomial demand of up to 8."""
    state, action, demand = np.meshgrid(range(room), range(orders), range(9), indexing="ij")
    chance = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1])[demand] / 256
    stock = np.minimum(state + 3 * action, room - 1)
    paid = 5 * np.minimum(stock, demand) - 6 * action - 4 * (action > 0) - 0.05 * stock
    outcomes = state, action, np.maximum(stock - demand, 0), chance
    return from_outcomes(room, orders, *outcomes, (chance * paid).sum(2), discount=discount)


def replacement(ages, discount=0.99):
    """Keep a machine that ages and may fail, or replace it: every state leads to the first."""
    state, action, fails = np.meshgrid(range(ages), range(2), range(2), indexing="ij")
    following = np.where(action | fails, 0, np.minimum(state + 1, ages - 1))
    reward = -np.column_stack([np.arange(ages) * 20 / ages, np.full(ages, 50)])
    outcomes = state, action, following, np.where(fails, 0.001, 0.999)
    return from_outcomes(ages, 2, *outcomes, reward, discount=discount)


def matrices(mdp):
    """Sparse (S * A, S) discounted chances of going on, and the (S, A) mean rewards."""
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    flows = mdp.discount * mdp.probability * ~mdp.terminated
    going = sparse.csr_array((flows, (pair, mdp.next_state)), (mdp.mask.size, mdp.n_states))
    mean = np.bincount(pair, mdp.probability * mdp.reward, mdp.mask.size)
    return going, mean.reshape(mdp.mask.shape)


def system(mdp, policy):
    """I - G_pi and r_pi."""
    going, reward = matrices(mdp)
    mixing = sparse.kron(sparse.eye_array(mdp.n_states), np.ones((1, mdp.n_actions)))
    chain = mixing @ sparse.diags_array(policy.ravel()) @ going
    return sparse.csc_array(sparse.eye_array(mdp.n_states) - chain), (policy * reward).sum(1)


def optimal_values(mdp, sweeps=400):
    """Value iteration from 0, then textbook policy iteration with SuperLU. At discount 1 it needs
    enough sweeps for the greedy policy to end its episodes."""
    (going, reward), acting = matrices(mdp), mdp.mask.any(1)
    values = np.zeros(mdp.n_states)
    for count in range(sweeps + 200):
        q = np.where(mdp.mask, reward + (going @ values).reshape(reward.shape), -np.inf)
        best = np.where(acting, functools.reduce(np.maximum, q.T), 0.0)
        if count > sweeps and (best - values <= 1e-13 * (1 + np.abs(values))).all():
            return values
        values = best
        if count >= sweeps:
            greedy = np.eye(mdp.n_actions)[q.argmax(1)] * acting[:, None]
            values = linalg.spsolve(*system(mdp, greedy))
    raise AssertionError("The oracle did not converge.")


def rearranged(mdp, seed, extra=()):
    """The model with its states and actions shuffled, after adding unreachable states that pay
    each of `extra` once. Also returns where each of the old states went."""
    rng, size = np.random.default_rng(seed), mdp.n_states + len(extra)
    states, actions = rng.permutation(size), rng.permutation(mdp.n_actions)
    state, action = np.divmod(np.repeat(range(mdp.mask.size), np.diff(mdp.offsets)), mdp.n_actions)
    added = states[mdp.n_states :]
    columns = {
        "state": [states[state], added],
        "action": [actions[action], 0 * added],
        "next_state": [states[mdp.next_state], np.full(len(extra), states[0])],
        "probability": [mdp.probability, np.ones(len(extra))],
        "reward": [mdp.reward, extra],
        "terminated": [mdp.terminated, np.zeros(len(extra), bool)],
    }
    frame = pd.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    start = {states[s]: mdp.start[s] for s in np.flatnonzero(mdp.start)}
    return offpac.load_mdp(frame, discount=mdp.discount, start=start), states[: mdp.n_states]
