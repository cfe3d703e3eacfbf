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
    "experiments.sweep": ["sweep"],
    "offline.fit": ["fit", "make_log"],
    "training.learner": ["Learner"],
    "training.part_check": ["check_part"],
    "training.train": ["train"],
    "formats.sources": ["load_mdp"],
    "mdp.model": ["MDP"],
    "formats.policy_table": ["load_policy"],
    "report.curves": ["plot_curves"],
    "report.grids": ["plot_policy"],
    "report.sensitivity": ["plot_sensitivity"],
    "results.collection": ["Results"],
    "results.folder": ["load_results"],
    "results.result": ["Result"],
    "theory.approximation": ["stochastic_approximation"],
    "theory.check": ["check"],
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
    from offpac.experiments.sweep import sweep as sweep
    from offpac.formats.policy_table import load_policy as load_policy
    from offpac.formats.sources import load_mdp as load_mdp
    from offpac.mdp.model import MDP as MDP
    from offpac.offline.fit import fit as fit
    from offpac.offline.fit import make_log as make_log
    from offpac.report.curves import plot_curves as plot_curves
    from offpac.report.grids import plot_policy as plot_policy
    from offpac.report.sensitivity import plot_sensitivity as plot_sensitivity
    from offpac.results.collection import Results as Results
    from offpac.results.folder import load_results as load_results
    from offpac.results.result import Result as Result
    from offpac.theory.approximation import stochastic_approximation as stochastic_approximation
    from offpac.theory.check import check as check
    from offpac.training.learner import Learner as Learner
    from offpac.training.part_check import check_part as check_part
    from offpac.training.train import train as train


def __getattr__(name: str) -> Any:
    if name == "parts":
        return importlib.import_module("offpac.parts")
    if name not in _HOMES:
        raise AttributeError(f"module 'offpac' has no attribute {name!r}")
    return getattr(importlib.import_module(f"offpac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
