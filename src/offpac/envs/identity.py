"""The identity of an environment: a digest of all the data and code that it can reach.

That covers its id and options (in its spec), each wrapper, the attributes of each, their classes
with their bases, and the functions and constants that those use. Installed code counts by its
file and its package's version, and a user's code by what is loaded, so a notebook's counts too.

The keys of saved live runs hold this digest, so its recipe cannot become that of `Fingerprint`.
"""

import contextlib
import copy
import functools
import hashlib
import importlib.metadata
import importlib.util
import random
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
import numpy as np

from offpac.arrays import checksum
from offpac.store.code import instructions, nested_code

E = TypeVar("E")
_PLAIN = {bool, int, float, complex, str, bytes, range, type(None), type(...)}
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_SEEDED_BY_RESET = ("_np_random", "_np_random_seed")
_BOOKKEEPING = {  # attributes that Python or Gymnasium keeps, and that decide no transition
    *_SEEDED_BY_RESET, "_cached_spec", "_abc_impl", "__dict__", "__weakref__", "__doc__",
    "__slotnames__", "__firstlineno__", "__annotations__", "__annotate_func__", "__orig_bases__",
    "__annotations_cache__", "__parameters__", "__dataclass_fields__", "__dataclass_params__",
}  # fmt: skip
_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def is_installed(module: str | None) -> bool:
    """Whether a module came with Python or a package, as opposed to being the user's own."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:
        return (module or "").partition(".")[0] in sys.stdlib_module_names
    return module != "__main__" and _is_installed_file(file)


@functools.cache
def _is_installed_file(file: str) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in _INSTALLED)


@functools.cache
def _release_of(module: str) -> str:
    package, version = module.partition(".")[0], ""
    if package in sys.stdlib_module_names:
        return module
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = importlib.metadata.version(package)
    return checksum(module, version, _content(getattr(sys.modules[module], "__file__", None)))


def _content(file: str | None) -> bytes:
    return Path(file).read_bytes() if file and Path(file).is_file() else b""


class Identity:
    """A digest of a value and of everything that it refers to.

    Attributes
    ----------
    digest
        Equal for equal values, in any process. It leaves out the state of random generators.
    generators
        The states of the random generators that it holds, other than the one that `reset` seeds.
    opaque
        The types of what could not be read. If there are any, `digest` proves nothing.
    modules
        The user's own modules whose code it reaches.
    """

    def __init__(self, value: object) -> None:
        self.generators: list[str] = []
        self.opaque: list[str] = []
        self.modules: set[str] = set()
        self._seen: dict[object, tuple[str, object]] = {}  # holds each value, so ids stay unique
        self._depth = 0
        try:
            self.digest = self._of(value)
        except Exception as error:  # too deep, or an object's own hooks failed
            self.digest = ""
            self.opaque.append(type(error).__name__)
        self._seen.clear()

    def _of(self, value: object, names: tuple[str, ...] = ()) -> str:
        """`names` are the attributes that the code which refers to a module may take from it."""
        if type(value) in _PLAIN:
            return repr(value)
        key = (id(value), names) if isinstance(value, types.ModuleType) else id(value)
        if key not in self._seen:
            self._seen[key] = f"cycle {self._depth}", value
            self._depth += 1
            text = "\0".join([type(value).__name__, *self._pieces(value, names)])
            self._depth -= 1
            self._seen[key] = hashlib.sha256(text.encode()).hexdigest()[:32], value
        return self._seen[key][0]

    def _all(self, *values: object) -> list[str]:
        return [self._of(value) for value in values]

    def _pieces(self, value: Any, names: tuple[str, ...]) -> Iterable[str]:
        kind = type(value)
        if kind in (tuple, list):
            return self._all(*value)
        if kind in (dict, types.MappingProxyType):
            return self._all(*value.keys(), *value.values())
        if kind in (set, frozenset):
            return sorted(self._all(*value))
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            return [checksum(np.asarray(value))]
        if isinstance(value, _GENERATORS):
            self.generators += self._reduced(value)
            return []
        if isinstance(value, gymnasium.Env | gymnasium.Space):  # they may pickle only arguments
            slots = [m for c in kind.__mro__ for m in vars(c).values() if _is_slot(m)]
            held = {slot.__name__: getattr(value, slot.__name__, None) for slot in slots}
            return self._all(kind, own_data(value), held)
        return self._code(value, names)

    def _code(self, value: Any, names: tuple[str, ...]) -> Iterable[str]:
        if isinstance(value, types.ModuleType):
            if is_installed(value.__name__):
                return [_release_of(value.__name__)]
            self.modules.add(value.__name__)
            members = {name: vars(value)[name] for name in names if name in vars(value)}
            return [value.__name__, *(k + self._of(v, names) for k, v in members.items())]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.CodeType):
            steps = value.co_code, value.co_exceptiontable, value.co_consts
            return self._all(*steps, value.co_names, value.co_varnames)
        if isinstance(value, types.MethodType):
            return self._all(value.__func__, value.__self__)
        if isinstance(value, property):
            return self._all(value.fget, value.fset)
        if isinstance(value, functools.cached_property):
            return self._all(value.func)
        if _is_slot(value):
            return [value.__name__]
        if callable(value) or isinstance(value, classmethod):  # decorated, cached or compiled
            inner = getattr(value, "__wrapped__", None)
            if inner is not None:
                held = own_data(value) if hasattr(value, "__dict__") else {}
                added = {k: v for k, v in held.items() if k not in _decorator_data(value)}
                return self._all(type(value), inner, *added.items())
        return self._reduced(value)

    def _class(self, kind: type) -> list[str]:
        if not is_installed(kind.__module__):
            self.modules.add(kind.__module__)
            return self._all(kind.__qualname__, kind.__bases__, own_data(kind))
        patches = {
            name: item
            for name, item in vars(kind).items()
            if issubclass(kind, gymnasium.Env)
            and isinstance(item, types.FunctionType)
            and not is_installed(item.__globals__.get("__name__"))
        }
        return self._all(_release_of(kind.__module__), kind.__qualname__, kind.__bases__, patches)

    def _function(self, function: types.FunctionType) -> Iterator[str]:
        home = function.__globals__.get("__name__")
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self._all(function.__defaults__, function.__kwdefaults__)
        if own_data(function):
            yield self._of(own_data(function))
        if is_installed(home):
            place = function.__qualname__, function.__code__.co_firstlineno
            yield from (_release_of(str(home)), *self._all(place, closure))
            return
        if home:
            self.modules.add(home)
        yield self._of(function.__code__)
        steps = [s for code in nested_code(function.__code__) for s in instructions(code)]
        names = tuple(sorted({s.argval for s in steps if isinstance(s.argval, str)}))
        yield from (self._of(item, names) for item in closure)
        for step in steps:
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                yield self._of(function.__globals__[step.argval], names)
            elif step.opname == "IMPORT_NAME" and not _names_a_package(step.argval):
                self.opaque.append(f"import of {step.argval or '.'} inside {function.__name__}")

    def _reduced(self, value: Any) -> list[str]:
        """Any other object, by what `copy` would rebuild it from."""
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # each type refuses in its own way
            self.opaque.append(type(value).__name__)
            return []
        if isinstance(recipe, str):
            return self._all(getattr(value, "__module__", None), recipe)
        contents = [list(items or ()) for items in recipe[3:5]]
        return self._all(*recipe[:3], contents)


def _is_slot(value: object) -> bool:
    return isinstance(value, types.MemberDescriptorType)


def _decorator_data(value: object) -> set[str]:
    """The attributes of a decorated function that are its decorator's own bookkeeping."""
    if type(value).__module__.startswith("numba"):
        return set(vars(value))
    return {*functools.WRAPPER_ASSIGNMENTS, "__wrapped__", "cache_parameters"}


