"""The exact presets, `corrected`'s refresh and an evaluation in training, against NumPy.

The baselines solve dense equations with LAPACK, for all seeds in one call, and check nothing.
"""

import functools
import warnings

import numpy as np
from timing import best_times, report, use_cores

import offpac

PRESETS = "gradient", "kl", "soft", "natural", "weighted"


class Dense:
    def __init__(self, mdp):
        self.mdp, self.eye = mdp, np.eye(mdp.n_states)
        self.onward = mdp._continuation.toarray().reshape(*mdp.mask.shape, -1)
        self.flat = mdp.discount * self.onward.reshape(mdp.mask.size, -1).T

    def chain(self, policy):
        return (policy.swapaxes(0, 1) @ self.onward).swapaxes(0, 1)

    def values(self, system, paid):
        return np.linalg.solve(system, paid[..., None])[..., 0]

    def visits(self, system):
        return np.linalg.solve(system.swapaxes(1, 2), self.mdp.start[None, :, None])

    def climb(self, preset, theta, steps):
        algorithm, (n_states, n_actions) = offpac.algorithm(f"exact-{preset}"), theta.shape[1:]
        even = (~self.mdp.terminal / (~self.mdp.terminal).sum())[:, None]
        for t in range(1, steps + 1):
            pi, reward = softmax(theta), self.mdp.expected_reward
            weight = algorithm.regularizer.weight.value(t) if algorithm.regularizer else 0
            reward = reward - weight * np.log(pi) if preset == "soft" else reward
            system = self.eye - self.mdp.discount * self.chain(pi)
            v = self.values(system, (pi * reward).sum(-1))
            step = reward + (v @ self.flat).reshape(pi.shape) - v[..., None]
            if preset != "natural":
                step *= pi * (even if preset == "weighted" else self.visits(system))
            if preset == "kl":
                step += weight / n_states * (1 / n_actions - pi)
            theta = theta + algorithm.actor.step_size.value(t) * step
        return theta

    def ratio(self, theta):
        wanted = self.visits(self.eye - self.mdp.discount * self.chain(softmax(theta)))
        moves = self.chain(0.1 / theta.shape[2] + 0.9 * softmax(0.1 * theta))
        sampled = self.visits(self.eye - moves + moves.sum(-1, keepdims=True) * self.mdp.start)
        return wanted / wanted.sum(1, keepdims=True) / (sampled / sampled.sum(1, keepdims=True))

    def expected_return(self, theta):
        pi = softmax(theta)
        system = self.eye - self.mdp.discount * self.chain(pi)
        return self.values(system, (pi * self.mdp.expected_reward).sum(-1)) @ self.mdp.start


def softmax(theta):
    weights = np.exp(theta - theta.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def train(mdp, algorithm, steps, seeds, **more):
    return offpac.train(mdp, algorithm, steps, seeds, workers=1, **{"eval_every": steps} | more)


def compare(name, ours, baseline):
    report(f"{name}: {ours * 1e6:.1f} us, NumPy {baseline * 1e6:.1f} us", baseline / ours)


def exact_preset(dense, preset, seeds, steps, rounds):
    ours = functools.partial(train, dense.mdp, f"exact-{preset}", seeds=seeds)
    first = ours(20, snapshots=True).snapshots["theta"]
    np.testing.assert_allclose(dense.climb(preset, first[:, 0], 20), first[:, 1], atol=1e-9)
    few = steps // 10
    times = best_times(
        {"ours": lambda: ours(steps), "numpy": lambda: dense.climb(preset, first[:, 0], few)},
        rounds,
    )
    name = f"exact-{preset}, {dense.mdp.name}, {seeds} seed(s)"
    compare(name, times["ours"] / steps, times["numpy"] / few)


def extra_cost(name, count, with_it, without, baseline, rounds):
    """What each of `count` refreshes or evaluations adds to a run."""
    loop = {"numpy": lambda: [baseline() for _ in range(count)]}
    times = best_times({"with": with_it, "without": without} | loop, rounds)
    compare(name, (times["with"] - times["without"]) / count, times["numpy"] / count)


def refresh(dense, seeds, count, rounds):
    theta = np.random.default_rng(0).normal(size=(seeds, *dense.mdp.mask.shape))
    runs = (
        functools.partial(train, dense.mdp, algorithm, 100 * count, seeds)
        for algorithm in ("corrected", offpac.algorithm("corrected", {"actor.interval": 10**9}))
    )
    name = f"corrected's refresh, {dense.mdp.name}, {seeds} seed(s)"
    extra_cost(name, count, *runs, lambda: dense.ratio(theta), rounds)


def evaluation(dense, count, rounds):
    run = functools.partial(train, dense.mdp, "q-learning", count, 1, clock="episodes")
    theta = np.zeros((1, *dense.mdp.mask.shape))
    often = functools.partial(run, eval_every=1, metrics=["regret"])
    name = f"an evaluation with regret, {dense.mdp.name}"
    extra_cost(name, count, often, run, lambda: dense.expected_return(theta), rounds)


if __name__ == "__main__":
    use_cores(1)
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    for spec in ("chain:8", "garnet:50"):
        dense = Dense(offpac.load_mdp(spec))
        for seeds in (1, 30):
            for preset in PRESETS:
                exact_preset(dense, preset, seeds, 5000, 3)
            refresh(dense, seeds, 500, 3)
    evaluation(Dense(offpac.load_mdp("chain:8")), 10_000, 3)
