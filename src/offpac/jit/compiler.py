"""Compile a plain Python function with everything it calls, and cache it safely on disk.

Numba's own cache watches one file, so it runs old code after a helper elsewhere is edited. Here
each function is copied with the values that its globals have now, and named after a digest of
all of them. Different code therefore never shares a cache entry or a linker symbol.

Users' functions go through Numba's whole pipeline, and ours take the short way of `inlining.py`.
"""

import contextlib
import functools
import gc
import linecache
import os
import re
import traceback
import types
from collections import namedtuple
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import base
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.errors import NumbaError
from numba.core.ir import Loc
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.core.untyped_passes import ReconstructSSA
from numba.extending import lower_builtin

from offpac.arrays import checksum
from offpac.errors import InputError
from offpac.jit import dependencies, places, waiting
from offpac.jit.bounds import override
from offpac.jit.inlining import Inlined
from offpac.jit.intrinsics import WHY_WITHHELD, WITHHELD
from offpac.jit.lanewise import HookError
from offpac.jit.operations import PythonsArithmetic
from offpac.jit.unbound import RefuseUnbound
from offpac.store.code import is_library, is_ours, mentions

# What shapes machine code without being reachable from the function that is compiled.
TOOLCHAIN = checksum(
    numba.__version__,
    np.__version__,
    os.environ.get("NUMBA_BOUNDSCHECK"),
    *(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))),
    (Path(__file__).parents[1] / "numerics" / "functions.py").read_bytes(),  # it has intrinsics
)

# Numba inspects a function's signature each time that it generates an operation with it.
override(base, "_has_loc", functools.lru_cache(maxsize=1024)(base._has_loc))

_USERS_PASSES = {NopythonTypeInference: PythonsArithmetic, NativeLowering: places.NotingLines}


class _Compiler(Compiler):  # type: ignore[misc]
    """Gives users' code Python's arithmetic, and errors that know their line.

    Ours relies on the machine's arithmetic, as in its hashes.
    """

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        if self.state.flags.boundscheck:
            self.state.as_helper = numba.njit(**_options(None), **_INLINED)
            for numbas, ours in _USERS_PASSES.items():
                place = [each for each, _ in pipeline.passes].index(numbas)
                pipeline.passes[place] = ours, pipeline.passes[place][1]
            place = [each for each, _ in pipeline.passes].index(ReconstructSSA)
            pipeline.passes.insert(place, (RefuseUnbound, "refuse unbound variables"))
            pipeline.finalize()
        return [pipeline]


class _KernelCompiler(_Compiler):
    """Says that it is compiling, and pauses the garbage collector.

    That would search all that is imported again and again.
    """

    def compile_extra(self, function: Any) -> Any:
        was_on = gc.isenabled()  # Numba's lock is held, so no other compilation interleaves
        gc.disable()
        try:
            with waiting.compiling():
                return super().compile_extra(function)
        finally:
            if was_on:
                gc.enable()


class _HelperCompiler(_Compiler):
    """Leaves a helper's optimisation until it has been inlined.

    Alone, its loops have unknown lengths, and LLVM would mark them as not to be unrolled. Our own
    helpers never get machine code of their own either. A user's do, since `print` needs it.
    """

    def define_pipelines(self) -> Any:
        state = self.state
        library = state.targetctx.codegen().create_library(state.func_id.func_qualname)
        state.library = library
        override(library, "_optimize_final_module", lambda: None)
        if not state.flags.boundscheck:
            finish = functools.partial(override, library, "_finalized", True)
            override(library, "_finalize_final_module", finish)
            # Numba knows a function by its entry point, which must be some unique built-in.
            override(state.targetctx, "get_executable", lambda *_: object().__sizeof__)
        return super().define_pipelines()


_KERNEL = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": _KernelCompiler}
_INLINED = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _HelperCompiler,
}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A full disk or a damaged cache file costs a compilation, not the run.

    Two processes that save at once can leave one signature's code under another's name.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
            wanted = tuple(getattr(signature, "args", signature))
            return found if found is not None and found.signature.args == wanted else None
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


def _options(module: str | None) -> dict[str, Any]:
    """Users' code has its indices checked, and may allocate. The loop does neither."""
    return {
        "error_model": "numpy",
        "boundscheck": not is_ours(module),
        "_nrt": not (module or "").startswith("offpac.engine"),
    }


