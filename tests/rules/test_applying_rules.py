"""Storing a rule, and applying it to new rows from Python and from the command line."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from offpac import InputError, OffpacWarning
from offpac.cli.main import run
from offpac.mdp.rules import Case, Condition, Rule
from offpac.rules.applying import recommend
from offpac.rules.fit_folder import rule_in
from offpac.rules.stored import read_rule, rule_bytes

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "rule-v1"
YOUNG, OLD = Condition("age", high=40.5, gaps=True), Condition("age", low=40.5)
LISTED, REST = (Condition("ward", among=("A", "007"), others=other) for other in (False, True))
RULE = Rule(
    ("wait", "=treat"),
    (
        Case((YOUNG,), (0, 1), False, 0, 30, (0.5, 0.5)),
        Case((OLD, LISTED), (0.25, 0.75), False, 0, 10, (0.9, 0.1)),
        Case((OLD, REST), (0.8, 0.2), True, 0, 10, (0.8, 0.2)),
        Case((Condition("visits", among=("1", "2", "1200")),), (1, 0), False, 1, 50, (0.4, 0.6)),
    ),
)
EVERYONE = Rule(("0", "1"), (Case((), (0, 1), rows=5, logged=(0.5, 0.5)),))


def treated(stage=0, **columns):
    rows = pd.DataFrame({"age": 50, "ward": "A", "visits": 1} | columns)
    return recommend(RULE, rows, stage)["=treat"].tolist()


def table(capsys, *arguments):
    assert run(["recommend", *map(str, arguments)]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str, keep_default_na=False)


def test_each_row_gets_its_cases_probabilities_and_keeps_its_index():
    rows = {"Age": [40.4, 40.5, None, 80, 80], "ward": ["Z", " a", None, "7", "007"], "visits": 1}
    found = recommend(RULE, pd.DataFrame(rows, index=list("vwxyv")))
    assert list(found.index) == list("vwxyv")
    assert found.to_dict("list") == {
        "wait": [0, 0.25, 0, 0.8, 0.25],
        "=treat": [1, 0.75, 1, 0.2, 0.75],
    }


@pytest.mark.parametrize("visits", [[2, 1200], [2.0, 1200.0], ["2", "1,200.00"], ["2.0", " 1200"]])
def test_whole_numbers_match_however_they_come(visits):
    assert treated(1, visits=visits) == [0, 0]


def test_a_row_that_no_case_covers_gets_the_logs_mix_at_that_stage():
    with pytest.warns(
        OffpacWarning, match="3 of 4 rows .* never saw, the first at DataFrame, row 1"
    ):
        assert treated(1, visits=[1, 3, 1.5, np.nan]) == pytest.approx([0, 0.6, 0.6, 0.6])
    with pytest.warns(OffpacWarning, match="2 of 2 rows"):
        assert treated(ward=["", "NA"]) == pytest.approx([0.36, 0.36])


def test_a_blank_row_is_a_row():
    assert treated(age=[None, 50], ward=[None, "A"], visits=[None, 1]) == [1, 0.75]


def test_float32_is_cut_where_it_prints():
    below, above = Condition("x", high=0.7), Condition("x", low=0.7)
    rule = Rule(("a", "b"), (Case((below,), (1, 0)), Case((above,), (0, 1))))
    assert recommend(rule, {"x": np.float32([0.69, 0.7])})["b"].tolist() == [0, 1]


def test_rows_may_be_columns_records_one_record_or_none():
    one = {"age": 20, "ward": "A", "visits": 1}
    for rows in (one, [one], pd.Series(one), {name: [value] for name, value in one.items()}):
        assert recommend(RULE, rows).to_numpy().tolist() == [[0, 1]]
    assert recommend(RULE, pd.DataFrame([one])[:0]).shape == (0, 2)
    assert recommend(EVERYONE, pd.DataFrame(index=[7, 8]))[1].to_dict() == {7: 1, 8: 1}


@pytest.mark.parametrize(
    ("stage", "columns", "message"),
    [
        (0, {"age": [30, "old"]}, "row 1: the reading of 'age' 'old' is not a number"),
        (1, {"visits": ["1", "many"]}, "row 1: the reading of 'visits' 'many' is not a number"),
        (2, {"age": [30]}, "2 steps from 0 to 1, but got 2"),
        (-1, {"age": [30]}, "stage must be at least 0"),
        (0.5, {"age": [30]}, "stage must be a whole number"),
    ],
)
def test_bad_rows_and_stages_are_refused(stage, columns, message):
    with pytest.raises(InputError, match=message):
        treated(stage, **columns)


def test_a_missing_column_and_a_needless_stage_are_refused():
    with pytest.raises(InputError, match="'age'"):
        recommend(RULE, {"ward": ["A"], "visits": [1]})
    with pytest.raises(InputError, match="does not depend on the step"):
        recommend(EVERYONE, {"x": [1]}, 1)


def test_version_1_of_the_file(tmp_path):
    assert rule_in(STORED) == (RULE, 2)
    (tmp_path / "rule.json").write_bytes(rule_bytes(RULE, None))
    assert rule_in(tmp_path) == (RULE, None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade offpac"),
        ("[0.25, 0.75]", "[0.25, 0.25]", "case 1 needs a probability for each action"),
        ("[0.25, 0.75]", "[1]", "case 1 needs a probability for each action"),
        ('"high": 40.5', '"high": NaN', "high .* finite"),
        ('"high"', '"hihg"', "hihg"),
        ('"column": "visits"', '"column": "age"', "both as a number and as a text"),
        ('"cases"', "", "damaged"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "rule.json").write_text((STORED / "rule.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_rule(tmp_path / "rule.json")


def test_the_command_adds_to_the_rows_own_columns_and_keeps_text_as_text(tmp_path, capsys):
    path = tmp_path / "new.csv"
    path.write_text(
        "id,age,advice,ward,visits\n01,20,=1+1,A,1\n\n02,50,,007,1\n03,50,,B,1\n4,50,,,1\n"
    )
    found = table(capsys, STORED, path)
    assert found.iloc[:, :8].to_dict("list") == {
        "id": ["01", "02", "03", "4"],
        "age": ["20", "50", "50", "50"],
        "advice": ["'=1+1", "", "", ""],
        "ward": ["A", "007", "B", ""],
        "visits": ["1"] * 4,
        "recommended_action": ["'=treat", "'=treat", "", ""],
        "advice_": [
            "choose '=treat'",
            "choose '=treat' 75% of the time and 'wait' 25%",
            "keep today's practice",
            "keep today's practice: the log never saw this state",
        ],
        "probability_wait": ["0.0", "0.25", "0.8", "0.64"],
    }
    assert set(table(capsys, STORED, path, "--stage", 1)["recommended_action"]) == {"wait"}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_advice_for_everyone_reads_any_table(tmp_path, capsys, suffix):
    (tmp_path / "rule.json").write_bytes(rule_bytes(EVERYONE, None))
    rows, path = pd.DataFrame({"name": ["a, b", "c"], "size": [0.1, 3]}), tmp_path / f"a.{suffix}"
    write = rows.to_excel if suffix == "xlsx" else getattr(rows, f"to_{suffix}")
    write(path, index=False, **({"sep": ";"} if suffix == "csv" else {}))
    found = table(capsys, tmp_path, path)
    assert found["name"].tolist() == ["a, b", "c"]
    assert found["size"][0] == "0.1"
    assert found["recommended_action"].tolist() == ["1", "1"]


def test_no_file_is_overwritten_unasked(tmp_path):
    rows, out = tmp_path / "new.csv", tmp_path / "mine.csv"
    rows.write_text("age,ward,visits\n20,A,1\n")
    out.write_text("mine")
    command = ["recommend", str(STORED), str(rows), "--out"]
    assert run([*command, str(out)]) == run([*command, str(rows), "--overwrite"]) == 2
    assert (out.read_text(), rows.read_text()) == ("mine", "age,ward,visits\n20,A,1\n")
    assert run([*command, str(out), "--overwrite"]) == run([*command, str(out)]) == 0
    assert pd.read_csv(out)["probability_=treat"].tolist() == [1]


def test_folders_of_earlier_releases(tmp_path):
    first = rule_in(DATA / "release-0.1.0" / "fit").rule
    assert recommend(first, {"state": [0, 3]})["left"].tolist() == [1, 1]
    folder = shutil.copytree(DATA / "release-4bf0ff9" / "fit", tmp_path / "fit")
    rows = {"mileage": [49999, 50000, 150000], "make": ["Škoda", "Škoda", "Ford"]}
    expected = pytest.approx([0, 1, 0.4537916734193862])
    assert recommend(rule_in(folder).rule, rows)["replace"].tolist() == expected
    (folder / "visits.csv").unlink()
    assert recommend(rule_in(folder).rule, rows)["replace"].tolist() == expected
    (folder / "decision.json").unlink()
    with pytest.raises(InputError, match="Run `offpac fit` on the log again"):
        rule_in(folder)


def test_a_later_folder_that_lost_its_rule_is_refused(tmp_path):
    folder = shutil.copytree(DATA / "release-4bf0ff9" / "fit", tmp_path / "fit")
    (folder / "fit.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match=r"has no rule\.json"):
        rule_in(folder)
