"""A user's Q-learning agent against the same loop written by hand in Numba, and its compile time.

Both sample with the same random streams and search, so they must learn the very same table. The
hand-written loop checks no indices and no probabilities, and has the better of a fixed and a free
number of actions. It counts no visits. The agent's time is that of a whole call of `train`.
"""

import functools
import os
import tempfile
import warnings

import numba
import numpy as np
from timing import best_times, in_child, report, use_cores

import offpac
from offpac.engine.layout import stream_keys


class QLearner(offpac.parts.Agent):
    step_size: float = 0.1
    epsilon: float = 0.3

    def init(self, setting):
        return {"q": np.zeros(setting.mask.shape)}

    def probabilities(self, memory, step, out):
        q, best = memory.q, 0
        for b in range(step.n_actions):
            out[b] = self.epsilon / step.n_actions
            if q[step.state, b] > q[step.state, best]:
                best = b
        out[best] += 1 - self.epsilon

    def learn(self, memory, step):
        q, top = memory.q, -np.inf
        for b in range(step.n_actions):
            top = max(top, q[step.next_state, b])
        error = step.reward + step.next_discount * top - q[step.state, step.action]
        q[step.state, step.action] += self.step_size * error

    def policy(self, memory):
        return np.eye(memory.q.shape[1])[memory.q.argmax(1)]


@numba.njit(inline="always")
def uniform(key, counter):
    z = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) * 2.0**-52


@functools.cache
def loop_for(fixed):
    """`fixed` is the number of actions as a constant, or 0 to leave it to run time."""

    @numba.njit(error_model="numpy")
    def loop(q, mu, steps, keys, model, starts, shares, discount, step_size, epsilon):
        offsets, cumulative, rewards, following, ends = model
        n_actions = fixed if fixed else len(mu)
        state, ended, is_random = 0, True, len(rewards) > q.size
        for t in range(1, steps + 1):
            if ended:
                state = starts[0]
                if len(starts) > 1:
                    state = starts[np.searchsorted(shares, uniform(keys[2], t - 1), "right")]
            best = 0
            for b in range(n_actions):
                mu[b] = epsilon / n_actions
                if q[state, b] > q[state, best]:
                    best = b
            mu[best] += 1 - epsilon
            action, total, draw = 0, 0.0, uniform(keys[0], t)
            for b in range(n_actions - 1):
                total += mu[b]
                action += total <= draw
            index = state * n_actions + action
            if is_random:
                draw, first, last = uniform(keys[1], t), offsets[index], offsets[index + 1]
                index = first
                for k in range(first, last - 1):
                    index += cumulative[k] <= draw
            next_state, ended, top = following[index], ends[index], -np.inf
            for b in range(n_actions):
                top = max(top, q[next_state, b])
            error = rewards[index] + (0.0 if ended else discount) * top - q[state, action]
            q[state, action] += step_size * error
            state = next_state
        return q

    return loop


def by_hand(mdp, fixed):
    """A function from a number of steps to the table that seed 0 learns."""
    rows = np.split(mdp.probability, mdp.offsets[1:-1])
    cumulative = np.concatenate([row.cumsum() for row in rows])
    model = mdp.offsets, cumulative, mdp.reward, mdp.next_state, mdp.terminated
    keys, starts = np.concatenate(list(stream_keys([0]).values())), np.flatnonzero(mdp.start)
    others = keys, model, starts, mdp.start[starts].cumsum(), mdp.discount, 0.1, 0.3
    loop = loop_for(fixed)
    return lambda steps: loop(np.zeros(mdp.mask.shape), np.zeros(mdp.n_actions), steps, *others)


def train(mdp, steps):
    return offpac.train(mdp, QLearner(), steps, 1, eval_every=max(steps, 1), workers=1)


def against_hand(source, steps=10_000_000):
    mdp = offpac.load_mdp(source)
    loops = {fixed: by_hand(mdp, fixed) for fixed in (0, mdp.n_actions)}
    np.testing.assert_allclose(train(mdp, 100_000).q[0], loops[0](100_000), atol=1e-12)
    contestants = {fixed: functools.partial(loop, steps) for fixed, loop in loops.items()}
    times = best_times(contestants | {"agent": lambda: train(mdp, steps)}, 5)
    agent = 1e9 * times.pop("agent") / steps
    hand = 1e9 * min(times.values()) / steps
    report(f"time of an agent, {source}: {agent:.1f} ns, by hand {hand:.1f} ns", agent / hand)


FIRST_STEPS = """
import os, sys, time, warnings
os.environ["NUMBA_CACHE_DIR"] = sys.argv[1]
sys.path.insert(0, {folder!r})
import agents, offpac
warnings.simplefilter("ignore")
mdp = offpac.load_mdp("chain:8")
agents.train(mdp, 0)  # which compiles the exact evaluation
began = time.process_time()
agents.train(mdp, 10)
print(time.process_time() - began)
"""


def compiling():
    code = FIRST_STEPS.format(folder=os.path.dirname(os.path.abspath(__file__)))
    with tempfile.TemporaryDirectory() as cache:
        report("processor time to compile the agent", *in_child(code, cache), "s")
        report("the same in a second process", *in_child(code, cache), "s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    use_cores(1)
    for source in ("chain:8", "riverswim", "garnet:200", "gym:Taxi-v4"):
        against_hand(source)
    compiling()