def _helper(function: types.FunctionType, module: str | None) -> Any:
    """What compiled code calls in place of a function of this module."""
    options = _options(module) | _INLINED
    if not is_ours(module):
        return numba.njit(**options)(function)
    pipeline = options.pop("pipeline_class")
    return Inlined(function, {}, options | {"nopython": True}, pipeline)


def _entry_to(copy: types.FunctionType, helper: Any) -> types.FunctionType:
    """A function that only calls `helper`. To the cache it is `copy`."""
    code, scope = copy.__code__, {"__name__": __name__, "helper": helper}
    names = ", ".join(code.co_varnames[: code.co_argcount])
    entry = eval(f"lambda {names}: helper({names})", scope)
    place = {"co_filename": code.co_filename, "co_firstlineno": code.co_firstlineno}
    entry.__code__, entry.__defaults__ = entry.__code__.replace(**place), copy.__defaults__
    entry.__qualname__ = f"{copy.__qualname__}_entry"
    return cast(types.FunctionType, entry)


@infer_getattr
class _RecordMethods(AttributeTemplate):  # type: ignore[misc]
    """Lets compiled code call `record.name(...)` on named tuples that list it in `_methods`."""

    key = numba.types.BaseNamedTuple

    def generic_resolve(self, record: Any, name: str) -> Any:
        if name not in getattr(record.instance_class, "_methods", {}):
            return None
        return numba.types.BoundFunction(_method_template(name), record)


@functools.cache
def _method_template(name: str) -> Any:
    def method_of(record: Any) -> Any:
        return numba.typeof(record.instance_class._methods[name])

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = ("offpac method", name)

        def generic(self, args: Any, keywords: Any) -> Any:
            call = method_of(self.this).get_call_type(self.context, (self.this, *args), keywords)
            return call.as_method()

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(method_of(signature.args[0]), signature)(builder, args)

    lower_builtin(Call.key, numba.types.VarArg(numba.types.Any))(lower)
    return Call


class _Copier:
    """Copies a function and what it refers to, with helpers replaced by compiled ones."""

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._done: dict[int, Any] = {}

    def function(self, original: types.FunctionType) -> Any:
        scope = {"__name__": __name__, "__builtins__": __builtins__}
        cells = tuple(types.CellType() for _ in original.__closure__ or ())
        copy = types.FunctionType(original.__code__, scope, None, original.__defaults__, cells)
        copy.__kwdefaults__ = original.__kwdefaults__
        copy.__qualname__ = f"{original.__name__.strip('<>')}_{self._tag}_{len(self._done)}"
        self._done[id(original)] = _helper(copy, original.__module__)
        attributes = mentions(original.__code__).attributes
        for name, value in dependencies.globals_read(original).items():
            scope[name] = self._value(value, attributes)
        for cell, value in zip(cells, dependencies.closure_of(original), strict=True):
            cell.cell_contents = self._value(value, attributes)
        return self._done[id(original)]

    def _value(self, value: Any, attributes: tuple[str, ...], depth: int = 0) -> Any:
        value = dependencies.unwrap(value)
        if isinstance(value, types.FunctionType):
            value = getattr(value, "compiled", value)
        if id(value) in self._done:
            return self._done[id(value)]
        if isinstance(value, types.FunctionType) and not is_library(value.__module__):
            return self.function(value)
        if isinstance(value, types.ModuleType) and not is_library(value.__name__):
            module = types.ModuleType(f"{value.__name__}_{self._tag}")
            for name, item in dependencies.members(value, attributes).items() if depth < 6 else ():
                setattr(module, name, self._value(item, attributes, depth + 1))
            return module
        if isinstance(value, type) and hasattr(value, "_methods"):
            return self._record(value)
        if isinstance(value, list) and value and all(isinstance(v, int | float) for v in value):
            return np.array(value)
        return value.copy() if isinstance(value, np.ndarray) else value

    def _record(self, original: Any) -> Any:
        name = f"{original.__name__}_{self._tag}_{len(self._done)}"
        record = cast(Any, namedtuple)(name, original._fields)
        self._done[id(original)] = record
        record._methods = {name: self._value(item, ()) for name, item in original._methods.items()}
        for name in record._methods:
            _method_template(name)
        return record


