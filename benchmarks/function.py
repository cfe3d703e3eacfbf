"""Building a million states from a function, against the time that the function itself takes."""

import resource
import time

from timing import report

import offpac

SIDE, ACTIONS = 1000, (0, 1)


def two_queues(state, served):
    """A customer joins either queue, or the server finishes with one from the queue it chose."""
    first, second = state
    reward = -(first + 2 * second)
    yield 0.3, (min(first + 1, SIDE - 1), second), reward
    yield 0.2, (first, min(second + 1, SIDE - 1)), reward
    yield 0.5, (first, max(second - 1, 0)) if served else (max(first - 1, 0), second), reward


if __name__ == "__main__":
    build = offpac.MDP.from_function  # whose imports are not timed
    began = time.process_time()
    mdp = build(two_queues, (0, 0), actions=ACTIONS, discount=0.99)
    built = time.process_time()
    for state in mdp.states.given:
        for action in ACTIONS:
            for _ in two_queues(state, action):
                pass
    own, peak = time.process_time() - built, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report(f"{mdp.n_states:,} states and {len(mdp.reward):,} outcomes", built - began, "s")
    report("the function's own calls", own, "s")
    report("beyond twice those", built - began - 2 * own, "s")
    report("peak memory", peak / 1e6, "GB")
