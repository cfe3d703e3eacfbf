"""The one way from lists of outcomes to a valid `MDP`. Every reader ends here."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from offpac.arrays import Array, as_floats, as_table, uniform_policy
from offpac.errors import InputError, MissingDiscountError, as_count, as_flag, as_number, brief
from offpac.mdp.durations import require_time_passes
from offpac.mdp.labelled_arrays import by_label
from offpac.mdp.labels import Label, Labels, as_labels, positions
from offpac.mdp.model import Model, segment_sums
from offpac.mdp.numerals import readings
from offpac.mdp.rounding import rows_sum_to_one, sums_to_one
from offpac.mdp.sense import Sense
from offpac.mdp.spans import MAX_PERIODS, numbered_spans, period_text, spans_in
from offpac.mdp.specs import parse_arguments

MAX_STATES = 10_000_000
MAX_ACTIONS = 4_096
MAX_OUTCOMES = 100_000_000
_ROUNDING = 1e-12  # sums this close to 1 are left alone, so that saving and loading changes no bit


class Outcomes(NamedTuple):
    """Parallel arrays in any order, which the model takes over. `pair` is s * n_actions + a."""

    pair: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array | None = None
    reward_sd: Array | None = None
    duration: Array | None = None
    period: Array | None = None  # (N, 2): see spans.py


def check_size(n_states: int, n_actions: int, n_outcomes: int = 0) -> None:
    """Refuse a model past the limits. Call it before allocating anything of that size."""
    for what, size, limit in (
        ("states", n_states, MAX_STATES),
        ("actions", n_actions, MAX_ACTIONS),
        ("state-action pairs", n_states * n_actions, MAX_OUTCOMES),
        ("outcomes", n_outcomes, MAX_OUTCOMES),
    ):
        if size > limit:
            raise InputError(f"The model is too large: {size:,} {what}, past the limit {limit:,}.")
    if min(n_states, n_actions) < 1:
        raise InputError("A model needs at least one state and one action.")


NEEDS_DISCOUNT = ContextVar("needs_discount", default=True)  # not with a horizon, or for an average


def as_discount(discount: object) -> float:
    if discount is None and not NEEDS_DISCOUNT.get():
        return 1.0
    if discount is None:
        raise MissingDiscountError(
            "This source does not state a discount. Give one between 0 and 1, "
            "such as --discount 0.95 or discount=0.95."
        )
    return as_number("discount", discount, 0, 1)


def as_start(start: object, states: Sequence[Label]) -> Array:
    """The start distribution from a label, a vector, or a mapping from label to probability.

    A tuple is a label of several parts if some state has it, and otherwise a vector.
    """
    start = by_label("start", start, 0.0, state=states)
    is_own = isinstance(states, Labels) and isinstance(start, Hashable) and start in states
    if is_own or (isinstance(start, tuple) and _is_label(start, states)):
        start = {start: 1.0}
    elif not isinstance(start, Mapping) and np.array(start, object).ndim == 0:
        start = _typed_start(str(start), states)
    if isinstance(start, Mapping):
        weights = np.zeros(len(states))
        labels = [label for label, _ in start.items()]
        typed = [readings(p).get(".", p) if isinstance(p, str) else p for _, p in start.items()]
        shares = as_floats("start", typed)
        np.add.at(weights, positions("start state", states, labels), shares)
    else:
        weights = as_floats("start", start)
    if weights.shape != (len(states),):
        raise InputError(
            f"start must be a state's label or {len(states)} probabilities, "
            f"but has shape {weights.shape}."
        )
    total = weights.sum()
    if not (weights >= 0).all() or not rows_sum_to_one(weights[None]).all():
        raise InputError(
            "start must be probabilities that sum to 1, "
            f"but the least is {weights.min():.8g} and the sum is {total:.8g}."
        )
    return weights if abs(total - 1) <= _ROUNDING else np.asarray(weights / total)


def _is_label(parts: tuple[object, ...], states: Sequence[Label]) -> bool:
    """Whether a tuple names a state, or can be nothing else."""
    try:
        positions("state", states, [parts])
    except InputError:
        return len(parts) != len(states) or any(isinstance(part, str | tuple) for part in parts)
    return True


def _default_start(mdp: Model) -> Array:
    """Uniform over the states in which something can still happen, if there are any."""
    mask = mdp.mask if mdp.period is None else spans_in(mdp, 0).reshape(mdp.mask.shape) >= 0
    acts = np.asarray(mask.any(1))
    return uniform_policy(acts if mdp._absorbing[acts].all() else acts & ~mdp._absorbing)


def _typed_start(text: str, states: Sequence[Label]) -> object:
    """A label, or a distribution as typed on a command line: "a=0.5,b=0.5" or "[0.5, 0.5]"."""
    if ("=" in text or text.startswith("[")) and text not in states:
        values, shares = parse_arguments(text)
        if not values or (len(values) == 1 and isinstance(values[0], list)):
            return values[0] if values else shares
    return {text: 1.0}


def build_mdp(
    states: Iterable[object] | int,
    actions: Iterable[object] | int,
    outcomes: Outcomes,
    *,
    discount: object,
    start: object = None,
    name: str = "mdp",
    where: Callable[[int], str] | None = None,
    obey_flags: bool = False,
    **extras: Any,
) -> Model:
    """Check, sort and renormalise outcomes. `where(i)` names outcome i's place in its source.

    Entering a state with no action ends the episode. So does entering one that can only loop to
    itself for nothing, unless `obey_flags` says that the source itself gave `terminated`.
    """
    state_labels, action_labels = as_labels("State", states), as_labels("Action", actions)
    n_states, n_actions = len(state_labels), len(action_labels)
    check_size(n_states, n_actions, len(outcomes.pair))

    def place(index: int) -> str:
        state, action = divmod(int(outcomes.pair[index]), n_actions)
        pair = f"state {brief(state_labels[state])}, action {brief(action_labels[action])}"
        if outcomes.period is not None and outcomes.period[index, 0]:
            pair += f", period {period_text(*outcomes.period[index])}"
        return f"{where(index)}: {pair}" if where else pair[0].upper() + pair[1:]

    _check_entries(outcomes, n_states, place, Sense(extras.get("from_costs", False)))
    row, pairs = outcomes.pair, None  # the outcomes of a row sum to 1
    if outcomes.period is not None:
        row, pairs = numbered_spans(outcomes.pair, outcomes.period, place)
    kept = _sorted_without_zeros(outcomes._replace(pair=row))
    counts = np.bincount(kept.pair, minlength=n_states * n_actions if pairs is None else len(pairs))
    offsets = np.concatenate([[0], np.cumsum(counts)])
    totals = segment_sums(kept.probability, offsets)
    off = np.abs(totals - 1)
    wrong = ~sums_to_one(kept.probability, kept.pair, totals)[row]
    if wrong.any():
        index = int(wrong.argmax())
        total = totals[row[index]]
        raise InputError(
            f"{place(index)}: probabilities must sum to 1, but they sum to {total:.8g}."
        )
    probability = kept.probability
    if (off[counts > 0] > _ROUNDING).any():
        probability = probability / np.where(off > _ROUNDING, totals, 1.0)[kept.pair]
    if pairs is not None:
        offsets = offsets[np.searchsorted(pairs, np.arange(n_states * n_actions + 1))]
    noisy = kept.reward_sd is not None and kept.reward_sd.any()
    timed = kept.duration is not None and (kept.duration != 1).any()
    if timed and pairs is not None:
        raise InputError(
            f"{name} has both periods and durations, but a period is one step. Leave out the "
            "durations, and give a long action a state for each of its periods."
        )
    mdp = Model(
        name=name,
        states=state_labels,
        actions=action_labels,
        start=np.empty(0),
        discount=1.0,
        offsets=offsets,
        probability=probability,
        next_state=kept.next_state.astype(np.int32, copy=False),
        reward=kept.reward + 0.0,  # turns a negated zero cost into 0
        terminated=np.zeros(len(probability), bool) if kept.terminated is None else kept.terminated,
        reward_sd=kept.reward_sd if noisy else None,
        duration=np.abs(np.asarray(kept.duration, float)) if timed else None,  # with no -0
        period=kept.period,
        **extras,
    )
    ends = np.asarray(~mdp.mask.any(1)) if obey_flags else mdp._absorbing
    mdp = replace(
        mdp,
        start=_default_start(mdp) if start is None else as_start(start, state_labels),
        discount=as_discount(discount),
        terminated=mdp.terminated | ends[mdp.next_state],
    )
    require_time_passes(mdp)
    return mdp


def _check_entries(
    outcomes: Outcomes, n_states: int, place: Callable[[int], str], sense: Sense
) -> None:
    if not len(outcomes.pair):
        raise InputError("The model has no transitions: no state has an available action.")
    p, following, sd = outcomes.probability, outcomes.next_state, outcomes.reward_sd
    paid = sense.shown(outcomes.reward)
    rules = [
        (p, (p >= 0) & np.isfinite(p), "a probability must be between 0 and 1"),
        (paid, np.isfinite(paid) | (p == 0), f"a {sense.reward} must be finite"),
        (following, (following >= 0) & (following < n_states), "the next state must exist"),
    ]
    if sd is not None:
        rules.append((sd, (sd >= 0) & np.isfinite(sd), "reward_sd must be finite and at least 0"))
    if (time := outcomes.duration) is not None:
        is_valid = ((time >= 0) & np.isfinite(time)) | (p == 0)
        rules.append((time, is_valid, "a duration must be finite and at least 0"))
    for values, valid, rule in rules:
        if not valid.all():
            index = int(valid.argmin())
            raise InputError(f"{place(index)}: {rule}, but got {brief(values[index])}.")


def _sorted_without_zeros(outcomes: Outcomes) -> Outcomes:
    pair, possible = outcomes.pair, outcomes.probability > 0
    if possible.all() and (pair[1:] >= pair[:-1]).all():
        return outcomes
    order = np.flatnonzero(possible)
    order = order[np.argsort(pair[order], kind="stable")]
    columns: Any = (None if column is None else column[order] for column in outcomes)
    return Outcomes(*columns)


def with_settings(mdp: Model, discount: object = None, start: object = None) -> Model:
    """The same model under another discount or start."""
    if discount is not None:
        mdp = replace(mdp, discount=as_discount(discount), average=False)
    if start is not None:
        mdp = replace(mdp, start=as_start(start, mdp.states))
    return mdp


def with_criterion(
    mdp: Model, horizon: object, final_values: object, average: object, is_cost: bool = False
) -> Model:
    """Whatever is not given stays as the model has it. Final values are by label or in order."""
    if as_flag("average", average):
        if horizon is not None or final_values is not None:
            raise InputError(
                f"Average {mdp._sense.reward} is over an endless run, so it has no horizon."
            )
        return replace(mdp, average=True, discount=1.0, horizon=None, final_values=None)
    if horizon is not None and mdp.duration is not None:
        raise InputError(
            f"A horizon counts periods of one step each, and the outcomes of {mdp.name} have "
            "durations, which could run past it. Use a discount or the average. Or leave out the "
            "durations, and give a long action a state for each of its periods."
        )
    if horizon is not None:
        mdp = replace(mdp, horizon=as_count("horizon", horizon, 1, MAX_PERIODS), average=False)
    if final_values is None:
        return mdp
    if mdp.horizon is None:
        raise InputError("Final values are paid at the horizon, so give one, such as --horizon 12.")
    if hasattr(final_values, "items"):
        entries, values = list(final_values.items()), np.zeros(mdp.n_states)
        places = positions("state with a final value", mdp.states, [label for label, _ in entries])
        values[places] = [as_number("A final value", value) for _, value in entries]
    else:
        values = as_table("final_values", final_values, (mdp.n_states,))
    rewards = (-values if is_cost else values) + 0.0
    return replace(mdp, final_values=rewards if rewards.any() else None)


def from_rows(
    states: Iterable[object] | int,
    actions: Sequence[object] | int,
    rows: Iterable[tuple[int, int, float, int, float, bool]],
    **settings: Any,
) -> Model:
    """`build_mdp` from rows of (state, action, probability, next state, reward, terminated)."""
    table = np.array(list(rows), dtype=float).reshape(-1, 6)
    state, action, p, following, reward, ended = np.ascontiguousarray(table.T)
    width = actions if isinstance(actions, int) else len(actions)
    pair = (state * width + action).astype(np.int64)
    outcomes = Outcomes(pair, p, following.astype(np.int64), reward, ended != 0)
    return build_mdp(states, actions, outcomes, **settings)
