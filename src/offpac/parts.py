"""The parts that algorithms are made of, and the base classes for writing your own.

An algorithm has a `Behavior`, a `Critic`, an `Actor` and perhaps a `Regularizer`. A `Schedule`
makes one of their numbers change over time. Annotate your hooks with `Step` and `Moment`, your
`prepare` with `Setting`, and your metrics and `refresh` with `Tables`. An `Agent` is a whole
algorithm in one class instead.

The equations describe one transition (s, a, r, s'). pi = softmax(theta[s]) is the target policy
and pi' is that at s'; mu is the behavior policy and rho = pi(a) / mu(a); q is the critic's table;
gamma is the discount, or 0 after termination; lambda is the regularizer's weight; A counts the
available actions; H is the entropy; and e_a is 1 at a and 0 elsewhere.

"The paper" is Zhang, Tachet des Combes and Laroche, "Global Optimality and Finite Sample Analysis
of Softmax Off-Policy Actor Critic under State Distribution Mismatch", JMLR 2022. A formula marked
as derived was worked out from its prose, and is not a quotation.
"""

from offpac.algorithms.actors import (
    ACE,
    CorrectedGradient,
    Decisive,
    EmphaticGradient,
    Frozen,
    Greedy,
    Natural,
    OffPolicyGradient,
    OnPolicyGradient,
    SampledSoftGradient,
    ScaleFree,
    SoftGradient,
)
from offpac.algorithms.agent import Agent, AgentMoment, AgentStep, Memory
from offpac.algorithms.behaviors import EpsilonGreedy, Explorer, Fixed, Mixture, OnPolicy
from offpac.algorithms.centred import CentredSarsa
from offpac.algorithms.critics import Exact, ExpectedSarsa, QLearning, Sarsa, SoftExpectedSarsa
from offpac.algorithms.deep.base import Batch
from offpac.algorithms.deep.dqn import DQN
from offpac.algorithms.deep.kl import DeepKL
from offpac.algorithms.deep.network import Network
from offpac.algorithms.deep.soft import DeepSoft
from offpac.algorithms.differential import DifferentialQ, DifferentialSarsa
from offpac.algorithms.double_q import DoubleQ
from offpac.algorithms.exact_actors import ExpectedUpdate, NaturalPolicyGradient, PolicyGradient
from offpac.algorithms.learned_ratio import LearnedRatioGradient
from offpac.algorithms.n_step_sarsa import NStepSarsa
from offpac.algorithms.part import Decay, Part, Schedule, Table
from offpac.algorithms.planner import Planner, Planning, Seeker
from offpac.algorithms.regularizers import KL, Entropy, SoftValues
from offpac.algorithms.reinforce import Reinforce
from offpac.algorithms.replay import Replay
from offpac.algorithms.roles import Actor, Behavior, Critic, ExactActor, Regularizer
from offpac.algorithms.schedules import Harmonic, InverseRoot, PerReward
from offpac.algorithms.setting import Setting
from offpac.algorithms.state_critics import ETD, GTD2, TD, TDC, TDRC, TreeBackup, VTrace
from offpac.algorithms.step import Moment, Step
from offpac.algorithms.trace_critics import Compatible, Retrace, SarsaLambda, WatkinsQ
from offpac.algorithms.trace_roles import StateCritic, TraceCritic
from offpac.algorithms.vector import Vector
from offpac.exact.tables import Tables
from offpac.numerics.draws import Rng

__all__ = [
    "ACE",
    "DQN",
    "ETD",
    "GTD2",
    "KL",
    "TD",
    "TDC",
    "TDRC",
    "Actor",
    "Agent",
    "AgentMoment",
    "AgentStep",
    "Batch",
    "Behavior",
    "CentredSarsa",
    "Compatible",
    "CorrectedGradient",
    "Critic",
    "Decay",
    "Decisive",
    "DeepKL",
    "DeepSoft",
    "DifferentialQ",
    "DifferentialSarsa",
    "DoubleQ",
    "EmphaticGradient",
    "Entropy",
    "EpsilonGreedy",
    "Exact",
    "ExactActor",
    "ExpectedSarsa",
    "ExpectedUpdate",
    "Explorer",
    "Fixed",
    "Frozen",
    "Greedy",
    "Harmonic",
    "InverseRoot",
    "LearnedRatioGradient",
    "Memory",
    "Mixture",
    "Moment",
    "NStepSarsa",
    "Natural",
    "NaturalPolicyGradient",
    "Network",
    "OffPolicyGradient",
    "OnPolicy",
    "OnPolicyGradient",
    "Part",
    "PerReward",
    "Planner",
    "Planning",
    "PolicyGradient",
    "QLearning",
    "Regularizer",
    "Reinforce",
    "Replay",
    "Retrace",
    "Rng",
    "SampledSoftGradient",
    "Sarsa",
    "SarsaLambda",
    "ScaleFree",
    "Schedule",
    "Seeker",
    "Setting",
    "SoftExpectedSarsa",
    "SoftGradient",
    "SoftValues",
    "StateCritic",
    "Step",
    "Table",
    "Tables",
    "TraceCritic",
    "TreeBackup",
    "VTrace",
    "Vector",
    "WatkinsQ",
]
