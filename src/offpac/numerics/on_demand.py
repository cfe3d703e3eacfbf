"""Our own kernels, which are compiled only once that pays.

Loading Numba and compiling take seconds, and a small model's whole solution takes milliseconds.
So a kernel runs as the Python that it is, until its loops have made `ALLOWANCE` passes in all.
The call that goes over is undone and made again, compiled.

Both ways must give the same bits. They do for arithmetic and comparisons, which IEEE 754 fixes.
Where Python raises, or one of NumPy's numbers overflows, the call is also made again. A kernel
that calls a function with a machine version of its own, such as our `exp`, is always compiled.
"""

import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from offpac.arrays import Array
from offpac.jit import hints
from offpac.jit.dependencies import Dependencies
from offpac.store.code import is_ours, mentions

if TYPE_CHECKING:
    from offpac.jit.compiler import Compiled

F = TypeVar("F", bound=Callable[..., Any])

ALLOWANCE = 400_000  # about half a second
_LARGE = 100_000  # entries in the arguments of a call that is compiled at once
_CALL = 30  # what a call costs, in passes


class NotAsPythonError(Exception):
    """This call is for the compiled form."""


class _OurCode(Dependencies):
    """A kernel and its helpers count by their code, in whichever of our packages they are."""

    @staticmethod
    def _is_read(module: str | None) -> bool:
        return is_ours(module)


def _arrays_in(value: object) -> Iterator[Array]:
    if isinstance(value, tuple):
        for item in value:
            yield from _arrays_in(item)
    elif type(value) is np.ndarray:
        yield value
    elif not isinstance(value, int | float | np.generic | None):
        raise NotAsPythonError


def _as_returned(value: Any) -> Any:
    """Compiled code returns Python's numbers."""
    if type(value) is tuple:
        return tuple(map(_as_returned, value))
    return value.item() if isinstance(value, np.generic) else value


class Kernel:
    """A function in its two forms, and the choice between them."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._left = ALLOWANCE
        self._lock = threading.Lock()
        self._compiled: Compiled | None = None

    def __call__(self, *args: Any) -> Any:
        if self._left >= 0 and not self._is_at_hand():
            try:
                return self.as_python(*args)
            except NotAsPythonError:
                pass
        self._left = -1
        return self.as_machine_code()(*args)

    def _is_at_hand(self) -> bool:
        """Once Numba is loaded, a kernel that an earlier process compiled is nearly free."""
        return "offpac.jit.compiler" in sys.modules and self.as_machine_code().was_cached

    def as_machine_code(self) -> "Compiled":
        if self._compiled is None:
            from offpac.jit.compiler import Compiled

            source = _OurCode(self.function).digest.encode()
            with self._lock:
                self._compiled = self._compiled or Compiled(self.function, source=source)
        return self._compiled

    def as_python(self, *args: Any) -> Any:
        """Either finishes, or leaves the arguments as they were."""
        arrays = list(_arrays_in(args))
        size = sum(array.size for array in arrays)
        if size > _LARGE:
            raise NotAsPythonError
        before = [(array, array.copy()) for array in arrays if array.flags.writeable]
        try:
            self._range(_CALL + size // 500)
            with np.errstate(all="ignore", over="raise"):
                return _as_returned(self._counted(*args))
        except Exception as error:
            for array, entries in before:
                array[...] = entries
            raise NotAsPythonError from error

    def _range(self, *ends: int) -> range:
        passes = range(*ends)
        self._left -= len(passes) + 1
        if self._left < 0:
            raise NotAsPythonError
        return passes

    @functools.cached_property
    def _counted(self) -> Callable[..., Any]:
        return self._counting(self.function)

    def _counting(self, function: types.FunctionType) -> types.FunctionType:
        """A copy of a function and of its helpers, whose loops draw on the allowance."""
        if hasattr(function, "compiled") and function.__module__ != hints.__name__:
            raise NotAsPythonError
        scope = function.__globals__ | {"range": self._range}
        for name in mentions(function.__code__).globals:
            helper = scope.get(name)
            if isinstance(helper, types.FunctionType) and is_ours(helper.__module__):
                scope[name] = self._counting(helper)
            elif isinstance(helper, types.ModuleType) and is_ours(helper.__name__):
                raise NotAsPythonError  # what it takes from there is not looked into
        code, defaults = function.__code__, function.__defaults__
        return types.FunctionType(code, scope, None, defaults, function.__closure__)


def compiled(function: F) -> F:
    """Decorator for the package's own kernels. They take numbers, arrays and tuples of those."""
    kernel = Kernel(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return kernel(*args)

    call.kernel = kernel  # type: ignore[attr-defined]
    return cast(F, call)