def _names_a_package(module: str) -> bool:
    """Whether importing this would load installed code."""
    package = module.partition(".")[0]
    if not package or package in sys.modules:
        return is_installed(package)
    found = importlib.util.find_spec(package)
    return found is not None and _is_installed_file(found.origin or "")


def own_data(owner: object) -> dict[str, object]:
    """The attributes of an object or a class, less those that are only bookkeeping."""
    return {name: item for name, item in sorted(vars(owner).items()) if name not in _BOOKKEEPING}


def layers_of(env: object) -> list[Any]:
    """An environment's wrappers from the outside in, and last the environment itself."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    return layers


def copy_env(env: E) -> E:
    """A deep copy, attribute by attribute, since an environment may pickle only its arguments."""
    layers = layers_of(env)
    copies: dict[int, Any] = {id(layer): object.__new__(type(layer)) for layer in layers}
    for layer in layers:
        kept = {name: item for name, item in vars(layer).items() if name not in _SEEDED_BY_RESET}
        vars(copies[id(layer)]).update(copy.deepcopy(kept, copies))
    twin: E = copies[id(env)]
    return twin


def independent_copy(env: E, identity: Identity) -> E | None:
    """A copy, or None if there is none or it is still tied to the original, as by a closure."""
    try:
        twin = copy_env(env)
    except Exception:  # each type refuses in its own way
        return None
    return twin if identity.digest and Identity(twin).digest == identity.digest else None
