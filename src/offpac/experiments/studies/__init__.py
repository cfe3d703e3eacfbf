"""The shipped studies: each is an experiment file in this folder."""

import tomllib
from pathlib import Path

from offpac.errors import unknown

_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def study_titles() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in _FILES.items()}


def study_file(name: str) -> Path:
    if name not in _FILES:
        raise unknown("study", name, _FILES)
    return _FILES[name]
