import numpy as np
import pytest

import offpac
from offpac import Result
from offpac.arrays import softmax_policy
from offpac.errors import InputError, OffpacWarning

STEPS = [100, 250, 400]


def random_policies(mdp, *periods):
    logits = np.random.default_rng(0).normal(size=(2, 3, *periods, *mdp.mask.shape))
    return softmax_policy(logits, mdp.mask)


@pytest.mark.parametrize(
    ("source", "terms"),
    [
        ("gym:FrozenLake-v1", {}),
        ("gym:FrozenLake-v1", {"discount": 1}),
        ("access-control", {"average": True}),
        ("gym:FrozenLake-v1", {"horizon": 7, "final_values": range(16)}),
    ],
)
def test_scores_are_exact_under_each_criterion(source, terms):
    mdp = offpac.load_mdp(source, **terms)
    policies = random_policies(mdp, *([7] if mdp.horizon else []))
    exact = np.array([[offpac.evaluate(mdp, p).expected_return for p in run] for run in policies])
    policies[..., mdp.terminal, :] = np.nan
    best = offpac.solve(mdp)
    for given, tolerance in (policies.tolist(), 1e-12), (policies.astype(np.float32), 1e-6):
        series = Result.from_policies(mdp, STEPS, given).series
        assert series["expected_return"] == pytest.approx(exact, abs=tolerance)
        assert series["gap"] == pytest.approx(best.expected_return - exact, abs=tolerance)
    greedy = Result.from_policies(mdp, [0], [[best.choices.ravel()]])
    assert greedy.final_return == pytest.approx(best.expected_return)


def test_a_run_has_diverged_from_its_first_nan():
    policies = random_policies(offpac.load_mdp("chain:4"))
    policies[1, 1, 2] = np.nan
    with pytest.warns(OffpacWarning, match=r"1 of 2 runs.*policies\[1, 1\]"):
        result = Result.from_policies("chain:4", STEPS, policies)
    assert result.diverged == {1: 250} and np.isnan(result.policies[1]).all()
    assert np.isnan(result.series["gap"]).tolist() == [[False] * 3, [False, True, True]]


@pytest.mark.usefixtures("no_pdf")
def test_it_saves_loads_and_acts(tmp_path):
    actions = np.ones((2, 3, 4), int)
    actions[:, 0] = 0
    result = Result.from_policies("chain:4", np.array(STEPS, float), actions, name="theirs")
    result.save(tmp_path)
    (loaded,) = offpac.load_results(tmp_path)
    assert loaded.curves.equals(result.curves) and loaded.steps.tolist() == STEPS
    assert loaded.act(0) == 1 and loaded.act(0, mask=[1, 0]) == 0
    assert "theirs" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("steps", "change", "message"),
    [
        (STEPS, lambda p: p - 1, r"policies\[0, 0\]: probabilities must be at least 0.*logits"),
        (STEPS, lambda p: 2 * p, "sum to 2.*logits"),
        (STEPS, lambda p: 0 * p + 0.5, r"unavailable action.*but state.*as_played"),
        (STEPS, lambda p: p[0], r"\(seeds, 3, 44, 2\).*For one seed"),
        (STEPS, lambda p: p.argmax(-1) + 2, r"policies\[0, 0\]: an action is a position"),
        (STEPS, lambda p: [p[0], p[1, :2]], "rectangular"),
        (STEPS, lambda p: p[:0], "empty"),
        ([0, 1], lambda p: p, r"\(seeds, 2, 44, 2\)"),
        ([0, 9, 9], lambda p: p, r"steps\[2\] is 9, after 9"),
        ([0, 0.5, 9], lambda p: p, r"steps\[1\] must be a whole number"),
        (400, lambda p: p, "steps must list"),
    ],
)
def test_bad_input_is_named(steps, change, message):
    mdp = offpac.load_mdp("access-control")
    with pytest.raises(InputError, match=message):
        Result.from_policies(mdp, steps, change(random_policies(mdp)))


def test_actions_that_could_be_one_seeds_tables_are_refused():
    with pytest.raises(InputError, match="could be each state's action"):
        Result.from_policies("chain:2", [0, 1], [np.eye(2, dtype=int)] * 2)
