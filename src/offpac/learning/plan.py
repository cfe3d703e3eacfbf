"""A checked description of what to run and what to record."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.protocol import Setting
from offpac.engine.runs import initial_table
from offpac.errors import InputError, as_count, brief
from offpac.exact.evaluation import check_mdp
from offpac.exact.linear import chains_of
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array

MAX_SEEDS = 1_000_000
MAX_POINTS = 100_000_000  # seeds * evaluations
DEFAULT_STEPS = 2_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """`algorithm` is prepared for `mdp`. `points` are the steps to evaluate at, from 0."""

    mdp: MDP
    algorithm: Algorithm
    seeds: tuple[int, ...]
    points: Array
    theta: Array | None = None
    q: Array | None = None
    debug: bool = False

    @property
    def steps(self) -> int:
        return int(self.points[-1])


def setting_of(mdp: MDP) -> Setting:
    return Setting(mdp.mask, mdp.discount, mdp.reward_bound, mdp)


def make_plan(
    mdp: MDP,
    algorithm: Algorithm | str,
    *,
    steps: Any = None,
    seeds: Any = 30,
    eval_every: Any = None,
    theta: Any = None,
    q: Any = None,
    debug: bool = False,
) -> Plan:
    """Check the arguments of `train`."""
    check_mdp(mdp)
    prepared = presets.algorithm(algorithm).prepared(setting_of(mdp))
    steps = as_count("steps", DEFAULT_STEPS if steps is None else steps, 0)
    seeds = as_seeds(seeds)
    every = (
        _default_interval(mdp, steps) if eval_every is None else as_count("eval_every", eval_every)
    )
    if (count := len(seeds) * (steps // every + 1)) > MAX_POINTS:
        raise InputError(
            f"That is {count:,} evaluations, past the limit of {MAX_POINTS:,}. Raise eval_every."
        )
    return Plan(
        mdp=mdp,
        algorithm=prepared,
        seeds=seeds,
        points=np.append(np.arange(0, steps, every), steps),
        theta=None if theta is None else initial_table("theta", theta, mdp.mask.shape),
        q=None if q is None else initial_table("q", q, mdp.mask.shape),
        debug=debug,
    )


def as_seeds(seeds: Any) -> tuple[int, ...]:
    """A count n means 0, ..., n - 1."""
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return tuple(range(as_count("seeds", seeds, 1, MAX_SEEDS)))
    listed = tuple(as_count("A seed", s, 0, 2**63 - 1) for s in islice(seeds, MAX_SEEDS + 1))
    if not 0 < len(listed) <= MAX_SEEDS or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be 1 to {MAX_SEEDS:,} distinct numbers, not {brief(seeds)}.")
    return listed


def _default_interval(mdp: MDP, steps: int) -> int:
    """1,000 evaluations, or fewer where they would take longer than the learning."""
    work = chains_of(mdp).work + 30 * mdp.mask.size
    count = next((n for n in (1000, 200, 100, 50, 20) if n * work < 30 * max(steps, 1e6)), 10)
    return max(1, -(-steps // (count if work < 1e9 else 2)))
