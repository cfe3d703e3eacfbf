"""The page that `fit`, `estimate` and `solve --out` write."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import DATA

PUMP = """state,action,next_state,probability,cost
good,run,good,0.7,0
good,run,worn,0.3,0
good,service,good,1,40
worn,run,worn,0.6,10
worn,run,broken,0.4,10
worn,service,good,1,40
broken,service,good,1,200
"""


def words(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    return " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page).split())


def record(folder):
    return json.loads(Path(folder, "decision.json").read_text(encoding="utf-8"))


def test_costs_are_positive_and_the_changes_add_up_to_the_saving(cli):
    Path("pump.csv").write_text(PUMP)
    Path("today.csv").write_text("state,action\ngood,run\nworn,run\nbroken,service\n")
    flags = "--discount 0.95 --start good --policy today.csv --out page --json"
    gap = cli(f"solve pump.csv {flags}").json["gap"]
    (row,) = record("page")["table"]
    assert (row["state"], row["rising"], row["worth"]) == ("worn", "service", pytest.approx(gap))
    assert re.search(r" 177\b.* 595\b| 595\b.* 177\b", words("page"))
    assert not re.search(r"[-\N{MINUS SIGN}](177|595)", words("page"))


def test_changes_are_ranked_by_worth_with_their_rows(cli):
    rows = [(s, a, a * s + i % 2) for s in (1, 3, 2) for a in (0, 1) for i in range(100 * (a + 1))]
    pd.DataFrame(rows, columns=["state", "action", "reward"]).to_csv("log.csv", index=False)
    assert cli("fit log.csv --out page").status == 0
    table = record("page")["table"]
    assert [(r["state"], r["rows"], r["rising_rows"]) for r in table] == [
        (state, 300, 200) for state in "321"
    ]
    assert [r["worth"] for r in table] == pytest.approx([3 / 9, 2 / 9, 1 / 9])


def test_labels_stay_text_and_nothing_is_fetched(cli):
    odd = "<script>alert(1)</script>", "a & {{ b }}", '"><img src=x>'
    rows = [(s, a, i % 2 + (a == odd[0])) for s in odd for a in odd for i in range(40)]
    pd.DataFrame(rows, columns=["state", "action", "reward"]).to_csv("log.csv", index=False)
    assert cli("fit log.csv --out page").status == 0
    page = Path("page/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "{{ b }}" in page
    assert not re.search(r"<script|<img|<link|url\(http|@import", page)


@pytest.mark.parametrize(
    ("bins", "kind"), [("--bin x=10", "strip"), ("--bin x=10 --bin y=q4", "map")]
)
def test_readings_get_a_picture_along_their_axes(cli, bins, kind):
    x, y, action = np.random.default_rng(0).uniform(0, [[100], [1], [2]], (3, 3000))
    frame = pd.DataFrame({"x": x, "y": y, "action": action.astype(int)})
    frame.assign(reward=frame.action * (x - 50)).to_csv("log.csv", index=False)
    assert cli(f"fit log.csv {bins} --out page").status == 0
    picture = record("page")["picture"]
    assert (picture["kind"], picture["x"]["name"], len(picture["x"]["ticks"])) == (kind, "x", 10)


def test_the_page_does_not_grow_with_the_model(cli):
    assert cli("solve garnet:20000 --policy uniform --out page").status == 0
    assert Path("page/report.html").stat().st_size < 200_000


def test_report_redraws_the_same_page_and_names_a_damaged_record(cli):
    assert cli("solve four-rooms --out page").status == 0
    page = Path("page/report.html").read_bytes()
    Path("page/report.html").unlink()
    assert cli("report page").status == 0
    assert Path("page/report.html").read_bytes() == page and Path("page/policy.csv").exists()
    Path("page/decision.json").write_text(json.dumps(record("page") | {"table": 3}))
    assert "decision.json is damaged" in cli("report page --overwrite").err
    Path("page/decision.json").write_text('{"format_version": 99}')
    assert "upgrade" in cli("report page --overwrite").err.lower()


@pytest.mark.parametrize("command", ["fit", "estimate", "solve"])
def test_a_stored_record_is_redrawn(cli, command):
    shutil.copytree(DATA / "decision-v1" / command, "page")
    assert cli("report page").status == 0
    assert record("page")["table"][0]["state"] in words("page")
