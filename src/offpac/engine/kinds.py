"""The engine's two kinds of runs: those of an algorithm of parts, and those of an agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, cast

from numpy.typing import ArrayLike

from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.setting import Setting
from offpac.engine.agent_runs import AgentRecipe, AgentRuns
from offpac.engine.block import Block
from offpac.engine.kernels import Debug
from offpac.engine.recipe import Recipe
from offpac.engine.runs import Runs

if TYPE_CHECKING:
    from offpac.networks.runs import NetworkBlock, NetworkRuns

AnyRuns: TypeAlias = Runs | AgentRuns
JobRuns: TypeAlias = "AnyRuns | NetworkRuns"  # those with networks serve only a job on a model
AnyBlock: TypeAlias = "Block | AgentRuns | NetworkBlock"


def recipe_for(
    prepared: BaseAlgorithm, setting: Setting, debug: Debug = False
) -> Recipe | AgentRecipe:
    if isinstance(prepared, Agent):
        return AgentRecipe(prepared, setting, debug)
    return Recipe(cast(Algorithm, prepared), setting, debug)


def start_runs(
    algorithm: BaseAlgorithm,
    setting: Setting,
    seeds: Sequence[int],
    theta: ArrayLike | None = None,
    q: ArrayLike | None = None,
    debug: Debug = False,
) -> AnyRuns:
    """For an algorithm that has yet to be prepared."""
    recipe = recipe_for(algorithm.prepared(setting), setting, debug)
    if isinstance(recipe, AgentRecipe):
        return AgentRuns(recipe, seeds, theta, q)
    return Runs(recipe, seeds, theta, q)
