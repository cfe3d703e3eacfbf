"""What `planner` stored in version 0.2.0, when it was made of parts, as today's agent's state.

All that it had counted and planned is kept. It did not count how its rewards scatter, which only
guides its next actions, so that starts from 0.
"""

from collections.abc import Mapping

import numpy as np

from offpac.arrays import Array
from offpac.store.saved_learner import LearnerHeader

_ROOM = 4096  # a saved agent has room for the steps until its next call of `grow`
_GROWING = "outcome_state", "outcome_count", "outcome_link"
_SAME = "reward", "planned", "novelty", "replan_at", "offset"


def learner_as_agent(
    header: LearnerHeader, arrays: dict[str, Array]
) -> tuple[LearnerHeader, dict[str, Array]]:
    """A saved learner as it is, unless it is such a planner."""
    if "agent" in header or header["settings"].get("critic") != "planning":
        return header, arrays
    kept = {k: v for k, v in header["settings"].items() if k.startswith(("behavior", "critic"))}
    newer = header.copy()
    newer["agent"], newer["settings"] = "planner", kept
    return newer, as_agent(arrays, arrays["mask"], header["discount"])


def as_agent(saved: Mapping[str, Array], mask: Array, discount: float) -> dict[str, Array]:
    """The state of some runs. Every array has a row for each."""
    if "critic.tries" not in saved:  # a finished block holds only results
        return dict(saved)
    old = {name.removeprefix("critic."): array for name, array in saved.items()}
    tries, runs = np.maximum(old["tries"], 0).astype(np.int64), len(old["tries"])
    outcomes = np.pad(old["outcomes"], ((0, 0), (0, _ROOM), (0, 0)))
    n_outcomes, outcomes[:, 0] = outcomes[:, 0, :1].astype(np.int64), 0
    n_known, states_left, rounds_left, change, value, credit = old["progress"].T[..., None]
    memory = {name: old[name] for name in _SAME} | {
        "mask": np.broadcast_to(mask, tries.shape),
        "offered": old["tries"] >= 0,
        "tries": tries,
        "reward_scatter": np.zeros(tries.shape),
        "first_outcome": old["first_outcome"].astype(np.uint32),
        "outcome_state": outcomes[..., 0].astype(np.uint32),
        "outcome_count": outcomes[..., 1].astype(np.int64),
        "outcome_link": outcomes[..., 2].astype(np.uint32),
        "n_outcomes": n_outcomes,
        "known": old["order"].astype(np.uint32),
        "n_known": n_known.astype(np.int64),
        "scatter": np.zeros(tries.shape),
        "state_value": old["best"][..., 0],
        "state_novelty": old["best"][..., 1],
        "reward_range": np.hstack([old["lowest"], old["highest"]]),
        "is_endless": (old["goes_on"] > 0) & (discount < 1),
        "rounds_left": rounds_left.astype(np.int64),
        "states_left": states_left.astype(np.int64),
        "largest_change": change,
        "largest_value": value,
        "credit": credit,
        "seeks": old["behavior.exploring"] > 0,
        "owed": np.zeros((runs, 1)),
    }
    state = {f"memory.{name}": array for name, array in memory.items()}
    state |= {f"rows.{name}": np.full(runs, outcomes.shape[1]) for name in _GROWING}
    state |= {"now.mu": np.zeros((runs, mask.shape[1])), "now.asked": np.full(runs, -1)}
    parts = "critic.", "behavior.", "held.", "snapshots.critic.", "snapshots.behavior."
    others = {name: array for name, array in saved.items() if not name.startswith(parts)}
    return others | state | {"pair_visits": tries}
