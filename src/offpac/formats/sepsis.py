"""ICU-Sepsis (Choudhary, Gupta and Thomas 2024), read from the data in its own package."""

from importlib import util
from pathlib import Path

from offpac.arrays import Array
from offpac.errors import InputError
from offpac.formats.npz import load_arrays, read_npz
from offpac.mdp.model import MDP


def _data_file() -> Path:
    spec = util.find_spec("icu_sepsis")  # importing it would load several large libraries
    if spec is None or not spec.origin:
        raise InputError("icu-sepsis needs the `sepsis` extra: run pip install icu-sepsis.")
    return Path(spec.origin).parent / "envs" / "assets" / "dynamics.npz"


def icu_sepsis(*, discount: float = 1.0) -> MDP:
    """A benchmark built from patient records, never for medical use. Needs the sepsis extra."""
    return read_npz(_data_file(), discount)


def clinicians_policy() -> Array:
    return load_arrays(_data_file(), lambda _: ["expert_policy"])["expert_policy"]
