"""Wide tables, workbooks of matrices, state-action pairs, bare dicts and lists of actions."""

import gymnasium
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import offpac
from offpac import MDP, InputError

pytestmark = pytest.mark.filterwarnings("error::offpac.errors.OffpacWarning")
STATES, ACTIONS = ["good", "worn", "broken"], ["run", "service"]
P = np.array([[[0.7, 0.3, 0], [1, 0, 0]], [[0, 0.625, 0.375], [1, 0, 0]], [[0, 0, 0], [1, 0, 0]]])
COST = np.array([[0, 40], [10.5, 40], [0, 1200]])
PUMP = MDP.from_arrays(P, -COST, 0.9, states=STATES, actions=ACTIONS)
WIDE = """state,action,good,worn,broken,cost
good,run,0.7,0.3,0,0
good,service,1,0,0,40
worn,run,0,0.625,0.375,10.5
worn,service,1,0,0,40
broken,service,1,0,0,1200
"""


def values(mdp):
    return dict(zip(mdp.states, offpac.solve(mdp).values, strict=True))


def from_text(text, tmp_path):
    (tmp_path / "wide.csv").write_text(text, encoding="utf-8")
    return offpac.load_mdp(tmp_path / "wide.csv", discount=0.9)


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        WIDE.replace(",", ";").replace(".", ","),
        "Pump model\n\n" + WIDE.replace(",", "\t"),
        WIDE.replace(",0,0,40", ",,,40").replace("1,0,0,1200", "100%,-,-,1200"),
        WIDE.replace("good,worn,broken,cost", "Good,WORN,Broken,Cost"),
        WIDE.replace("good,worn,broken,cost", "P(good),to worn,next_broken,cost"),
        WIDE + "broken,run,,,,\n",
        WIDE + "Total,,3.7,0.925,0.375,1290.5\n",
        WIDE.replace("good,worn,broken,cost", "State good,To state worn,to-broken,cost"),
        WIDE.replace("\n", ",1,checked\n").replace("cost,1,checked", "cost,Total,Note"),
    ],
)
def test_a_wide_table_as_people_keep_it(text, tmp_path):
    assert values(from_text(text, tmp_path)) == pytest.approx(values(PUMP))


