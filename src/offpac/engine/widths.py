"""How many runs advance together, and how many share a block."""

from numba.core.codegen import get_host_cpu_features

# A step is one long chain of dependent operations, so it pays to have several vectors in flight.
# Each width needs its own compilation, so there are few.
WIDE, NARROW = 16, 4
_HAS_LONG_VECTORS = "+avx512f" in get_host_cpu_features()
_GROUP_BYTES = 256_000_000
_BLOCK_BYTES = 16_000_000
_MOST_RUNS = 64


def _run_bytes(n_states: int, n_actions: int) -> int:
    return 40 * n_states * n_actions


def lanes_for(n_states: int, n_actions: int, runs: int = WIDE, has_features: bool = False) -> int:
    """How many runs of this size advance together. It changes the speed, never the numbers."""
    fits_registers = _HAS_LONG_VECTORS or (n_actions <= 2 and not has_features)
    wide = WIDE if fits_registers else WIDE // 2
    # With more actions than these, a step's rows crowd the stack.
    for width, most_actions, fewest_runs in ((wide, 16, 8), (NARROW, 1000, 2)):
        fits = width * _run_bytes(n_states, n_actions) <= _GROUP_BYTES
        if fits and n_actions <= most_actions and runs >= fewest_runs:
            return width
    return 1


def most_runs(n_states: int, n_actions: int) -> int:
    """How many runs of this size one block should hold at most: a whole number of groups."""
    lanes = lanes_for(n_states, n_actions)
    runs = min(_BLOCK_BYTES // _run_bytes(n_states, n_actions), _MOST_RUNS)
    return max(runs - runs % lanes, lanes)
