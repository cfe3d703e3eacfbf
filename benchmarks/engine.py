"""The engine against a scalar Numba loop and against JAX, and on two threads."""

import tracemalloc
import warnings

import baselines
from timing import best_times, report, use_cores

import offpac
from offpac.arrays import softmax

CHAIN, TAXI = offpac.load_mdp("chain:8"), offpac.load_mdp("gym:Taxi-v4")


def train(mdp, algorithm, seeds, steps, workers=1):
    return offpac.train(mdp, algorithm, steps, seeds, eval_every=steps, workers=workers)


def baselines_learn_the_same():
    for name, theta in [
        ("kl", baselines.scalar(CHAIN, 30, 300_000)),
        ("soft", baselines.scalar(CHAIN, 30, 300_000, soft=True)),
        ("kl", baselines.with_jax(CHAIN, 30, 300_000)),
    ]:
        ours = train(CHAIN, name, 30, 300_000)
        theirs = [offpac.evaluate(CHAIN, p).expected_return for p in softmax(theta, CHAIN.mask)[0]]
        assert abs(sum(theirs) / 30 - ours.final_return) < 6 * ours.stderr + 0.002


def against_scalar(label, mdp, algorithm, seeds, steps):
    times = best_times(
        {
            "engine": lambda: train(mdp, algorithm, seeds, steps),
            "scalar": lambda: baselines.scalar(mdp, seeds, steps, soft=algorithm == "soft"),
        },
        rounds=15,
    )
    engine, scalar = (1e9 * seconds / (seeds * steps) for seconds in times.values())
    report(f"{label}: {engine:.1f} ns, scalar loop {scalar:.1f} ns", scalar / engine)


def against_jax(total=12_800_000):
    contestants = {
        n: lambda n=n: baselines.with_jax(CHAIN, n, total // n) for n in (64, 256, 1024, 2560)
    }
    times = best_times(contestants | {"engine": lambda: train(CHAIN, "kl", 64, total // 64)}, 5)
    engine, batch = times.pop("engine"), min(times, key=times.get)
    theirs, ours = 1e9 * times[batch] / total, 1e9 * engine / total
    label = f"kl, chain:8, 64 seeds: {ours:.1f} ns, JAX at its best batch, {batch}: {theirs:.1f} ns"
    report(label, times[batch] / engine)


class CopiedActor(offpac.parts.Actor):
    bound: float = 100.0

    def direction(self, step, out):
        size = step.rho * min(max(step.q[step.action], -self.bound), self.bound)
        for b in range(step.n_actions):
            out[b] = size * (step.one_hot[b] - step.pi[b])


def own_part():
    recipes = {"own": offpac.algorithm("kl", {"actor": CopiedActor()}), "built in": "kl"}
    times = best_times(
        {k: lambda r=r: train(CHAIN, r, 64, 100_000) for k, r in recipes.items()}, 25
    )
    report("time of a user's copy of the actor", times["own"] / times["built in"])


def two_threads():
    times = best_times({n: lambda n=n: train(CHAIN, "kl", 64, 400_000, n) for n in (1, 2)})
    report("two threads against one", times[1] / times[2])


def memory():
    peaks = []
    for steps in (100_000, 100_000, 10_000_000):
        tracemalloc.start()
        offpac.train(CHAIN, "kl", steps, 8, eval_every=steps // 100, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    report("peak memory with 100 times the steps", peaks[2] / peaks[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    use_cores(1)
    baselines_learn_the_same()
    against_scalar("kl, chain:8, 64 seeds", CHAIN, "kl", 64, 400_000)
    against_scalar("soft, chain:8, 64 seeds", CHAIN, "soft", 64, 100_000)
    against_scalar("kl, Taxi, 64 seeds", TAXI, "kl", 64, 50_000)
    against_scalar("kl, chain:8, 1 seed", CHAIN, "kl", 1, 2_000_000)
    against_jax()
    own_part()
    memory()
    use_cores(2)
    two_threads()
