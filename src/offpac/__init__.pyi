# The public names. lazy-loader, type checkers and the manual all read this one list.

from . import parts as parts
from .algorithms.algorithm import Algorithm as Algorithm
from .algorithms.presets import algorithm as algorithm
from .archive.result import Result as Result
from .archive.result_set import Results as Results
from .archive.result_set import load_results as load_results
from .engine.episodes import simulate as simulate
from .errors import InputError as InputError
from .errors import OffpacWarning as OffpacWarning
from .exact.control import solve as solve
from .exact.distributions import occupancy as occupancy
from .exact.distributions import stationary_distribution as stationary_distribution
from .exact.evaluation import evaluate as evaluate
from .exact.gradients import gradient as gradient
from .exact.projection import FixedPoints as FixedPoints
from .exact.projection import fixed_points as fixed_points
from .exact.sensitivity import discount_range as discount_range
from .exact.shares import state_shares as state_shares
from .exact.simple_rules import SimpleRule as SimpleRule
from .exact.simple_rules import simple_rule as simple_rule
from .exact.solution import Solution as Solution
from .experiments.sweep import sweep as sweep
from .logs.advice.estimate import Estimate as Estimate
from .logs.advice.fit import fit as fit
from .logs.advice.fitted import Fit as Fit
from .logs.advice.own_policy import estimate as estimate
from .logs.advice.policy_estimate import PolicyEstimate as PolicyEstimate
from .logs.advice.simulated_log import make_log as make_log
from .report.comparison.comparing import Comparison as Comparison
from .report.comparison.comparing import compare as compare
from .report.learning_curves import plot_curves as plot_curves
from .report.policy_map import plot_policy as plot_policy
from .report.swept_setting import plot_sensitivity as plot_sensitivity
from .sources.load import load_mdp as load_mdp
from .sources.mdp import MDP as MDP
from .sources.policy_table import load_policy as load_policy
from .theory.approximation import Tracking as Tracking
from .theory.approximation import stochastic_approximation as stochastic_approximation
from .theory.check import Check as Check
from .theory.check import check as check
from .theory.rates import Rate as Rate
from .training.learner import Learner as Learner
from .training.part_check import check_part as check_part
from .training.train import train as train

__version__: str
