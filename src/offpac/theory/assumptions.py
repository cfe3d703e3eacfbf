"""Whether the theorems cover an algorithm, and the verdicts on Assumptions 4.1 to 4.4."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offpac.algorithms import actors, behaviors, critics, regularizers
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe, override
from offpac.algorithms.part import Decay, Schedule
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import features_of
from offpac.arrays import Array, uniform_policy
from offpac.errors import InputError
from offpac.exact.certificate import name_states
from offpac.exact.graphs import live_pairs
from offpac.sources.mdp import MDP
from offpac.theory.ergodicity import ergodicity
from offpac.theory.exponents import assumption_4_1, assumption_4_2
from offpac.theory.verdict import Verdict, failed

_FORMS: dict[tuple[type, ...], int] = {
    (critics.ExpectedSarsa, actors.OffPolicyGradient, regularizers.KL): 1,
    (critics.SoftExpectedSarsa, actors.SoftGradient, regularizers.SoftValues): 2,
}
_LIPSCHITZ = behaviors.Mixture, behaviors.Fixed, behaviors.OnPolicy
_GREEDY = behaviors.EpsilonGreedy, behaviors.Explorer
_MIXTURE = {"behavior": "mixture"}


class Floor(NamedTuple):
    """Every behavior that a run can have is epsilon base + (1 - epsilon) (some policy)."""

    base: Array
    epsilon: float


def number_in_paper(algorithm: Algorithm) -> int | None:
    """1 or 2, if it has the critic, actor and regularizer of the paper's Algorithm 1 or 2."""
    kinds = type(algorithm.critic), type(algorithm.actor), type(algorithm.regularizer)
    return _FORMS.get(kinds)


def shares_rows(algorithm: Algorithm) -> bool:
    groups = algorithm.actor.groups
    return groups is not None and len(np.unique(groups)) < np.size(groups)


def why_not_covered(algorithm: Algorithm, setting: Setting) -> str | None:
    """For an algorithm that is prepared for the setting."""
    actor = algorithm.actor
    if features_of(actor) or features_of(algorithm.critic):
        return "They stop at tables with one-step updates, and this has features or a trace."
    if algorithm.replay and algorithm.replay.updates:
        return "They use each transition once, and this replays them."
    if not number_in_paper(algorithm):
        return "They are about the critic, actor and regularizer of the presets 'kl' and 'soft'."
    if setting.discount == 1:
        return "They need a discount below 1."
    if shares_rows(algorithm):
        return "They need a row of theta for each state, and here states share rows."
    assert isinstance(actor, actors.OffPolicyGradient | actors.SoftGradient)
    usual = replace(actor, q_bound=None).prepare(setting, algorithm).q_bound
    assert isinstance(usual, float)
    if not isinstance(actor.q_bound, float) or not usual * (1 - 1e-9) <= actor.q_bound < np.inf:
        return f"They need a constant, finite actor.q_bound of at least {usual:g}."
    return None


def floor_of(algorithm: Algorithm, mdp: MDP) -> Floor | None:
    """None for a behavior whose range is not known."""
    behavior, uniform = algorithm.behavior, uniform_policy(mdp.mask)
    if type(behavior) is behaviors.Fixed:
        return Floor(np.asarray(behavior.policy), 1.0)
    if type(behavior) is behaviors.OnPolicy and isinstance(algorithm.actor, actors.Frozen):
        policy = algorithm.actor.policy
        return None if policy is None else Floor(np.asarray(policy), 1.0)
    if type(behavior) not in (behaviors.Mixture, behaviors.OnPolicy, behaviors.EpsilonGreedy):
        return None
    epsilon = getattr(behavior, "epsilon", 0.0)
    if getattr(behavior, "inverse_temperature", None) == 0 or live_pairs(mdp).sum(1).max() <= 1:
        return Floor(uniform, 1.0)
    if type(epsilon) is Decay:
        return Floor(uniform, 0.0 if epsilon.exponent else epsilon.scale)
    return None if isinstance(epsilon, Schedule) else Floor(uniform, epsilon)


def _mended(algorithm: Algorithm, reason: str, overrides: Mapping[str, object]) -> Verdict:
    try:
        override(algorithm, overrides)
    except InputError:  # its other parts need the behavior that it has
        return Verdict(False, reason, "Use an off-policy preset, such as 'kl' or 'soft'.")
    return failed(reason, overrides)


def _untold(algorithm: Algorithm) -> Verdict:
    if algorithm.is_exact:
        return Verdict(None, "It is about the behavior, and an exact algorithm has none.")
    return Verdict(None, f"This is not known of the behavior {type(algorithm.behavior).__name__}.")


def assumption_4_3(algorithm: Algorithm) -> Verdict:
    """mu is Lipschitz in theta."""
    kind = type(algorithm.behavior)
    if kind in _LIPSCHITZ:
        how = "is fixed" if kind is behaviors.Fixed else "follows a softmax of theta"
        return Verdict(True, f"The behavior {how}, so it is Lipschitz in theta.")
    if kind in _GREEDY:
        return _mended(
            algorithm, "The behavior is greedy, so it jumps when the best action changes.", _MIXTURE
        )
    return _untold(algorithm)


def assumption_4_4(algorithm: Algorithm, mdp: MDP) -> Verdict:
    """mu stays above a positive bound, and every such chain is ergodic."""
    floor = floor_of(algorithm, mdp)
    if algorithm.is_exact or hasattr(algorithm.behavior, "wants_restart"):
        return _untold(algorithm)
    chain = ergodicity(mdp).verdict
    if floor is None:
        return _untold(algorithm) if chain.holds else chain
    untried = (live_pairs(mdp) & (floor.base == 0)).any(1)
    if untried.any():
        reason = f"The behavior never takes some actions in the states {name_states(mdp, untried)}."
        own = Verdict(False, reason, "Mix a little of the uniform policy into the one that acts.")
    elif floor.epsilon == 0:
        change = {"behavior.epsilon": 0.1} if hasattr(algorithm.behavior, "epsilon") else _MIXTURE
        own = _mended(
            algorithm,
            "The behavior's chance of an action can come as close to 0 as it likes.",
            change,
        )
    elif chain.holds:
        least = floor.epsilon * floor.base[live_pairs(mdp)].min(initial=1)
        return Verdict(True, f"Every action has a chance of at least {least:.3g}. {chain.reason}")
    else:
        return chain
    if chain.holds:
        return own
    return Verdict(False, f"{chain.reason} {own.reason}", f"{chain.fix} {own.fix}")


def verdicts(algorithm: Algorithm, mdp: MDP | None) -> dict[str, Verdict]:
    settings, unseen = describe(algorithm), Verdict(None, "The model was not examined.")
    return {
        "4.1": assumption_4_1(settings),
        "4.2": assumption_4_2(settings),
        "4.3": assumption_4_3(algorithm),
        "4.4": unseen if mdp is None else assumption_4_4(algorithm, mdp),
    }
