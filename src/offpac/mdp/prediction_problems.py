"""Built-in problems that bring their own features, target policy and behavior."""

import numpy as np

from offpac.mdp.builder import from_rows
from offpac.mdp.features import Features, random_features
from offpac.mdp.model import Model, Prediction


def baird(*, discount: float = 0.99) -> Model:
    """Baird's (1995) counterexample, on which off-policy TD diverges though no step pays."""
    rows = [(s, 0, 1 / 6, following, 0.0, False) for s in range(7) for following in range(6)]
    rows += [(s, 1, 1.0, 6, 0.0, False) for s in range(7)]
    features = np.c_[2 * np.eye(7), np.ones(7)]
    features[6, 6:] = 1, 2
    weights = np.array([1, 1, 1, 1, 1, 1, 10, 1.0])
    task = Prediction(features, np.tile([0, 1.0], (7, 1)), np.tile([6 / 7, 1 / 7], (7, 1)), weights)
    return from_rows(7, ["dashed", "solid"], rows, discount=discount, prediction=task)


def collision(seed: int = 0, *, discount: float = 0.9) -> Model:
    """Predict a collision that the behavior often avoids (Ghiassian and Sutton 2021).

    Each state has 3 ones among 6 features, which `seed` draws.
    """
    rows = [(s, 0, 1.0, (s + 1) % 8, 1.0 * (s == 7), s == 7) for s in range(8)]
    rows += [(s, 1, 1.0, 0, 0.0, True) for s in range(8)]
    features = Features.of(random_features(np.arange(8), 6, 3, seed), "features").matrix.toarray()
    forward = np.tile([1.0, 0], (8, 1))
    task = Prediction(features, forward, np.r_[forward[:4], np.full((4, 2), 0.5)])
    start = np.repeat([0.25, 0], 4)
    return from_rows(
        8, ["forward", "retreat"], rows, discount=discount, start=start, prediction=task
    )


def boyan(*, discount: float = 1.0) -> Model:
    """Boyan's (1999) chain, whose values four hat features represent exactly."""
    rows = [(s, 0, 0.5, s + jump, -3.0, False) for s in range(11) for jump in (1, 2)]
    rows.append((11, 0, 1.0, 12, -2.0, True))
    features = np.maximum(1 - np.abs(np.arange(13)[:, None] / 4 - np.arange(4)), 0)
    return from_rows(13, 1, rows, discount=discount, start=0, prediction=Prediction(features))


def two_circle(*, discount: float = 0.6) -> Model:
    """Two loops, of which the discount favours the one that pays less (Zhang et al. 2019)."""
    following = {1: 2, 2: 3, 3: 7, 4: 5, 5: 6, 6: 7, 7: 8, 8: 9, 9: 10, 10: 0}
    pay = {3: 10.0, 4: 5.0}
    rows = [(0, 0, 1.0, 1, 0.0, False), (0, 1, 1.0, 4, 0.0, False)]
    rows += [(s, a, 1.0, n, pay.get(s, 0.0), False) for s, n in following.items() for a in (0, 1)]
    task = Prediction(np.eye(11), behavior=np.full((11, 2), 0.5))
    return from_rows(11, ["outer", "inner"], rows, discount=discount, start=0, prediction=task)
