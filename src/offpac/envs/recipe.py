"""Making a Gymnasium environment from its id and options, and refusing what is not one."""

import contextlib
import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from offpac.envs.identity import Identity, is_installed, layers_of, own_data
from offpac.errors import InputError, brief, listing, warn
from offpac.mdp.specs import check_depth, parse_arguments

Env: TypeAlias = gymnasium.Env[Any, Any]
_Place: TypeAlias = tuple[int, str]  # an attribute: how many wrappers in, and its name
_RESETS = 30
_SOUNDS_FALSE = {"no", "n", "off", "false", "f", "0"}
_imported: dict[str, tuple[Path, bytes]] = {}  # the users' modules that an id made us import


class Made(NamedTuple):
    """An environment, and a way to make its like. There is none if each one comes out different."""

    env: Env
    again: Callable[[], Env] | None


def require_env(env: Env) -> None:
    """Refuse an object that only resembles a Gymnasium environment."""
    kind = type(env).__name__
    if any(base.__module__.partition(".")[0] == "gym" for base in type(env.unwrapped).__mro__):
        raise InputError(
            f"{kind} is an environment of the old `gym`. Make it with `gymnasium` instead, or "
            "convert it with the package shimmy."
        )
    if not isinstance(env, gymnasium.Env) and hasattr(env, "num_envs"):
        raise InputError(
            f"{kind} is a vector environment. Give a single one, as from gymnasium.make, and use "
            "`seeds` for several runs."
        )
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise InputError(f"{kind} is not a Gymnasium environment: its {name} is not a Space.")


def parse_source(source: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The id and all the options of "gym:ID,key=value"."""
    name, _, rest = source.removeprefix("gym:").partition(",")
    values, typed = parse_arguments(rest)
    if values:
        raise InputError(f"{source}: write Gymnasium options as key=value, not {values[0]!r}.")
    return name.strip(), typed | options


def make(name: str, options: dict[str, Any]) -> Made:
    """The environment with this id. In "module:id", the module may be in the current folder."""
    check_depth(options, "The option")
    try:
        with _imports_from(Path.cwd()):
            spec = _spec_of(name)
            _check_options(spec, options)
            again = partial(_make, spec, options)
            env = again()
            varying = [] if _is_fixed(env) else _differences(env, again())
    except Exception as error:  # an environment's constructor may raise anything
        reason = str(error).split(" was raised from")[0] or type(error).__name__
        given = f" with {brief(options)}" if options else ""
        raise InputError(f"Gymnasium could not make {name!r}{given}: {reason}") from None
    if varying:
        warn(
            f"gym:{name} comes out different each time it is made, in {listing(varying)}. These "
            "results are for one random draw, and will not repeat. Give options that fix it, such "
            "as a map or a seed."
        )
    return Made(env, None if varying else again)


def _make(spec: EnvSpec, options: dict[str, Any]) -> Env:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return gymnasium.make(spec, **options)


def _spec_of(name: str) -> EnvSpec:
    """The registered spec, holding its class itself, so that it works without the registry."""
    module, _, env_id = name.rpartition(":")
    if module:
        importlib.import_module(module.removesuffix(".py"))
    versions = [
        spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == env_id
    ]
    if versions and env_id not in gymnasium.registry:  # no version means the latest
        env_id = max(versions, key=lambda spec: spec.version or 0).id
    spec = gymnasium.spec(env_id)
    if isinstance(spec.entry_point, str):
        return replace(spec, entry_point=cast(EnvCreator, load_env_creator(spec.entry_point)))
    return spec


def _check_options(spec: EnvSpec, options: dict[str, Any]) -> None:
    """Python takes any text for true, so a flag that was typed as text is refused."""
    defaults: dict[str, object] = {"disable_env_checker": False}
    for creator in reversed(getattr(spec.entry_point, "__mro__", [spec.entry_point])):
        with contextlib.suppress(TypeError, ValueError):  # it has no signature
            for key, parameter in inspect.signature(creator).parameters.items():
                is_flag = parameter.annotation in (bool, "bool", bool | None, "bool | None")
                defaults[key] = False if is_flag else parameter.default
    for key, value in options.items():
        default = spec.kwargs.get(key, defaults.get(key))
        if not isinstance(value, str) or isinstance(default, str):
            continue
        if isinstance(default, bool | np.bool_):
            raise InputError(f"{key} must be true or false, but got {brief(value)}.")
        if value.lower() in _SOUNDS_FALSE:
            warn(f"{key} is the text {value!r}, which counts as true. A flag is true or false.")


def is_stock(env: object) -> bool:
    """Whether it is of one of Gymnasium's own toy-text classes, and not of a subclass."""
    return type(env).__module__.startswith("gymnasium.envs.toy_text.")


def _is_fixed(env: Env) -> bool:
    """Whether it is known to be the same each time, which saves making a second one."""
    spec: Any = env.unwrapped.spec
    if spec is None or spec.entry_point is not type(env.unwrapped) or not is_stock(env.unwrapped):
        return False
    return spec.kwargs.get("map_name", "") is not None or spec.kwargs.get("desc") is not None


def _differences(env: Env, spare: Env) -> list[str]:
    """The attributes in which two environments differ, apart from those that `reset` draws anew."""
    ours, theirs = _attributes(env), _attributes(spare)
    lasting = [key for key in ours if ours[key] != theirs.get(key)]
    for seed in range(_RESETS):
        if not lasting:
            break
        spare.reset(seed=seed)
        after = _attributes(spare, lasting)
        lasting = [key for key in lasting if after.get(key) == theirs.get(key)]
    spare.close()
    return [name for _, name in lasting]


def _attributes(env: Env, only: list[_Place] | None = None) -> dict[_Place, str]:
    return {
        (depth, name): Identity(item).digest
        for depth, layer in enumerate(layers_of(env))
        for name, item in own_data(layer).items()
        if item is not getattr(layer, "env", layer) and (only is None or (depth, name) in only)
    }


@contextlib.contextmanager
def _imports_from(folder: Path) -> Iterator[None]:
    """Look in `folder` first. Modules that were edited, or came from elsewhere, load afresh."""
    if any(_is_stale(module, folder) for module in _imported):
        for module in _imported:
            sys.modules.pop(module, None)
        _imported.clear()
    before, saved = set(sys.modules), (sys.path, sys.dont_write_bytecode)
    # Bytecode files are judged by a timestamp in whole seconds, which a quick edit defeats.
    sys.path, sys.dont_write_bytecode = [str(folder), *sys.path], True
    importlib.invalidate_caches()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:
        sys.path, sys.dont_write_bytecode = saved
        for module in set(sys.modules) - before:
            file = Path(getattr(sys.modules[module], "__file__", None) or "")
            if file.is_relative_to(folder) and file.is_file() and not is_installed(module):
                _imported[module] = file, file.read_bytes()


def _is_stale(module: str, folder: Path) -> bool:
    file, text = _imported[module]
    here = folder.joinpath(*module.split("."))
    rivals = [path for path in (here.with_suffix(".py"), here / "__init__.py") if path.is_file()]
    return not file.is_file() or file.read_bytes() != text or bool(rivals and file not in rivals)


def parameters_of(source: str) -> set[str]:
    """The names that a registered environment's constructor takes, as far as they can be seen."""
    try:
        entry = gymnasium.spec(parse_source(source, {})[0].rpartition(":")[2]).entry_point
        maker = (
            entry if callable(entry) else gymnasium.envs.registration.load_env_creator(str(entry))
        )
        return set(inspect.signature(maker).parameters)
    except (gymnasium.error.Error, ImportError, ValueError):
        return set()
