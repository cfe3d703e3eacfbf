"""Turning plain Python into cached machine code. Only this package touches Numba's internals."""
