"""Cohorts: runs of several cells that NumPy can treat as one batch.

Evaluations, metrics, refreshes and exact steps cost far more for each call than for each run. Runs
that differ only in what the compiled loop reads, such as a step size, can share those calls.
"""

from collections.abc import Hashable

from offpac.algorithms.part import Part
from offpac.algorithms.roles import Actor
from offpac.arrays import checksum
from offpac.engine.recipe import Recipe
from offpac.store.code import is_ours


def cohort_key(recipe: Recipe, has_metrics: bool) -> Hashable:
    """Equal for recipes of one structure that are alike in all that plain Python reads."""
    algorithm = recipe.algorithm
    needs_weight = has_metrics or algorithm.refreshes or algorithm.is_exact
    weight = algorithm.regularizer.weight if algorithm.regularizer and needs_weight else None
    parts = map(_as_python_sees, algorithm.parts.values())
    features = [features.digest for features in recipe.features.values()]
    return id(recipe.setting.mdp), checksum(recipe.row_of), weight, *features, *parts


def _as_python_sees(part: Part) -> object:
    kind = type(part)
    policy_is_users = isinstance(part, Actor) and not is_ours(part.target_policy.__module__)
    if not (policy_is_users or hasattr(part, "refresh") or hasattr(part, "exact_direction")):
        return kind
    if not is_ours(kind.__module__):
        return part
    return kind, checksum(*(value for key, value in part.settings().items() if key != "step_size"))
