import math

from offpac.parts import Critic

SCALE = 2.0


def squashed(x):
    return math.tanh(SCALE * x)


class Squashed(Critic):
    bonus: float = 0.5

    def target(self, step):
        return squashed(step.reward) + self.future(step)

    def future(self, step):
        return self.bonus * step.next_discount * step.next_q[0]


def peak(tables):
    return SCALE * tables.q.max()
