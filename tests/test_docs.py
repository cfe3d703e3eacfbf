"""Every example in the docs runs: `python` blocks, and the offpac commands in `sh` blocks.

A block that follows a line ending in a `file name`: is saved as that file. Commands in `console`
blocks take minutes or need other machines, so only their arguments are parsed.
"""

import doctest
import importlib
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer

from helpers import ROOT
from offpac.algorithms import presets
from offpac.cli.main import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:`([\w.]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("offpac ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_resolve(page, cli, monkeypatch):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for name, language, body in BLOCK.findall(text):
        if name:
            Path(name).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, str(page), "exec"), scope)
        for words in commands(body) if language == "sh" else []:
            printed = cli(*words)
            assert printed.status == 0, printed.err
        for words in commands(body) if language == "console" else []:
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])


def test_the_map_of_the_paper_names_real_code_and_tests():
    text = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    rows = re.findall(r"`([\w.]+):(\w+)` \| `(\w+)`", text)
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/test_*.py"))
    assert len(rows) == text.count("\n| ") - 1
    for module, name, test in rows:
        assert hasattr(importlib.import_module(f"offpac.{module}"), name)
        assert f"def {test}(" in tests


def test_docstring_examples():
    outcome = doctest.testmod(presets)
    assert outcome.attempted and not outcome.failed
