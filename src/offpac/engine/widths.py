"""How many runs advance together, and how many share a block."""

# A step is one long chain of dependent operations, so it pays to have several vectors in flight.
# Each width needs its own compilation, so there are few.
WIDE, NARROW = 16, 4
_MOST_ACTIONS = {WIDE: 16, NARROW: 1000}  # past this, a step's rows crowd the stack
_GROUP_BYTES = 256_000_000
_BLOCK_BYTES = 16_000_000
_MOST_RUNS = 64


def _run_bytes(n_states: int, n_actions: int) -> int:
    return 40 * n_states * n_actions


def lanes_for(n_states: int, n_actions: int, runs: int = WIDE) -> int:
    """How many runs of this size advance together. It changes the speed, never the numbers."""
    for width, most_actions in _MOST_ACTIONS.items():
        fits = width * _run_bytes(n_states, n_actions) <= _GROUP_BYTES
        if fits and n_actions <= most_actions and 2 * runs >= width:
            return width
    return 1


def most_runs(n_states: int, n_actions: int) -> int:
    """How many runs of this size one block should hold at most: a whole number of groups."""
    lanes = lanes_for(n_states, n_actions)
    runs = min(_BLOCK_BYTES // _run_bytes(n_states, n_actions), _MOST_RUNS)
    return max(runs - runs % lanes, lanes)
