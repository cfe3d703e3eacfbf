"""Output folders: whose files are whose, damage, and writes that are cut short."""

import csv
import errno
import fcntl
import itertools
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import offpac
from helpers import python, same_bits
from offpac.experiments import sweep
from offpac.experiments.earlier_results import file_names
from offpac.formats.writers import write_csv
from offpac.store.output_folder import Folder

SMALL = {"mdp": "chain:4", "algorithm": "kl", "steps": 200, "seeds": 2, "snapshots": True}
SMALL |= {"eval_every": 100}
TRAIN = "train chain:4 --algorithm kl --steps 200 --seeds 2 --out run"
GRID = "grid:S./.G"


def contents(folder):
    """Every visible file."""
    paths = Path(folder).glob("[!.]*")
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def no_work(monkeypatch):
    def forbid():
        for name in ("solve", "fit", "make_log"):
            monkeypatch.setattr(offpac, name, None, raising=False)
        monkeypatch.setattr(sweep, "legs", None)

    return forbid


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"solve {GRID} --out run", "policy.pdf"),
        (f"solve {GRID} --out run", "values.csv"),
        ("fit log.csv --discount 0.9 --out run", "visits.csv"),
        ("log chain:3 --out run/log.csv", "log.csv"),
        (TRAIN, "manifest.json"),
        (TRAIN, "report.html"),
        (TRAIN, "gap.png"),
        (f"{TRAIN} --metric entropy", "metric-entropy.pdf"),
        (TRAIN.replace("chain:4", GRID), "policy.pdf"),
        ("reproduce --out run", "figure3.pdf"),
        ("reproduce long-run --out run", "long-run.csv"),
    ],
)
def test_a_users_file_is_refused_before_the_work(cli, no_work, command, name):
    put(f"run/{name}")
    no_work()
    printed = cli(command)
    assert printed.status == 2
    assert name in printed.err and "--overwrite" in printed.err
    assert contents("run") == {name: b"mine"}


@pytest.mark.usefixtures("no_report")
def test_bystanders_survive_even_overwrite(cli):
    names = [".thesis.pdf.partial", ".thesis.pdf.12.partial", "policy.pdf", "pooled.csv"]
    names += ["snapshots.npz", "checkpoints/README.txt", "checkpoints/.model.pt.7.partial"]
    for name in names:
        put(f"run/{name}")
    assert cli(TRAIN).status == cli(TRAIN).status == 0
    assert cli(TRAIN, "--steps", 100, "--overwrite").status == 0
    assert {Path("run", name).read_text() for name in names} == {"mine"}


def test_a_folder_in_a_files_place_is_never_replaced(cli):
    put("run/policy.csv/thesis.tex")
    assert "a folder named 'policy.csv'" in cli("solve chain:3 --out run --overwrite").err
    assert "not a folder" in cli("solve chain:3 --out run/policy.csv/thesis.tex/x").err
    assert Path("run/policy.csv/thesis.tex").read_text() == "mine"


def test_an_edited_file_is_the_users_and_an_unedited_one_goes_with_its_data(cli):
    assert cli(f"solve {GRID} --out run").status == cli(f"solve {GRID} --out run").status == 0
    put("run/policy.pdf")
    assert "'policy.pdf', changed since" in cli(f"solve {GRID} --out run").err
    assert cli("solve chain:3 --out run --overwrite").status == 0
    assert contents("run").keys() == {
        "policy.csv",
        "values.csv",
        "policy.pdf",
        "rule.json",
        "decision.json",
        "report.html",
    }
    assert contents("run")["policy.pdf"] == b"mine"


def test_results_from_other_inputs_are_refused_before_the_work(cli, no_work):
    commands = [
        "log chain:3 --steps 50 --out log.csv",
        "log chain:3 --steps 60 --out other.csv",
        "solve chain:3 --out solved",
    ]
    assert [cli(command).status for command in commands * 2] == [0] * 6
    assert Path("log.csv").exists()
    no_work()
    for command in (
        "log chain:3 --steps 51 --out log.csv",
        "solve chain:4 --out solved",
        "fit log.csv --discount 0.9 --out solved",
        TRAIN.replace("run", "solved"),
    ):
        assert "another command or other inputs" in cli(command).err


@pytest.mark.parametrize("command", [f"solve {GRID} --out run", "log chain:3 --out run/log.csv"])
@pytest.mark.usefixtures("no_pdf")
def test_tables_with_no_list_are_the_users(cli, command):
    assert cli(command).status == 0
    shutil.rmtree("run/.offpac")
    assert "no record of writing" in cli(command).err
    assert cli(f"{command} --overwrite").status == 0


