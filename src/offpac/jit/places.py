"""Errors in users' compiled code, which know the line that they came from.

A compiled function reports an error by returning a code. On each such way out of a user's function,
whatever raised, the line is noted for the thread. Code that runs well pays nothing.
"""

import ctypes
import linecache
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.callconv import RETCODE_USEREXC
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from offpac.errors import InputError

_NOTED = RETCODE_USEREXC.constant + 1  # to Numba, any higher code means the same error
_SYMBOL = "offpac_note_line"  # found by name, so that code from the cache finds it too
_thread = threading.local()


@ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_char_p, ctypes.c_int32)
def _note_line(code: int, file: bytes, line: int) -> None:
    if code != _NOTED:  # or a function that this one called has the line
        _thread.place = file.decode(errors="replace"), line


binding.add_symbol(_SYMBOL, ctypes.cast(_note_line, ctypes.c_void_p).value)


class _Lower(Lower):  # type: ignore[misc]
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        builder, leave = self.builder, self.builder.ret

        def note_and_leave(code: Any) -> Any:
            if isinstance(code, ir.Constant) and code.constant <= 0:  # not an error
                return leave(code)
            name = self.loc.filename.encode(errors="replace")
            file = self.context.insert_const_bytes(builder.module, name + b"\0")
            kind = ir.FunctionType(ir.VoidType(), [code.type, file.type, code.type])
            note = cgutils.get_or_insert_function(builder.module, kind, _SYMBOL)
            note.attributes.add("cold")
            builder.call(note, [code, file, code.type(self.loc.line)])
            is_raised = builder.icmp_signed(">=", code, RETCODE_USEREXC)
            return leave(builder.select(is_raised, code.type(_NOTED), code))

        builder.ret = note_and_leave


@register_pass(mutates_CFG=True, analysis_only=False)
class NotingLines(NativeLowering):  # type: ignore[misc]
    """Takes the place of Numba's lowering."""

    _name = "offpac_noting_lines"
    lowering_class = _Lower


def located(error: Exception, files: Iterable[str]) -> InputError | None:
    """An error that this thread's compiled code just raised, with its line, if that is a user's."""
    file, line = vars(_thread).pop("place", ("", 0))
    name = Path(file).name
    if not name:
        return None
    # Code from the cache may have been compiled in another folder.
    file = file if file in files else next((f for f in files if Path(f).name == name), file)
    reason = str(error).partition('\nFile "')[0]  # Numba adds a place to some
    if not isinstance(error, InputError):
        reason = f"{type(error).__name__}: {reason}".removesuffix(": ")
    text = linecache.getline(file, line).strip()
    return InputError(f"{name}, line {line}: {reason}\n    {text}".rstrip())
