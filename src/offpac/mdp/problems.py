"""Built-in problems, which formats/built_in.py lists by name."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from offpac.arrays import Array, as_floats
from offpac.errors import InputError, as_count, as_flag, as_number, brief
from offpac.mdp.builder import MAX_STATES, Outcomes, build_mdp, check_size, from_rows
from offpac.mdp.model import Model


def chain(states: int = 8, *, discount: float = 0.99) -> Model:
    """The paper's chain: stop now for 0.8 of the best return, or walk to the end for 1."""
    n = as_count("states", states, 1, MAX_STATES)
    state, walks = np.divmod(np.arange(2 * n), 2)
    ends = (walks == 0) | (state == n - 1)
    reward = np.where(walks, state == n - 1, 0.8 * discount ** (n - 1))
    outcomes = Outcomes(
        np.arange(2 * n), np.ones(2 * n), np.where(ends, 0, state + 1), reward, ends
    )
    return build_mdp(n, 2, outcomes, discount=discount, start=0)


def aliased(shared: bool = True, *, discount: float = 0.99) -> Model:
    """Two states share a row of theta but want opposite actions, so the mismatch matters."""
    rows = [(0, a, 1.0, 1 + a, 0.0, False) for a in (0, 1)]
    pay = {(1, 0): 2.0, (1, 1): 0.0, (2, 0): 0.0, (2, 1): 1.0}
    rows += [(s, a, 1.0, 0, reward, True) for (s, a), reward in pay.items()]
    groups = np.array([0, 1, 1]) if as_flag("shared", shared) else None
    return from_rows(3, 2, rows, discount=discount, start=0, groups=groups)


def bernoulli_bandit(means: Sequence[float] = (0.2, 0.5, 0.8), *, discount: float = 0.99) -> Model:
    """One-step episodes. Each arm pays 1 with the probability given, and otherwise 0."""
    chances = [as_number("A mean", mean, 0, 1) for mean in _arms(means)]
    rows = [(0, a, p if r else 1 - p, 0, r, True) for a, p in enumerate(chances) for r in (0, 1)]
    return from_rows(1, len(chances), rows, discount=discount)


def gaussian_bandit(
    means: Sequence[float] = (0.2, 0.5, 0.8), sd: ArrayLike = 1.0, *, discount: float = 0.99
) -> Model:
    """One-step episodes. Each arm pays a normal reward; sd is one number, or one for each arm."""
    rewards, noise = _arms(means), as_floats("sd", sd)
    n = len(rewards)
    if noise.shape not in ((), (n,)):
        raise InputError(f"sd must be one number or {n}, but got {brief(sd)}.")
    ones = np.ones(n)
    outcomes = Outcomes(np.arange(n), ones, np.zeros(n, int), rewards, ones > 0, noise * ones)
    return build_mdp(1, n, outcomes, discount=discount)


def maximisation_bias(actions: int = 10, *, discount: float = 1.0) -> Model:
    """Stop for 0, or go on to noisy losses, of which some look like gains (Sutton and Barto 6.7).

    In A, action 0 leads to B and action 1 ends the episode. In B every action ends it, and pays a
    normal reward of mean -0.1 and deviation 1.
    """
    n = as_count("actions", actions, 2, 10_000)
    pair = np.r_[0, 1, n : 2 * n]
    in_b, goes_on = pair >= n, pair == 0
    outcomes = Outcomes(pair, np.ones(n + 2), 1 * goes_on, -0.1 * in_b, ~goes_on, 1.0 * in_b)
    return build_mdp(["A", "B"], n, outcomes, discount=discount, start="A")


def garnet(
    states: int = 50,
    actions: int = 4,
    successors: int = 5,
    seed: int = 0,
    ending: float = 0.0,
    *,
    discount: float = 0.99,
) -> Model:
    """A random MDP: each pair has a few random next states, and a reward uniform on [0, 1].

    Each step ends the episode with the probability `ending`.
    """
    n, width = as_count("states", states, 1, MAX_STATES), as_count("actions", actions)
    branches, generator = (
        as_count("successors", successors, 1, n),
        np.random.default_rng(as_count("seed", seed, 0)),
    )
    ending = as_number("ending", ending, 0, 1)
    check_size(n, width, n * width * branches * (2 if ending else 1))
    following = np.empty((n * width, branches), np.int32)
    for j, last in enumerate(range(n - branches, n)):  # Floyd's way to draw distinct numbers
        drawn = generator.integers(0, last + 1, n * width, np.int32)
        following[:, j] = np.where((following[:, :j] == drawn[:, None]).any(1), last, drawn)
    following.sort(axis=1)
    probability = generator.dirichlet(np.ones(branches), n * width).ravel()
    pair = np.repeat(np.arange(n * width, dtype=np.int32), branches)
    outcomes = Outcomes(pair, probability, following.ravel(), generator.random(n * width)[pair])
    if ending:
        pairs, chances, entered, rewards = (np.repeat(column, 2) for column in outcomes[:4])
        ends = np.tile([False, True], len(pair))
        outcomes = Outcomes(pairs, chances, entered, rewards, ends)
        outcomes.probability[:] *= np.where(ends, ending, 1 - ending)
    return build_mdp(n, width, outcomes, discount=discount)


