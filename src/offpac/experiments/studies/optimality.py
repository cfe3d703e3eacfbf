"""A metric that the study `optimality` records."""

from offpac.exact.linear import chains_of
from offpac.exact.returns import optimum_of
from offpac.exact.tables import Tables
from offpac.mdp.model import once_per_model
from offpac.sources.mdp import MDP


@once_per_model
def _optimal_horizon(mdp: MDP) -> float:
    return float(chains_of(mdp).visits(optimum_of(mdp).policy, mdp.start).sum())


def resting_gap(tables: Tables) -> float:
    """A metric: lambda (1 - 1/A) sum m* bounds the gap where Algorithm 1's mean step is 0.

    The optimal policy's discounted steps, sum m*, are 1 / (1 - gamma) unless episodes end.
    """
    return tables.weight * (1 - 1 / tables.mdp.n_actions) * _optimal_horizon(tables.mdp)
