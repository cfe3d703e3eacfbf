"""Workbooks, DataFrames and Parquet, whose cells are more than text."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import offpac

HEAD = ["state", "action", "reward", "next_state", "terminated"]
ROWS = [["a", "go", 1, "b", False], ["b", "go", 10, "a", True]]


def values(source, **options):
    mdp = offpac.MDP.from_log(source, 0.9, **options)
    return dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))


@pytest.fixture
def workbook(tmp_path):
    """A log with some cells changed, then `edit` applied, then `stored` replaced in its XML."""

    def make(cells, edit=lambda page: None, stored=None):
        book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
        for row in [HEAD, *ROWS]:
            book.active.append(row)
        for place, value in cells.items():
            book.active[place] = value
        edit(book.active)
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                text = text.replace("<v></v>", "<v/>").replace("<v />", "<v/>")
                for old, new in (stored or {}).items():
                    text = text.replace(old, new)
                archive.writestr(name, text)
        return path

    return make


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"E3": "=C3>5"}, "row 3: the terminated is a formula with no stored value"),
        ({"E1": "terminals", "E2": "=1", "E3": "=1"}, "row 2: the terminated is a formula"),
        ({f"{c}4": f"={c}2" for c in "ABCDE"}, "row 4: the state is a formula"),
        ({"A3": "#N/A"}, "row 3: the state is the spreadsheet error #N/A"),
        ({"C2": "#DIV/0!"}, "row 2: the reward is the spreadsheet error"),
    ],
)
def test_a_cell_without_its_value_is_refused(workbook, cells, message):
    with pytest.raises(offpac.InputError, match=message):
        values(workbook(cells))


def test_stored_results_and_unused_cells_are_no_trouble(workbook, recwarn):
    cells = {"C3": "=5*2", "E2": '=""', "F1": "note", "F2": "#N/A", "F9": "=1", "J2": "aside"}
    stored = {"5*2</f><v/>": "5*2</f><v>10</v>", '<c r="E2">': '<c r="E2" t="str">'}
    assert values(workbook(cells, stored=stored)) == {"a": 10, "b": 10}
    assert not recwarn


def test_other_ways_in_which_a_sheet_shows_something_else(workbook):
    with pytest.raises(offpac.InputError, match="E2:E3 are merged"):
        values(workbook({"E2": True}, lambda page: page.merge_cells("E2:E3")))
    with pytest.warns(offpac.OffpacWarning, match="without being calculated"):
        values(workbook({"E3": "=C3>5"}, stored={"<v/>": "<v>0</v>"}))
    with pytest.warns(offpac.OffpacWarning, match="row 3: 1 hidden"):
        values(workbook({}, lambda page: page.row_dimensions.group(3, hidden=True)))
    with pytest.warns(offpac.OffpacWarning, match="the name of column 5 is a formula"):
        values(workbook({"E1": "=G1"}))
    assert values(workbook({"A5": "Source"}, lambda page: page.merge_cells("A5:E5")))["a"] == 10


def test_formatted_empty_cells_in_the_last_column(workbook):
    empty = "".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(4, 20_000))
    assert values(workbook({}, stored={"</sheetData>": empty + "</sheetData>"}))["a"] == 10


def log_over(a, b):
    columns = dict(zip(HEAD, zip(*ROWS, strict=True), strict=True))
    return pd.DataFrame(columns | {"state": [a, b], "next_state": [b, a]})


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"x": 0, "y": 0}, {"y": 1, "x": 0}),
        ({"x": 0}, {"y": 0}),
        ({"at": {"x": [0, 1]}}, {"at": {"x": [1, 1]}}),
        (np.eye(2000)[900], np.eye(2000)[901]),
        (b"\xff\x00", b"\xff\x01"),
        (pd.Period("2024-01"), pd.Period("2024-02")),
        (pd.Interval(0, 5), pd.Interval(5, 10)),
    ],
    ids=["dict", "keys", "nested", "array", "bytes", "period", "interval"],
)
def test_structured_states_stay_apart(a, b, tmp_path):
    log = log_over(a, b)
    log.to_parquet(tmp_path / "log.parquet")
    assert list(values(log).values()) == [10, 10]
    assert values(tmp_path / "log.parquet") == values(log)


def test_states_that_arrow_cannot_hold_or_holds_as_maps(tmp_path):
    assert values(log_over({"x": "s", "y": 0}, {"y": 0, "x": 1})).keys() == {
        "{'x': 's', 'y': 0}",
        "{'x': 1, 'y': 0}",
    }
    assert len(values(log_over(np.eye(40)[:, 1:], np.eye(40)[::-1, 1:]))) == 2
    table = pa.Table.from_pandas(log_over("a", "b").drop(columns=["state", "next_state"]))
    maps = pa.array([[("x", 0)], [("x", 1)]], pa.map_(pa.string(), pa.int64()))
    table = table.append_column("state", maps).append_column("next_state", maps[::-1])
    pq.write_table(table, tmp_path / "log.parquet")
    assert values(tmp_path / "log.parquet") == {"{'x': 0}": 10, "{'x': 1}": 10}


@pytest.mark.parametrize("frequency", ["M", "Q", "W"])
def test_periods_as_times(frequency, tmp_path):
    times = pd.period_range("2024-12-01", periods=2, freq=frequency)
    log = log_over("a", "b").drop(columns="next_state").assign(time=times)[::-1]
    log.to_parquet(tmp_path / "log.parquet")
    log.set_index("time").to_parquet(tmp_path / "indexed.parquet")
    for source in (log, log.astype({"time": "category"}), *tmp_path.glob("*.parquet")):
        assert values(source) == {"a": 10, "b": 10}


def test_a_partitioned_folder(tmp_path):
    log = log_over("007", "7")
    log.to_parquet(tmp_path / "log", partition_cols=["state", "terminated"])
    (tmp_path / "log/_SUCCESS").touch()
    assert values(tmp_path / "log") == {"007": 10, "7": 10}


def test_a_folders_files_are_read_in_counting_order(tmp_path):
    log = log_over("a", "b").drop(columns="next_state").assign(episode=0)
    with pytest.raises(offpac.InputError, match="no Parquet file"):
        values(tmp_path)
    log[:1].to_parquet(tmp_path / "part-2.parquet", index=False)
    log[1:].astype({"reward": float}).to_parquet(tmp_path / "part-10.parquet", index=False)
    assert values(tmp_path) == {"a": 10, "b": 10}
    log.drop(columns="terminated").to_parquet(tmp_path / "part-11.parquet", index=False)
    with pytest.raises(offpac.InputError, match="differ in the columns 'terminated'"):
        values(tmp_path)
