"""Rules made from tables: that they are exact, and that what is said of them is true."""

import itertools

import numpy as np
import pandas as pd
import pytest

from offpac.mdp.labels import joined_label
from offpac.mdp.rules import Case, Condition, Rule
from offpac.rules.from_table import rule_of_table
from offpac.rules.outline import outline
from offpac.rules.wording import case_advice, conditions_text, percent, rule_text

ACTIONS = "keep", "replace"
UNSEEN = " For a gap that the log never had, keep today's practice."
MILES = ["under 50000", "50000 to <100000", "100000 to <150000", "150000 or more"]


def rule_for(states, columns, replace, **options):
    """`replace` has that action's probability in each state, and the log's is a half."""
    policy = np.column_stack([1 - np.array(replace, float), replace])
    logged, rows = np.full(policy.shape, 0.5), np.full(len(states), 10)
    return rule_of_table(states, columns, ACTIONS, policy, logged, rows, **options)


def random_table(seed):
    """A policy on most of a grid of steps, ranges, words and whole numbers, with some gaps."""
    rng = np.random.default_rng(seed)
    grid = itertools.product(range(3), range(5), ["a", "b, c", "d", ""], ["0", "1", "2", "7", ""])
    cells = pd.DataFrame(grid, columns=["stage", "bin", "make", "queue"])
    score = sum(rng.normal(size=5)[pd.factorize(cells[name])[0]] for name in cells)
    replace = np.array([0, 0.5, 0.5, 0.8, 1])[np.digitize(score, np.sort(rng.normal(size=4)))]
    seen = rng.random(len(cells)) < 0.8
    states = [
        joined_label([str(stage + 1), [*MILES, ""][index], make, queue])
        for stage, index, make, queue in cells[seen].to_numpy()
    ]
    rule = rule_for(
        states, ["miles", "make", "queue"], replace[seen], staged=True, binned=["miles"]
    )
    columns = {
        "miles": np.array([-3, 50000, 149999.5, 1e9, np.nan])[cells["bin"]],
        "make": pd.Categorical(cells["make"]),
        "queue": pd.Categorical(cells["queue"]),
    }
    return rule, columns, cells["stage"].to_numpy(), np.where(seen, replace, np.nan)


@pytest.mark.parametrize("seed", range(10))
def test_a_tables_rule_is_its_policy_and_covers_no_other_state(seed):
    rule, columns, stage, replace = random_table(seed)
    found = rule.case_of(columns, len(stage), stage)
    shares = np.array([*(case.shares[1] for case in rule.cases), np.nan])
    np.testing.assert_array_equal(shares[found], replace)
    for index, case in enumerate(rule.cases):
        holds = [test.holds(columns[test.column]) for test in case.conditions]
        np.testing.assert_array_equal(np.all([*holds, stage == case.stage], 0), found == index)
        assert case.rows == 10 * (found == index).sum()
        assert case.keeps == (case.shares[1] == 0.5)
    assert len(rule.cases) < np.isfinite(replace).sum()


@pytest.mark.parametrize("seed", range(10))
def test_an_outline_is_true_in_every_state_and_owns_up_to_what_it_leaves_out(seed):
    rule, columns, stage, replace = random_table(seed)
    regions, _, untold = outline(rule)
    cells = [rule.stage_axis.cell_of(stage), *(a.cell_of(columns[n]) for n, a in rule.axes.items())]
    seen, told = np.isfinite(replace), np.zeros(len(stage), bool)
    for region in regions:
        inside = seen & np.all([own[c] for own, c in zip(region.cells, cells, strict=True)], 0)
        assert inside.any()
        assert (np.sign(replace[inside] - 0.5) == 2 * region.action - 1).all()
        told |= inside
    missed = seen & ~told & (replace != 0.5)
    assert untold[rule.case_of(columns, len(stage), stage)[missed]].all()
    assert ("it is all in policy.csv" in rule_text(rule)) == untold.any()
    assert rule_text(rule).count(". ") < 15


