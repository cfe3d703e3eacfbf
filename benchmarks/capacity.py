"""How near the optimum each actor of the study `networks` can come, with no sampling in the way.

Adam climbs the exact return from many random starts, with a bonus for entropy that fades, and the
best is kept. That is a search, so a better network may exist. For the linear actor, a linear
program proves whether it can be optimal.
"""

import itertools
from collections import Counter, defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import linprog
from timing import report

import offpac
from offpac.experiments.expansion import read_experiment
from offpac.experiments.studies import study_file
from offpac.mdp.observations import observations_of

STARTS, UPDATES = 8, 1500


def log_policy(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    return jax.nn.log_softmax(x @ layers[-1][0] + layers[-1][1])


@jax.jit
def climb(starts, x, moves, rewards, start):
    adam = optax.adam(0.05, b2=0.9)

    def loss(layers, bonus=0.0):
        logs = log_policy(layers, x)
        pi = jnp.exp(logs)
        chain = jnp.eye(len(x)) - jnp.einsum("sa,san->sn", pi, moves)
        return -start @ jnp.linalg.solve(chain, (pi * (rewards - bonus * logs)).sum(1))

    def update(t, carry):
        bonus = 0.1 * rewards.max() * (1 - t / UPDATES) ** 4
        change, state = adam.update(jax.grad(loss)(carry[0], bonus), carry[1])
        return optax.apply_updates(carry[0], change), state

    def run(layers):
        return jax.lax.fori_loop(0, UPDATES, update, (layers, adam.init(layers)))[0]

    ends = jax.vmap(run)(starts)
    return -jnp.nanmin(jax.vmap(loss)(ends))


def least_gap(mdp, x, hidden):
    random = np.random.default_rng(0)
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    moves = np.zeros((mdp.mask.size, mdp.n_states))
    np.add.at(moves, (pair, mdp.next_state), mdp.discount * mdp.probability * ~mdp.terminated)
    sizes = [x.shape[1], *hidden, mdp.n_actions]
    starts = [
        (random.normal(0, m**-0.5, (STARTS, m, n)), random.normal(0, 0.5, (STARTS, n)))
        for m, n in itertools.pairwise(sizes)
    ]
    shape = mdp.mask.shape
    found = climb(starts, x, moves.reshape(*shape, -1), mdp.expected_reward, mdp.start)
    best = offpac.solve(mdp).expected_return
    uniform = offpac.evaluate(mdp, np.full(shape, 1 / mdp.n_actions)).expected_return
    return (best - float(found)) / (best - uniform)


def is_linear_enough(mdp, x):
    """Whether linear logits can put the best action first wherever the optimal policy goes."""
    solution, (n_states, n_actions) = offpac.solve(mdp), mdp.mask.shape
    is_best = solution.q >= solution.q.max(1, keepdims=True) - 1e-9
    assert (is_best.sum(1) == 1)[~mdp.terminal].all()  # so there is one optimal policy
    reached = (offpac.occupancy(mdp, solution.policy) > 1e-9) & ~mdp.terminal
    x, unit = np.c_[x, np.ones(n_states)], np.eye(n_actions)
    losses = [
        np.kron(unit[a] - is_best[s], x[s]) for s, a in np.argwhere(reached[:, None] & ~is_best)
    ]
    found = linprog(0 * losses[0], losses, -np.ones(len(losses)), bounds=(None, None))
    assert found.status in (0, 2)  # feasible or infeasible
    return found.status == 0


def main():
    gaps, too_small = defaultdict(dict), Counter()
    for cell in read_experiment(study_file("networks")).cells:
        problem, actor = cell.swept["variant"].partition(":")[0], cell.plan.algorithm.actor
        own, mdp = gaps[f"{problem}, hidden layers {actor.hidden.tolist()}"], cell.plan.mdp
        if mdp not in own:
            x = observations_of(mdp, actor.observations)
            own[mdp] = least_gap(mdp, x, actor.hidden)
            too_small[problem] += not (len(actor.hidden) or is_linear_enough(mdp, x))
    for name, own in gaps.items():
        report(f"least gap found, {name}", 100 * np.mean(list(own.values())), "%")
    for problem, count in too_small.items():
        report(f"no linear actor is optimal, {problem}", count, "instances")


if __name__ == "__main__":
    main()
