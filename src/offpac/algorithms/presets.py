"""Named algorithms. Each docstring is what `offpac list` shows.

A new preset is one function here. A part that it needs goes in the module of its role, or in a new
module of this package, and is exported from `offpac/parts.py`. Saved learners name their parts, so
a better `auto` gets new parts, and the old ones stay as they are.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypeVar

from offpac.algorithms import (
    actors,
    behaviors,
    critics,
    exact_actors,
    regularizers,
    state_critics,
    trace_critics,
)
from offpac.algorithms.actors import ScaleFree
from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.behaviors import Explorer
from offpac.algorithms.centred import CentredSarsa
from offpac.algorithms.deep.base import Deep, needs_model
from offpac.algorithms.deep.dqn import DQN
from offpac.algorithms.deep.kl import DeepKL
from offpac.algorithms.deep.soft import DeepSoft
from offpac.algorithms.differential import DifferentialQ
from offpac.algorithms.double_q import DoubleQ
from offpac.algorithms.import_paths import import_named
from offpac.algorithms.learned_ratio import LearnedRatioGradient
from offpac.algorithms.n_step_sarsa import NStepSarsa
from offpac.algorithms.overrides import override
from offpac.algorithms.part import Decay
from offpac.algorithms.planner import Planner
from offpac.algorithms.reinforce import Reinforce
from offpac.algorithms.roles import Critic
from offpac.algorithms.schedules import Harmonic
from offpac.errors import InputError, brief, unknown

AnyAlgorithm: TypeAlias = Algorithm | Agent | Deep
PRESETS: dict[str, Callable[[], AnyAlgorithm]] = {}
_Preset = TypeVar("_Preset", bound=Callable[[], AnyAlgorithm])


def _preset(recipe: _Preset) -> _Preset:
    PRESETS[recipe.__name__.replace("_", "-")] = recipe
    return recipe


def algorithm(
    preset: str | AnyAlgorithm,
    overrides: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
) -> AnyAlgorithm:
    """Make an algorithm from a preset, or from another algorithm, with some settings changed.

    Parameters
    ----------
    preset : str, Algorithm or Agent
        A name that `offpac list` shows, such as "auto", "kl" or "soft", or an algorithm, or the
        import path of your own ("module:Class").
    overrides : mapping, optional
        New values by dotted key, such as "critic.step_size.exponent". A value may be a whole
        part, its name ("q-learning"), or the import path of your own ("module:Class"). A key
        that the algorithm has no use for is an error.
    name : str, optional
        Labels its results. By default the preset's name.

    Returns
    -------
    Algorithm or Agent
        The recipe. What was passed in is unchanged.

    Examples
    --------
    >>> import offpac
    >>> algo = offpac.algorithm("kl", {"regularizer.weight.exponent": 0.5})
    >>> algo.regularizer.weight.exponent
    0.5
    """
    if isinstance(preset, str) and ":" in preset:
        preset = _imported(preset)
    if isinstance(preset, type) and issubclass(preset, Agent | Deep):
        raise InputError(f"The algorithm {preset.__name__} is a class. Add () to make one.")
    if isinstance(preset, Agent | Deep) and not preset.name:
        preset = replace(preset, name=type(preset).__name__)
    if not isinstance(preset, AnyAlgorithm):
        if not isinstance(preset, str) or preset not in PRESETS:
            raise unknown("algorithm", preset, PRESETS)
        preset = replace(PRESETS[preset](), name=preset)
    changed = override(preset, overrides) if overrides else preset
    return changed if name is None else replace(changed, name=str(name))


def without_networks(preset: str | AnyAlgorithm) -> Algorithm | Agent:
    """`algorithm`, for where there is no model to learn from."""
    found = algorithm(preset)
    if isinstance(found, Deep):
        raise needs_model(found.name)
    return found


def _imported(path: str) -> AnyAlgorithm:
    found = import_named(path)
    if callable(found) and (not isinstance(found, type) or issubclass(found, Agent | Deep)):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise InputError(f"{path!r} needs a default for everything ({error}).") from None
        found = found()
    if not isinstance(found, AnyAlgorithm):
        raise InputError(
            f"{path!r} must be an Algorithm, an Agent or a function that returns one, but is "
            f'{brief(found)}. A single part goes under [set], as in actor = "{path}".'
        )
    return replace(found, name=path) if found.name in ("", "custom", *PRESETS) else found


@_preset
def auto() -> Algorithm:
    """The default: one setting that learns real problems, outside the paper's theorems."""
    step_size = Harmonic(clock="pair_visits")
    return Algorithm(Explorer(), CentredSarsa(step_size=step_size, init_scale=0), ScaleFree())


