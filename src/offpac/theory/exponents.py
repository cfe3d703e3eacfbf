"""Assumptions 4.1 and 4.2, which are about the schedules, and the exponents that follow.

ea, eb and el are the exponents of alpha, beta and lambda. They are compared as the decimals that
the user typed, so rounding never decides a case on the boundary.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from offpac.algorithms import presets
from offpac.algorithms.overrides import describe
from offpac.theory.verdict import Verdict, failed

Settings = Mapping[str, Any]  # an algorithm's dotted keys
SCHEDULES = ALPHA, BETA, LAMBDA = "critic.step_size", "actor.step_size", "regularizer.weight"
_HALF, _NUDGE = Fraction(1, 2), Fraction(1, 1000)


def exponents_of(settings: Settings) -> list[Fraction]:
    return [Fraction(str(settings[f"{key}.exponent"])) for key in SCHEDULES]


def tracking_exponent(ea: Fraction, eb: Fraction) -> Fraction:
    """Theorem 2's E: the squared tracking error is O(t^-e) for every e < E."""
    return min(2 * (eb - ea), ea)


def tracking_slope(ea: float, eb: float) -> float | None:
    """-E, where the exponents meet Theorem 2's premise."""
    if not 0.5 < ea < eb <= 1:
        return None
    return -float(tracking_exponent(Fraction(str(ea)), Fraction(str(eb))))


def _inside(value: Fraction, low: Fraction | int, high: Fraction | int) -> Fraction:
    """The value, or else a point just within the nearer end of (low, high)."""
    nudge = min(_NUDGE, Fraction(high - low) / 2)
    return value if low < value < high else low + nudge if value <= low else high - nudge


def _nearest(settings: Settings, for_theorem_5: bool) -> dict[str, float]:
    ea, eb, el = given = exponents_of(settings)
    ea = _inside(ea, _HALF, 1)
    if for_theorem_5:
        eb = _inside(eb, (1 + ea) / 2, 1)
        el = _inside(el, 0, (1 - eb) / 2)
    else:
        eb, el = Fraction(1) if eb >= 1 else _inside(eb, ea, 1), el or _NUDGE
    pairs = zip(SCHEDULES, given, (ea, eb, el), strict=True)
    return {f"{key}.exponent": float(new) for key, old, new in pairs if new != old}


def _wrong_form(settings: Settings) -> Verdict | None:
    for key in SCHEDULES:
        if key not in settings:
            reason = f"It is about {key}, which this algorithm does not have."
            return Verdict(False, reason, "Start from the preset 'kl' or 'soft'.")
    wrong = [k for k in SCHEDULES if (settings[k], settings[f"{k}.clock"]) != ("decay", "steps")]
    if not wrong:
        return None
    papers = {k: v for k, v in describe(presets.kl()).items() if k.startswith(tuple(wrong))}
    reason = f"{' and '.join(wrong)} must be scale / (t + offset)^exponent, where t counts steps."
    return failed(reason, papers)


def assumption_4_1(settings: Settings) -> Verdict:
    """The critic is faster than the actor, and every schedule decays."""
    wrong = _wrong_form(settings)
    if wrong:
        return wrong
    ea, eb, el = (settings[f"{key}.exponent"] for key in SCHEDULES)
    alpha, beta, weight = (settings[f"{key}.scale"] for key in SCHEDULES)
    faults, changes = [], _nearest(settings, for_theorem_5=False)
    if not 0.5 < ea < eb <= 1:
        faults.append(
            "the exponents must satisfy 0.5 < critic's < actor's <= 1, but the critic's is "
            f"{ea:g} and the actor's {eb:g}"
        )
    if not (el > 0 and weight > 0):
        faults.append(f"lambda must be above 0 and decay, but is {weight:g} / t^{el:g}")
        changes |= {} if weight else {f"{LAMBDA}.scale": 0.025}
    if not alpha > beta > 0:
        faults.append(
            f"the critic's scale ({alpha:g}) must be above the actor's ({beta:g}), and that above 0"
        )
        lower = {f"{BETA}.scale": float(f"{0.99 * alpha:.3g}")}
        changes |= (
            lower if alpha else {f"{ALPHA}.scale": 1.01 * (beta or 1), f"{BETA}.scale": beta or 1}
        )
    bare = [f"{key}.offset" for key in SCHEDULES if not settings[f"{key}.offset"]]
    if bare:
        faults.append(f"{' and '.join(bare)} must be above 0")
        changes |= dict.fromkeys(bare, 1.0)
    if faults:
        text = "; ".join(faults)
        return failed(f"{text[0].upper()}{text[1:]}.", changes)
    return Verdict(
        True,
        f"The critic is faster than the actor (exponents 0.5 < {ea:g} < {eb:g} <= 1, scales "
        f"{alpha:g} > {beta:g}), and lambda decays (exponent {el:g}).",
    )


def assumption_4_2(settings: Settings) -> Verdict:
    """2 (1 - eb) < E, and el < (1 - eb) / 2."""
    wrong = _wrong_form(settings)
    if wrong:
        return wrong
    ea, eb, el = exponents_of(settings)
    needed, tracked, limit = 2 * (1 - eb), tracking_exponent(ea, eb), (1 - eb) / 2
    keeps_up, slow = needed < tracked, el < limit
    critic = (
        f"The critic {'keeps' if keeps_up else 'does not keep'} up: its tracking exponent "
        f"{float(tracked):g} is {'above' if keeps_up else 'not above'} "
        f"2 (1 - actor's exponent) = {float(needed):g}."
    )
    weight = (
        f"Lambda decays {'slowly enough' if slow else 'too fast'}: its exponent {float(el):g} is "
        f"{'below' if slow else 'not below'} (1 - actor's exponent) / 2 = {float(limit):g}."
    )
    if keeps_up and slow:
        return Verdict(True, f"{critic} {weight}")
    reasons = [text for text, fine in ((critic, keeps_up), (weight, slow)) if not fine]
    return failed(" ".join(reasons), _nearest(settings, for_theorem_5=True))
