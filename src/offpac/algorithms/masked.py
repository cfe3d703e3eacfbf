"""A fixed behavior for problems whose available actions show only as states are met."""

from offpac.algorithms.behaviors import Fixed
from offpac.algorithms.protocol import Moment
from offpac.arrays import Array
from offpac.jit.intrinsics import select


class FixedAmongAvailable(Fixed):
    """mu = policy[s], given that the action is available. If it favours none of those, uniform."""

    def probabilities(self, step: Moment, out: Array) -> None:
        total = 0.0
        for b in range(step.n_actions):
            out[b] = self.policy[step.state, b] * step.mask[b]
            total += out[b]
        if step.n_available < step.n_actions:
            whole = select(total > 0, total, 1.0 * step.n_available)
            for b in range(step.n_actions):
                out[b] = select(total > 0, out[b], 1.0 * step.mask[b]) / whole
