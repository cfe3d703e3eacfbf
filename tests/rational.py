"""Awkward models, and their exact solutions in fractions, by trying every policy.

As a script, it checks 1,000 models under each criterion.
"""

import itertools
import warnings
from fractions import Fraction

import numpy as np
import pytest

import offpac
from offpac.mdp.builder import from_rows


def awkward_model(seed, criterion):
    """A few states, with tiny probabilities, huge or cancelling rewards, and some long rows."""
    rng = np.random.default_rng([seed, len(criterion)])
    size, width = int(rng.integers(2, 6)), int(rng.integers(1, 4))
    width = min(width, 2) if size > 4 else width
    tiny = [[1e-3, 1e-6, 1e-9], 2.0 ** -np.arange(20, 60, 9), [1e-17, 1e-40, 1e-160]][seed % 3]
    ending = rng.choice([0, 0.1] if criterion != "total" else [0.2, 0.4])
    shared = rng.choice([0, 0, 0, 1e6]) * (criterion != "total")
    draws = [
        lambda: float(rng.integers(-2, 3)),
        lambda: rng.normal() * 10.0 ** rng.integers(-6, 13),
        lambda: rng.choice([0, 0, 0, 1, -1, 1e12, -1e12, 2.0**-9]),
        lambda: rng.random(),
    ]
    draw, rows = draws[rng.integers(4)], []
    for state, action in itertools.product(range(size), range(width)):
        if action and rng.random() < 0.15:
            continue
        count = int(rng.choice([1, 1, 2, 2, 2, 3, 3, 4]))
        weights = np.where(rng.random(count) < 0.4, rng.choice(tiny, count), rng.random(count))
        reward, copies = draw(), 1 if rng.random() < 0.97 else int(rng.choice([40, 1000]))
        for p in weights / weights.sum():
            following = state if rng.random() < 0.2 else rng.integers(size)
            paid, ends = reward if rng.random() < 0.7 else draw(), rng.random() < ending
            paid = -abs(paid) if criterion == "total" and not ends and seed % 4 else paid
            rows += [(state, action, p / copies, following, shared + paid, ends)] * copies
    mdp = from_rows(size, width, rows, discount=1, start=0)
    near_one = rng.choice([0, 0.5, 0.99, 1 - 1e-6, 1 - 1e-9, 1 - 1e-13, 1 - 2.0**-53])
    terms = {
        "discounted": {"discount": near_one},
        "total": {},
        "average": {"average": True},
        "horizon": {
            "horizon": int(rng.integers(1, 9)),
            "discount": rng.choice([1, 0.9]),
            "final_values": [draw() for _ in range(size)],
        },
    }
    return offpac.load_mdp(mdp, **terms[criterion])


def awkward_policy(mdp, seed):
    policy = mdp.mask * np.random.default_rng(seed).choice([1, 1, 1e-12, 0], mdp.mask.shape)
    policy[:, 0] += policy.sum(1) == 0
    return policy / policy.sum(1, keepdims=True)


def fractions_of(mdp, going=None):
    """P (S, A, S) of the outcomes that go on, and r (S, A), with each row scaled to sum to 1."""
    going = ~mdp.terminated if going is None else going
    P, r = (
        np.full((*mdp.mask.shape, mdp.n_states), Fraction(0)),
        np.full(mdp.mask.shape, Fraction(0)),
    )
    for state, action in np.argwhere(mdp.mask):
        pair = state * mdp.n_actions + action
        columns = mdp.probability, mdp.next_state, mdp.reward, going
        table = np.column_stack([c[mdp.offsets[pair] : mdp.offsets[pair + 1]] for c in columns])
        table, counts = np.unique(table, axis=0, return_counts=True)
        chances = [Fraction(p) * int(n) for p, n in zip(table[:, 0], counts, strict=True)]
        for chance, (_, following, paid, goes) in zip(chances, table, strict=True):
            r[state, action] += chance / sum(chances) * Fraction(paid)
            P[state, action, int(following)] += chance / sum(chances) * int(goes)
    return P, r


def solved(matrix, side):
    rows = np.column_stack([matrix, side]) * Fraction(1)
    for k in range(len(rows)):
        pivot = next(i for i in range(k, len(rows)) if rows[i, k])
        rows[[k, pivot]] = rows[[pivot, k]]
        later = k + 1 + np.flatnonzero(rows[k, k + 1 :])
        rows[k, later] /= rows[k, k]
        for i in set(np.flatnonzero(rows[:, k])) - {k}:
            rows[i, later] -= rows[i, k] * rows[k, later]
    return rows[:, -1]