def test_a_report_keeps_to_its_own_files_with_or_without_a_list(cli):
    content = SMALL | {"metrics": ["entropy"], "grid": {"behavior.epsilon": [0.1, 0.2]}}
    offpac.sweep(content, "run")
    written = contents("run").keys()
    assert written == set(file_names(sweep.make_experiment(content, "")))
    put("run/curves.pdf")
    assert "'curves.pdf', changed since" in cli("report run").err
    shutil.rmtree("run/.offpac")
    put("run/curves.png")
    Path("run/summary.csv").write_text(Path("run/summary.csv").read_text().replace(",2,", ",3,"))
    edited = {"curves.pdf", "curves.png", "summary.csv"}
    assert sweep.open_folder(Path("run"), False).entries().keys() == written - edited
    with pytest.raises(offpac.InputError, match="no record of writing"):
        offpac.sweep(content, "run")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    "name", ["curves.parquet", "policies.parquet", "snapshots.npz", "manifest.json"]
)
def test_a_flipped_bit_is_refused(tmp_path, name):
    expected = offpac.sweep(SMALL, tmp_path)
    whole = (tmp_path / name).read_bytes()
    for bit in range(0, 8 * len(whole), len(whole) // 8 | 1):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        (tmp_path / name).write_bytes(flipped)
        with pytest.raises(offpac.InputError, match=r"damaged|Upgrade"):
            offpac.load_results(tmp_path)
    offpac.sweep(SMALL, tmp_path, overwrite=True)
    assert same_bits(offpac.load_results(tmp_path), expected)


@pytest.mark.usefixtures("no_report")
def test_an_edited_summary_or_a_lost_list_gets_a_warning(tmp_path):
    expected = offpac.sweep(SMALL, tmp_path)
    put(tmp_path / "summary.csv")
    with pytest.warns(offpac.OffpacWarning, match="'summary.csv' changed"):
        assert same_bits(offpac.load_results(tmp_path), expected)
    shutil.rmtree(tmp_path / ".offpac")
    with pytest.warns(offpac.OffpacWarning, match="cannot be checked"):
        assert same_bits(offpac.load_results(tmp_path), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Delete it"),
        ('{"format_version": 2}', "Upgrade"),
        ('{"format_version": 1, "files": {"../x": {"sha256": "", "command": "solve"}}}', "outside"),
    ],
)
def test_a_list_that_cannot_be_read_says_why(cli, text, message):
    put("run/.offpac/files.json", text)
    assert message in cli("solve chain:3 --out run").err


def cut_power(patch, after):
    """Let so many files be renamed or deleted, and nothing more."""
    count = itertools.count()

    def dying(function):
        def call(*arguments, **options):
            if next(count) >= after:
                raise OSError(errno.EIO, "The power is off")
            return function(*arguments, **options)

        return call

    for name in ("replace", "unlink", "rmdir"):
        patch.setattr(os, name, dying(getattr(os, name)))


def test_a_power_cut_at_any_point_leaves_one_whole_result(tmp_path, monkeypatch):
    old = {"manifest.json": "old", "data": "old", "same": "same", "outdated": "old"}
    new = {"manifest.json": "new", "data": "new", "same": "same", "added": "new"}

    def write(path, files, cut=10**6):
        with monkeypatch.context() as patch:
            cut_power(patch, cut)
            try:
                with Folder(path).replacing("test") as staging:
                    for name, text in files.items():
                        (staging / name).write_text(text)
            except OSError:
                return False
        return True

    def read(path):
        folder = Folder(path)
        assert not folder.changed(old | new)
        places = {name: folder.locate(name) for name in old | new}
        return {name: place.read_text() for name, place in places.items() if place.exists()}

    monkeypatch.setattr(os, "fsync", lambda _: None)
    outcomes = []
    for first, second in itertools.product(range(22), range(8)):  # the second cuts the recovery
        path = tmp_path / f"{first}-{second}"
        assert write(path, old)
        finished = write(path, new, first)
        outcomes.append(read(path))
        assert outcomes[-1] in (old, new)
        visible = {name: text.decode() for name, text in contents(path).items()}
        assert "manifest.json" not in visible or visible in (old, new)
        write(path, new, second)
        assert read(path) in (outcomes[-1], new)
        assert write(path, new)
        assert {name: text.decode() for name, text in contents(path).items()} == new
    assert finished and outcomes[0] == old