@pytest.mark.parametrize(
    ("replace", "text"),
    [
        (
            [0.5, 0.5, 0.5, 1],
            "Where mileage is 150,000 or more, choose 'replace'. Otherwise, keep today's practice.",
        ),
        (
            [0, 1, 0, 0],
            "Where mileage is from 50,000 to under 100,000, choose 'replace'. Otherwise, choose "
            "'keep'.",
        ),
        (
            [0.001, 0.5, 0.5, 0.5],
            "Where mileage is under 50,000, choose 'keep' over 99% of the time and 'replace' under "
            "1%. Otherwise, keep today's practice.",
        ),
        (
            [0.5, 0.5, 0.6, 0.9],
            "Where mileage is 100,000 or more, choose 'replace' more often than today: 60% to 90% "
            "of the time, as policy.csv has it for each state. Otherwise, keep today's practice.",
        ),
        ([1, 1, 1, 1], "Choose 'replace' in every state."),
    ],
)
def test_ranges_and_mixes_in_words(replace, text):
    assert rule_text(rule_for(MILES, ["mileage"], replace, binned=["mileage"])) == text + UNSEEN


def test_steps_whole_numbers_and_words():
    grid = list(itertools.product(range(1, 6), range(9), "AB"))
    states = [joined_label([str(t), joined_label([str(queue), make])]) for t, queue, make in grid]
    replace = [1 if t <= 3 and queue >= 4 and make == "B" else 0.5 for t, queue, make in grid]
    assert rule_text(rule_for(states, ["queue", "make"], replace, staged=True)) == (
        "At steps 1 to 3, where queue is 4 or more, and make is 'B', choose 'replace'. Otherwise, "
        "keep today's practice. For a gap or a label that the log never had, keep today's practice."
    )


def test_a_sentence_that_reaches_past_the_log_says_so():
    rule = rule_for(["0 to <5", "5 to <10"], ["age"], [0, 1], binned=["age"])
    assert rule_text(rule).endswith("In a state that the log never saw, keep today's practice.")


def test_a_rule_with_no_columns_is_for_everyone():
    assert rule_text(rule_for(["all"], [], [1])) == "Choose 'replace' for everyone."
    assert rule_text(rule_for(["all"], [], [0.5])) == "Keep today's practice for everyone."


def test_a_column_called_period_is_no_stage():
    rule = rule_for(["(1, a)", "(2, a)"], ["period", "make"], [1, 0.5])
    assert rule_text(rule).startswith("Where period is 1, choose 'replace'.")


def test_a_tree_needs_no_word_on_unseen_states_and_loses_idle_conditions():
    young, old = Condition("age", high=40.5, gaps=True), Condition("age", low=40.5)
    web, rest = (
        Condition("via", among=("web",), others=other, gaps=other) for other in (False, True)
    )
    leaves = [((young, web), (0, 1), 9), ((young, rest), (1, 0), 5), ((old,), (0, 1), 9)]
    rule = Rule(ACTIONS, tuple(Case(tests, shares, rows=rows) for tests, shares, rows in leaves))
    assert rule_text(rule) == (
        "Where age is under 40.5 (or blank) and via is anything but 'web' (or blank), choose "
        "'keep'. Otherwise, choose 'replace'."
    )


def test_one_case_in_words():
    tests = Condition("x", low=0.1), Condition("x", high=2e4), Condition("n", among=("1", "5", "9"))
    assert conditions_text(tests) == "x is from 0.1 to under 20,000 and n is 1, 5 or 9"
    assert conditions_text(()) == ""
    rule = Rule(("(red, 2)", "a\x1b[2J"), ())
    assert case_advice(rule, Case((), (1, 0))) == "choose 'red' with '2'"
    assert case_advice(rule, Case((), (0, 1))) == r"choose 'a\x1b[2J'"
    assert list(map(percent, (0, 1e-4, 0.5, 0.9999, 1))) == [
        "0%",
        "under 1%",
        "50%",
        "over 99%",
        "100%",
    ]


def test_a_policy_with_no_log_says_nothing_of_one():
    rule = rule_of_table(range(6), ["stock"], ["wait", "order"], np.eye(2)[[1, 1, 0, 0, 0, 0]])
    assert "log" not in rule_text(rule)
    assert rule_text(rule) == "Where stock is 1 or less, choose 'order'. Otherwise, choose 'wait'."