def test_a_wide_frame_is_matched_by_name_in_any_order(tmp_path):
    from_text(WIDE, tmp_path)
    frame = pd.read_csv(tmp_path / "wide.csv").iloc[::-1, [4, 0, 5, 3, 1, 2]]
    frame.to_excel(tmp_path / "wide.xlsx", index=False)
    for source in (frame, tmp_path / "wide.xlsx"):
        assert values(offpac.load_mdp(source, discount=0.9)) == pytest.approx(values(PUMP))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("0.625", "0.525"), "line 4.*sum to 0.9"),
        (WIDE.replace("0.625", "most"), "line 4: the chance of 'worn' 'most' is not a number"),
        (WIDE.replace(",10.5", ","), "line 4: the cost is missing"),
        (WIDE + "broken,run,,,,5\n", "line 7: it has a cost but no chances"),
        (WIDE.replace("good,worn,broken", "good,Good,broken"), "the same state"),
        (WIDE.replace("good,worn,broken", "a,b,c"), "A wide table has instead a column"),
        (WIDE.replace("good,worn,broken", "good,,broken"), "column 4 has chances, but no heading"),
        (WIDE.replace("good,worn,broken", "good,good,broken"), "several columns named 'good'"),
        (WIDE.replace("worn,broken,cost", "worn,brokn,cost"), "'brokn' has no rows"),
        (WIDE.replace("\n", ",2\n").replace("cost,2", "cost,days"), "'days' have no role"),
        (WIDE.replace("\n", ",2\n").replace("cost,2", "cost,Total"), "'Total' have no role"),
        ("state,action,X1,X2,reward\n0,a,0,1,1\n1,a,1,0,2", "R's numbers for the columns"),
        (WIDE.splitlines()[0], "a header, but no rows"),
    ],
)
def test_bad_wide_tables(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_text(text, tmp_path)


@pytest.mark.parametrize("end", ["dead", "done", "terminal", "check"])
def test_a_column_with_no_row_is_a_terminal_state(end, tmp_path):
    mdp = from_text(f"state,action,a,{end},reward\na,go,.5,.5,11\na,stop,0,1,5", tmp_path)
    assert values(mdp) == pytest.approx({"a": 20, end: 0})


@pytest.mark.parametrize(
    "text",
    [
        '"","state","action","X1","X.1","reward"\n"1",1,"go",0,1,1\n"2",-1,"go",0,1,2',
        "state,action,low.stock,X10..or.more,reward\nlow stock,go,0,1,1\n10+ or more,go,0,1,2",
        '"","action","a","b","reward"\n"a","go",0,1,1\n"b","go",0,1,2',
        '"action" "a" "b" "reward"\n"a" "go" 0 1 1\n"b" "go" 0 1 2',
        "state,action,b,reward\na,go,1,1\nb,go,1,2",
    ],
)
def test_what_r_writes_and_a_state_with_no_column(text, tmp_path):
    assert sorted(values(from_text(text, tmp_path)).values()) == pytest.approx([19, 20])


def test_a_crosstab_and_a_frame_whose_index_has_no_name():
    log = pd.DataFrame({"state": [0, 1, 1, 2], "action": "go", "to": [1, 1, 2, 2]})
    table = pd.crosstab([log.state, log.action], log.to, normalize="index").assign(reward=[1, 1, 0])
    for source in (table, table.reset_index("action").rename_axis(None).iloc[[2, 0, 1]]):
        found = values(offpac.load_mdp(source, discount=0.5))
        assert found == pytest.approx({0: 5 / 3, 1: 4 / 3, 2: 0})


def test_chances_printed_to_four_places(tmp_path):
    rows = "".join(f"\n{state},go,.3333,.3333,.3333,1" for state in "abc")
    mdp = from_text(f"state,action,a,b,c,reward{rows}", tmp_path)
    assert values(mdp) == pytest.approx(dict.fromkeys("abc", 10))


def test_a_minus_sign_in_a_heading_is_kept(tmp_path):
    mdp = from_text("state,action,to -1,to 0,reward\n-1,a,1,0,1\n0,a,1,0,0\n1,a,0,1,0\n", tmp_path)
    assert list(values(mdp).values()) == pytest.approx([10, 9, 8.1])


def test_the_other_columns_of_a_wide_table_are_accounted_for(tmp_path):
    text = "state,action,a,done,reward,{}\na,go,0,1,1,0\ndone,go,1,0,2,1\n"
    assert list(values(from_text(text.format("terminated"), tmp_path)).values()) == [2.8, 2]
    with pytest.raises(InputError, match="'discount' have no role"):
        from_text(text.format("discount"), tmp_path)
    mdp = offpac.load_mdp(tmp_path / "wide.csv", discount=0.9, columns={"terminated": "discount"})
    assert list(values(mdp).values()) == [2.8, 2]


RUN = [[None, *STATES], ["good", 0.7, 0.3], ["worn", None, 0.625, 0.375], ["broken"]]
SERVICE = [["from \\ to", "Broken", "Good", "Worn"], *([s.title(), 0, 1, 0] for s in STATES[::-1])]
COSTS = [["state", "service", "run"], ["broken", 1200], ["good", 40, 0], ["worn", 40, 10.5]]
LISTED = [[STATES[s], ACTIONS[a], COST[s, a]] for s, a in np.argwhere(P.any(2))]


def from_book(tmp_path, ignore=None, **changes):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the pump"])
    for title, rows in ({"run": RUN, "service": SERVICE, "Costs": COSTS} | changes).items():
        sheet = book.create_sheet(title) if rows else None
        for row in rows or ():
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return offpac.load_mdp(
        tmp_path / "book.xlsx", discount=0.9, columns=ignore and {"ignore": ignore}
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"run": [["Running the pump"], [], *([None, *row] for row in RUN)]},
        {"run": None, "P(run)": [[*RUN[0], "Total"], [*RUN[1], 0, 1], [*RUN[2], 1]]},
        {"Costs": [["", *STATES], ["Run", 0, "10,5"], ["Service", 40, 40, 1200]]},
        {"run": [[*RUN[0], "Total"], [*RUN[1], 0, 1], [*RUN[2], 1], ["Total", 0.7, 0.9, 0.4, 2]]},
        {"Costs": [[*COSTS[0], "Total"], [*COSTS[1], None, 1200], *COSTS[2:]]},
        {"Costs": [["State", "Action", "Cost"], *LISTED]},
        {"Costs": [["Costs of the pump"], ["Year", 2024], [], *COSTS, ["Source: us"]]},
        {"service": [row[::-1] for row in SERVICE]},
        {"Costs": [[*row, None][:3][::-1] for row in COSTS]},
        {"service": [["", "good"], *([state, 1] for state in STATES)]},
    ],
)
def test_a_workbook_of_matrices(changes, tmp_path):
    found = {
        state.lower(): value for state, value in values(from_book(tmp_path, **changes)).items()
    }
    assert found == pytest.approx(values(PUMP))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Costs": None}, "exactly one sheet named 'rewards' or 'costs'"),
        ({"Costs": [row[:2] for row in COSTS]}, "sheet 'run' holds numbers, but is not read"),
        ({"Costs": COSTS[:-1]}, "row 3: 'worn' has no cost"),
        ({"Costs": [["state", "action", "cost"], *LISTED * 2]}, "row 7.*listed twice"),
        ({"service": None}, "costs for 'service', but no sheet is its matrix"),
        ({"service": [[0, 1], [1, 0]]}, "no sheet is its matrix"),
        (
            {"service": [["", *STATES], ["good", 1, 1, 1], ["worn", 0], ["broken", 0]]},
            "sheet 'service'",
        ),
        ({"run": [RUN[0], ["good", 0.7, 0.2], RUN[2]]}, "row 2: state 'good', action 'run'.*0.9"),
        ({"service": SERVICE[:-1]}, "'good' has a cost but no chances"),
        ({"run": [[None, "good", None, "broken"], *RUN[1:]]}, "has chances, but no heading"),
        ({"rewards": COSTS}, "exactly one of rewards or costs"),
    ],
)
def test_bad_workbooks(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_book(tmp_path, **changes)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("repair", {"repair": [[0.5, 0.5, 0], [1, 0, 0], [1, 0, 0]]}),
        ("old run", {"old run": RUN}),
        ("delays", {"delays": COSTS}),
        ("fee", {"run": [[*RUN[0], "fee"], [*RUN[1], 0, 5], [*RUN[2], 7]]}),
        ("days", {"Costs": [[*COSTS[0], "days"], [*COSTS[1], None, 3], *COSTS[2:]]}),
        ("days", {"Costs": [["state", "action", "cost", "days"], *([*r, 2] for r in LISTED)]}),
    ],
)
def test_numbers_that_a_workbook_would_leave_out(name, changes, tmp_path):
    with pytest.raises(InputError, match=f"'{name}'"):
        from_book(tmp_path, **changes)
    assert values(from_book(tmp_path, name, **changes)) == pytest.approx(values(PUMP))


