"""The long table, as people save and type it."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offpac
from helpers import random_arrays

pytestmark = pytest.mark.filterwarnings("error::offpac.errors.OffpacWarning", "ignore:The mask")
CLEAN = """state,action,next_state,probability,reward
café,run,café,0.75,1200.5
café,run,NA,0.25,-2
NA,fix,café,1,-0.5
NA,run,007,1,0
007,fix,café,1,-30
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return offpac.load_mdp(path, **{"discount": 0.5} | options)

    return read


def test_labels_stay_as_written(load):
    mdp = load(CLEAN)
    assert (mdp.states, mdp.actions) == (("café", "NA", "007"), ("run", "fix"))
    assert mdp.mask.tolist() == [[True, False], [True, True], [False, True]]
    assert mdp.expected_reward[0, 0] == 899.875


def numbered(text, corner, name):
    head, *rows = text.splitlines(keepends=True)
    return corner + head + "".join(name.format(2 * i + 1) + row for i, row in enumerate(rows))


VARIANTS = {
    "semicolons and decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1200,5", "1.200,5"),
    "quoted money": CLEAN.replace("1200.5", '"$1,200.50"').replace("-30", "(30)"),
    "percent and fractions": CLEAN.replace("0.75", "75%").replace("0.25", "1/4"),
    "unicode minus": CLEAN.replace("-", "\u2212"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252 and crlf": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title rows": 'sep=,\nMachine "A, state of repair\n,,,,\n' + CLEAN,
    "blank rows and notes": CLEAN.replace("\nNA", "\n\n,,,,\n# a remark, ignored\nNA")
    + "Source: us\n",
    "stray spaces": CLEAN.replace(",", " ,\xa0"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "other header case": CLEAN.replace("next_state", "Next State").replace("reward", "REWARD"),
    "other label case": CLEAN.replace("café,run,NA", "Café,Run,NA"),
    "decomposed accent": CLEAN.replace("fix,café", "fix,cafe\u0301"),
    "repeated header": CLEAN.replace("007,fix", CLEAN.splitlines()[0] + "\n007,fix"),
    "extra columns": "".join(f"x{i},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "line breaks in the header": 'Title\n"state\n",action,"next\r\nstate"' + CLEAN[23:],
    "a stop after an action": CLEAN.replace("007,fix", "007,fix."),
    "a total": CLEAN + "Total,,,4,1168\n",
    "a markdown table": "".join(
        f"| {line.replace(',', ' | ')} |\n"
        for line in CLEAN.replace("reward\n", "reward\n---,---,---,---,---\n").splitlines()
    ),
    "spaces before quotes": CLEAN.replace(",café,", ', "café",'),
    "r's write.csv": numbered(CLEAN, '"",', '"{}",'),
    "r's write.table": numbered(CLEAN, "", '"{}",'),
    "r's write.table, unquoted": numbered(CLEAN, "", "{},"),
    "r's write.table with spaces": numbered(CLEAN, "", '"{}",').replace(",", " "),
    "craam names": "idstatefrom,idaction,idstateto" + CLEAN[23:],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_as_the_clean_table(load, name):
    assert load(VARIANTS[name]) == load(CLEAN)


def test_workbooks_frames_and_parquet(load, tmp_path):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    frame = pd.DataFrame(rows[1:], columns=rows[0]).astype({"probability": float, "reward": float})
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet("Model")
    for row in [["Title"], [], [None, *rows[0]], *([None, *row] for row in frame.values.tolist())]:
        page.append(row)
    book.save(tmp_path / "book.xlsx")
    frame.to_parquet(tmp_path / "table.parquet")
    indexed = frame.astype({"action": "category"}).set_index("state")
    polars = pl.from_pandas(frame)
    coded = polars.cast({"state": pl.Categorical, "action": pl.Enum(["fix", "run", "unused"])})
    frames = frame, indexed, polars, coded, pa.Table.from_pandas(frame)
    for source in (tmp_path / "book.xlsx", tmp_path / "table.parquet", *frames):
        assert offpac.load_mdp(source, discount=0.5) == load(CLEAN)
    book.copy_worksheet(page)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(offpac.InputError, match="several sheets"):
        offpac.load_mdp(tmp_path / "book.xlsx", discount=0.5)
    assert offpac.load_mdp(tmp_path / "book.xlsx", discount=0.5, sheet="Model") == load(CLEAN)


def test_a_number_and_its_text_name_one_state():
    columns = {
        "state": [37, "2"],
        "action": 0,
        "next_state": [2.0, 37.0],
        "probability": 1,
        "reward": 1,
    }
    assert offpac.load_mdp(pd.DataFrame(columns), discount=0.5, start="37").states == (2, 37)


HEADER = "state,action,next_state,probability,reward\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADER + "0,0,0,1,1\n0,0,0,1,3", {}, "line 2: state 0, action 0.*sum to 2"),
        (HEADER + "\n0,0,0,1,abc", {}, "table.csv, line 3: the reward 'abc' is not a number"),
        (HEADER + "0,0,0,1,", {}, "line 2: the reward is missing"),
        (HEADER + "0,0,0,1,inf", {}, "line 2: the reward must be finite"),
        (HEADER + "0,0,0,1,1\n,0,0,1,1", {}, "line 3: the state is missing"),
        (HEADER + "0,0,0,1,1\n1\n2,0,0,1,1", {}, "line 3"),
        (HEADER + "0,0,0,1,1,5", {}, "line 2: it has 6 cells.*decimal comma"),
        (HEADER + "0,0,0,-1,1", {}, "line 2.*between 0 and 1"),
        (HEADER + '0,0,0,1,"1,234"', {}, "could be 1.234 or 1234"),
        (HEADER.replace(",", ";") + "0;0;0;1;1.234", {}, "decimal=point"),
        (HEADER + "0,0,0,1,1", {"discount": None}, "does not state a discount"),
        (HEADER + "0,0,0,1,1", {"shet": 1}, "Did you mean 'sheet'"),
        (HEADER + "0,0,0,1,1", {"columns": {"state": "stat"}}, "Did you mean 'state'"),
        (HEADER, {}, "no rows"),
        (HEADER + "a,go,a,1,1\ncheck,go,a,1,", {}, "line 3: the reward is missing"),
        (HEADER.replace(",", ";") + "0;0;1;1;1;5\n1;0;0;1;1;7", {}, "line 2: it has 6 cells"),
        ('"Machine A\n' + HEADER + "0,0,0,1,1\n", {}, "line 1.*quotation mark left open"),
        (HEADER + "0,0,0,1,1\n1,0,0,1,1\n1", {}, "line 4: the probability is missing"),
        (HEADER.encode("utf-16-be"), {}, "utf-16-le, name that with --option encoding"),
        ("", {}, "is empty"),
        ("state,action,whither,probability,reward\n0,0,0,1,1", {}, "no column 'next_state'"),
        ("cost," + HEADER + "1,0,0,0,1,1", {}, "both a reward and a cost"),
        ("State," + HEADER + "1,0,0,0,1,1", {}, "several columns"),
        ("terminated," + HEADER + "maybe,0,0,0,1,1", {}, "true or false"),
        ("idoutcome," + HEADER + "0,0,0,0,1,1\n1,0,0,0,1,2", {}, "packs 2 models"),
        (b"\x00\x01\x02\x00\x00\xff" * 9, {}, "not a text file"),
        (b"PK\x03\x04 cut short", {}, "workbook"),
    ],
)
def test_faults_name_the_place_and_the_rule(load, text, options, message):
    with pytest.raises(offpac.InputError, match=message):
        load(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        (HEADER + "0,0,0,.5,1\n0,0,0,.5,3", {}, [4]),
        (HEADER + '0,0,0,1,"1,234"', {"decimal": "comma"}, [2.468]),
        ("idoutcome," + HEADER + "0,0,0,0,1,1\n1,0,0,0,1,2", {"model": 1}, [4]),
        ("terminated," + HEADER + "yes,0,0,1,1,10\n,1,0,0,1,0", {}, [10, 5]),
        (HEADER.replace("reward", "c") + "0,0,0,1,3", {"columns": {"cost": "c"}}, [-6]),
        (HEADER + "0,0,0,.3333,1\n" * 3, {}, [2]),
    ],
)
def test_meanings(load, text, options, values):
    np.testing.assert_allclose(offpac.solve(load(text, **options)).values, values)


