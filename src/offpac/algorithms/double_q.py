"""The agent of `double-q`."""

import numpy as np

from offpac.algorithms.agent import Agent, AgentMoment, AgentStep, Memory
from offpac.algorithms.agent_settings import Exploring, Learning
from offpac.algorithms.equations import current, epsilon_greedy, greedy
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, greedy_policy


class DoubleQ(Agent):
    """Double Q-learning (van Hasselt 2010): one table picks the next action, and another values it.

        q1[s, a] += alpha (r + gamma q2[s', argmax q1[s']] - q1[s, a])

    At each step a coin decides which table is q1, and ties are broken at random. The behavior is
    epsilon-greedy, and the policy greedy, in the mean of the two.

    Parameters
    ----------
    behavior, critic : Part
        They hold the settings `behavior.epsilon` and `critic.step_size`, as in `q-learning`.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("double-q", {"behavior.epsilon": 0.2}).behavior.epsilon
    0.2
    """

    behavior: Exploring = Exploring()
    critic: Learning = Learning()

    def init(self, setting: Setting) -> dict[str, Array]:
        n_states, n_actions = setting.mask.shape
        twins = np.zeros((2, n_states, n_actions))
        return {"mask": setting.mask, "twins": twins, "row": np.zeros(n_actions)}

    def probabilities(self, memory: Memory, step: AgentMoment, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = memory.twins[0, step.state, b] + memory.twins[1, step.state, b]
        epsilon_greedy(out, step.mask, current(self.behavior.epsilon), out)

    def learn(self, memory: Memory, step: AgentStep) -> None:
        coin = self.rng.integers(2)
        q1, q2 = memory.twins[coin], memory.twins[1 - coin]
        target = step.reward
        if not step.terminated:
            greedy(q1[step.next_state], step.next_mask, memory.row)
            target += step.discount * q2[step.next_state, self.rng.categorical(memory.row)]
        error = target - q1[step.state, step.action]
        q1[step.state, step.action] += current(self.critic.step_size) * error

    def values(self, memory: Memory) -> Array:
        return np.asarray(memory.twins.mean(0))

    def policy(self, memory: Memory) -> Array:
        return greedy_policy(self.values(memory), memory.mask)
