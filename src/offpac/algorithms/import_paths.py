"""Finding a user's part or metric by its import path, `module:name`."""

import importlib
import sys
import traceback
from pathlib import Path

from offpac.errors import InputError, unknown
from offpac.jit.dependencies import Dependencies

_sources: dict[str, bytes] = {}  # the text of each user's module, as it was when imported


def _source(module: str) -> bytes:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_bytes() if file and Path(file).is_file() else b""


def import_named(path: str, folder: Path = Path()) -> object:
    """Look in `folder` first. Modules whose files were edited since are imported afresh."""
    module_name, _, name = path.partition(":")
    module_name = module_name.removesuffix(".py")
    local = (folder / f"{module_name}.py").resolve()
    loaded = getattr(sys.modules.get(module_name), "__file__", None)
    moved = module_name in _sources and local.is_file() and Path(loaded or "").resolve() != local
    if moved or any(_source(module) != text for module, text in _sources.items()):
        for module in _sources:
            sys.modules.pop(module, None)
        _sources.clear()
    # Bytecode files are judged by a timestamp in whole seconds, which a quick edit defeats.
    saved = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [str(folder.resolve()), *sys.path], True
    try:
        importlib.invalidate_caches()
        home = importlib.import_module(module_name)
    except Exception as error:
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if "importlib" not in f.filename
        ]
        place = f" ({frames[1].filename}, line {frames[1].lineno})" if len(frames) > 1 else ""
        raise InputError(
            f"Cannot import {path!r}{place}: {type(error).__name__}: {error}"
        ) from None
    finally:
        sys.path, sys.dont_write_bytecode = saved
    if not hasattr(home, name):
        raise unknown(f"name in {module_name}:", name, [n for n in vars(home) if n[0] != "_"])
    for module in ({module_name} | Dependencies(getattr(home, name)).modules) - {"__main__"}:
        if not module.startswith("offpac."):
            _sources.setdefault(module, _source(module))
    return getattr(home, name)
