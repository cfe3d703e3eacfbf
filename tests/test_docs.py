"""Every example in the docs runs: `python` blocks, and the offpac commands in `sh` blocks.

A block that follows a line ending in a `file name`: is saved as that file. A `text` block straight
after an example is whole lines of what it prints, in order, where `...` stands for anything.
Commands in `console` blocks take minutes or need other machines, so only their arguments are
parsed. A `py` block needs a library that the tests lack, so it is only compiled. The examples
in docstrings run as doctests.
"""

import doctest
import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

import offpac
from helpers import ROOT
from offpac import parts
from offpac.cli.main import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?:`([\w.]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src/offpac").rglob("*.py"))
    if re.search(r"^\s*>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("offpac ")]


def missing_lines(quoted, printed):
    """The quoted lines that were not printed, in their order. Runs of spaces count as one."""
    rest = (" ".join(line.split()) for line in printed.splitlines())
    missing = []
    for line in filter(str.strip, quoted.splitlines()):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if not any(re.fullmatch(pattern, found) for found in rest):
            missing.append(line)
    return missing


def test_a_misquoted_figure_is_noticed():
    printed = "cost  177.4 (within 1e-12)\nnote\ngain 3\n"
    assert missing_lines("cost 177.4 (within ...)\n\ngain 3\n", printed) == []
    assert missing_lines("cost 177 (within ...)\n", printed) == ["cost 177 (within ...)"]
    assert missing_lines("gain 3\nnote\n", printed) == ["note"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_resolve(page, cli, capsys, monkeypatch, no_pdf):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for name, language, body, quoted in BLOCK.findall(text):
        if name:
            Path(name).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, str(page), "exec"), scope)
        elif language == "py":
            assert "stable_baselines3" in compile(body, str(page), "exec").co_names
        printed = capsys.readouterr().out
        for words in commands(body) if language == "sh" else []:
            status, out, err = cli(*words)
            assert status == 0, err
            printed += err + out
        assert missing_lines(quoted, printed) == [], printed
        for words in commands(body) if language == "console" else []:
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])


def test_the_map_of_the_paper_names_real_code_and_tests():
    text = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    rows = re.findall(r"`([\w.]+):(\w+)` \| `(\w+)`", text)
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert len(rows) == text.count("\n| ") - 1
    for module, name, test in rows:
        assert hasattr(importlib.import_module(f"offpac.{module}"), name)
        assert f"def {test}(" in tests


@pytest.mark.parametrize(("page", "module"), [("api.md", offpac), ("parts.md", parts)])
def test_the_reference_lists_every_public_name_once(page, module):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    listed = re.findall(rf"^::: {module.__name__}\.(\w+)$", text, re.MULTILINE)
    assert sorted(listed) == sorted(set(module.__all__) - {"parts"})


@pytest.mark.parametrize("module", [offpac, parts], ids=lambda module: module.__name__)
def test_every_public_name_has_an_example_that_is_run(module):
    finder = doctest.DocTestFinder()
    run = {
        test.docstring
        for name in MODULES_WITH_EXAMPLES
        for test in finder.find(importlib.import_module(name))
        if test.examples
    }
    assert [name for name in module.__all__ if getattr(module, name).__doc__ not in run] == []


def test_the_command_reference_has_every_command_and_flag():
    hook = runpy.run_path(str(ROOT / "docs/command_reference.py"))["on_page_markdown"]
    page = hook((ROOT / "docs/commands.md").read_text(encoding="utf-8"))
    sections = dict(re.findall(r"^## offpac (\w+)\n(.*?)(?=^## |\Z)", page, re.DOTALL | re.M))
    found = typer.main.get_command(app).commands
    assert sections.keys() == found.keys()
    for name, command in found.items():
        flags = {flag for p in command.params for flag in p.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[\w-]+", sections[name]))


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name, tmp_path, monkeypatch, no_pdf):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    outcome = doctest.testmod(module, verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    plt.close("all")
    assert outcome.attempted and not outcome.failed
