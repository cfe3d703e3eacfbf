"""Labels and numbers that may be spelt in several ways, or be misspelt."""

import warnings

import numpy as np
import pytest

import offpac
from offpac import InputError

pytestmark = pytest.mark.filterwarnings("error::offpac.errors.OffpacWarning")
H = "state,action,next_state,probability,reward"


@pytest.fixture
def read(tmp_path):
    """The values at discount 0.5 of a model that is given by its rows."""

    def call(*rows, head=H, **options):
        (tmp_path / "t.csv").write_text("\n".join([head, *rows]), encoding="utf-8")
        mdp = offpac.load_mdp(tmp_path / "t.csv", discount=0.5, **options)
        return dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))

    return call


@pytest.mark.parametrize(
    ("right", "slip"),
    [
        ("broken", "brokn"), ("broken", "borken"), ("broken", "brokenn"), ("broken", "vroken"),
        ("ill", "il"), ("low stock", "low_stock"), ("worn", "Worn."), ("level 3", "levl 3"),
        ("(worn; 2)", "(wron; 2)"), ("usé", "use"), ("up", "up."),
    ],
)  # fmt: skip
def test_a_next_state_one_slip_from_a_state_that_nothing_enters(read, right, slip):
    rows = f"working,run,{slip},1,0", f"{right},wait,{right},1,-100"
    with pytest.raises(InputError, match=r"has no rows.*Is it a slip"):
        read(*rows)
    assert read(*rows, distinct=slip)["working"] == 0
    assert read(f"{rows[0]},true", f"{rows[1]},", head=f"{H},terminated")["working"] == 0


def test_a_slip_in_one_of_several_ways_into_a_state(read):
    with pytest.raises(InputError, match="'brokn' has no rows"):
        read("new,run,broken,1,0", "used,run,brokn,1,0", "broken,wait,broken,1,-100")
    with pytest.raises(InputError, match=r"Is it a slip for .up."):
        read("up,run,down,1,0", "down,fix,up,1,-5", "down,patch,up.,1,-1")


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("a", "z"), ("s1", "s9"), ("1", "11"), ("room A", "room D"), ("stage I", "stage II"),
        ("level -1", "level 1"), ("working", "dead"),
    ],
)  # fmt: skip
def test_other_next_states_with_no_rows_are_terminal(read, first, last):
    assert list(read(f"{first},go,{last},1,3").values()) == [3, 0]


def test_near_words_that_are_both_entered(read):
    assert read("new,keep,old,1,0", "old,sell,sold,1,4") == {"new": 2, "old": 4, "sold": 0}


def test_a_misspelt_state_that_takes_an_action_away(read):
    rows = "good,run,worn,1,0", "worn,run,worn,1,-10", "wron,service,good,1,-2"
    with pytest.raises(InputError, match=r"No row leads to 'wron'\. Is it a slip for 'worn'"):
        read(*rows)
    assert read(*rows, distinct=["wron"])["worn"] == -20


@pytest.mark.parametrize("missing", ["NA", "NaN", "null"])
def test_a_missing_next_state(read, missing):
    with pytest.raises(InputError, match="may be a missing value"):
        read(f"a,go,{missing},1,1")
    assert read(f"EU,None,{missing},1,1", f"{missing},None,EU,1,1") == {"EU": 2, missing: 2}


def test_a_spreadsheets_error_is_no_label(read):
    with pytest.raises(InputError, match="line 3: the state is the spreadsheet error #N/A"):
        read("a,x,a,1,1", "#N/A,x,a,1,1")


@pytest.mark.parametrize(
    ("rows", "apart", "merged"),
    [
        (("AA,x,AA,1,0", "aa,y,aa,1,1"), 0, 2),
        (("good,run,Good,1,1",), 1, 2),
        (("(a; 1),x,(a; 1),1,0", "(A; 1),y,(A; 1),1,1"), 0, 2),
    ],
)
def test_states_that_differ_in_case_and_fit_both_readings(read, rows, apart, merged):
    with pytest.raises(InputError, match="differ only in case"):
        read(*rows)
    assert next(iter(read(*rows, match_case=True).values())) == apart
    assert list(read(*rows, match_case=False).values()) == [merged]


def test_case_that_only_one_reading_fits_or_that_changes_nothing(read):
    assert read("AA,x,aa,1,1", "aa,x,aa,1,2") == {"AA": 3, "aa": 4}
    assert read("up,x,up,.5,1", "Up,x,up,.5,1") == {"up": 2}
    assert read("a,Run,b,1,1", "b,run,b,1,2") == {"a": 3, "b": 4}
    with pytest.raises(InputError, match="'aA' has no rows"):
        read("AA,x,aA,1,1", "aa,x,aa,1,2")


@pytest.mark.parametrize(
    ("state", "following"),
    [
        ("3", "3.0"), ("(0,1)", "(0, 1)"), ("[0 1]", "(0, 1)"), ("0.1", "0.10000000149011612"),
        ("0.33333334", "0.3333333333333333"), ("0.3", "0.30000000000000004"),
        ("(0.10000000149011612, 2)", "(0.1, 2)"),
    ],
)  # fmt: skip
def test_two_spellings_of_a_number_are_one_state(read, state, following):
    row = f'"{state}",x,"{following}",1,1'
    assert list(read(row).values()) == [2]
    assert len(read(row, match_case=True)) == 2


def test_close_numbers_that_are_both_states_stay_apart(read):
    assert len(read("1000000.01,x,1000000.02,1,1", "1000000.02,x,1000000.01,1,1")) == 2


@pytest.mark.parametrize("zero", ["$-", " $ -   ", "- $", "-", "$\u2013"])
def test_the_accounting_zero(read, zero):
    assert read("a,x,a,.5,$2", f"a,x,a,.5,{zero}") == {"a": 2}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("$10", "€10"), r"line 3: the reward '€10' is in €, but .* in \$"),
        (("2", "-"), "line 3: the reward '-' is not a number"),
        (("2", "NA"), "line 3: the reward is missing"),
        (("2", "€1.200"), r"could be 1\.2 or 1200"),
        (("2", "1" * 100_000 + "x"), "is not a number"),
        (("2", "(1" + " " * 100_000 + "x"), "is not a number"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_amounts_that_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(*(f"a,x,a,1/2,{cell}" for cell in cells))


def test_a_saved_model_keeps_labels_that_a_table_is_asked_about(tmp_path):
    states, P = ["#N/A", "broken", "brokn", "NA"], np.zeros((4, 1, 4))
    P[0, 0, 2] = P[1, 0, 3] = 1
    with warnings.catch_warnings(action="ignore"):
        mdp = offpac.MDP.from_arrays(P, [[1], [2], [0], [0]], 0.5, states=states, mask=P.any(2))
    mdp.save(tmp_path / "m.csv")
    assert offpac.load_mdp(tmp_path / "m.csv") == mdp