@_preset
def planner() -> Agent:
    """For slow simulators: it plans on the counts of what it has seen, and needs few steps."""
    return Planner()


@_preset
def kl() -> Algorithm:
    """Algorithm 1: off-policy actor-critic with decaying KL regularisation."""
    return Algorithm(
        behaviors.Mixture(), critics.ExpectedSarsa(), actors.OffPolicyGradient(), regularizers.KL()
    )


@_preset
def soft() -> Algorithm:
    """Algorithm 2: expected soft actor-critic with decaying entropy regularisation."""
    return Algorithm(
        behaviors.Mixture(),
        critics.SoftExpectedSarsa(),
        actors.SoftGradient(),
        regularizers.SoftValues(),
    )


@_preset
def entropy() -> Algorithm:
    """Algorithm 1 with the visited state's entropy in place of KL."""
    return replace(kl(), regularizer=regularizers.Entropy())


@_preset
def soft_sampled() -> Algorithm:
    """Algorithm 2 with a sampled action in place of the expectation."""
    return replace(soft(), actor=actors.SampledSoftGradient())


@_preset
def on_policy() -> Algorithm:
    """Eq. 4: the on-policy actor-critic, with a SARSA critic."""
    return Algorithm(
        behaviors.OnPolicy(), critics.Sarsa(), actors.OnPolicyGradient(q_bound=math.inf)
    )


@_preset
def reinforce() -> Agent:
    """REINFORCE: the policy gradient from whole episodes' returns, with a baseline."""
    return Reinforce()


@_preset
def on_policy_kl() -> Algorithm:
    """Algorithm 1 on-policy, with its step discounted by gamma^k."""
    return replace(kl(), behavior=behaviors.OnPolicy(), actor=actors.OnPolicyGradient())


@_preset
def uncorrected() -> Algorithm:
    """Eq. 6: off-policy, with no density ratio, clip or regularizer."""
    return replace(kl(), actor=actors.OffPolicyGradient(q_bound=math.inf), regularizer=None)


@_preset
def corrected() -> Algorithm:
    """Eq. 5: off-policy, with the exact density ratio from the model."""
    return replace(uncorrected(), actor=actors.CorrectedGradient(q_bound=math.inf))


@_preset
def learned_ratio() -> Algorithm:
    """Eq. 5, with a density ratio that is learned from the samples."""
    return replace(uncorrected(), actor=LearnedRatioGradient(q_bound=math.inf))


@_preset
def natural() -> Algorithm:
    """Off-policy natural actor-critic."""
    return replace(uncorrected(), actor=actors.Natural())


@_preset
def q_learning() -> Algorithm:
    """Q-learning with an epsilon-greedy behavior."""
    return Algorithm(behaviors.EpsilonGreedy(), critics.QLearning(init_scale=0), actors.Greedy())


@_preset
def differential_q() -> Algorithm:
    """Q-learning for the average reward, with an epsilon-greedy behavior."""
    return replace(q_learning(), critic=DifferentialQ())


@_preset
def double_q() -> Agent:
    """Double Q-learning, which does not overrate noisy actions as Q-learning does."""
    return DoubleQ()


@_preset
def n_step_sarsa() -> Agent:
    """SARSA on returns of n steps, with an epsilon-greedy behavior."""
    return NStepSarsa()


