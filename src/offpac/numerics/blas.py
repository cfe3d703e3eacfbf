"""Holding BLAS to one thread."""

import functools
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS has one thread.

    Its bits depend on the count, and on a busy machine its threads mostly wait for each other.
    """
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit
