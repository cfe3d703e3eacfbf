"""`fit` on single decisions and short episodes: false verdicts, a clinic, and EconML's policy tree.

Give a number of logs for each kind, 400 by default, and then any of `null`, `clinic` and `econml`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import offpac

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from short_logs import NOTHING_TO_GAIN, best_treatment, clinic, clinic_gain, treating

# What each action adds to the reward, given ten readings.
EFFECTS = {
    "a threshold": lambda x: [np.where(x[:, 1] > 0.3, 0.5, -0.4)],
    "a slope": lambda x: [0.4 * x[:, 1] + 0.1],
    "a corner": lambda x: [np.where((x[:, 1] > 0) & (x[:, 3] < 0.5), 0.6, -0.4)],
    "a diagonal": lambda x: [0.3 * (x[:, 1] + x[:, 3])],
    "the same for all": lambda x: [np.full(len(x), 0.15)],
    "three actions": lambda x: [0.5 * (x[:, 1] > 0) - 0.2, 0.6 * (x[:, 3] > 0.5) - 0.2],
}


def null(logs):
    for name, make in NOTHING_TO_GAIN.items():
        made = (make(np.random.default_rng([seed, 1])) for seed in range(logs))
        better = sum(offpac.fit(log, **options).verdict == "better" for log, options in made)
        print(f"{name.replace('_', ' ')}: better in {better} of {logs}", flush=True)


def clinics(logs):
    best, found = clinic_gain(best_treatment), []
    for seed in range(logs):
        log, options = clinic(np.random.default_rng([seed, 1]))
        fit = offpac.fit(log, **options)
        true = clinic_gain(treating(fit))
        found.append((true / best, fit.verdict == "better", fit.gain.low <= true <= fit.gain.high))
    share, seen, covered = np.mean(found, 0)
    print(f"clinic: {share:.3f} of the possible gain, seen in {seen:.0%}, covered in {covered:.0%}")


def draw(rng, effect, size):
    """Readings, each action's effect and chance, and a log in which the sick are treated more."""
    x = rng.normal(size=(size, 10))
    effects = np.column_stack([np.zeros(size), *effect(x)])
    chances = np.ones(effects.shape)
    chances[:, 1] = np.exp(0.8 * x[:, 0] + 0.4 * x[:, 2])
    chances /= chances.sum(1, keepdims=True)
    action = (chances.cumsum(1) < rng.random((size, 1))).sum(1)
    reward = rng.normal(effects[np.arange(size), action] - x[:, 0] - expit(2 * x[:, 2]))
    return x, effects, chances, action, reward


def peers():
    """EconML's tree at each depth that could suit these rules, with quick models that fit them."""
    from econml.policy import DRPolicyTree
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    for depth in (1, 2, 3):
        for honest in (False, True):
            models = {
                "model_propensity": LogisticRegression(),
                "model_regression": make_pipeline(PolynomialFeatures(2), RidgeCV([1, 100, 1e4])),
            }
            shape = {"max_depth": depth, "honest": honest, "min_samples_leaf": 30}
            name = f"depth {depth}{', honest' * honest}"
            yield name, DRPolicyTree(**shape, **models, cv=5, min_propensity=0.02, random_state=0)


def against_econml(logs, rows=5000):
    names = [f"x{i}" for i in range(10)]
    for kind, effect in EFFECTS.items():
        fresh, effects, chances, *_ = draw(np.random.default_rng(0), effect, 50_000)
        today, found = (effects * chances).sum(1).mean(), []
        for seed in range(logs):
            x, _, _, action, reward = draw(np.random.default_rng([seed, 1]), effect, rows)
            log = pd.DataFrame(x, columns=names).assign(action=action, reward=reward)
            began = time.process_time()
            fit = offpac.fit(log, columns={"state": names})
            seconds = time.process_time() - began
            case = fit.advice.case_of(dict(zip(names, fresh.T, strict=True)), len(fresh))
            keeps = np.array([each.keeps for each in fit.advice.cases])[case, None]
            ours = np.where(keeps, chances, fit.policy[case])
            found.append(("offpac", (ours * effects).sum(1).mean(), seconds))
            for name, tree in peers():
                began = time.process_time()
                tree.fit(reward, action, X=x)
                seconds, choice = time.process_time() - began, tree.predict(fresh)
                found.append((name, effects[np.arange(len(fresh)), choice].mean(), seconds))
        table = pd.DataFrame(found, columns=["name", "worth", "seconds"])
        table["worth"] = (table.worth - today) / (effects.max(1).mean() - today)
        means = table.groupby("name").mean()
        shown = "offpac", means.drop("offpac").worth.idxmax()
        figures = (f"{n} {means.worth[n]:.3f} in {means.seconds[n]:.2f} s" for n in shown)
        print(f"{kind}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    parts = {"null": null, "clinic": clinics, "econml": lambda n: against_econml(min(n, 10))}
    for part in sys.argv[2:] or parts:
        parts[part](count)
