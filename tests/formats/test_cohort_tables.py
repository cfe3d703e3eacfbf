"""Tables with no action, and cells marked C."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import offpac
from offpac import InputError

MATRIX = "state,A,B,C,cost\nA,C,0.2,0.1,10\nB,,C,0.4,30\nC,,,C,0\n"
LONG = "from,to,prob,cost\nA,A,C,10\nA,B,0.2,10\nA,C,0.1,10\nB,B, c,30\nB,C,0.4,30\nC,C,C,0\n"
VALUES = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.7, 0.2], [0, 0.6]]), [-10, -30])


@pytest.fixture
def load(tmp_path):
    def loaded(text, **options):
        (tmp_path / "m.csv").write_text(text)
        return offpac.load_mdp(tmp_path / "m.csv", **{"discount": 0.9} | options)

    return loaded


def assert_is_the_cohort(mdp):
    assert (mdp.states, mdp.n_actions) == (("A", "B", "C"), 1)
    assert offpac.solve(mdp).values == pytest.approx([*VALUES, 0])


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        LONG,
        MATRIX + "Total,0.7,0.8,1.5,40\n",
        *(MATRIX.replace("state", corner) for corner in ("", "From", "from \\ to")),
        MATRIX.replace(",", ";").replace(".", ","),
        "state,A,B,C,cost,note\nA,0.7,0.2,0.1,10,well\nB,0,0.6,0.4,30,ill\nC,0,0,1,0,C\n",
        "state,A,B,C,cost\nA,0.7,0.2,C,10\nB,0,0.6,C,30\n",
    ],
)
def test_a_table_without_actions_has_one(load, text):
    assert_is_the_cohort(load(text))


@pytest.mark.parametrize("text", [MATRIX, LONG, MATRIX.replace("state", "")])
def test_every_kind_of_table_holds_a_cohort(tmp_path, text):
    frame = pd.read_csv(io.StringIO(text), index_col=0)
    frame.to_parquet(tmp_path / "m.parquet")
    frame.to_excel(tmp_path / "m.xlsx")
    for source in (frame, tmp_path / "m.parquet", tmp_path / "m.xlsx"):
        assert_is_the_cohort(offpac.load_mdp(source, discount=0.9))


def test_each_action_has_its_own_rest(load, tmp_path):
    head = "state,action,next_state,probability,cost\n"
    rows = "A,x,A,{},1\nA,x,C,0.25,1\nA,y,A,0.5,2\nA,y,C,{},2\nC,x,C,1,3\nC,y,C,1,3\n"
    plain = load(head + rows.format(0.75, 0.5))
    assert load(head + rows.format("C", "C")) == plain
    wide = "state,action,A,C,cost\nA,x,C,0.25,1\nA,y,0.5,C,2\nC,x,,C,3\nC,y,,1,3\n"
    assert load(wide) == plain
    book = openpyxl.Workbook()
    for title, cells in {
        "x": [["", "A", "C"], ["A", "C", 0.25], ["C", 0, "C"]],
        "y": [["", "A", "C"], ["A", 0.5, "C"], ["C", None, 1]],
        "costs": [["state", "x", "y"], ["A", 1, 2], ["C", 3, 3]],
    }.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    assert offpac.load_mdp(tmp_path / "m.xlsx", discount=0.9) == plain


def test_a_rest_of_rounding_is_no_transition(load):
    mdp = load("state,a,b,d,e,reward\na,0.7,0.2,0.1,C,1\nb,,1,,,1\nd,,,1,,1\ne,,,,1,1\n")
    assert len(mdp.probability) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX.replace("0.4", "C"), "line 3: 2 of this state's chances are marked C"),
        (LONG.replace("0.4", "C"), "line 6: 2 of this state's chances are marked C"),
        (MATRIX.replace("0.2", "0.95"), "line 2: C is the rest of 1.* 1.05"),
        (LONG.replace("0.4", "1.01"), "line 5: C is the rest of 1.* 1.01"),
        (MATRIX.replace("0.2", "-0.2"), "line 2.*between 0 and 1"),
        ("state,drug,a,b,cost\na,old,0.5,C,1\na,new,1,0,2\n", "'a' has more than one.*action=NAME"),
        ("state,drug,to,prob,cost\na,x,a,1,1\na,y,b,1,2\n", "no column 'action'.*action=drug"),
        ("state,drug,to,prob,cost\na,x,a,C,1\na,y,b,1,2\n", "no column 'action'.*action=drug"),
        ("state,a,b,qaly\na,C,0.2,0.5\nb,,1,0\n", "--column reward=qaly"),
        ("state,a,b\na,C,0.2\nb,,1\n", "1 for each living state"),
        (MATRIX.replace("\nB", "\nSick"), "'Sick' have no column.*'B' have no row"),
        ("state,a,dead,cost\na,C,0.2,5\n", "'dead'.*give it a row"),
    ],
)
def test_what_is_wrong_or_in_doubt_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_utility_that_fits_beside_a_rest_is_not_a_state(load):
    text = "state,a,b,cost,utility\na,C,0.5,7,0.25\nb,,1,0,0\n"
    with pytest.raises(InputError, match=r"'utility'.*--column reward=NAME --column ignore=cost"):
        load(text)
    costs = load(text, discount=1, columns={"ignore": "utility"})
    years = load(text, discount=1, columns={"reward": "utility", "ignore": "cost"})
    assert [offpac.solve(m).expected_return for m in (costs, years)] == pytest.approx([-14, 0.5])