def riverswim(states: int = 6, *, discount: float = 0.99) -> Model:
    """Drift down for 5, or swim against the current for 10,000 (Strehl and Littman 2008)."""
    last = as_count("states", states, 2, 1_000_000) - 1
    rows = [(s, 0, 1.0, max(s - 1, 0), 5.0 * (s == 0), False) for s in range(last + 1)]
    rows += [(0, 1, 0.7, 0, 0.0, False), (0, 1, 0.3, 1, 0.0, False)]
    rows += [
        (s, 1, p, s + d, 0.0, False)
        for s in range(1, last)
        for d, p in ((-1, 0.1), (0, 0.6), (1, 0.3))
    ]
    rows += [(last, 1, 0.7, last - 1, 0.0, False), (last, 1, 0.3, last, 10_000.0, False)]
    return from_rows(last + 1, ["left", "right"], rows, discount=discount, start=0)


def deepsea(size: int = 10, seed: int = 0, *, discount: float = 0.99) -> Model:
    """Only moving right every time, at a small cost, finds the treasure (Osband et al. 2019)."""
    n = as_count("size", size, 1, 1000)
    cells = [(row, column) for row in range(n) for column in range(row + 1)]
    rightward = np.random.default_rng(as_count("seed", seed, 0)).integers(2, size=len(cells))
    rows = []
    for state, (row, column) in enumerate(cells):
        for action in (0, 1):
            right, ends = bool(action == rightward[state]), row == n - 1
            below = (row + 1) * (row + 2) // 2 + max(column + 2 * right - 1, 0)
            reward = right * ((column == n - 1) - 0.01 / n)
            rows.append((state, action, 1.0, 0 if ends else below, reward, ends))
    return from_rows([f"r{r}c{c}" for r, c in cells], 2, rows, discount=discount, start="r0c0")


def wet_chicken(*, discount: float = 0.95) -> Model:
    """Paddle as near to a waterfall as you dare, on a turbulent river (Hans and Udluft 2009).

    x runs downstream and y across. The current is 0.6 y, give or take up to 3.5 - 0.6 y. A step
    pays the new x, and going over the edge leads back to the start.
    """
    strokes = {"drift": (0, 0), "hold": (-1, 0), "back": (-2, 0), "left": (0, -1), "right": (0, 1)}
    cells, rows = [(x, y) for x in range(5) for y in range(5)], []
    for state, (x, y) in enumerate(cells):
        for action, (dx, dy) in enumerate(strokes.values()):
            middle, reach = x + dx + 0.6 * y, 3.5 - 0.6 * y
            at_most = np.clip((np.arange(5) + 0.5 - middle + reach) / (2 * reach), 0, 1).round(15)
            across = min(max(y + dy, 0), 4)
            for down, chance in enumerate(np.diff(at_most, prepend=0)):
                rows.append((state, action, chance, 5 * down + across, float(down), False))
            rows.append((state, action, 1 - at_most[-1], 0, 0.0, False))
    labels = [f"x{x}y{y}" for x, y in cells]
    return from_rows(labels, list(strokes), rows, discount=discount, start="x0y0")


def access_control(
    servers: int = 10,
    freeing: float = 0.06,
    priorities: Sequence[float] = (1, 2, 4, 8),
    *,
    discount: float | None = None,
) -> Model:
    """Give a customer a server or turn them away, for the best average (Sutton and Barto 2018).

    A customer's priority is drawn evenly, and is what serving them pays. After each choice, each
    busy server comes free with the probability `freeing`. A discount replaces the average reward.
    """
    n, chance = as_count("servers", servers, 1, 200), as_number("freeing", freeing, 0, 1)
    pays = as_floats("priorities", priorities).ravel()
    kinds = len(pays)
    if not 0 < len(set(pays)) == kinds <= 10:
        raise InputError(f"priorities must be 1 to 10 different numbers, not {brief(priorities)}.")
    cells, rows = [(free, pay) for free in range(n + 1) for pay in pays], []
    for state, (free, pay) in enumerate(cells):
        for accepts in range(1 + (free > 0)):
            busy = n - free + accepts
            for freed in range(busy + 1):
                p = math.comb(busy, freed) * chance**freed * (1 - chance) ** (busy - freed) / kinds
                first = (n - busy + freed) * kinds
                rows += [(state, accepts, p, first + k, accepts * pay, False) for k in range(kinds)]
    labels = [f"({free}, {pay:.15g})" for free, pay in cells]
    start = np.array([(free == n) / kinds for free, _ in cells])
    terms = {"discount": 1.0 if discount is None else discount, "start": start}
    model = from_rows(labels, ["reject", "accept"], rows, **terms)
    return replace(model, average=discount is None, fields=("free", "priority"))


def _arms(means: ArrayLike) -> Array:
    values = as_floats("means", means)
    if values.ndim != 1:
        raise InputError(f"means must be a list such as [0.2,0.8], but got {brief(means)}.")
    return values
