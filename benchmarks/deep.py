"""`dqn` against the DQNs of Stable-Baselines3 and rejax: the time for each seed, and the score.

All have the same problem, network, batch, buffer, exploration and number of updates. offpac and
rejax have one core. Stable-Baselines3 has the number of threads and of environments that is
quickest in short turns. offpac's time is that of a whole call of `train`, with its exact scoring.
"""

import functools
import itertools
import time
from unittest import mock

import deep_peers as peers
import numpy as np
from timing import best_times, report, use_cores

import offpac

MDP = offpac.load_mdp("gym:FrozenLake-v1")
STEPS, SEEDS, SLOW_SEEDS = 20_000, 8, 2
SETTINGS = {
    "network.hidden": peers.HIDDEN,
    "replay.batch": peers.BATCH,
    "replay.capacity": peers.BUFFER,
    "behavior.environments": peers.EVERY,
    "behavior.epsilon": peers.EPSILON,
    "critic.step_size": peers.STEP_SIZE,
    "critic.target_rate": peers.TARGET_RATE,
}


def timed(run):
    """Its seconds and its value. On a busy machine, processor time is nearer to an idle one's."""
    wall, processor = time.perf_counter(), time.process_time()
    value = run()
    return min(time.perf_counter() - wall, time.process_time() - processor), value


def report_run(name, seconds, policies):
    best = offpac.solve(MDP).expected_return
    uniform = offpac.evaluate(MDP, np.full(MDP.mask.shape, 1 / MDP.n_actions)).expected_return
    found = np.mean([offpac.evaluate(MDP, policy).expected_return for policy in policies])
    report(f"{name}: each seed", seconds / len(policies), "s")
    report(f"{name}: mean score of {len(policies)}", (found - uniform) / (best - uniform), "")
    return seconds / len(policies)


def stable_baselines():
    use_cores(2)
    turns = {}
    for copies, threads in itertools.product((1, peers.EVERY), (1, 2)):
        learner = peers.StableBaselines(MDP, 0, copies, threads)
        turns[copies, threads] = functools.partial(learner.learn, 80)
    times = best_times(turns)
    for (copies, threads), seconds in times.items():
        name = f"Stable-Baselines3, {copies} environments, {threads} threads: a step"
        report(name, 1e6 * seconds / 80, "us")
    best = min(times, key=times.get)
    learners = [peers.StableBaselines(MDP, seed, *best) for seed in range(SLOW_SEEDS)]
    seconds, policies = timed(lambda: [each.learn(STEPS).policy() for each in learners])
    return report_run("Stable-Baselines3", seconds, policies)


def ours():
    algorithm = offpac.algorithm("dqn", SETTINGS)

    def train(steps, seeds):
        return offpac.train(MDP, algorithm, steps, seeds=seeds, eval_every=steps, workers=1)

    report("offpac: compiling", timed(lambda: train(peers.EVERY, 1))[0], "s")
    seconds, result = timed(lambda: train(STEPS, SEEDS))
    return report_run("offpac", seconds, peers.greedy(result.q))


def rejax(name, seeds):
    seconds, run = timed(lambda: peers.rejax_runs(MDP, STEPS, seeds))
    report(f"{name}: compiling", seconds, "s")
    return report_run(name, *timed(run))


def main():
    theirs = {"Stable-Baselines3": stable_baselines()}
    use_cores(1)  # before JAX starts its threads
    from rejax.buffers import ReplayBuffer

    own = ours()
    theirs["rejax"] = rejax("rejax", 1)
    with mock.patch.object(ReplayBuffer, "sample", peers.sample_with_replacement):
        for seeds in (1, SEEDS):
            name = f"rejax with replacement, {seeds} under vmap"
            theirs[name] = rejax(name, seeds)
    for name, seconds in theirs.items():
        report(f"speed-up over {name}", seconds / own)


if __name__ == "__main__":
    main()
