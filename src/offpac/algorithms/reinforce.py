"""The agent of `reinforce`."""

from typing import ClassVar

import numpy as np

from offpac.algorithms.agent import Agent, AgentMoment, AgentStep, Memory
from offpac.algorithms.agent_settings import Learning
from offpac.algorithms.equations import current, softmax
from offpac.algorithms.schedules import PerReward
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, softmax_policy


class Reinforce(Agent):
    """REINFORCE with a baseline (Williams 1992). After an episode, for each of its steps k,

        theta[s] += beta gamma^k (G - v[s]) (e_a - pi),    v[s] += alpha (G - v[s])

    G is the discounted return from that step on. theta's change reads the pi and v that the episode
    began with, so its mean is beta times the gradient of J. If an episode is cut short, G ends in
    v[s'].

    Parameters
    ----------
    actor, critic : Part
        They hold the settings `actor.step_size`, beta, and `critic.step_size`, alpha. By default
        they are 0.1 / rmax and 0.1.
    baseline : bool, default True
        Whether theta's change subtracts v[s].
    capacity : int, default 1,000
        A longer episode is learned from in pieces of this many steps, each as if it were cut short.
        k counts on through them.
    cutoff : float, default 0.0001
        An episode restarts once gamma^k is below this, since its further steps would hardly count.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("reinforce", {"baseline": False}).baseline
    False
    """

    limits: ClassVar = {"capacity": (1, 10_000_000), "cutoff": (0, 1)}
    actor: Learning = Learning(step_size=PerReward(scale=0.1))
    critic: Learning = Learning(step_size=0.1)
    baseline: bool = True
    capacity: int = 1000
    cutoff: float = 1e-4

    def init(self, setting: Setting) -> dict[str, Array]:
        return {
            "mask": setting.mask,
            "theta": np.zeros(setting.mask.shape),
            "pi": np.zeros(setting.mask.shape),
            "v": np.zeros(len(setting.mask)),
            # The steps that await their update.
            "length": np.zeros(1, int),
            "pairs": np.zeros((self.capacity, 2), int),
            "rewards": np.zeros(self.capacity),
            "baselines": np.zeros(self.capacity),
            "actor_steps": np.zeros(self.capacity),  # beta gamma^k
            "critic_steps": np.zeros(self.capacity),
            "tail": np.zeros(1),  # the value after the last of them
        }

    def probabilities(self, memory: Memory, step: AgentMoment, out: Array) -> None:
        softmax(memory.theta[step.state], step.mask, out)

    def restart(self, memory: Memory, step: AgentStep) -> bool:
        return bool(step.discount ** (step.episode_step + 1) < self.cutoff)

    def learn(self, memory: Memory, step: AgentStep) -> None:
        if step.episode_step == 0:  # the last episode may have been cut with no flag
            self.update(memory, step.discount)
        i, s = memory.length[0], step.state
        softmax(memory.theta[s], step.mask, memory.pi[s])
        memory.pairs[i, 0], memory.pairs[i, 1], memory.rewards[i] = s, step.action, step.reward
        memory.baselines[i] = memory.v[s] if self.baseline else 0.0
        memory.actor_steps[i] = current(self.actor.step_size) * step.discount**step.episode_step
        memory.critic_steps[i] = self.critic.step_size
        memory.tail[0] = 0.0 if step.terminated else memory.v[step.next_state]
        memory.length[0] += 1
        if step.terminated or step.truncated or memory.length[0] == self.capacity:
            self.update(memory, step.discount)

    def update(self, memory: Memory, discount: float) -> None:
        """Learn from the steps that wait, the last one first."""
        earned = memory.tail[0]
        for i in range(memory.length[0] - 1, -1, -1):
            s, a = memory.pairs[i, 0], memory.pairs[i, 1]
            earned = memory.rewards[i] + discount * earned
            memory.v[s] += memory.critic_steps[i] * (earned - memory.v[s])
            size = memory.actor_steps[i] * (earned - memory.baselines[i])
            for b in range(memory.theta.shape[1]):
                memory.theta[s, b] += size * ((b == a) - memory.pi[s, b])
        memory.length[0] = 0

    def policy(self, memory: Memory) -> Array:
        return softmax_policy(memory.theta, memory.mask)
