"""The shipped studies: each is an experiment file in this folder, except for `safety`."""

import tomllib
from pathlib import Path

from offpac.errors import unknown

SAFETY, SAFETY_TITLE = "safety", "How often does advice from a log do harm?"
_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def study_titles() -> dict[str, str]:
    titles = {
        name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in _FILES.items()
    }
    return dict(sorted((titles | {SAFETY: SAFETY_TITLE}).items()))


def study_file(name: str) -> Path:
    if name not in _FILES:
        raise unknown("study", name, study_titles())
    return _FILES[name]
