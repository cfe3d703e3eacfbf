"""`CorrectedGradient.refresh` in one compiled call, on a small model. It agrees to rounding."""

import numpy as np

from offpac.algorithms.actors import CorrectedGradient
from offpac.arrays import Array
from offpac.engine.lane_chains import (
    LANES,
    ZEROS,
    Layout,
    factor,
    find_visits,
    gather,
    in_lanes,
    kernel,
    lane_chains,
    scatter,
)
from offpac.engine.runs import Runs
from offpac.jit.intrinsics import select
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP


def _visits(
    layout: Layout, discount: float, start: Array, long_run: bool, room: Array, row: int
) -> float:
    """Put the visits of the policies in `room[0]` into a row. Returns `factor`'s check."""
    links, pivots, visits = in_lanes(room, 1), in_lanes(room, 2), in_lanes(room, row)
    for state in range(len(start)):
        visits[state] = start[state]
    check = factor(layout, in_lanes(room, 0), discount, in_lanes(room, ZEROS), links, pivots)
    find_visits(layout, links, pivots, visits, long_run)
    return check


def _find_ratios(
    layout: Layout,
    model: tuple[float, Array, Array, Array],
    targets: Array,
    behaviors: Array,
    room: Array,
    ratios: Array,
    doubtful: Array,
) -> None:
    discount, start, acts, terminal = model
    sampled, wanted, checks = in_lanes(room, 3), in_lanes(room, 4), in_lanes(room, 5)
    for first in range(0, len(ratios), LANES):
        gather(targets, first, room, 0)
        check = _visits(layout, discount, start, False, room, 4)
        gather(behaviors, first, room, 0)
        check += _visits(layout, 1.0, start, True, room, 3)
        all_wanted = all_sampled = 0.0
        for state in range(len(start)):
            all_wanted += wanted[state]
            all_sampled += select(acts[state], sampled[state], 0.0)
        for state in range(len(start)):
            ratio = (wanted[state] / all_wanted) / (sampled[state] / all_sampled)
            wanted[state] = select((wanted[state] != 0) & (not terminal[state]), ratio, 0.0)
            check += wanted[state]
        checks[0] = check + all_wanted + all_sampled
        scatter(room, 4, ratios, first, doubtful)


def lane_ratios(runs: Runs) -> tuple[Array, Array] | None:
    """The runs' ratios (runs, S), and the runs that are doubtful and so have none.

    None for another actor or a large model, and before the first step, whose refresh also checks
    that the ratio exists.
    """
    chains, mdp = lane_chains(runs.recipe), runs.mdp
    if chains is None or type(runs.algorithm.actor) is not CorrectedGradient or not runs.t:
        return None
    count = len(runs.seeds)
    policies = runs.softmax_policy().reshape(count, -1), runs.behavior_policy().reshape(count, -1)
    ratios, doubtful = np.empty((count, mdp.n_states)), np.zeros(count, dtype=bool)
    kernel(_find_ratios)(chains.layout, _ratio_terms(mdp), *policies, chains.room, ratios, doubtful)
    return ratios, doubtful


@once_per_model
def _ratio_terms(mdp: MDP) -> tuple[float, Array, Array, Array]:
    acts = np.asarray(mdp.mask.any(1))
    return float(mdp.discount), np.array(mdp.start), acts, np.array(mdp.terminal)
