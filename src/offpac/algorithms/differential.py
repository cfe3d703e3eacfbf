"""Critics for the average reward, whose values are totals of r - gain.

Such values have a free constant, which each critic pins in its own way. An episode that ends earns
0 from then on, so it enters a state that it never leaves, which has a value like any other.
"""

from typing import ClassVar

from offpac.algorithms.equations import best, current, dot
from offpac.algorithms.part import Schedule, Table
from offpac.algorithms.roles import Critic
from offpac.algorithms.schedules import Harmonic
from offpac.algorithms.step import Step
from offpac.jit.intrinsics import select

_MEMORY = 10.0  # the start's value is a mean of the last tenth of its samples
_LONG = 4096  # steps, after which an episode counts as a new one


class Differential(Critic, named=False):
    """`gain` is the estimate of the reward for each step, and `ended` the value after an end."""

    learns_average = True
    step_size: float | Schedule = Harmonic(clock="pair_visits")
    init_scale: float = 0.0
    gain = Table("run")
    ended = Table("run")
    ends = Table("run")

    def backed_up(self, step: Step, ahead: float) -> float:
        """r - gain + the next state's value, which is `ahead` unless the episode ended."""
        return float(step.reward - self.gain[0] + select(step.terminated, self.ended[0], ahead))

    def fall(self, step: Step) -> float:
        """Update the value after an end, where each step earns 0 - gain. Returns the change.

        Its step size is scaled so that it keeps pace with the other values, however rare ends are.
        """
        self.ends[0] += select(step.terminated, 1.0, 0.0)
        rate = min(1.0, current(self.step_size) * step.pair_visits / max(self.ends[0], 1.0))
        change = select(step.terminated, -rate * self.gain[0], 0.0)
        self.ended[0] += change
        return float(change)


class DifferentialQ(Differential):
    """Differential Q-learning (Wan, Naik and Sutton 2021), for the average reward.

        delta = r - gain + max q[s'] - q[s, a],  q[s, a] += alpha delta,  gain += eta alpha delta

    If every state can reach every other, `gain` tends to the best gain, and q to its bias plus a
    constant. `gain` starts at the first reward, so a constant added to all rewards does no harm.
    Snapshots and `Tables.own` have it as "critic.gain".

    Parameters
    ----------
    step_size : float or Schedule
        alpha. By default 100 / (n + 99), at a pair's n-th visit.
    init_scale : float, default 0
        As for `Critic`.
    eta : float, default 0.1
        The step size of the gain, as a multiple of alpha.

    Examples
    --------
    >>> import offpac
    >>> offpac.algorithm("differential-q", {"critic.eta": 0.5}).critic.eta
    0.5
    """

    limits: ClassVar = {"eta": (0, 1e300)}
    step_size: float | Schedule = Harmonic(patience=100, clock="pair_visits")
    eta: float = 0.1

    def target(self, step: Step) -> float:
        self.gain[0] = select(step.t == 1, step.reward, self.gain[0])
        return self.backed_up(step, best(step.next_q, step.next_mask))

    def update(self, step: Step) -> None:
        change = current(self.step_size) * (self.target(step) - step.q[step.action])
        self.gain[0] += self.eta * (change + self.fall(step))


class DifferentialSarsa(Differential):
    """Expected SARSA for the average reward: what the critic of `auto` becomes there.

        target = r - gain + pi' . q[s'],  gain = mean r + pull * (mean v at an episode's start)

    This is relative value iteration. The start's value rests only when `gain` is the gain from the
    start. So where states differ in their gains, the values of better ones keep rising and those of
    worse ones keep falling. The mean reward weights each step by its place in the episode, so that
    what is paid only once hardly counts.

    Parameters
    ----------
    step_size : float or Schedule
        By default 1000 / (n + 999), at a pair's n-th visit.
    init_scale : float, default 0
        As for `Critic`.
    pull : float, default 0.003
        How strongly the start's value moves the gain. It is seen once an episode, so a pull well
        above 1 / (an episode's length) overshoots.

    Examples
    --------
    >>> import offpac
    >>> offpac.train("access-control", steps=10, seeds=1).settings["critic"]
    'differential-sarsa'
    """

    limits: ClassVar = {"pull": (1e-9, 1)}
    pull: float = 0.003
    mean = Table("run")
    weights = Table("run")
    starts = Table("run")
    anchor = Table("run")

    def target(self, step: Step) -> float:
        weight = select(step.replayed, 0.0, 1.0 + step.episode_step % _LONG)
        self.weights[0] += weight
        self.mean[0] += weight / self.weights[0] * (step.reward - self.mean[0])
        begins = (step.episode_step % _LONG == 0) & (not step.replayed)
        self.starts[0] += select(begins, 1.0, 0.0)
        rate = select(begins, _MEMORY / (self.starts[0] + _MEMORY - 1.0), 0.0)
        self.anchor[0] += rate * (dot(step.pi, step.q) - self.anchor[0])
        self.gain[0] = self.mean[0] + self.pull * self.anchor[0]
        self.fall(step)
        # An end is measured from the level at which the start's value would mean a gain of 0.
        level = select(step.terminated, -self.mean[0] / self.pull, 0.0)
        return self.backed_up(step, dot(step.next_pi, step.next_q)) + level
