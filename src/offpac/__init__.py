"""Off-policy actor-critic learning on finite MDPs, with exact ground truth.

Names are imported on first use, so that `offpac --help` starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_EXPORTS = {
    "algorithms.algorithm": ["Algorithm"],
    "algorithms.presets": ["algorithm"],
    "errors": ["InputError", "OffpacWarning"],
    "exact.control": ["solve"],
    "exact.distributions": ["occupancy", "stationary_distribution"],
    "exact.evaluation": ["evaluate"],
    "exact.gradients": ["gradient"],
    "experiments.running": ["sweep"],
    "learning.fitting": ["fit", "make_log"],
    "learning.learner": ["Learner"],
    "learning.part_checker": ["check_part"],
    "learning.training": ["train"],
    "mdp.loading": ["load_mdp"],
    "mdp.model": ["MDP"],
    "mdp.policy_files": ["load_policy"],
    "report.curves": ["plot_curves"],
    "report.grids": ["plot_policy"],
    "report.sensitivity": ["plot_sensitivity"],
    "results.collection": ["Results"],
    "results.folder": ["load_results"],
    "results.result": ["Result"],
    "theory.approximation": ["stochastic_approximation"],
    "theory.checking": ["check"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm as Algorithm
    from offpac.algorithms.presets import algorithm as algorithm
    from offpac.errors import InputError as InputError
    from offpac.errors import OffpacWarning as OffpacWarning
    from offpac.exact.control import solve as solve
    from offpac.exact.distributions import occupancy as occupancy
    from offpac.exact.distributions import stationary_distribution as stationary_distribution
    from offpac.exact.evaluation import evaluate as evaluate
    from offpac.exact.gradients import gradient as gradient
    from offpac.experiments.running import sweep as sweep
    from offpac.learning.fitting import fit as fit
    from offpac.learning.fitting import make_log as make_log
    from offpac.learning.learner import Learner as Learner
    from offpac.learning.part_checker import check_part as check_part
    from offpac.learning.training import train as train
    from offpac.mdp.loading import load_mdp as load_mdp
    from offpac.mdp.model import MDP as MDP
    from offpac.mdp.policy_files import load_policy as load_policy
    from offpac.report.curves import plot_curves as plot_curves
    from offpac.report.grids import plot_policy as plot_policy
    from offpac.report.sensitivity import plot_sensitivity as plot_sensitivity
    from offpac.results.collection import Results as Results
    from offpac.results.folder import load_results as load_results
    from offpac.results.result import Result as Result
    from offpac.theory.approximation import stochastic_approximation as stochastic_approximation
    from offpac.theory.checking import check as check


def __getattr__(name: str) -> Any:
    if name == "parts":
        return importlib.import_module("offpac.parts")
    if name not in _HOMES:
        raise AttributeError(f"module 'offpac' has no attribute {name!r}")
    return getattr(importlib.import_module(f"offpac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
