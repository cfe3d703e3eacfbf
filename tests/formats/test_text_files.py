"""Encodings, and CSV bodies that are parsed a block at a time."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import offpac
from offpac.formats.tables import delimited
from offpac.formats.text import read_text
from offpac.logs.reading.transitions import read_log

MODEL = "state,action,next_state,probability,reward\n{0},go,{0},1,2\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("word", ["café", "Ä", "€3", "ÉTÉ", "±1", "µ", "#", "ñ "])
@pytest.mark.parametrize("rows", [1, 300])
def test_short_and_repetitive_tables_keep_their_letters(encoding, word, rows, tmp_path):
    text = "state\taction\n" + f"{word}\t{word}\n" * rows
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "t") == text


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("word", ["состояние", "状態が悪い機械", "😀"])
def test_other_scripts(encoding, word, tmp_path):
    (tmp_path / "m.csv").write_bytes(MODEL.format(word).encode(encoding))
    assert offpac.load_mdp(tmp_path / "m.csv", discount=0.5).states == (word,)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_last(encoding, tmp_path):
    text = "a,b\n" * 50_000 + "é,b\n"
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "t") == text


def test_a_row_added_in_another_encoding_is_named(tmp_path):
    saved = "episode,state,action,reward\n1,usé,go,1\n".encode("utf-8-sig")
    (tmp_path / "log.csv").write_bytes(saved + "1,usé,go,2\n".encode("cp1252"))
    with pytest.raises(offpac.InputError, match="line 3: it is not UTF-8 text"):
        read_log(tmp_path / "log.csv")


def test_every_reader_takes_an_encoding(tmp_path):
    def saved(name, text, encoding="cp1250"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    table = saved("m.csv", MODEL.format("řez"))
    mdp = offpac.load_mdp(table, discount=0.5, encoding="cp1250")
    assert mdp.states == ("řez",)
    log = saved("l.csv", "state,action,next_state,reward\nřez,go,řez,1\n")
    assert offpac.MDP.from_log(log, 0.5, encoding="cp1250").states == ("řez",)
    policy = saved("p.csv", "state,action\nřez,go\n")
    assert offpac.load_policy(policy, mdp, encoding="cp1250").tolist() == [[1.0]]
    cassandra = saved("m.mdp", "discount: 0.5\nstates: řez\nactions: go\nT: go identity\n")
    assert offpac.load_mdp(cassandra, encoding="cp1250").states == ("řez",)
    picture = saved("map.txt", "S.G\n", "cp037")
    assert offpac.load_mdp("grid", map=picture, encoding="cp037").n_states == 3
    with pytest.raises(offpac.InputError, match="line 2: it is not utf-8 text"):
        offpac.load_mdp(table, discount=0.5, encoding="utf-8")
    with pytest.raises(offpac.InputError, match="'czech' is not an encoding"):
        offpac.load_mdp(table, discount=0.5, encoding="czech")


def test_the_command_line_takes_an_encoding(cli):
    Path("m.csv").write_bytes(MODEL.format("řez").encode("cp1250"))
    assert "řez" in cli("solve m.csv --discount 0.5 --option encoding=cp1250").out
    assert "řez" in cli("solve m.csv --discount 0.5 --option encoding=1250").out


def test_a_policy_takes_its_model_as_a_source():
    assert offpac.load_policy("uniform", "chain:3").tolist() == [[0.5, 0.5]] * 3


ODD_LINES = [
    "",
    ",,,,",
    "# a comment",
    "a note",
    "state,action,reward,next_state,remark",
    'a,go,1,b,"two\nlines"',
    'a,go,1,b,"x\na,go,1,b,y\nz"',
    '"a, b",go,"1",b,"say ""so"""',
    'a, go, 1, "b, c",',
    "  a,  go,  1,  b,",
    "a,go,1,b",
    "a,go,1,b,,",
    "a,go,1,b,x,spilt",
    "a,,1,b,",
    "a,go,one,b,",
    'a,go,1,b,5" pipe',
    'a,go,1,b,"open',
]


def outcome(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            log = read_log(path)
        except offpac.InputError as error:
            return str(error)
    columns = [column.tolist() for column in (log.state, log.action, log.reward, log.next_state)]
    return log.states, log.actions, columns, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_blocks_read_as_single_rows_do(odd, end, tmp_path, monkeypatch):
    generator = np.random.default_rng(0)
    rows = [f"{'ab'[s]},go,{r},{'ab'[n]}," for s, r, n in generator.integers(2, size=(30, 3))]
    lines = ["state,action,reward,next_state,remark", *rows[:20], odd, *rows[20:], "Source: us"]
    path = tmp_path / "log.csv"
    path.write_bytes(end.join(lines).encode())
    monkeypatch.setattr(delimited, "HEADER_WITHIN", 1)
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "_rectangle", lambda *_: None)
        expected = outcome(path)
    for size in (1, 25, 70):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        assert outcome(path) == expected


def test_errors_name_the_line_after_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 500)
    rows = "a,go,1,a,\n" * 400
    text = (
        f'Title\nstate,action,reward,next_state,remark\n{rows}a,go,1,a,"x\ny"\n\n{rows}a,go,?,a,\n'
    )
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    with pytest.raises(offpac.InputError, match=r"line 806: the reward '\?' is not a number"):
        read_log(tmp_path / "log.csv")
