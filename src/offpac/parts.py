"""The parts that algorithms are made of, and the base classes for writing your own."""

from offpac.algorithms.actors import (
    CorrectedGradient,
    Frozen,
    Greedy,
    Natural,
    OffPolicyGradient,
    OnPolicyGradient,
    SampledSoftGradient,
    SoftGradient,
)
from offpac.algorithms.auto import Explorer, Harmonic, InverseRoot, ScaleFree
from offpac.algorithms.behaviors import EpsilonGreedy, Fixed, Mixture, OnPolicy
from offpac.algorithms.critics import Exact, ExpectedSarsa, QLearning, Sarsa, SoftExpectedSarsa
from offpac.algorithms.exact_actors import ExpectedUpdate, NaturalPolicyGradient, PolicyGradient
from offpac.algorithms.protocol import (
    Actor,
    Behavior,
    Critic,
    Decay,
    ExactActor,
    Regularizer,
    Schedule,
    Table,
)
from offpac.algorithms.regularizers import KL, Entropy, SoftValues

__all__ = [
    "KL",
    "Actor",
    "Behavior",
    "CorrectedGradient",
    "Critic",
    "Decay",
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
    "Mixture",
    "Natural",
    "NaturalPolicyGradient",
    "OffPolicyGradient",
    "OnPolicy",
    "OnPolicyGradient",
    "PolicyGradient",
    "QLearning",
    "Regularizer",
    "SampledSoftGradient",
    "Sarsa",
    "ScaleFree",
    "Schedule",
    "SoftExpectedSarsa",
    "SoftGradient",
    "SoftValues",
    "Table",
]