NAMES = [
    "a",
    "A",
    "007",
    "7",
    "1.0",
    "NA",
    "=1+1",
    "'=x",
    "-",
    "#",
    "# x",
    'q"',
    "a,b",
    "é",
    "state",
    "x\ny",
]


@given(
    st.integers(0, 10**6), st.permutations(NAMES), st.sampled_from(["csv", "npz"]), st.booleans()
)
def test_random_models_survive_saving(tmp_path, seed, names, suffix, numbered):
    P, R, mask, ends = random_arrays(seed, 5, 3, masked=True, episodic=True)
    mask[seed % 4 + 1 :] = False
    labels = {} if numbered else {"states": names[:5], "actions": names[5:8]}
    start = np.random.default_rng(seed).dirichlet(np.ones(5))
    mdp = offpac.MDP.from_arrays(P, R, 0.9, start=start, mask=mask, terminated=ends, **labels)
    mdp.save(path := tmp_path / f"saved.{suffix}")
    assert offpac.load_mdp(path) == mdp


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize("name", ["aliased", "gaussian-bandit", "four-rooms", "gym:FrozenLake-v1"])
def test_built_in_models_survive_saving(tmp_path, name, suffix):
    mdp = offpac.load_mdp(name)
    mdp.save(path := tmp_path / f"saved.{suffix}")
    assert offpac.load_mdp(path) == mdp != offpac.load_mdp(path, discount=0.5)


def test_solve_writes_a_policy_that_reads_back(cli, load, tmp_path):
    load(CLEAN.replace("007", "=1+1"))
    assert cli("solve table.csv --discount 0.5 --out best").status == 0
    assert "'=1+1,fix,1.0" in (tmp_path / "best/policy.csv").read_text(encoding="utf-8")
    assert cli("solve table.csv --discount 0.5 --policy best/policy.csv --json").json["gap"] == 0
    assert cli("solve table.csv --discount 0.6 --out best").status == 2
    for rows, message in [
        ("café,run\nna,RUN\n=1+1,fix", "below the optimum"),
        ("café,fix", "line 2: this action is not available"),
        ("cafe,run", "Did you mean 'café'"),
        ("café,run", "no action for 2 state"),
    ]:
        (tmp_path / "mine.csv").write_text("state,action\n" + rows, encoding="utf-8")
        printed = cli("solve table.csv --discount 0.5 --policy mine.csv")
        assert message in printed.out + printed.err
