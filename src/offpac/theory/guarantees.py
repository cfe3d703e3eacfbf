"""What the theorems promise for a run, and the warning for one that they leave out."""

from typing import NamedTuple

from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe
from offpac.algorithms.setting import Setting
from offpac.theory.assumptions import floor_of, number_in_paper, verdicts, why_not_covered
from offpac.theory.ergodicity import ergodicity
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


def assess(algorithm: Algorithm, setting: Setting) -> tuple[dict[str, float], str | None]:
    """A run's guaranteed slopes, and how it departs from the theorems.

    Of algorithms other than 1 and 2, only a trap is news.
    """
    mdp = setting.mdp
    if mdp is not None and len(mdp.probability) > _MOST_OUTCOMES:
        mdp = None
    if number_in_paper(algorithm):
        found = verdicts(algorithm, mdp)
        return _slopes(exponents(algorithm, setting, found)), _faults(algorithm, setting, found)
    if mdp is None or not floor_of(algorithm, mdp) or ergodicity(mdp).connected:
        return {}, None
    return {}, f"Assumption 4.4 fails. {ergodicity(mdp).verdict.reason}"


def _slopes(rates: Exponents) -> dict[str, float]:
    """By metric: the log-log slope of its mean that the theorems promise, or a steeper one."""
    slopes = {"critic_error": -rates.critic} if rates.critic else {}
    if rates.actor and rates.failure:  # the mean includes the runs in which Theorem 5 fails
        slopes["gap"] = -min(rates.actor, rates.failure)
    elif rates.actor:
        slopes["soft_gradient_norm"] = -rates.actor / 2
    return slopes


def _faults(algorithm: Algorithm, setting: Setting, found: dict[str, Verdict]) -> str | None:
    faults = [
        f"Assumption {key} fails. {verdict.reason}"
        for key, verdict in found.items()
        if verdict.holds is False and (key != "4.2" or number_in_paper(algorithm) == 1)
    ]
    outside = why_not_covered(algorithm, setting) if setting.mdp else None
    if outside:
        faults.append(outside)
    return " ".join(faults) or None
