"""Making a Gymnasium environment from its id and options, and closing it again."""

import contextlib
import importlib
import inspect
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import gymnasium
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from offpac.envs.identity import (
    Identity,
    copy_env,
    independent_copy,
    is_installed,
    layers_of,
    own_data,
)
from offpac.errors import InputError, brief, listing, warn
from offpac.mdp.specs import check_depth, parse_arguments

Env: TypeAlias = gymnasium.Env[Any, Any]
_Place: TypeAlias = tuple[int, str]  # an attribute: how many wrappers in, and its name
_RESETS = 30
_SOUNDS_FALSE = {"no", "n", "off", "false", "f", "0"}
_imported: dict[str, tuple[Path, bytes]] = {}  # the users' modules that an id made us import


class Supply:
    """An environment, and spares that can be stepped without disturbing it.

    One that offpac `made` is closed by `close`, with any spare that is still out. The user's is
    never closed. `again` makes its like. There is none for the user's, or if each one comes out
    different, and then its copies are not closed either, since they may share what it holds open.
    """

    def __init__(self, env: Env, name: str, made: bool) -> None:
        self.env, self.name, self.made = env, name, made
        self.again: Callable[[], Env] | None = None
        self._open: dict[object, Env] = {"first": env} if made else {}
        weakref.finalize(self, _close_all, self._open)

    def close(self) -> None:
        _close_all(self._open)

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.env)

    @cached_property
    def can_copy(self) -> bool:
        return independent_copy(self.env, self.identity) is not None

    @contextlib.contextmanager
    def spare(self, copied: bool = False) -> Iterator[Env]:
        """A new environment, or else a copy, or if there can be neither, the environment itself."""
        if self.again is None:
            yield copy_env(self.env) if self.can_copy else self.env
            return
        env = copy_env(self.env) if copied else self.again()
        self._open[id(env)] = env
        try:
            yield env
        finally:
            if self._open.pop(id(env), None) is not None:
                env.close()


def _close_all(envs: dict[object, Env]) -> None:
    while envs:
        envs.popitem()[1].close()


@contextlib.contextmanager
def closing_on_error(supply: Supply) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(supply.close)
        yield
        stack.pop_all()


def supply_of(source: object, options: dict[str, Any]) -> Supply:
    """From "gym:ID,key=value" and further options, or from the user's own object."""
    if isinstance(source, str):
        env_id, _, rest = source.removeprefix("gym:").partition(",")
        values, typed = parse_arguments(rest)
        if values:
            raise InputError(f"{source}: write Gymnasium options as key=value, not {values[0]!r}.")
        name = ",".join([source, *(f"{key}={brief(value)}" for key, value in options.items())])
        return _made(env_id.strip(), typed | options, name)
    if options:
        raise InputError(
            f"An environment that is already made takes no options, but got {brief(options)}. "
            'Name it instead, as in "gym:FrozenLake-v1".'
        )
    env = cast(Env, source)
    _require_env(env)
    spec = env.unwrapped.spec
    return Supply(env, f"gym:{spec.id if spec else type(env.unwrapped).__name__}", made=False)


def _require_env(env: Env) -> None:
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


def _made(env_id: str, options: dict[str, Any], name: str) -> Supply:
    """The environment with this id. In "module:id", the module may be in the current folder."""
    check_depth(options, "The option")
    try:
        with _imports_from(Path.cwd()):
            spec = _spec_of(env_id)
            _check_options(spec, options)
            supply = Supply(_make(spec, options), name, made=True)
            supply.again = partial(_make, spec, options)
            with closing_on_error(supply):
                varying = [] if _is_fixed(supply.env) else _differences(supply)
    except Exception as error:  # an environment's constructor may raise anything
        reason = str(error).split(" was raised from")[0] or type(error).__name__
        given = f" with {brief(options)}" if options else ""
        raise InputError(f"Gymnasium could not make {env_id!r}{given}: {reason}") from None
    if varying:
        supply.again = None
        with closing_on_error(supply):  # the user may have made warnings errors
            warn(
                f"gym:{env_id} comes out different each time it is made, in {listing(varying)}. "
                "These results are for one random draw, and will not repeat. Give options that fix "
                "it, such as a map or a seed."
            )
    return supply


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
    """Python takes any text for true, so text that may be meant as a flag is refused."""
    flags, texts = {"disable_env_checker"}, set()
    for creator in getattr(spec.entry_point, "__mro__", [spec.entry_point]):
        with contextlib.suppress(TypeError, ValueError):  # it has no signature
            for key, parameter in inspect.signature(creator).parameters.items():
                default = spec.kwargs.get(key, parameter.default)
                kinds = re.findall(r"\w+", f"{parameter.annotation} {type(default).__name__}")
                if {"str", "Literal"}.intersection(kinds):
                    texts.add(key)
                elif "bool" in kinds:
                    flags.add(key)
    for key, value in options.items():
        if not isinstance(value, str) or key in texts or isinstance(spec.kwargs.get(key), str):
            continue
        if key in flags or isinstance(spec.kwargs.get(key), bool):
            raise InputError(f"{key} must be true or false, but got {brief(value)}.")
        if value.lower() in _SOUNDS_FALSE:
            raise InputError(
                f"{key} is the text {value!r}, which Python takes for true. Write false, or if it "
                "is text, annotate the parameter as `str`."
            )


def is_stock(env: object) -> bool:
    """Whether it is of one of Gymnasium's own toy-text classes, and not of a subclass."""
    return type(env).__module__.startswith("gymnasium.envs.toy_text.")


def _is_fixed(env: Env) -> bool:
    """Whether it is known to be the same each time, which saves making a second one."""
    spec: Any = env.unwrapped.spec
    if spec is None or spec.entry_point is not type(env.unwrapped) or not is_stock(env.unwrapped):
        return False
    return spec.kwargs.get("map_name", "") is not None or spec.kwargs.get("desc") is not None


def _differences(supply: Supply) -> list[str]:
    """The attributes in which a spare differs, apart from those that `reset` draws anew."""
    with supply.spare() as spare:
        ours, theirs = _attributes(supply.env), _attributes(spare)
        lasting = [key for key in ours if ours[key] != theirs.get(key)]
        for seed in range(_RESETS):
            if not lasting:
                break
            spare.reset(seed=seed)
            after = _attributes(spare, lasting)
            lasting = [key for key in lasting if after.get(key) == theirs.get(key)]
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
