"""Our own functions take a short way through the compiler, which must give what Numba gives."""

import logging
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

import offpac
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs
from offpac.jit.compiler import Compiled

OFF, SIZES = False, (2, 3, 5)


class Pair(NamedTuple):
    low: float
    high: float


def ours(function):
    function.__module__ = "offpac.algorithms.example"
    return function


@pytest.fixture
def left(caplog, tmp_path, monkeypatch):
    """The functions that have been left to Numba."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.DEBUG, "offpac")
    return lambda: [line.split()[0] for line in caplog.messages if "left to Numba" in line]


@ours
def loops(table, n):
    total, a, b = 0, 1, 2
    for i in range(n - 1, -1, -1):
        for j in range(1, len(table)):
            if j == 2:
                continue
            total += table[j, -i] * a  # which makes it a float
            a, b = b, a
            if total > 40:
                break
        else:
            total -= 0.5
    for k in range(n, 0, -2):
        total += SIZES[k % 3] + SIZES[1]
    for k, row in enumerate(table[1:]):
        total += row[::-1][0] * k
    while n > 0 and not OFF:
        n -= 3
    return total, a, n


@ours
def numbers(table, n):
    x, small = table[0, 0] / n, np.int8(100 + n)
    pair = Pair(high=max(x, 1, -n), low=min(1.0, x))
    table[np.uint64(1), -1] = small**2
    return (
        pair.low,
        pair[1],
        int(table[1, 1] + 0.7),
        x**2,
        n // 2,
        n in SIZES,
        1 if x else 2.5,
        math.inf,
    )


@pytest.mark.parametrize("function", [loops, numbers])
def test_results_are_numbas(function, left):
    short, usual = Compiled(function), numba.njit(error_model="numpy")(function)
    for n in range(4):
        tables = [np.arange(32.0).reshape(4, 8)[:, ::2] for _ in range(2)]
        assert repr(short(tables[0], n)) == repr(usual(tables[1], n))
        np.testing.assert_array_equal(*tables)
    assert not left()


@ours
def scaled(x, factor=2, offset=None):
    if OFF:
        return x.no_such_thing
    return x * factor + (0 if offset is None else offset)


def test_calls_have_defaults_and_a_closed_branch_is_not_typed(left):
    @ours
    def calls(x):
        return scaled(x), scaled(x, *(x - 4, 2)), scaled(factor=x, x=5)

    assert Compiled(calls)(7) == calls(7) == (14, 23, 35)
    assert not left()


@ours
def tail(row):
    if not len(row):
        raise ValueError("empty")
    return row[1:]


@ours
def doubled(row):
    return row * 2


@pytest.mark.parametrize("module", ["mine", "offpac.algorithms.example"])
def test_new_arrays_are_left_to_numba_and_nothing_leaks(module, left):
    def outer(row):
        return tail(doubled(tail(row)))

    outer.__module__ = module
    kernel = Compiled(outer)
    assert kernel(np.arange(4.0)).tolist() == [4, 6]
    assert "doubled" in left() and "tail" not in left()
    _nrt_python.memsys_enable_stats()
    before, row = rtsys.get_allocation_stats(), np.arange(5.0)
    assert kernel(row).tolist() == [4, 6, 8]
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free > 0
    with pytest.raises((ValueError, offpac.InputError), match="empty"):
        kernel(np.ones(1))


def test_the_whole_loop_takes_the_short_way(left, monkeypatch):
    monkeypatch.setattr("offpac.engine.kernels._compiled", {})
    runs = Runs.of(offpac.algorithm("kl"), Setting.of(offpac.load_mdp("chain:3")), [0])
    runs.block.simulate(50)
    assert runs.q.any() and not left()
