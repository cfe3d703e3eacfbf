"""A kernel gives the same bits as plain Python and compiled, and small models never compile."""

import contextlib
import math
import sys

import numpy as np
import pytest

import offpac
from helpers import python
from offpac.engine.sampler import outcome_fields
from offpac.exact import modified, orders
from offpac.exact.graphs import mix_rows
from offpac.numerics import functions, on_demand
from offpac.numerics.on_demand import Kernel

TABLE = """state,action,next_state,probability,reward
ok,run,ok,0.8,10
ok,run,bad,0.2,10
ok,fix,ok,1,-1
bad,run,bad,1,1
bad,fix,ok,1,-5
"""


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def bits(value):
    """Zeros keep their signs, and every NaN is the same."""
    if isinstance(value, tuple):
        return [bits(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.where(np.isnan(value), np.nan, value).tobytes()
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


@pytest.fixture
def compared(monkeypatch):
    """Makes each call both ways. It is the set of functions that did finish as Python."""
    functions = set()

    def both_ways(kernel, *args):
        before = [(array, array.copy()) for array in arrays_in(args) if array.flags.writeable]
        plain = None
        with contextlib.suppress(on_demand.NotAsPythonError):
            plain = bits((Kernel(kernel.function).as_python(*args), args))
            for array, entries in before:
                array[...] = entries
        result = kernel.as_machine_code()(*args)
        if plain is not None:
            assert bits((result, args)) == plain, kernel.function.__name__
            functions.add(kernel.function)
        return result

    monkeypatch.setattr(Kernel, "__call__", both_ways)
    return functions


def awkward(seed, **criterion):
    """Chances and rewards of all sizes, missing actions, and perhaps loops that never end."""
    rng = np.random.default_rng(seed)
    size = (3, 7, 30)[seed % 3]
    chances = rng.random((size, 2, size)) ** rng.choice([1, 30, 300])
    chances *= rng.random(chances.shape) < (1.0 if size == 30 else 0.3)
    chances[np.arange(size), :, rng.integers(size, size=size)] += 0.01
    rewards = -rng.integers(3, size=(size, 2)) * rng.choice([0.1, 1e-300, 1e200])
    mask = np.column_stack([np.ones(size), rng.random(size) < 0.8])
    ends = rng.random(chances.shape) < 0.1 * (seed % 2)
    chances /= chances.sum(2, keepdims=True)
    model = offpac.MDP.from_arrays(chances, rewards, 0.9, mask=mask, terminated=ends)
    return offpac.load_mdp(model, **criterion)


CRITERIA = {"discount": 0.9}, {"discount": 1 - 1e-9}, {"discount": 1}, {"average": True}


@pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
def test_every_kernel_of_the_solver_gives_the_same_bits_both_ways(compared, tmp_path):
    for seed in range(6):
        for criterion in (*CRITERIA, {"horizon": 4}):
            mdp = awkward(seed, **criterion)
            with contextlib.suppress(offpac.InputError):  # at discount 1, some have no total
                assert offpac.solve(mdp).q.size
                offpac.evaluate(mdp, mdp.mask / mdp.mask.sum(1, keepdims=True))
        mdp = awkward(seed)
        policy = mdp.mask / mdp.mask.sum(1, keepdims=True)
        offpac.occupancy(mdp, policy)
        with contextlib.suppress(offpac.InputError):
            offpac.stationary_distribution(mdp, policy)
        outcome_fields(mdp)
    offpac.stationary_distribution(offpac.load_mdp("riverswim:60"), np.tile([0.9, 0.1], (60, 1)))
    rooms = offpac.load_mdp("four-rooms")
    orders.dissection(mix_rows(rooms._continuation, 1.0 * rooms.mask))
    offpac.solve(offpac.load_mdp("riverswim:600"))
    offpac.solve(offpac.load_mdp(f"garnet:{modified.LARGE + 1},2,2"))
    (tmp_path / "timed.csv").write_text(
        "period,state,action,next_state,probability,reward\n1,a,x,a,1,0.1\n2,a,x,a,1,0.7\n"
    )
    assert offpac.solve(offpac.load_mdp(tmp_path / "timed.csv", horizon=2)).q.size
    kernels = {
        value.kernel.function
        for name, module in list(sys.modules.items())
        if name.startswith("offpac.exact.")
        for value in vars(module).values()
        if isinstance(getattr(value, "kernel", None), Kernel)
    }
    assert len(kernels) > 8 and not kernels - compared


def add_and_divide(totals, counts, top, bottom):
    for i in range(len(totals)):
        totals[i] += counts[i] * counts[i]
    return top / bottom


def test_a_call_that_python_cannot_finish_is_made_again_from_the_start(monkeypatch):
    machine = Kernel(add_and_divide).as_machine_code()
    monkeypatch.setattr(Kernel, "as_machine_code", lambda _: machine)
    monkeypatch.setattr(machine, "was_cached", False)
    monkeypatch.setattr(on_demand, "ALLOWANCE", 100)
    for counts, bottom, ratio in (
        ([2, 3], 4.0, 0.25),
        ([2, 3], 0.0, math.inf),  # Python would raise
        ([2, 2**20], 4.0, 0.25),  # NumPy would wrap
    ):
        kernel, totals = Kernel(add_and_divide), np.zeros(2)
        for calls in range(1, 8):  # on past the allowance
            assert kernel(totals, np.array(counts, np.int32), 1.0, bottom) == ratio
            assert totals.tolist() == [calls * count**2 for count in counts]


def exponential(x):
    return functions.exp(x)


def test_a_function_with_a_machine_version_is_never_run_as_python():
    with pytest.raises(on_demand.NotAsPythonError):
        Kernel(exponential).as_python(1.0)


def test_solving_a_small_table_loads_no_more_than_it_needs(tmp_path):
    (tmp_path / "m.csv").write_text(TABLE)
    program = """
import sys, offpac
from offpac.cli.main import run
offpac.solve(offpac.load_mdp("chain:8", discount=1))
assert not {"pandas", "pyarrow", "bs4"} & set(sys.modules)
for terms in ("--discount 0.9 --discount-range", "--average", "--horizon 20"):
    assert run(f"solve m.csv --policy uniform {terms}".split()) == 0
assert not {"numba", "matplotlib", "gymnasium", "sklearn", "scipy.stats"} & set(sys.modules)
"""
    python("-c", program, cwd=tmp_path)