def test_a_workbook_of_numbered_states_and_actions(tmp_path):
    sheets = {"run": None, "service": None, "0": [["", 0, 1], [0, 1, 0], [1, 0, 1]]}
    sheets |= {"1": [["", "X0", "X1"], [0, 0, 1], [1, 1, 0]]}
    costs = [[0, 1, 5], [1, 0, 3]]
    mdp = from_book(tmp_path, **sheets, Costs=[["state", 0, 1], *costs])
    assert values(mdp) == pytest.approx({0: -5, 1: 0})
    with pytest.raises(InputError, match="the states and the actions have the same names"):
        from_book(tmp_path, **sheets, Costs=[["", 0, 1], *costs])
    sheets["0"][0][0] = "from"
    with pytest.raises(InputError, match="the states and the actions have the same names"):
        from_book(tmp_path, **sheets, Costs=[["from", 0, 1], *costs])


def test_a_first_row_that_has_no_cost_is_not_taken_for_the_header(tmp_path):
    sheets = {"service": None, "run": [["", 0, 1], [0, 0, 1], [1, 0, 1]]}
    with pytest.raises(InputError, match="'0' has no cost"):
        from_book(tmp_path, **sheets, Costs=[["state", "run"], [1, 5]])


def test_one_column_of_costs_and_an_action_that_only_ends(tmp_path):
    costs = [["Costs"], ["state", "cost"], ["good", 0], ["worn", 1], ["broken", 2]]
    mdp = from_book(tmp_path, Costs=costs)
    assert np.array_equal(-mdp.expected_reward, [[0, 0], [1, 1], [0, 2]])
    with pytest.raises(InputError, match="'broken' has a cost but no chances"):
        from_book(tmp_path, Costs=costs, service=None)
    costs = [[*COSTS[0], "sell"], [*COSTS[1], None, -7], *COSTS[2:]]
    mdp = from_book(tmp_path, Costs=costs, sell=[["", "sold"], ["broken", 1]])
    assert values(mdp)["broken"] == pytest.approx(7)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_state_action_pairs_in_any_order(form):
    state, action = np.array([2, 0, 1, 1, 0]), np.array([1, 1, 0, 1, 0])
    rows, labels = (
        (form(P[state, action]), -COST[state, action], 0.9),
        {"states": STATES, "actions": ACTIONS},
    )
    assert MDP.from_arrays(*rows, pairs=(state, action), **labels) == PUMP
    named = np.array(STATES)[state], np.array(ACTIONS)[action]
    assert MDP.from_arrays(*rows, pairs=named, **labels) == PUMP
    assert offpac.solve(MDP.from_arrays(*rows, pairs=(state, action))).values == pytest.approx(
        offpac.solve(PUMP).values
    )
    for pairs, message in (
        ((state, 0 * action), "same state and action"),
        ((state, [0]), "a row for each pair"),
    ):
        with pytest.raises(InputError, match=message):
            MDP.from_arrays(*rows, pairs=pairs)


def test_a_bare_gymnasium_table():
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    mdp = offpac.load_mdp(dict(reversed(table.items())), discount=0.99, start=0)
    assert values(mdp) == pytest.approx(values(offpac.load_mdp("gym:FrozenLake-v1")))
    with pytest.raises(InputError, match=r"P\[0\]\['a'\] must list"):
        offpac.load_mdp({0: {"a": [1.0, 0, 0, False]}}, discount=0.9)


@pytest.mark.parametrize(
    "policy",
    [
        ["run", "service", "service"],
        np.array([0, 1, 1]),
        {"broken": "service", "good": "run", "worn": "service"},
        pd.Series(["service", "service", "run"], STATES[::-1]),
    ],
)
def test_a_policy_as_a_list_of_actions(policy):
    assert offpac.evaluate(PUMP, policy).policy.tolist() == [[1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "lists 2"),
        ([0, 0, 0], "unavailable"),
        ([0, 1, 2], "Unknown action"),
        ([0.5] * 3, "Unknown action"),
    ],
)
def test_bad_lists_of_actions(policy, message):
    with pytest.raises(InputError, match=message):
        offpac.evaluate(PUMP, policy)
