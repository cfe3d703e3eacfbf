"""A bare table in Gymnasium's form: P[s][a] lists (probability, next state, reward, terminated)."""

from collections.abc import Iterable, Mapping, Sequence

from offpac.errors import InputError, as_flag, as_number, brief
from offpac.formats.npz import refuse_a_log
from offpac.mdp.builder import from_rows
from offpac.mdp.model import Model, Start
from offpac.mdp.spellings import slips


def _items(place: str, table: object) -> Iterable[tuple[object, object]]:
    if not isinstance(table, Mapping | list | tuple):
        raise InputError(
            f"Cannot make an MDP from this dict. As in a Gymnasium table, {place} must be a dict "
            f"or a list, but is {brief(table)}. For arrays, use MDP.from_arrays."
        )
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _in_order(labels: Iterable[object]) -> dict[object, int]:
    distinct = list(dict.fromkeys(labels))
    if all(hasattr(label, "__index__") for label in distinct):
        distinct.sort(key=int)  # type: ignore[arg-type]
    return {label: index for index, label in enumerate(distinct)}


def read_outcomes(
    P: Mapping[object, object], discount: float | None = None, start: Start = None
) -> Model:
    """The end flag may be left out. A next state with no entry of its own ends the episode."""
    rows, has_flags = [], False
    refuse_a_log("This dict", P)
    for state, choices in P.items():
        for action, outcomes in _items(f"P[{brief(state)}]", choices):
            place = f"P[{brief(state)}][{brief(action)}]"
            for _, outcome in _items(place, outcomes):
                if not isinstance(outcome, Sequence) or len(outcome) not in (3, 4):
                    raise InputError(
                        f"{place} must list (probability, next state, reward, terminated), but "
                        f"holds {brief(outcome)}."
                    )
                chance = as_number(f"{place}: a probability", outcome[0], 0, 1 + 1e-9)
                ends = len(outcome) == 4 and as_flag(f"{place}: terminated", outcome[3])
                following = tuple(outcome[1]) if isinstance(outcome[1], list) else outcome[1]
                has_flags |= len(outcome) == 4
                reward = as_number(f"{place}: a reward", outcome[2])
                rows.append((state, action, chance, following, reward, ends))
    if not rows:
        raise InputError("P lists no outcomes.")
    entered = {str(row[3]) for row in rows if row[3] != row[0]}
    missing = {str(row[3]) for row in rows if row[3] not in P and not row[5]}
    for label, meant in slips(sorted(missing), list(map(str, P)), entered).items():
        raise InputError(
            f"P has no entry for the next state {brief(label)}. Is it {brief(meant)}? If it is a "
            "state that ends the episode, give it an empty entry."
        )
    states, actions = _in_order([*P, *(row[3] for row in rows)]), _in_order(row[1] for row in rows)
    numbered = [(states[s], actions[a], p, states[n], r, ends) for s, a, p, n, r, ends in rows]
    return from_rows(
        list(states),
        list(actions),
        numbered,
        discount=discount,
        start=start,
        name="P",
        obey_flags=has_flags,
    )
