"""The paper's two algorithms written directly, to measure the engine against.

Both baselines share one table of schedule values among all seeds. The scalar loop also fixes
the action count at compile time, caches the softmaxes of every row, skips exp(0), allocates
nothing and has no bounds checks. Each returns the final theta, with shape (seeds, S, A).
"""

import functools
import math

import numba
import numpy as np

CHUNK = 8192


def schedules(first, count):
    t = np.arange(first + 1, first + count + 1) + 100_000.0
    return np.stack([101 / t**0.501, 100 / t**0.751, 0.025 / t**0.0625], axis=1)


def tables(mdp):
    """(S, A) tables of a deterministic MDP, and its equally likely start states."""
    assert len(mdp.probability) == mdp.n_states * mdp.n_actions
    shape = mdp.n_states, mdp.n_actions
    return (
        mdp.next_state.reshape(shape).astype(np.uint32),
        mdp.reward.reshape(shape).copy(),
        mdp.terminated.reshape(shape).copy(),
        np.flatnonzero(mdp.start).astype(np.uint32),
    )


def initial(mdp, seeds):
    shape = 2, seeds, mdp.n_states, mdp.n_actions
    return np.random.default_rng(0).uniform(-1, 1, shape) / math.sqrt(mdp.n_states)


@functools.cache
def scalar_kernel(n_actions, soft):
    inline = numba.njit(inline="always", error_model="numpy", _nrt=False)

    @inline
    def draw(x):
        x ^= x << np.uint64(13)
        x ^= x >> np.uint64(7)
        x ^= x << np.uint64(17)
        return x, np.int64(x >> np.uint64(11)) * 2.0**-53

    @inline
    def refresh(theta, pi, log_pi, mu, s):
        top = theta[s, 0]
        for b in range(1, n_actions):
            top = max(top, theta[s, b])
        total = warm = 0.0
        for b in range(n_actions):
            z = theta[s, b] - top
            pi[s, b], mu[s, b] = (1.0, 1.0) if z == 0 else (math.exp(z), math.exp(0.1 * z))
            total += pi[s, b]
            warm += mu[s, b]
        shift = top + math.log(total) if soft else 0.0
        total, warm = 1 / total, 0.9 / warm
        for b in range(n_actions):
            pi[s, b] *= total
            mu[s, b] = 0.1 / n_actions + mu[s, b] * warm
            if soft:
                log_pi[s, b] = theta[s, b] - shift

    @numba.njit(error_model="numpy", _nrt=False)
    def run(theta, q, pi, log_pi, mu, cursor, following, reward, ends, starts, rates, gamma, bound):
        x, s = cursor[0], np.uint32(cursor[1])
        if cursor[2] == 0:
            for state in range(len(theta)):
                refresh(theta, pi, log_pi, mu, state)
        for i in range(len(rates)):
            alpha, beta, weight = rates[i, 0], rates[i, 1], rates[i, 2]
            x, u = draw(x)
            chosen, total = 0, 0.0
            for b in range(n_actions - 1):
                total += mu[s, b]
                chosen += total <= u
            a = np.uint32(chosen)
            n, value = following[s, a], 0.0
            for b in range(n_actions):
                value += pi[n, b] * (q[n, b] - weight * log_pi[n, b] if soft else q[n, b])
            if soft:
                mean = 0.0
                for b in range(n_actions):
                    mean += pi[s, b] * min(max(q[s, b] - weight * log_pi[s, b], -bound), bound)
                for b in range(n_actions):
                    z = min(max(q[s, b] - weight * log_pi[s, b], -bound), bound)
                    theta[s, b] += beta * pi[s, b] * (z - mean)
            else:
                size = pi[s, a] / mu[s, a] * min(max(q[s, a], -bound), bound)
                for b in range(n_actions):
                    pull = weight * (1 / n_actions - pi[s, b])
                    theta[s, b] += beta * (size * ((b == a) - pi[s, b]) + pull)
            q[s, a] += alpha * (reward[s, a] + gamma * (not ends[s, a]) * value - q[s, a])
            refresh(theta, pi, log_pi, mu, s)
            if ends[s, a]:
                n = starts[0]
                if len(starts) > 1:
                    x, u = draw(x)
                    n = starts[np.uint32(u * len(starts))]
            s = n
        cursor[0], cursor[1], cursor[2] = x, s, 1

    return run


def scalar(mdp, seeds, steps, soft=False):
    model, (theta, q) = tables(mdp), initial(mdp, seeds)
    caches = np.zeros((seeds, 3, *theta.shape[1:]))
    cursors = np.zeros((seeds, 3), np.uint64)
    cursors[:, 0], cursors[:, 1] = np.random.default_rng(1).integers(1, 2**62, seeds), model[3][0]
    kernel, bound = scalar_kernel(mdp.n_actions, soft), mdp.reward_bound / (1 - mdp.discount)
    for first in range(0, steps, CHUNK):
        rates = schedules(first, min(CHUNK, steps - first))
        for i in range(seeds):
            kernel(theta[i], q[i], *caches[i], cursors[i], *model, rates, mdp.discount, bound)
    return theta


@functools.cache
def jax_kernel(mdp):
    """Algorithm 1 as `vmap` over `scan`. Random numbers are drawn outside the scan."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    following, reward, ends, starts = map(jnp.asarray, tables(mdp))
    n_actions, bound = mdp.n_actions, mdp.reward_bound / (1 - mdp.discount)

    def step(carry, inputs):
        table, s = carry  # theta and q side by side, so that a step is one gather and one scatter
        u, (alpha, beta, weight) = inputs
        theta, q = table[s]
        pi, mu = jax.nn.softmax(theta), 0.1 / n_actions + 0.9 * jax.nn.softmax(0.1 * theta)
        a = jnp.sum(jnp.cumsum(mu)[:-1] <= u)
        taken, n, done = jnp.arange(n_actions) == a, following[s, a], ends[s, a]
        next_theta, next_q = table[n]
        value = jnp.sum(jax.nn.softmax(next_theta) * next_q)
        target = reward[s, a] + mdp.discount * (1 - done) * value
        size = jnp.sum(taken * pi / mu * jnp.clip(q, -bound, bound))
        theta += beta * (size * (taken - pi) + weight * (1 / n_actions - pi))
        table = table.at[s].set(jnp.stack([theta, q + alpha * taken * (target - q)]))
        return (table, jnp.where(done, starts[0], n)), None

    def chunk(carry, draws, rates):
        return jax.lax.scan(step, carry, (draws, rates))[0]

    return jax.jit(jax.vmap(chunk, in_axes=(0, 1, None)))


def with_jax(mdp, seeds, steps):
    kernel, generator = jax_kernel(mdp), np.random.default_rng(1)
    carry = np.stack(initial(mdp, seeds), axis=2), np.zeros(seeds, np.uint32)
    for first in range(0, steps, 500):
        count = min(500, steps - first)
        carry = kernel(carry, generator.random((count, seeds)), schedules(first, count))
    return np.asarray(carry[0])[:, :, 0]