def _settling(chain):
    """Which states each leads to, and which are recurrent."""
    size = len(chain)
    leads = np.linalg.matrix_power(np.eye(size) + (chain > 0), size) > 0
    whole = chain.sum(1) == 1
    return leads, np.array(
        [leads[leads[s], s].all() and whole[leads[s]].all() for s in range(size)]
    )


def gains(chain, paid):
    (leads, recurrent), eye = _settling(chain), np.eye(len(chain), dtype=object)
    means = np.full(len(chain), Fraction(0))
    for members in {tuple(np.flatnonzero(leads[s])) for s in np.flatnonzero(recurrent)}:
        balance = (eye - chain)[np.ix_(members, members)].T
        balance[0] = 1
        means[list(members)] = solved(balance, eye[0, : len(members)]) @ paid[list(members)]
    return solved(eye - chain * ~recurrent[:, None], means)


def totals(chain, paid):
    """-inf where a loop that pays is in reach, or inf if it pays on average."""
    leads, recurrent = _settling(chain)
    values = solved(
        np.eye(len(chain), dtype=object) - chain * ~recurrent[:, None], paid * ~recurrent
    )
    values[(leads & recurrent & (paid != 0)).any(1)] = -np.inf
    if (recurrent & (paid > 0)).any():
        values[recurrent & (gains(chain, paid) > 0)] = np.inf
    return values


def exact_values(mdp, policy=None):
    """A policy's values or gains, or the optimal ones. With a horizon, those of every period."""
    discount, states = Fraction(mdp.discount), np.arange(mdp.n_states)
    if policy is not None:
        policy = np.frompyfunc(Fraction, 1, 1)(policy)
        policy = policy / np.maximum(policy.sum(-1, keepdims=True), Fraction(1, 2))
    if mdp.horizon:
        P, r = fractions_of(mdp, ~mdp.terminated | mdp.terminal[mdp.next_state])
        final = np.zeros(mdp.n_states) if mdp.final_values is None else mdp.final_values
        values = [np.array([Fraction(x) for x in final])]
        for _ in range(mdp.horizon):
            q = r + discount * P @ values[0]
            best = np.where(mdp.mask, q, -np.inf).max(1) if policy is None else (policy * q).sum(1)
            values.insert(0, np.where(mdp.mask.any(1), best, discount * values[0]))
        return np.array(values)

    def of(chain, paid):
        return gains(chain, paid) if mdp.average else totals(discount * chain, paid)

    P, r = fractions_of(mdp)
    if policy is not None:
        return of((policy[..., None] * P).sum(1), (policy * r).sum(1))
    choices = itertools.product(*(np.flatnonzero(row).tolist() or [0] for row in mdp.mask))
    return np.max([of(P[states, choice], r[states, choice]) for choice in choices], axis=0)


def error_of(values, exact):
    """The largest error of the finite values. The others must be the same."""
    finite = np.vectorize(lambda x: isinstance(x, Fraction | int))(exact)
    assert (np.isfinite(values) == finite).all()
    errors = [abs(Fraction(v) - x) for v, x in zip(values[finite], exact[finite], strict=True)]
    return max(errors, default=0)


def _is_finite(exact):
    """Whether the start has a return, no loop gains, and no value passes the range of floats."""
    return exact.flat[0] != -np.inf and all(abs(x) < 1e308 for x in exact.flat if x != -np.inf)


def check_bounds(seed, criterion):
    """Hold `solve` and `evaluate` to their bounds. Returns whether the model has an optimum."""
    mdp = awkward_model(seed, criterion)
    policy, optimum = awkward_policy(mdp, seed), exact_values(mdp)
    if _is_finite(exact := exact_values(mdp, policy)):
        found = offpac.evaluate(mdp, policy)
        assert error_of(found.values, exact) <= found.error_bound, seed
    if _is_finite(optimum):
        best = offpac.solve(mdp)
        assert error_of(best.values, optimum) <= best.error_bound, seed
        if not mdp.horizon:
            assert error_of(best.values, exact_values(mdp, best.policy)) <= best.error_bound, seed
    elif ((mdp.expected_reward == 0) == (fractions_of(mdp)[1] == 0)).all():  # or one is a fair bet
        with pytest.raises(offpac.InputError, match=r"not finite|pass 1e308"):
            offpac.solve(mdp)
    return _is_finite(optimum)


if __name__ == "__main__":
    for name in ("discounted", "total", "average", "horizon"):
        with warnings.catch_warnings(record=True, action="always") as warned:
            count = sum(check_bounds(seed, name) for seed in range(1000))
        print(f"{name}: {count} have an optimum, no bound is broken, {len(warned)} warnings")
