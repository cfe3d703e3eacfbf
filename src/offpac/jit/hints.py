"""Functions that only make compiled code faster, and give the same result as plain Python.

`intrinsics.py` gives them their machine versions, so that importing them does not load Numba.
"""

from typing import Any, TypeVar

N = TypeVar("N", bound=float)


def borrow(value: Any) -> Any:
    """The same arrays, or tuples of them, without reference counts. The caller keeps them alive."""
    return value


def select(condition: Any, yes: N, no: N) -> N:
    """`yes if condition else no`, with no branch to mispredict, and for each lane separately."""
    return yes if condition else no