@_preset
def sarsa_lambda() -> Algorithm:
    """SARSA with an eligibility trace and an epsilon-greedy behavior."""
    return replace(q_learning(), critic=trace_critics.SarsaLambda())


@_preset
def sarsa() -> Algorithm:
    """Prediction: the values of actor.policy, by following it."""
    return Algorithm(behaviors.OnPolicy(), critics.Sarsa(init_scale=0), actors.Frozen())


@_preset
def expected_sarsa() -> Algorithm:
    """Prediction: the values of actor.policy, while following behavior.policy."""
    return Algorithm(behaviors.Fixed(), critics.ExpectedSarsa(init_scale=0), actors.Frozen())


def _predicting(critic: Critic) -> Algorithm:
    """The state values of actor.policy, while following behavior.policy."""
    return Algorithm(behaviors.Fixed(), critic, actors.Frozen())


@_preset
def td() -> Algorithm:
    """Prediction: off-policy TD(lambda)."""
    return _predicting(state_critics.TD())


@_preset
def gtd2() -> Algorithm:
    """Prediction: gradient TD."""
    return _predicting(state_critics.GTD2())


@_preset
def tdc() -> Algorithm:
    """Prediction: TD with a gradient correction."""
    return _predicting(state_critics.TDC())


@_preset
def tdrc() -> Algorithm:
    """Prediction: TD with a regularised correction."""
    return _predicting(state_critics.TDRC())


@_preset
def etd() -> Algorithm:
    """Prediction: emphatic TD(lambda)."""
    return _predicting(state_critics.ETD())


@_preset
def tree_backup() -> Algorithm:
    """Prediction: tree backup."""
    return _predicting(state_critics.TreeBackup())


@_preset
def v_trace() -> Algorithm:
    """Prediction: V-trace, of a policy between the behavior and the target."""
    return _predicting(state_critics.VTrace())


@_preset
def retrace() -> Algorithm:
    """Algorithm 1 with a Retrace(lambda) critic."""
    return replace(kl(), critic=trace_critics.Retrace())


@_preset
def off_pac() -> Algorithm:
    """Off-PAC: an actor on the TD error of a TDRC critic, while following behavior.policy."""
    return replace(tdrc(), actor=actors.ACE(correction=0))


@_preset
def ace() -> Algorithm:
    """Off-PAC with emphatic weights."""
    return replace(tdrc(), actor=actors.ACE())


@_preset
def auto_tiles() -> Algorithm:
    """What `auto` means where observations are continuous: Q(lambda) on tiles."""
    step_size = Decay(scale=6_000, exponent=1, offset=20_000)
    critic = trace_critics.WatkinsQ(step_size=step_size, trace_decay=0.9)
    return Algorithm(behaviors.EpsilonGreedy(), critic, actors.Greedy())


@_preset
def deep_kl() -> Deep:
    """Algorithm 1 with networks and replay. It needs the extra `networks`."""
    return DeepKL()


@_preset
def deep_soft() -> Deep:
    """Algorithm 2 with networks and replay. It needs the extra `networks`."""
    return DeepSoft()


@_preset
def dqn() -> Deep:
    """Deep Q-learning. It needs the extra `networks`."""
    return DQN()


@_preset
def exact_gradient() -> Algorithm:
    """Eq. 3: exact policy gradient."""
    return Algorithm(actor=exact_actors.PolicyGradient())


@_preset
def exact_kl() -> Algorithm:
    """Exact gradient of the KL-regularised return."""
    return replace(exact_gradient(), regularizer=regularizers.KL())


@_preset
def exact_soft() -> Algorithm:
    """Exact gradient of the entropy-regularised return."""
    return replace(exact_gradient(), regularizer=regularizers.SoftValues())


@_preset
def exact_natural() -> Algorithm:
    """Exact natural policy gradient."""
    return Algorithm(actor=exact_actors.NaturalPolicyGradient())


@_preset
def exact_weighted() -> Algorithm:
    """Eq. 7: Laroche and Tachet's expected update, under any state weighting."""
    return Algorithm(actor=exact_actors.ExpectedUpdate())
