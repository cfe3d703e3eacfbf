"""Problems to learn under the average reward, for the tests and for benchmarks/scores.py."""

from dataclasses import replace

import numpy as np

import offpac
from offpac.mdp.builder import from_rows


def averaged(n_states, n_actions, rows):
    """From rows of (state, action, probability, next state, reward) and perhaps an end flag."""
    rows = [(*row, False)[:6] for row in rows]
    return offpac.load_mdp(from_rows(n_states, n_actions, rows, discount=1, start=0), average=True)


def rescaled(mdp, scale, offset):
    return replace(mdp, reward=scale * mdp.reward + offset)


def taxicab():
    """Howard 1960, chapter 5: cruise, go to a stand, or wait for a call. The best gain is 13.34."""
    table = {
        (0, 0): ((8, 4, 4), (10, 4, 8)),
        (0, 1): ((1, 12, 3), (8, 2, 4)),
        (0, 2): ((4, 2, 10), (4, 6, 4)),
        (1, 0): ((8, 0, 8), (14, 0, 18)),
        (1, 1): ((1, 14, 1), (8, 16, 8)),
        (2, 0): ((4, 4, 8), (10, 2, 8)),
        (2, 1): ((2, 12, 2), (6, 4, 2)),
        (2, 2): ((12, 1, 3), (4, 0, 8)),
    }
    rows = [(*pair, p[t] / 16, t, r[t]) for pair, (p, r) in table.items() for t in range(3)]
    return averaged(3, 3, rows)


def machine():
    """The machine of docs/exact.md: keep, overhaul or replace. The least cost is 1,667."""
    wear = {0: (0, 7 / 8, 1 / 16, 1 / 16), 1: (0, 3 / 4, 1 / 8, 1 / 8), 2: (0, 0, 1 / 2, 1 / 2)}
    rows = [(s, 0, p, t, -(0, 1000, 3000)[s]) for s in wear for t, p in enumerate(wear[s])]
    return averaged(4, 3, [*rows, (2, 1, 1, 1, -4000), *((s, 2, 1, 0, -6000) for s in (1, 2, 3))])


def inventory(most=20):
    """Order 0, 4 or 8 items at a fixed cost and a cost for each, and sell up to 5 a day."""
    rows = []
    for stock, action, demand in np.ndindex(most + 1, 3, 6):
        held = stock + 4 * action
        sold = min(held, demand)
        profit = 5 * sold - 8 * action - 6 * (action > 0) - 0.2 * held
        rows += [(stock, action, 1 / 6, held - sold, profit)] * (held <= most)
    return averaged(most + 1, 3, rows)


def two_loops(short=5, long=60):
    """Periodic. The long loop earns 5% more, but so late that discount 0.99 takes the short one."""
    rows = [(0, 0, 1, 1, 0), (0, 1, 1, short, 0)]
    rows += [(s, 0, 1, (s + 1) % short, short * (s == short - 1)) for s in range(1, short)]
    end = short + long - 1
    rows += [(s, 0, 1, (s + 1) % end, 1.05 * long * (s == end - 1)) for s in range(short, end)]
    return averaged(end, 2, rows)


def rooms(bait=200.0):
    """Three classes: the start leads for good to rings of 1, 12 and 3 states, whose gains are 0.2,
    1 and 0.9. The worst pays a bait, and in the best one action falls into the worst."""
    rows = [(0, 0, 1, 1, bait), (0, 1, 1, 2, 0), (0, 2, 1, 14, 0), (1, 0, 1, 1, 0.2)]
    for k in range(12):
        rows += [(2 + k, 0, 1, 2 + (k + 1) % 12, 1), (2 + k, 1, 1, 2 + k, 0.5)]
    rows += [(14 + k, 0, 1, 14 + (k + 1) % 3, 0.9) for k in range(3)]
    return averaged(17, 3, [*rows, (7, 2, 1, 1, 5)])


def branches(seed):
    """The start leads for good into one of three random models, of 3, 10 and 30 states."""
    rng, rows, first = np.random.default_rng(seed), [], 1
    for branch, size in enumerate((3, 10, 30)):
        rows.append((0, branch, 1, first, 20 * rng.random()))
        for state, action in np.ndindex(size, 2):
            reward, ahead = rng.random(), first + rng.choice(size, 2, replace=False)
            rows += [(first + state, action, 0.5, there, reward) for there in ahead]
        first += size
    return averaged(first, 3, rows)


def survival():
    """Greed pays 3 in place of 1, and ends the episode once in 50 steps."""
    rows = [(s, 0, 1, (s + 1) % 4, 1) for s in range(4)]
    rows += [(s, 1, p, (s + 1) % 4, 3, p < 0.5) for s in range(4) for p in (0.98, 0.02)]
    return averaged(4, 2, rows)


def varied():
    """By name."""
    names = "access-control", "access-control:30,0.02", "riverswim", "riverswim:20"
    names += "garnet:200", "garnet:50,successors=2,seed=1", "garnet:30,successors=1,seed=2"
    models = {f"`{name}`": offpac.load_mdp(name, average=True) for name in names}
    queue = models["`access-control`"]
    return models | {
        "the queue, rewards less 1e6": rescaled(queue, 1, -1e6),
        "the queue, rewards times 1e-6": rescaled(queue, 1e-6, 0),
        "Howard's taxicab": taxicab(),
        "machine replacement": machine(),
        "an inventory": inventory(),
        "two periodic loops": two_loops(),
        "three classes, with a bait": rooms(),
        "three random classes": branches(3),
        "a risk of ending": survival(),
    }
