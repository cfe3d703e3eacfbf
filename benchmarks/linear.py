"""`tdc` on the collision task, against a scalar Numba loop and against JAX.

Both baselines know the task's shape, draw one random number a step, and allocate nothing.
"""

import functools

import numba
import numpy as np
from timing import best_times, report, use_cores

import offpac

MDP = offpac.load_mdp("collision")
X = np.array(MDP.prediction.features)
ALPHA, DECAY, GAMMA, SIZE = 2.0**-8, 0.9, 0.9, 6


@numba.njit(error_model="numpy", _nrt=False)
def scalar_run(X, w, h, z, bits, steps):
    s = np.uint32(0)
    for _ in range(steps):
        bits ^= bits << np.uint64(13)
        bits ^= bits >> np.uint64(7)
        bits ^= bits << np.uint64(17)
        forward = (s < 4) | (bits >> np.uint64(63) == 0)
        rho, goes_on = forward * (1.0 + (s >= 4)), forward & (s < 7)
        n = np.uint32(s + 1 if goes_on else (bits >> np.uint64(20)) & np.uint64(3))
        value = ahead = expected = along = 0.0
        for j in range(SIZE):
            z[j] = rho * (GAMMA * DECAY * z[j] + X[s, j])
            value += w[j] * X[s, j]
            ahead += w[j] * X[n, j]
            expected += h[j] * X[s, j]
            along += h[j] * z[j]
        delta = forward * (s == 7) + GAMMA * goes_on * ahead - value
        correction = GAMMA * goes_on * (1 - DECAY) * along
        for j in range(SIZE):
            w[j] += ALPHA * (delta * z[j] - correction * X[n, j])
            h[j] += ALPHA * (delta * z[j] - expected * X[s, j])
            z[j] *= goes_on
        s = n


def scalar(seeds, steps):
    w, h, z = np.zeros((3, seeds, SIZE))
    for i, bits in enumerate(np.random.default_rng(0).integers(1, 2**63, seeds, np.uint64)):
        scalar_run(X, w[i], h[i], z[i], bits, steps)
    return w


@functools.cache
def jax_kernel():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    features = jnp.asarray(X)

    def step(carry, draw):
        w, h, z, s = carry
        forward = (s < 4) | (draw < 4)
        rho, goes_on = forward * (1.0 + (s >= 4)), forward & (s < 7)
        n = jnp.where(goes_on, s + 1, draw % 4)
        x, ahead = features[s], GAMMA * goes_on * features[n]
        z = rho * (GAMMA * DECAY * z + x)
        delta = forward * (s == 7) + jnp.sum(w * (ahead - x))
        w += ALPHA * (delta * z - (1 - DECAY) * jnp.sum(z * h) * ahead)
        h += ALPHA * (delta * z - jnp.sum(h * x) * x)
        return (w, h, z * goes_on, n), None

    return jax.jit(jax.vmap(lambda carry, draws: jax.lax.scan(step, carry, draws)[0], (0, 1)))


def with_jax(seeds, steps):
    generator, carry = (
        np.random.default_rng(0),
        (*np.zeros((3, seeds, SIZE)), np.zeros(seeds, "i1")),
    )
    for _ in range(steps // 500):
        carry = jax_kernel()(carry, generator.integers(0, 8, (500, seeds), "i1"))
    return np.asarray(carry[0])


def ours(seeds, steps):
    tdc = offpac.algorithm("tdc", {"critic.step_size": ALPHA, "critic.trace_decay": DECAY})
    return offpac.train(MDP, tdc, steps, seeds, steps, workers=1).weights["critic"]


if __name__ == "__main__":
    use_cores(1)
    truth = X @ offpac.fixed_points(MDP, trace_decay=DECAY).td
    for learn in (ours, scalar, with_jax):
        np.testing.assert_allclose(X @ learn(64, 100_000).mean(0), truth, atol=0.02)
    total = 12_800_000
    runs = {n: lambda n=n: with_jax(n, total // n) for n in (64, 256, 1024)}
    runs |= {"scalar": lambda: scalar(64, total // 64), "ours": lambda: ours(64, total // 64)}
    ns = {name: 1e9 * seconds / total for name, seconds in best_times(runs).items()}
    engine, loop, batch = ns.pop("ours"), ns.pop("scalar"), min(ns, key=ns.get)
    report(f"tdc, collision, 64 seeds: {engine:.1f} ns, scalar loop {loop:.1f} ns", loop / engine)
    report(f"JAX at its best batch, {batch}: {ns[batch]:.1f} ns", ns[batch] / engine)
