"""Whether the chain of states is ergodic under a behavior that tries every action.

That depends only on which transitions are possible. A run goes back to the start distribution
after each episode, so the graph has one more node, the last, for that restart.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offpac.arrays import Array
from offpac.exact.certificate import name_states
from offpac.exact.graphs import classes, mix_rows, sampled_states
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP
from offpac.theory.verdict import Verdict


class Ergodicity(NamedTuple):
    connected: bool  # whether every sampled state leads to every other
    verdict: Verdict


def _graph(mdp: MDP) -> sparse.csr_array:
    """Lengths are in half steps, so that going through the restart takes one whole step."""
    moves = mix_rows(mdp._continuation, mdp.mask * sampled_states(mdp)[:, None] * 1.0)
    moves.data[:] = 2.0
    ends = sparse.csr_array((mdp._ending.any(1) & sampled_states(mdp))[:, None] * 1.0)
    starts = sparse.csr_array(((mdp.start > 0) & sampled_states(mdp))[None] * 1.0)
    return sparse.block_array([[moves, ends], [starts, None]], format="csr")


@once_per_model
def ergodicity(mdp: MDP) -> Ergodicity:
    sampled, graph = sampled_states(mdp), _graph(mdp)
    if not sampled.any():
        reason = "Every start state is terminal, so there is no chain."
        return Ergodicity(False, Verdict(False, reason, "Give another start."))
    label, closed = (of_nodes[:-1] for of_nodes in classes(graph))
    if np.ptp(label[sampled]):
        return Ergodicity(False, _trap(mdp, label, closed & sampled))
    cycle = None if graph.diagonal().any() else _cycle(mdp, graph)
    if cycle:
        return Ergodicity(True, cycle)
    unreached = int((~sampled & ~mdp.terminal).sum())
    reason = f"The chain of {sampled.sum():,} states is connected and has period 1."
    if unreached:
        reason += f" The start never leads to {unreached:,} other states."
    return Ergodicity(True, Verdict(True, reason))


def _trap(mdp: MDP, label: Array, trapped: Array) -> Verdict:
    first, sampled = label == label[trapped.argmax()], sampled_states(mdp)
    reason = (
        f"A run can be trapped: once in the states [{name_states(mdp, first)}], it never reaches "
        f"the states [{name_states(mdp, sampled & ~first)}]."
    )
    others = trapped & ~first
    if others.any():
        reason += f" The states [{name_states(mdp, others)}] trap it too."
    fix = (
        "Let the episode end in each trap, so that the run restarts. Or use 'auto', which restarts."
    )
    return Verdict(False, reason, fix)


def _cycle(mdp: MDP, graph: sparse.csr_array) -> Verdict | None:
    """The period is the greatest common divisor of each edge's detour from the shortest paths."""
    distance, edges = csgraph.dijkstra(graph, indices=sampled_states(mdp).argmax()), graph.tocoo()
    used = np.isfinite(distance[edges.row])
    detours = distance[edges.row[used]] + edges.data[used] - distance[edges.col[used]]
    period = int(np.gcd.reduce(detours.astype(np.int64))) // 2
    if period == 1:
        return None
    together = np.where(sampled_states(mdp), distance[:-1], 1) % (2 * period) == 0
    reason = (
        f"The chain is periodic: a run is in the states [{name_states(mdp, together)}] only "
        f"once every {period:,} steps."
    )
    return Verdict(False, reason, "Give any one state a small chance of staying where it is.")
