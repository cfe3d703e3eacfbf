"""The disk cache, editing code between runs, and our hooks into Numba's private parts."""

import gc
import importlib.util

import numba
import numpy as np
import pytest

import offpac
from helpers import ROOT, python
from offpac.algorithms.setting import Setting
from offpac.engine.runs import Runs
from offpac.jit import compiler
from offpac.jit.lane_arrays import zeros

SCRIPT = """
import offpac, rule
from offpac.engine import kernels

algorithm = offpac.algorithm("kl", {"actor": rule.Push(step_size=1)})
learner = offpac.Learner(algorithm, 1, 2, 0.5, theta=0)
learner.observe(0, 0, 0.0, 0, True)
(loop,) = kernels._compiled.values()
print(learner.theta[0, 0], sum(loop.observe.dispatcher.stats.cache_hits.values()))
"""
RULE = """
import pushing
from offpac.parts import Actor

class Push(Actor):
    def direction(self, step, out):
        out[0] = pushing.amount()
"""


@pytest.mark.long
def test_a_second_process_reuses_code_but_never_stale_code(tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    printed = []
    for size in (2, 2, 3):
        (tmp_path / "pushing.py").write_text(f"SIZE = {size}\ndef amount():\n    return SIZE\n")
        printed.append(python("-c", SCRIPT, cwd=tmp_path, **environment).split())
    assert printed == [["2.0", "0"], ["2.0", "1"], ["3.0", "0"]]


def test_a_new_hyperparameter_does_not_recompile():
    mdp, kernels = offpac.load_mdp("chain:5"), set()
    for overrides in ({}, {"behavior.epsilon": 1, "actor.step_size": 2, "actor.q_bound": 3}):
        algorithm = offpac.algorithm("kl", overrides)
        offpac.train(mdp, algorithm, 10, 3)
        dispatcher = Runs.of(
            algorithm, Setting.of(mdp), [0, 1, 2]
        ).block.kernels.simulate.dispatcher
        kernels.add((dispatcher, len(dispatcher.signatures)))
    assert len(kernels) == 1


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_code_runs_where_no_cache_folder_is_writable(tmp_path, monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    module = load(tmp_path / "twice.py", "def twice(x):\n    return 2 * x\n")
    assert compiler.Compiled(module.twice)(4) == 8
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_recompiled(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    module = load(tmp_path / "thrice.py", "def thrice(x):\n    return 3 * x\n")
    compiler.Compiled(module.thrice)(1)
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    cached.write_bytes(b"")
    assert compiler.Compiled(module.thrice)(4) == 12


def test_each_processor_has_its_own_files_in_the_cache(tmp_path):
    (tmp_path / "rule.py").write_text("def twice(x):\n    return 2 * x\n")
    script = "import rule; from offpac.jit.compiler import Compiled; print(Compiled(rule.twice)(4))"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}, {}):
        assert python("-c", script, cwd=tmp_path, **cache, **processor).split() == ["8"]
    assert len([*tmp_path.rglob("*.nbi")]) == len([*tmp_path.rglob("*.1.nbc")]) == 2


def test_a_message_has_the_line_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    for blanks in (1, 2):
        module = load(tmp_path / "rule.py", "def inverse(n):" + "\n" * blanks + "    return 1 / n")
        with pytest.raises(offpac.InputError, match=f"^rule.py, line {1 + blanks}: "):
            compiler.Compiled(module.inverse)(0)


def test_numba_is_the_version_that_the_hooks_were_tested_with():
    minor = ".".join(numba.__version__.split(".")[:2])
    following = f"0.{int(minor.partition('.')[2]) + 1}"
    assert f'"numba>={minor},<{following}"' in (ROOT / "pyproject.toml").read_text()


def test_only_the_outer_function_is_optimised_and_helpers_are_inlined(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    source = "def helper(x):\n    return x + 1\ndef outer(x):\n    return helper(x) * 2\n"
    library, optimised = numba.core.codegen.CPUCodeLibrary, []
    original = library._optimize_final_module

    def spy(self):
        optimised.append(self.name.partition("_")[0])
        original(self)

    monkeypatch.setattr(library, "_optimize_final_module", spy)
    kernel = compiler.Compiled(load(tmp_path / "nested.py", source).outer)
    assert kernel(1) == 4
    assert "outer" in optimised and "helper" not in optimised
    (code,) = kernel.dispatcher.inspect_llvm().values()
    assert not [line for line in code.splitlines() if " call " in line and "helper" in line]


@pytest.mark.parametrize("module, generated", [("mine", True), ("offpac.exact.linear", False)])
def test_only_a_users_helpers_get_machine_code(module, generated, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    library, seen = numba.core.codegen.JITCodeLibrary, {}
    original = library._finalize_specific

    def spy(self):
        seen[self.name.partition("_")[0]] = gc.isenabled()
        original(self)

    def helper(x):
        return x + 1

    def outer(x):
        return helper(x) * 2

    helper.__module__ = module
    monkeypatch.setattr(library, "_finalize_specific", spy)
    assert compiler.Compiled(outer)(1) == 4
    assert ("helper" in seen) == generated
    assert gc.isenabled() and not seen["outer"]


@pytest.mark.parametrize("module, allocates", [("mine", True), ("offpac.engine.loop", False)])
def test_the_loop_is_compiled_without_an_allocator(module, allocates, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def total(values):
        return values[0] + zeros(2, 1)[1]

    total.__module__ = module
    kernel = compiler.Compiled(total)
    assert kernel(np.ones(1)) == 1
    (result,) = kernel.dispatcher.overloads.values()
    assert result.target_context.enable_nrt == allocates


def test_a_private_attribute_that_has_gone_is_an_error(monkeypatch):
    monkeypatch.delattr(numba.core.codegen.CPUCodeLibrary, "_optimize_final_module")
    with pytest.raises(ImportError, match="_optimize_final_module, which offpac relies on"):
        compiler.override(numba.core.codegen.JITCodeLibrary, "_optimize_final_module", None)


@pytest.mark.long
def test_the_kernels_stay_in_bounds():
    tests = ["tests/training/test_training.py::test_train_makes_the_same_updates_as_learner[kl-3]"]
    tests += ["tests/exact/test_exact.py::test_solve_agrees_with_a_linear_program"]
    assert "2 passed" in python("-m", "pytest", "-q", *tests, cwd=ROOT, NUMBA_BOUNDSCHECK="1")


@pytest.mark.parametrize(("is_terminal", "lines"), [(True, [1, 0]), (False, [0])])
def test_a_terminal_is_told_once_and_not_when_the_cache_is_warm(tmp_path, is_terminal, lines):
    (tmp_path / "rule.py").write_text("def one():\n    return 1\ndef two():\n    return 2\n")
    script = f"""
import io, sys, rule
from offpac.jit.compiler import Compiled
sys.stderr = io.StringIO()
sys.stderr.isatty = lambda: {is_terminal}
print(Compiled(rule.one)() + Compiled(rule.two)(), sys.stderr.getvalue().count("Compiling"))
"""
    for count in lines:
        printed = python("-c", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert printed.split() == ["3", str(count)]
