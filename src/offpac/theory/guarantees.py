"""What the theorems promise for a run."""

from typing import NamedTuple

from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe
from offpac.algorithms.protocol import Setting
from offpac.theory.assumptions import number_in_paper, verdicts, why_not_covered
from offpac.theory.exponents import exponents_of, tracking_exponent
from offpac.theory.verdict import Verdict

_MOST_OUTCOMES = 3_000_000  # above this, a run does not spend time and memory on the model's graph


class Exponents(NamedTuple):
    """See `Check`. None means that nothing is guaranteed."""

    critic: float | None = None
    actor: float | None = None
    failure: float | None = None


def exponents(algorithm: Algorithm, setting: Setting, found: dict[str, Verdict]) -> Exponents:
    if why_not_covered(algorithm, setting) or not all(
        found[k].holds for k in ("4.1", "4.3", "4.4")
    ):
        return Exponents()
    ea, eb, el = exponents_of(describe(algorithm))
    critic = tracking_exponent(ea, eb)  # Propositions 4 and 6
    if number_in_paper(algorithm) == 2:  # Theorem 7
        return Exponents(float(critic), float(min(1 - eb, critic)) or None)
    if not found["4.2"].holds:
        return Exponents(float(critic))
    return Exponents(float(critic), float(el), float(1 - eb - 2 * el))  # Theorem 5


def guaranteed_slopes(algorithm: Algorithm, setting: Setting) -> dict[str, float]:
    """By metric: the log-log slope of its mean that the theorems promise, or a steeper one."""
    mdp = setting.mdp
    if not number_in_paper(algorithm) or mdp is None or len(mdp.probability) > _MOST_OUTCOMES:
        return {}
    rates = exponents(algorithm, setting, verdicts(algorithm, mdp))
    slopes = {"critic_error": -rates.critic} if rates.critic else {}
    if rates.actor and rates.failure:  # the mean includes the runs in which Theorem 5 fails
        slopes["gap"] = -min(rates.actor, rates.failure)
    elif rates.actor:
        slopes["soft_gradient_norm"] = -rates.actor / 2
    return slopes
