"""The agent of `n-step-sarsa`."""

from typing import ClassVar

import numpy as np

from offpac.algorithms.agent import Agent, AgentMoment, AgentStep, Memory
from offpac.algorithms.agent_settings import Exploring, Learning
from offpac.algorithms.equations import current, dot, epsilon_greedy
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_critics import SarsaLambda
from offpac.arrays import Array, greedy_policy


class NStepSarsa(Agent):
    """n-step SARSA (Sutton and Barto, section 7.2), with an epsilon-greedy behavior.

        q[s, a] += alpha (r_1 + ... + gamma^(n-1) r_n + gamma^n q[s_n, a_n] - q[s, a])

    An episode's last steps have shorter returns. If it was only cut short, they end in the mean of
    q[s'] under the behavior. The policy is greedy in q.

    Parameters
    ----------
    n : int, default 4
        The number of rewards in a return, at most 1,000,000. At 1 it is SARSA.
    behavior, critic : Part
        They hold the settings `behavior.epsilon` and `critic.step_size`, as in `sarsa-lambda`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("n-step-sarsa", {"n": 8}).n
    8
    """

    limits: ClassVar = {"n": (1, 1_000_000)}
    n: int = 4
    behavior: Exploring = Exploring()
    critic: Learning = Learning(step_size=SarsaLambda.step_size)

    def init(self, setting: Setting) -> dict[str, Array]:
        return {
            "mask": setting.mask,
            "q": np.zeros(setting.mask.shape),
            "row": np.zeros(setting.mask.shape[1]),
            # The steps first, ..., t await their update. Step k is in place k % n.
            "first": np.ones(1, int),
            "pairs": np.zeros((self.n, 2), int),
            "rewards": np.zeros(self.n),
            "step_sizes": np.zeros(self.n),
            "tail": np.zeros(1),  # the value after step t, should its episode stop there
        }

    def probabilities(self, memory: Memory, step: AgentMoment, out: Array) -> None:
        epsilon_greedy(memory.q[step.state], step.mask, current(self.behavior.epsilon), out)

    def learn(self, memory: Memory, step: AgentStep) -> None:
        if step.episode_step == 0:  # the last episode may have been cut with no flag
            self.finish(memory, step.t - 1, step.discount)
        elif step.episode_step >= self.n:
            self.update_first(memory, step.t - 1, step.discount, memory.q[step.state, step.action])

        place = step.t % self.n
        memory.pairs[place, 0], memory.pairs[place, 1] = step.state, step.action
        memory.rewards[place], memory.step_sizes[place] = step.reward, self.critic.step_size
        memory.tail[0] = 0.0
        if not step.terminated:
            following = memory.q[step.next_state]
            epsilon_greedy(following, step.next_mask, current(self.behavior.epsilon), memory.row)
            memory.tail[0] = dot(memory.row, following)
        if step.terminated or step.truncated:
            self.finish(memory, step.t, step.discount)

    def finish(self, memory: Memory, last: int, discount: float) -> None:
        """Update every step that waits, in an episode that stopped after step `last`."""
        while memory.first[0] <= last:
            self.update_first(memory, last, discount, memory.tail[0])

    def update_first(self, memory: Memory, last: int, discount: float, tail: float) -> None:
        """Move the first step that waits toward its rewards up to step `last`, and then `tail`."""
        first, target = memory.first[0], tail
        for k in range(last, first - 1, -1):
            target = memory.rewards[k % self.n] + discount * target
        s, a = memory.pairs[first % self.n, 0], memory.pairs[first % self.n, 1]
        memory.q[s, a] += memory.step_sizes[first % self.n] * (target - memory.q[s, a])
        memory.first[0] += 1

    def policy(self, memory: Memory) -> Array:
        return greedy_policy(memory.q, memory.mask)
