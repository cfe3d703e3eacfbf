"""Agents as users write them, for the tests."""

import numpy as np

from offpac.parts import Agent, Schedule


class Plain(Agent):
    """Q-learning, with a random start and an offset to its behavior that each episode draws."""

    step_size: float | Schedule = 0.25
    epsilon: float = 0.5

    def init(self, setting):
        return {
            "q": self.rng.uniform(0, 0.01, setting.mask.shape),
            "mask": setting.mask,
            "whim": np.zeros(1),
            "calls": np.zeros((2, 1, 2), np.int32),
        }

    def best(self, row, mask):
        choice = -1
        for b in range(len(row)):
            if mask[b] and (choice < 0 or row[b] > row[choice]):
                choice = b
        return choice

    def probabilities(self, memory, step, out):
        memory.calls[0, 0, 0] += 1
        if step.episode_step == 0:
            memory.whim[0] = self.epsilon * self.rng.uniform(0.5, 1.0)
        count = 0
        for b in range(step.n_actions):
            count += step.mask[b]
        for b in range(step.n_actions):
            out[b] = step.mask[b] * memory.whim[0] / count
        out[self.best(memory.q[step.state], step.mask)] += 1 - memory.whim[0]

    def learn(self, memory, step):
        q, target = memory.q, step.reward
        memory.calls[1, 0, 0] += 1
        memory.calls[1, 0, 1] += step.terminated
        if not step.terminated:
            following = q[step.next_state]
            target += step.discount * following[self.best(following, step.next_mask)]
        q[step.state, step.action] += self.step_size * (target - q[step.state, step.action])

    def policy(self, memory):
        best = np.where(memory.mask, memory.q, -np.inf).argmax(1)
        return np.eye(memory.q.shape[1])[best]


class Diarist(Agent):
    """Acts uniformly, restarts after `length` steps, and keeps every transition."""

    length: int = 3
    growing = ("diary",)

    def init(self, setting):
        uniform = setting.mask / np.maximum(setting.mask.sum(1, keepdims=True), 1)
        return {"uniform": uniform, "diary": np.zeros((0, 8)), "last": np.zeros((50, 8))}

    def grow(self, memory, steps):
        return {"diary": np.pad(memory.diary, ((0, steps), (0, 0)))}

    def probabilities(self, memory, step, out):
        out[:] = memory.uniform[step.state]

    def restart(self, memory, step):
        return step.episode_step + 1 == self.length

    def learn(self, memory, step):
        row = memory.diary[step.t - 1]
        row[:4] = step.state, step.action, step.reward, step.next_state * (not step.terminated)
        row[4:] = step.terminated, step.truncated, step.episode_step, step.mu
        memory.last[(step.t - 1) % 50] = row

    def policy(self, memory):
        return memory.uniform
