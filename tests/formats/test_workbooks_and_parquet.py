"""Workbooks, DataFrames and Parquet, whose cells are more than text."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.styles import Font

import offpac

pytestmark = pytest.mark.filterwarnings("error::offpac.errors.OffpacWarning")
HEAD = ["state", "action", "reward", "next_state", "terminated", "probability"]
ROWS = [["a", "go", 1, "b", False, 1], ["b", "go", 10, "a", True, 1]]


def values(source, **options):
    mdp = offpac.load_mdp(source, discount=0.9, **options)
    return dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))


@pytest.fixture
def workbook(tmp_path):
    """A model with some cells changed, then `edit` applied, then `stored` replaced in its XML."""

    def make(cells, edit=lambda page: None, stored=None):
        book, path = openpyxl.Workbook(), tmp_path / "m.xlsx"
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
        (
            {"E3": "=C3>5"},
            "row 3: the terminated is a formula that was saved without being calculated",
        ),
        ({"E1": "terminals", "E2": "=1", "E3": "=1"}, "row 2: the terminated is a formula"),
        ({f"{c}4": f"={c}2" for c in "ABCDE"}, "row 4: the state is a formula"),
        ({"A3": "#N/A"}, "row 3: the state is the spreadsheet error #N/A"),
        ({"C2": "#DIV/0!"}, "row 2: the reward is the spreadsheet error"),
    ],
)
def test_a_cell_without_its_value_is_refused(workbook, cells, message):
    with pytest.raises(offpac.InputError, match=message):
        values(workbook(cells))


def test_stored_results_and_unused_cells_are_no_trouble(workbook):
    cells = {"C3": "=5*2", "E2": '=""', "G1": "note", "G2": "#N/A", "J9": "=1", "J2": 5}
    stored = {"5*2</f><v/>": "5*2</f><v>10</v>", '<c r="E2">': '<c r="E2" t="str">'}
    assert values(workbook(cells, stored=stored)) == {"a": 10, "b": 10}


def test_other_ways_in_which_a_sheet_shows_something_else(workbook):
    def strike(page):
        page["A3"].font = Font(strike=True)

    with pytest.raises(
        offpac.InputError, match="row 3: the terminated is in the merged cells E2:E3"
    ):
        values(workbook({"E2": True}, lambda page: page.merge_cells("E2:E3")))
    with pytest.raises(offpac.InputError, match="row 3: the state is struck through"):
        values(workbook({}, strike))
    with pytest.raises(offpac.InputError, match="the name of column 5 is a formula"):
        values(workbook({"E1": "=G1"}))
    with pytest.raises(offpac.InputError, match="'column 7'"):
        values(workbook({"G2": 5}))
    with pytest.warns(offpac.OffpacWarning, match="row 3: 1 hidden"):
        values(workbook({}, lambda page: page.row_dimensions.group(3, hidden=True)))
    assert values(workbook({"A5": "Source"}, lambda page: page.merge_cells("A5:E5")))["a"] == 10


@pytest.mark.parametrize("money", ['"$"#,##0.00_);("$"#,##0.00)', "#,##0.00 [$€-407]"])
def test_a_dash_that_is_formatted_as_money(workbook, money):
    def edit(page):
        page["C2"].number_format = money

    assert values(workbook({"C2": "-"}, edit))["a"] == 9


def test_another_sheet_of_numbers_needs_a_word(workbook):
    def add_sheets(page):
        page.parent.create_sheet("Read me").append(["Made in", "May 2024"])
        page.parent.create_sheet("Times").append(["go", 3])

    path = workbook({}, add_sheets)
    with pytest.raises(offpac.InputError, match=r"sheet\(s\) 'Times' hold numbers"):
        values(path)
    assert values(path, sheet="Sheet") == values(path, columns={"ignore": "Times"})


FORMULA = "=-150-50"
LAYOUTS = {
    "long": {"m": [HEAD, ["a", "go", FORMULA, "a", False, 1]]},
    "wide": {"m": [["state", "action", "a", "reward"], ["a", "go", 1, FORMULA]]},
    "matrices": {"go": [["", "a"], ["a", 1]], "rewards": [["state", "go"], ["a", FORMULA]]},
    "one column": {"go": [["", "a"], ["a", 1]], "rewards": [["state", "reward"], ["a", FORMULA]]},
    "listed": {"go": [["", "a"], ["a", 1]], "rewards": [HEAD[:3], ["a", "go", FORMULA]]},
}


def written(path, sheets, result=0, calculation="auto"):
    """A workbook from XlsxWriter, which stores `result` for `FORMULA`."""
    with xlsxwriter.Workbook(path) as book:
        book.set_calc_mode(calculation)
        for title, rows in sheets.items():
            page = book.add_worksheet(title)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    if cell == FORMULA:
                        page.write_formula(row, column, cell, None, result)
                    else:
                        page.write(row, column, cell)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_formulas_placeholder_in_every_layout(layout, tmp_path):
    for calculation in ("auto", "manual"):
        with pytest.raises(offpac.InputError, match="without being calculated"):
            values(written(tmp_path / "m.xlsx", LAYOUTS[layout], 0, calculation))
    assert values(written(tmp_path / "m.xlsx", LAYOUTS[layout], -200)) == {"a": -2000}


def test_a_placeholder_among_chances_in_a_log_or_in_a_policy(tmp_path):
    path, mdp = tmp_path / "m.xlsx", offpac.load_mdp("chain:3")
    wide = [["state", "action", "a", "end", "reward"], ["a", "go", 1, 0, 1], ["a", "no", FORMULA]]
    rewards = [["state", "go"], ["a", 1]]
    for read, sheets in [
        (values, {"m": wide}),
        (values, {"go": [["", "a"], ["a", FORMULA]], "rewards": rewards}),
        (lambda path: offpac.MDP.from_log(path, 0.9), {"m": [HEAD[:4], ["a", "go", FORMULA, "a"]]}),
        (lambda path: offpac.load_policy(path, mdp), {"m": [HEAD[:2], [0, FORMULA]]}),
    ]:
        with pytest.raises(offpac.InputError, match="without being calculated"):
            read(written(path, sheets))


def test_formatted_empty_cells_in_the_last_column(workbook):
    empty = "".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(4, 20_000))
    assert values(workbook({}, stored={"</sheetData>": empty + "</sheetData>"}))["a"] == 10


def table_over(a, b):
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
    log = table_over(a, b)
    log.to_parquet(tmp_path / "log.parquet")
    assert list(values(log).values()) == [10, 10]
    assert values(tmp_path / "log.parquet") == values(log)


def test_states_that_arrow_cannot_hold_or_holds_as_maps(tmp_path):
    assert values(table_over({"x": "s", "y": 0}, {"y": 0, "x": 1})).keys() == {
        "{'x': 's', 'y': 0}",
        "{'x': 1, 'y': 0}",
    }
    assert len(values(table_over(np.eye(40)[:, 1:], np.eye(40)[::-1, 1:]))) == 2
    table = pa.Table.from_pandas(table_over("a", "b").drop(columns=["state", "next_state"]))
    maps = pa.array([[("x", 0)], [("x", 1)]], pa.map_(pa.string(), pa.int64()))
    table = table.append_column("state", maps).append_column("next_state", maps[::-1])
    pq.write_table(table, tmp_path / "log.parquet")
    assert values(tmp_path / "log.parquet") == {"{'x': 0}": 10, "{'x': 1}": 10}


@pytest.mark.parametrize("frequency", ["M", "Q", "W"])
def test_periods_as_times(frequency, tmp_path):
    times = pd.period_range("2024-12-01", periods=2, freq=frequency)
    log = table_over("a", "b").drop(columns=["next_state", "probability"]).assign(time=times)[::-1]
    log.to_parquet(tmp_path / "log.parquet")
    log.set_index("time").to_parquet(tmp_path / "indexed.parquet")
    for source in (log, log.astype({"time": "category"}), *tmp_path.glob("*.parquet")):
        assert offpac.solve(offpac.MDP.from_log(source, 0.9)).values == pytest.approx([10, 10])


def test_a_named_range_index(tmp_path):
    table = table_over(3, 5).drop(columns="state").set_axis(pd.RangeIndex(3, 7, 2, name="state"))
    table.to_parquet(tmp_path / "m.parquet")
    (tmp_path / "parts").mkdir()
    for row in (0, 1):
        table.iloc[row : row + 1].to_parquet(tmp_path / f"parts/{row}.parquet")
    for source in (table, tmp_path / "m.parquet", tmp_path / "parts"):
        assert values(source) == {3: 10, 5: 10}


def test_a_folder_that_keeps_deleted_files_is_refused(tmp_path):
    table_over("a", "b").to_parquet(tmp_path / "m", partition_cols=["action"])
    (tmp_path / "m/_delta_log").mkdir()
    for folder in ("m", "m/action=go"):
        with pytest.raises(offpac.InputError, match=r"Delta Lake table.*deleted rows"):
            values(tmp_path / folder)


def test_a_partitioned_folder(tmp_path):
    log = table_over("007", "7")
    log.to_parquet(tmp_path / "log", partition_cols=["state", "terminated"])
    (tmp_path / "log/_SUCCESS").touch()
    assert values(tmp_path / "log") == {"007": 10, "7": 10}


def test_a_folders_files_are_read_in_counting_order(tmp_path):
    log = table_over("a", "b")
    with pytest.raises(offpac.InputError, match="no Parquet file"):
        values(tmp_path)
    log[:1].to_parquet(tmp_path / "part-2.parquet", index=False)
    log[1:].astype({"reward": float}).to_parquet(tmp_path / "part-10.parquet", index=False)
    assert list(values(tmp_path).items()) == [("a", 10), ("b", 10)]
    log.drop(columns="terminated").to_parquet(tmp_path / "part-11.parquet", index=False)
    with pytest.raises(offpac.InputError, match="differ in the columns 'terminated'"):
        values(tmp_path)