class Compiled:
    """A function as it stands now, compiled at its first call. It releases the GIL.

    `one_signature` promises that its arguments' types never change, which makes calls quicker.
    `source` stands for any code of ours that `Dependencies` knows only by name.
    """

    def __init__(self, function: Any, one_signature: bool = False, source: bytes = b"") -> None:
        # In the name, and not only in Numba's index: two machines that share a folder and save at
        # once could otherwise leave one's instructions under the other's entry.
        processor = cpu_target.target_context.codegen().magic_tuple()
        found = dependencies.Dependencies(function, TOOLCHAIN, processor, source)
        self._files = found.files
        helper = _Copier(found.digest).function(function)
        copy = helper.py_func
        copy = _entry_to(copy, helper) if is_ours(function.__module__) else copy
        self.dispatcher = numba.njit(**_options(function.__module__), **_KERNEL)(copy)
        self.was_cached = False  # by an earlier process, for some types of arguments
        if found.stable:
            with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
                cache = _ForgivingCache(copy)
                override(self.dispatcher, "_cache", cache)
                self.was_cached = os.path.exists(cache._cache_file._index_path)
        self._call = self._first_call if one_signature else self.dispatcher

    def _first_call(self, *args: Any) -> Any:
        self._call = self.dispatcher.compile(tuple(map(numba.typeof, args)))
        return self._call(*args)

    def __call__(self, *args: Any) -> Any:
        try:
            return self._call(*args)
        except Exception as error:
            if not self._files:
                raise
            if not self.dispatcher.signatures:
                raise InputError(_explain(error, self._files)) from None
            if located := places.located(error, self._files):
                raise located from None
            if isinstance(error, NumbaError | HookError):  # it was given arguments of new types
                raise InputError(_explain(error, self._files)) from None
            raise


def _places_in(error: BaseException, text: str) -> Iterator[tuple[str, int]]:
    """The lines that a report names, and then those that the compiler was working on."""
    for match in re.finditer(r'File "([^"]+)", line (\d+)| at (\S.*) \((\d+)\)', text):
        yield match[1] or match[3], int(match[2] or match[4])
    for frame, _ in reversed([*traceback.walk_tb(error.__traceback__)]):
        if isinstance(place := getattr(frame.f_locals.get("self"), "__dict__", {}).get("loc"), Loc):
            yield place.filename, place.line
    if error.__context__:
        yield from _places_in(error.__context__, "")


def _explain(error: Exception, files: set[str]) -> str:
    """Numba's report, cut down to the reason and the user's own line."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    by_name = {Path(file).name: file for file in files}
    place = ", ".join(sorted(files))
    for name, line in _places_in(error, text):
        if file := by_name.get(Path(name).name):
            place = f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}"
            break
    lines = [line.strip() for line in text.splitlines()]
    noise = ("Failed in nopython", "During:", ">>>", "File ", "No implementation of function")
    reason = next((line for line in lines if line and not line.startswith(noise)), "")
    reason = reason or "There is no compiled form of this."
    if any(line.startswith(">>> setitem(readonly") for line in lines):
        reason = "This array is read-only: write only to `out` and to the part's own tables."
    elif unknown := re.match(r"Unknown attribute '\w+'(?= of type Step| of type Moment)", reason):
        reason = unknown[0]
    elif WITHHELD in text:
        reason = WHY_WITHHELD
    elif "Untyped global name" in reason and "<class 'type'>" in reason:
        reason = (
            "Compiled code cannot use this class. To call a parent's method, give it another name "
            "in your class, as in `inherited = Parent.direction`, and call `self.inherited(...)`."
        )
    elif call := next((line[4:] for line in lines if line.startswith(">>> ")), None):
        reason = f"There is no compiled form of {call}"
    reason = re.sub(r"(\w+?)(_[0-9a-f]{24})?\(.{60,}\)", r"\1(...)", reason)
    return (
        f"Could not compile {place}\n{reason[:300]}\nCompiled code may use numbers, loops, "
        "`math`, most of NumPy and your own helper functions. To run it as plain Python instead, "
        "use debug=True or --debug."
    )
