"""A user's mistake at run time names its line, and touches no memory outside its array."""

import linecache

import numpy as np
import pytest

from offpac import InputError
from offpac.jit.compiler import Compiled

MISTAKES = [
    "row[n] = 1",
    "row[-n - 1] = 1",
    "row[np.uint64(n)] = 1",
    "row[int(row[0] / row[0])] = 1",
    "row[np.array([n])] = 1",
    "row[other > 0] = 1",
    "row.flat[n] = 1",
    "row[::2].flat[n - 1] = 1",
    "row[0] = (1, 2)[n]",
    "row[0] = [1, 2][n]",
    "row += other",
    "row[:] = other",
    "np.exp(other, row)",
    "row[0] = np.take_along_axis(row, np.array([n]), 0)[0]",
    "row += other.reshape(2, 1)",
    "row[0] = unset",
    "assert n < 0",
    "raise ValueError('mine', n)",
]
SOURCE = [
    "def mistake(which, row, other, n):",
    "    if which < 0: unset = 2",
    *(f"    if which == {which}: {line}" for which, line in enumerate(MISTAKES)),
    "    row[-1], row.flat[-2] = 3, unset",
    "    row += other[:1]",
    "    row[1:] += row[:-1]",
    "def caller(which, row, other, n):",
    "    mistake(which, row, other, n)",
    "    row[0] = other[1 - which]",
]


@pytest.fixture(scope="module")
def caller():
    """As in a notebook, the code has no file."""
    scope = {"np": np, "__name__": "notebook"}
    linecache.cache["<cell>"] = 0, None, SOURCE, "<cell>"
    exec(compile("\n".join(SOURCE), "<cell>", "exec"), scope)
    yield Compiled(scope["caller"])
    del linecache.cache["<cell>"]


@pytest.mark.parametrize(("which", "line"), list(enumerate(MISTAKES)))
def test_a_mistake_names_its_line_in_a_helper_and_writes_nothing_outside(caller, which, line):
    memory = np.zeros(9)
    with pytest.raises(InputError, match=f"^<cell>, line {which + 3}: ") as caught:
        caller(which, memory[3:6], np.ones(2), 3)
    assert str(caught.value).endswith(line)
    assert not memory[:3].any() and not memory[6:].any()


def test_sound_code_gives_numpys_result_and_a_later_error_has_its_own_line(caller):
    row = np.zeros(3)
    with pytest.raises(InputError, match=f"line {len(SOURCE)}: IndexError"):
        caller(-1, row, np.ones(2), 3)
    assert row.tolist() == [1, 4, 7]


def test_a_refusal_that_numba_gives_without_a_place_has_its_line():
    def rule(row):
        np.exp(row, out=row)

    with pytest.raises(InputError, match=r"line \d+:\n    np.exp\(row, out=row\)\nunsupported"):
        Compiled(rule)(np.ones(2))
