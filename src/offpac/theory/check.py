"""`check`: whether the paper's theorems apply to an algorithm on an MDP, and what follows."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.setting import Setting
from offpac.errors import as_number
from offpac.exact.graphs import live_pairs
from offpac.exact.linear import chains_of
from offpac.mdp.criterion import DISCOUNTED
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP
from offpac.theory.assumptions import (
    floor_of,
    number_in_paper,
    shares_rows,
    verdicts,
    why_not_covered,
)
from offpac.theory.coverage import least_occupancy, typical_occupancy
from offpac.theory.ergodicity import ergodicity
from offpac.theory.guarantees import exponents
from offpac.theory.mixing import mixing_bound
from offpac.theory.verdict import Verdict

_TINY = 1e-290  # a smaller share may have lost digits to underflow
_WORDS = {True: "holds", False: "FAILS", None: "unknown"}


@dataclass(frozen=True, repr=False, kw_only=True)
class Check:
    """What the paper's theorems say of an algorithm on a model, as `check` returns it.

    Print it for an account in words. A number is None where it does not follow, or where
    `left_out` says why it is missing. The formulas are derived from the paper's prose and proofs.

    Attributes
    ----------
    covered : bool
        Whether the theorems are about this algorithm and discount, assumptions aside.
    scope : str
        The same in words, with any caveats.
    assumptions : dict of Verdict
        By number, "4.1" to "4.4". Each has `holds`, `reason`, `fix` and `overrides`.
    critic_exponent : float or None
        The critic's mean squared error is O(t^-e) for every e below it.
    actor_exponent : float or None
        The exponent of the gap in Theorem 5, or that of the soft gradient in Theorem 7.
    failure_exponent : float or None
        Theorem 5's bound fails with a chance of O(t^-failure_exponent).
    min_occupancy, typical_occupancy : float or None
        The least share of the steps that any pair gets: over all theta, and at theta = 0.
    contraction_margin : float or None
        1 - k0 = (1 - gamma) min_occupancy, where k0 is Lemma 3's factor in the sup norm.
    contraction_norm : float or None
        The critic's mean operator contracts in l_p for every p above it.
    mixing_steps : int or None
        k, in the bound 2 (1 - delta)^floor(n / k) on the l_1 distance to d_mu after n steps.
    mixing_delta : float or None
        delta, in that bound.
    left_out : tuple of str
        What was not computed, and why.

    Examples
    --------
    >>> import offpac
    >>> offpac.check("chain:3").critic_exponent
    0.5
    """

    covered: bool
    scope: str
    assumptions: dict[str, Verdict]
    critic_exponent: float | None
    actor_exponent: float | None
    failure_exponent: float | None
    min_occupancy: float | None = None
    typical_occupancy: float | None = None
    contraction_margin: float | None = None  # 1 - k0, since k0 itself often rounds to 1
    contraction_norm: float | None = None
    mixing_steps: int | None = None
    mixing_delta: float | None = None
    left_out: tuple[str, ...] = ()

    def contraction_factor(self, p: float = math.inf) -> float | None:
        """The factor by which the critic's mean operator contracts, derived from Lemma 3.

            factor = 2^(1/p) k0^(1 - 1/p)

        Parameters
        ----------
        p : float
            The l_p norm to measure in, at least 1. By default the sup norm.

        Returns
        -------
        float or None
            It is a contraction only below 1. None if `contraction_margin` is.
        """
        share = 1 / as_number("p", p, 1, finite=False)
        margin = self.contraction_margin
        return None if margin is None else float(2**share * (1 - margin) ** (1 - share))

    def __repr__(self) -> str:
        def item(text: str) -> str:
            return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="      ")

        lines = [textwrap.fill(self.scope, 100), "", "Assumptions"]
        for key, verdict in self.assumptions.items():
            lines.append(item(f"{key} {_WORDS[verdict.holds]}. {verdict.reason}"))
            lines += [item(f"    Fix: {verdict.fix}")] if verdict.fix else []
        lines += ["", "What follows", *map(item, self._consequences())]
        lines += ["", "Left out", *map(item, self.left_out)] if self.left_out else []
        return "\n".join(lines)

    def _consequences(self) -> Iterator[str]:
        yield from self._rates()
        for name, share in (
            ("at worst", self.min_occupancy),
            ("at theta = 0", self.typical_occupancy),
        ):
            if share is not None:
                yield f"Least occupancy {name}: some state and action get {share:.4g} of the steps."
        if self.contraction_margin:
            yield (
                f"Contraction (Lemma 3): by 1 - {self.contraction_margin:.4g} in the sup norm, and "
                f"by a factor below 1 in l_p for p > {self.contraction_norm:.4g}."
            )
        if self.mixing_steps:
            yield (
                f"Mixing (Lemma 1): after n steps the chain is within 2 (1 - "
                f"{self.mixing_delta:.4g})^floor(n / {self.mixing_steps}) of d_mu in l_1."
            )

    def _rates(self) -> Iterator[str]:
        if self.critic_exponent is None:
            yield "No rate is guaranteed, for the critic or for the actor."
            return
        yield (
            "Critic (Propositions 4 and 6): its mean squared error is O(t^-e) for every "
            f"e < {self.critic_exponent:g}."
        )
        when = "at a step k drawn from the second half of t steps"
        if self.actor_exponent is None:
            yield "Actor: no rate is guaranteed."
        elif self.failure_exponent is None:
            yield (
                f"Actor (Theorem 7): {when}, the soft gradient's squared norm is at most k^-e, but "
                f"for a chance of O(t^-({self.actor_exponent:g} - e))."
            )
        else:
            yield (
                f"Actor (Theorem 5): {when}, the gap is O(k^-{self.actor_exponent:g}), but for a "
                f"chance of O(t^-{self.failure_exponent:g})."
            )
        yield "These are orders. Their constants are unknown, and the offset must be large enough."


def check(mdp: MDPSource, algorithm: presets.AnyAlgorithm | str = "kl") -> Check:
    """Tell whether the paper's theorems apply to an algorithm on a model, and what they promise.

    It tests Assumptions 4.1 to 4.4, and runs nothing. A failed assumption never blocks `train`.

    Parameters
    ----------
    mdp : MDP, str or path
        The model, or any source that `load_mdp` reads, such as "chain:3".
    algorithm : Algorithm, Agent or str
        The theorems are about "kl" and "soft", the paper's Algorithms 1 and 2.

    Returns
    -------
    Check
        A verdict on each assumption, with a fix if it fails, and the rates that follow.

    Examples
    --------
    >>> import offpac
    >>> offpac.check("chain:3", "kl").assumptions["4.2"].holds
    True
    >>> hasty = offpac.algorithm("kl", {"regularizer.weight.exponent": 0.5})
    >>> offpac.check("chain:3", hasty).assumptions["4.2"].holds
    False
    """
    model = as_mdp(mdp)
    setting = Setting.of(model)
    prepared = presets.algorithm(algorithm).prepared(setting)
    if not isinstance(prepared, Algorithm):
        kind = "is an agent" if isinstance(prepared, Agent) else "has networks"
        return Check(
            covered=False,
            scope=f"The paper's theorems do not cover {prepared.name!r} on {model.name}. It "
            f"{kind}, and they are about actor-critics of parts. Only the model is checked.",
            assumptions={"4.4": ergodicity(model).verdict},
            critic_exponent=None,
            actor_exponent=None,
            failure_exponent=None,
        )
    found, outside = verdicts(prepared, model), why_not_covered(prepared, setting)
    rates = exponents(prepared, setting, found)
    return Check(
        covered=outside is None,
        scope=_scope(prepared, model, outside),
        assumptions=found,
        critic_exponent=rates.critic,
        actor_exponent=rates.actor,
        failure_exponent=rates.failure,
        **_constants(prepared, model),
    )


def _scope(algorithm: Algorithm, mdp: MDP, outside: str | None) -> str:
    subject = f"{algorithm.name!r} on {mdp.name}"
    if outside:
        return f"The paper's theorems do not cover {subject}. {outside}"
    number = number_in_paper(algorithm)
    text = f"{subject} is the paper's Algorithm {number}"
    text += "." if number == 1 else ", which does not need Assumption 4.2."
    if mdp.terminated.any():
        text += " The proofs are for continuing MDPs. This one is episodic, and the authors only"
        text += " expect their results to carry over."
    mean = np.repeat(mdp.expected_reward.ravel(), np.diff(mdp.offsets))
    noisy = mdp.reward_sd is not None and mdp.reward_sd.any()
    if noisy or np.abs(mdp.reward - mean).max() > 1e-9 * mdp.reward_bound:
        text += (
            f" The proofs take the {mdp._sense.reward} as fixed by the state and action, and here "
            "it is not."
        )
    return text


def _constants(algorithm: Algorithm, mdp: MDP) -> dict[str, Any]:
    """What depends on the behavior and the model alone."""
    floor = floor_of(algorithm, mdp)
    if floor is None:
        return {"left_out": ("Occupancy, contraction and mixing: they need a known behavior.",)}
    if not ergodicity(mdp).connected:
        return {"min_occupancy": 0.0}
    too_large, left_out = f"{mdp.n_states:,} states would take too long.", []
    typical = typical_occupancy(mdp, floor) if chains_of(mdp).direct else None
    if floor.epsilon == 0 or ((floor.base == 0) & live_pairs(mdp)).any():
        return {"min_occupancy": 0.0, "typical_occupancy": typical if floor.epsilon == 0 else 0.0}
    least = typical if typical is None or typical < _TINY else least_occupancy(mdp, floor)
    found: dict[str, Any] = {"min_occupancy": least, "typical_occupancy": typical}
    if least is None or typical is None:
        which = "Occupancy" if typical is None else "The worst occupancy"
        left_out.append(f"{which} and the contraction factor: {too_large}")
    elif least < _TINY:
        found |= {"min_occupancy": 0.0, "typical_occupancy": typical if typical >= _TINY else 0.0}
        left_out.append(
            f"The contraction factor. An occupancy shown as 0 lies between 0 and {_TINY}."
        )
    elif mdp.criterion is DISCOUNTED:
        margin = (1 - mdp.discount) * least
        norm = 1 + math.log(2) / -math.log1p(-margin) if margin < 1 else 1.0
        found |= {"contraction_margin": margin, "contraction_norm": norm}
    if shares_rows(algorithm):
        left_out.append("The sharing of rows, so the worst occupancy is only a lower bound.")
    if ergodicity(mdp).verdict.holds:
        mixing = mixing_bound(mdp, floor)
        if mixing:
            found["mixing_steps"], found["mixing_delta"] = mixing
        else:
            left_out.append(f"The mixing bound: it is too weak to represent, or {too_large}")
    return found | {"left_out": tuple(left_out)}
