"""Encodings, and the lines of a CSV file that are not plain rows."""

import gc
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest

import offpac
from offpac.formats.text import read_text

MODEL = "state,action,next_state,probability,reward\n{0},go,{0},1,2\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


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


@pytest.mark.parametrize("mark", ["", "-sig"])
def test_a_row_added_in_another_encoding_is_named(mark, tmp_path):
    saved = MODEL.format("usé").encode("utf-8" + mark)
    (tmp_path / "m.csv").write_bytes(saved + "usé,stay,usé,1,2\n".encode("cp1252"))
    with pytest.raises(offpac.InputError, match="line 3: it is not UTF-8 text"):
        offpac.load_mdp(tmp_path / "m.csv", discount=0.5)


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


HEAD = "state,action,reward,next_state,probability,remark"


def with_line(odd, end, tmp_path):
    """The number of actions of a model whose fourth line is `odd`."""
    lines = [HEAD, "a,x,1,b,1,", "b,x,1,a,1,", odd, "a,y,1,b,1,", "b,y,1,a,1,", "Source: us"]
    (tmp_path / "m.csv").write_bytes(end.join(lines).encode())
    return offpac.load_mdp(tmp_path / "m.csv", discount=0.5).n_actions


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("odd", "actions"),
    [
        ("", 2),
        ("  ", 2),
        (",,,,", 2),
        ("# a comment, with, many, commas, in, it, too", 2),
        (HEAD, 2),
        ('a,go,1,b,1,"two\nlines, or, so, I, was, told"', 3),
        ('"a, b",go,"1",b,1,"say ""so"""', 3),
        ('a, go, 1, "b, c", 1,', 3),
        ("  a,  go,  1,  b,  1", 3),
        ("a,go,1,b,1,,,", 3),
        ('a,go,1,b,1,5" pipe', 3),
    ],
)
def test_odd_lines(odd, actions, end, tmp_path):
    assert with_line(odd, end, tmp_path) == actions


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("a note", "is missing"),
        ("a,go,1,b,1,x,spilt", "it has 7 cells"),
        ("a,,1,b,1,", "the action is missing"),
        ('a,go,1,b,1,"open', "a quoted cell runs on"),
        ('a,go,1,b,1,"\nb,go,1,b,1,"', "a quoted cell runs on"),
    ],
)
def test_broken_lines(odd, message, tmp_path):
    with pytest.raises(offpac.InputError, match=f"line 4: .*{message}"):
        with_line(odd, "\n", tmp_path)


def test_errors_name_the_line_in_a_file_of_several_blocks(tmp_path):
    rows = f"a,go,1,a,0,{'x' * 1000}\n" * 9000
    text = f'Title\n{HEAD}\n{rows}a,go,1,a,1,"x\ny"\n\n{rows}a,go,1,a,0\n{rows}a,go,?,a,0\n'
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    with pytest.raises(offpac.InputError, match=r"line 27007: the reward '\?' is not a number"):
        offpac.load_mdp(tmp_path / "m.csv", discount=0.5)


def test_arrow_never_holds_pythons_memory(tmp_path, monkeypatch):
    """A thread of Arrow's that frees a Python object during exit aborts the process."""
    read_csv, held = pyarrow.csv.read_csv, []

    def spy(source, options, *rest):
        held.append((pa.total_allocated_bytes() - before >= source.size(), options.use_threads))
        return read_csv(source, options, *rest)

    monkeypatch.setattr(pyarrow.csv, "read_csv", spy)
    (tmp_path / "m.csv").write_text(MODEL.format("a" * 100_000))
    gc.collect()
    before = pa.total_allocated_bytes()
    offpac.load_mdp(tmp_path / "m.csv", discount=0.5)
    assert set(held) == {(True, False)}
