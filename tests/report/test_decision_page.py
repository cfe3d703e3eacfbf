"""The page that `fit`, `estimate` and `solve --out` write."""

import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import DATA, in_chromium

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
    page = re.sub(r"(?s)<head>.*?</head>|</?bdi[^>]*>", "", page)
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page).split()))


def headline(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    return html.unescape(re.search(r"<title>.*?: (.*)</title>", page)[1])


def offers(effect, size=1500):
    """Write a log in which a voucher adds `effect(frame)` to the spend. Gives its flags."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, size).round(1),
            "region": rng.choice(["north", "south"], size),
            "offer": np.resize(["voucher", "nothing"], size),
        }
    )
    spend = 10 + (frame.offer == "voucher") * effect(frame) + rng.normal(0, 0.1, size)
    frame.assign(spend=spend.round(2)).to_csv("log.csv", index=False)
    roles = "state=age", "state=region", "action=offer", "reward=spend"
    return "log.csv --out page " + " ".join(f"--column {role}" for role in roles)


def machines(wear="wear", service="service"):
    """Write a log that runs on, with a state of two columns. Gives the flags to read it."""
    rng, rows, worn = np.random.default_rng(0), [], 0
    for week in range(3000):
        serviced, load = rng.random() < 0.3, rng.choice(["light", "heavy"])
        rows.append((week, worn, load, service if serviced else "run", 4 * serviced + 2 * worn))
        worn = 0 if serviced else min(3, worn + int(rng.random() < 0.6))
    pd.DataFrame(rows, columns=["time", wear, "load", "job", "cost"]).to_csv("log.csv", index=False)
    roles = f"--column state={wear} --column state=load --column action=job"
    return f"log.csv {roles} --discount 0.9 --option ends=truncated --out page"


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
def test_a_record_of_version_1_is_redrawn(cli, command):
    shutil.copytree(DATA / "decision-v1" / command, "page")
    assert cli("report page").status == 0
    assert record("page")["table"][0]["state"].strip("()") in words("page")
    assert "reward" in headline("page")


@pytest.mark.parametrize(
    ("kind", "said"), [("tree", "If region is"), ("states", "Where Vibration is")]
)
def test_a_record_of_version_2_is_redrawn(cli, kind, said):
    shutil.copytree(DATA / "decision-v2" / kind, "page")
    assert cli("report page").status == 0
    assert said in words("page") and "tried widely enough" in words("page")


@pytest.mark.parametrize(
    ("command", "effect", "said"),
    [
        ("fit", 2, r"Choose 'voucher' for everyone: (0\.9|1\.0)\d* more spend for each row"),
        ("fit", 0, r"Keep to today's practice.*"),
        ("estimate --policy voucher", 2, r"Choose 'voucher' for everyone: .* more spend .*"),
        ("estimate --policy nothing", 2, r"Keep to today's practice: .* less spend for each row"),
    ],
)
def test_the_headline_says_what_to_do_in_the_users_words(cli, command, effect, said):
    assert cli(f"{command} {offers(lambda frame: effect)}").status == 0
    assert re.fullmatch(said, headline("page"))
    assert "reward" not in words("page") and "The past adds nothing" not in words("page")


def test_a_policy_that_differs_by_row_is_not_shown_as_its_average(cli):
    Path("mine.csv").write_text("region,offer\nnorth,voucher\nsouth,nothing\n")
    flags = offers(lambda frame: np.where(frame.region == "north", 2, -2))
    assert cli(f"estimate {flags} --policy mine.csv").status == 0
    assert headline("page").startswith("Switch to your policy") and "Everyone" not in words("page")


def test_a_rule_is_drawn_as_a_tree_that_covers_the_log(cli):
    flags = offers(lambda frame: np.where((frame.age < 50) & (frame.region == "north"), 2, -2))
    assert cli(f"fit {flags}").status == 0
    cases = record("page")["rule"]
    (gains,) = [case for case in cases if case["proposed"] == [["voucher", 1]]]
    assert sorted(text.split()[0] for text in gains["conditions"]) == ["age", "region"]
    assert sum(case["rows"] for case in cases) == 1500
    shared = gains["conditions"][0]
    assert words("page").count(f"If {shared}") == 1 < sum(shared in c["conditions"] for c in cases)


def test_states_of_two_columns_are_named_and_each_action_has_one_legend_entry(cli):
    assert cli(f"fit {machines()}").status == 0
    assert re.search(r"wear \d load (light|heavy)", words("page"))
    assert not re.search(r"\(\d, ", words("page")) and "The past adds nothing" in words("page")
    page = Path("page/report.html").read_text(encoding="utf-8")
    legend = re.search(r'<div class="legend">(.*?)</div>', page)[1]
    assert sorted(re.findall("<bdi>(.*?)</bdi>", legend)) == ["job", "run", "service"]


def test_an_action_that_some_states_never_took_is_named(cli):
    rows = [(s, a, i % 3) for s, a in ("xa", "xb", "ya", "ya") for i in range(300)]
    pd.DataFrame(rows, columns=["state", "action", "reward"]).to_csv("log.csv", index=False)
    assert cli("fit log.csv --out page").status == 0
    assert "under 2% for 'b' in 50% of the rows" in words("page")


def test_a_state_whose_rows_all_pay_nothing_stays_on_the_page(cli):
    rows = [(s, a, (s == "x") * (a + i % 2)) for s in "xy" for a in (0, 1) for i in range(100)]
    pd.DataFrame(rows, columns=["state", "action", "reward"]).to_csv("log.csv", index=False)
    assert cli("fit log.csv --out page").status == 0
    assert record("page")["states"] == 2


def test_pages_fit_a_phone(cli, tmp_path):
    assert cli(f"fit {machines('wear_' * 12, 'Service' * 9)}").status == 0
    shutil.copytree(DATA / "decision-v2" / "tree", "tree")
    shutil.copytree(DATA / "decision-v1" / "solve", "solved")
    assert cli("report tree").status == cli("report solved").status == 0
    pages = [Path(name, "report.html").read_text("utf-8") for name in ("page", "tree", "solved")]
    frames = [f'<iframe width=360 scrolling=no srcdoc="{html.escape(p)}"></iframe>' for p in pages]
    widths = "Array.from(frames, frame => frame.document.documentElement.scrollWidth)"
    Path("phone.html").write_text(
        f'<meta charset=utf-8><body onload="document.body.innerText = {widths}">{"".join(frames)}',
        encoding="utf-8",
    )
    assert ">360,360,360</body>" in in_chromium(Path("phone.html"), tmp_path / "profile")