def test_content_reaches_the_disk_before_its_name_does(cli, monkeypatch):
    synced, replace, renamed = set(), os.replace, []

    def checked(source, target):
        renamed.append(os.stat(source).st_ino in synced)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", checked)
    assert cli("log chain:3 --steps 10 --out run/log.parquet").status == 0
    assert renamed and all(renamed) and os.stat("run").st_ino in synced


@pytest.mark.usefixtures("no_report")
def test_results_that_were_being_replaced_open_and_carry_on(tmp_path, monkeypatch):
    before, replace = offpac.sweep(SMALL, tmp_path), os.replace
    with monkeypatch.context() as patch, pytest.raises(OSError, match="same command carries on"):

        def until_the_curves_arrive(source, target):
            replace(source, target)
            if target == tmp_path / "curves.parquet":
                cut_power(patch, 0)

        patch.setattr(os, "replace", until_the_curves_arrive)
        offpac.sweep(SMALL | {"seeds": 3}, tmp_path)
    assert same_bits(offpac.load_results(tmp_path), before)
    after = offpac.sweep(SMALL | {"seeds": 3}, tmp_path)
    assert same_bits(offpac.load_results(tmp_path), after)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        (TRAIN, f"{TRAIN} --seeds 3", "summary.csv"),
        ("solve chain:3 --out run", "solve chain:4 --out run --overwrite", "values.csv"),
    ],
)
def test_a_file_open_in_excel_is_named_and_nothing_changes(cli, monkeypatch, first, second, name):
    assert cli(first).status == 0
    before, replace = contents("run"), os.replace

    def as_on_windows(source, target):
        if Path("run", name) in (source, target):
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", as_on_windows)
        printed = cli(second)
    assert printed.status == 1 and name in printed.err and "close it" in printed.err
    assert contents("run") == before
    assert cli(second).status == 0


def test_a_report_that_fails_does_not_cost_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr("offpac.archive.publish.write_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        offpac.sweep(SMALL, tmp_path)
    assert same_bits(offpac.load_results(tmp_path), offpac.sweep(SMALL))


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_works_with_a_warning(cli, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    printed = cli(TRAIN)
    assert printed.status == 0 and "Run one at a time" in printed.err
    assert len(offpac.load_results("run")) == 1


def test_a_backend_that_jupyter_names_need_not_be_installed(tmp_path):
    code = (
        "import os, offpac.report.style as style, pathlib; figure, _ = style.panels(1); "
        "style.save_figure(figure, pathlib.Path('a')); print(os.environ['MPLBACKEND'])"
    )
    assert python("-c", code, cwd=tmp_path, MPLBACKEND="absent_inline").strip() == "absent_inline"
    assert (tmp_path / "a.pdf").exists()


BREAKS = ["\r", "\n", "\r\n", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029"]


@pytest.mark.parametrize("mark", BREAKS)
def test_a_label_with_a_line_break_stays_one_cell(tmp_path, mark):
    label, path = f"a{mark}=1+1", tmp_path / "table.csv"
    frame = pd.DataFrame({label: [label, "b"], "value": [0.1 + 0.2, None]})
    write_csv(frame, path)
    with path.open(newline="", encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [[label, "value"], [label, str(0.1 + 0.2)], ["b", ""]]
    assert f'"{label}"'.encode() in path.read_bytes()


@pytest.mark.parametrize("mark", BREAKS)
def test_a_model_with_a_line_break_in_a_label_reads_back(tmp_path, mark):
    states = [f"a{mark}=1+1", "b"]
    mdp = offpac.MDP.from_arrays([[[0, 1]], [[1, 0]]], [[0.1], [2]], 0.9, states=states)
    mdp.save(tmp_path / "model.csv")
    assert offpac.load_mdp(tmp_path / "model.csv") == mdp


@pytest.mark.parametrize(
    "inputs", ["s/values.csv", "s/../s/values.csv", "m.csv --policy s/policy.csv"]
)
def test_solve_never_replaces_its_input(cli, inputs):
    offpac.load_mdp("chain:3").save("m.csv")
    assert cli("solve m.csv --out s").status == 0
    shutil.copy("m.csv", "s/values.csv")
    before = contents("s")
    printed = cli(f"solve {inputs} --out s --overwrite")
    assert printed.status != 0 and "is an input" in printed.err
    assert contents("s") == before


def test_log_never_replaces_its_input(cli):
    offpac.load_mdp("chain:3").save("m.csv")
    assert "is an input" in cli("log m.csv --steps 5 --out m.csv --overwrite").err
