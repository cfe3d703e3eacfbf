"""Logged transitions: reading them, and counting a model from them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from offpac.arrays import Array
from offpac.errors import InputError, MissingDiscountError, as_flag, listing, unknown, warn
from offpac.formats.sources import call_with_options
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.end_flags import end_flags, has_end_flags
from offpac.formats.tables.headers import Columns, MissingColumnError, Roles
from offpac.formats.tables.reader import TableSource, as_sheet, read_raw
from offpac.formats.tables.sheet import Sheet
from offpac.formats.tables.spellings import (
    Indexed,
    index_labels,
)
from offpac.logs.reading.bins import BinRules, Cut, Quantiles, as_rules
from offpac.logs.reading.episodes import order_rows
from offpac.logs.reading.filler_rows import Steps, find_padding, find_resets, warn_of_resets
from offpac.logs.reading.readings import bin_columns, in_numeric_order, warn_of_readings
from offpac.mdp.builder import Outcomes, as_discount, build_mdp, check_size
from offpac.mdp.model import MDP
from offpac.mdp.specs import Start

_ROLES = Roles(
    (("state",), ("action",), ("reward", "cost")),
    ("next_state", "episode", "time", *FLAGS, "behavior_probability"),
)
_LINKS = ("next_state", "episode", "time", *FLAGS)  # any of which says how rows follow each other
_ENDS = ("truncated", "terminated")


@dataclass(frozen=True, eq=False)
class Transitions:
    """A log as parallel arrays of indices and numbers. `episode` is None where it is unknown."""

    name: str
    states: list[str]
    actions: list[str]
    from_costs: bool
    starts: Array  # (S,): how often an episode began in each state
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    mu: Array | None = None
    episode: Array | None = None
    bins: dict[str, Cut] = field(default_factory=dict)  # each binned column's width or edges
    headers: dict[str, list[str]] = field(default_factory=dict)  # the state's and the action's
    unlinked: bool = False  # each row was taken for a whole episode, for want of any sign otherwise
    ends_known: bool = False  # all real ends are marked, so a state with no rows is not one

    def __len__(self) -> int:
        return len(self.state)

    @property
    def state_columns(self) -> tuple[str, ...]:
        return tuple(self.headers.get("state", ["state"]))

    def take(self, rows: Array | slice) -> "Transitions":
        names = "state", "action", "reward", "next_state", "terminated", "mu", "episode"
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    @property
    def pair(self) -> Array:
        return np.asarray(self.state * np.int32(len(self.actions)) + self.action)

    def total(self, values: Array | None = None) -> Array:
        """(S, A): each pair's sum of `values`, or its number of rows."""
        shape = len(self.states), len(self.actions)
        return np.bincount(self.pair, values, shape[0] * shape[1]).reshape(shape)


def read_log(
    source: TableSource,
    *,
    columns: Columns | None = None,
    bins: BinRules | None = None,
    one_step: bool | None = None,
    ends: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    match_case: bool = False,
    autoreset: bool | None = None,
) -> Transitions:
    """`ends` says whether an episode's last row is "truncated" or "terminated".

    `autoreset` says whether the row after each end is a vector environment's reset, not a step.
    `bins` gives numeric columns a width, edges or a number of quantiles, such as "q10".
    `one_step` says whether each row is a whole episode. By default it is, if nothing links rows.
    """
    if ends is not None and ends not in _ENDS:
        raise unknown("value of ends:", ends, _ENDS)
    merge = not as_flag("match_case", match_case)
    table, cuts, headers = _read_table(
        source, _ROLES.choosing(columns), as_rules(bins), sheet, decimal, encoding
    )
    unlinked = one_step is None and not any(role in table for role in _LINKS)
    if unlinked or (one_step is not None and as_flag("one_step", one_step)):
        log = _read_decisions(table, merge, bool(cuts), unlinked)
    else:
        log = _read_steps(table, merge, bool(cuts), ends, autoreset)
    return replace(log, bins=cuts, headers=headers, unlinked=unlinked)


def _read_table(
    source: TableSource,
    roles: Roles,
    rules: dict[str, Cut | Quantiles],
    sheet: str | None,
    decimal: str | None,
    encoding: str | None,
) -> tuple[Sheet, dict[str, Cut], dict[str, list[str]]]:
    """The table with its readings binned, each one's width or edges, and its `headers`."""
    try:
        raw = read_raw(source, roles, sheet, encoding)
    except MissingColumnError as error:
        binned = [name for name in rules if name not in roles.chosen.get("action", ["action"])]
        if error.role != "state" or not binned:
            raise
        roles = replace(roles, chosen={**roles.chosen, "state": binned})
        raw = read_raw(source, roles, sheet, encoding)
    cuts = bin_columns(raw, rules, decimal)
    warn_of_readings(raw)
    header, positions = raw.match.header, raw.match.positions
    headers = {role: [header[i] for i in positions[role]] for role in ("state", "action")}
    return as_sheet(raw, roles, decimal), cuts, headers


def _index(
    table: Sheet, merge: bool, binned: bool, ended: Array | None, idle: Array | bool
) -> tuple[Indexed, Indexed]:
    """The states, with the next states unless `ended` is None, and the actions.

    A next state may be blank where `ended`, and an action where `idle`.
    """
    seen = [table.labels("state")] + ([] if ended is None else [table.labels("next_state", ended)])
    states = index_labels(seen, merge)
    actions = index_labels([table.labels("action", may_be_blank=idle)], merge)
    del seen
    table.release("state", "action", "next_state")
    check_size(len(states.labels), len(actions.labels))
    return (in_numeric_order(states), in_numeric_order(actions)) if binned else (states, actions)


def _read_decisions(table: Sheet, merge: bool, binned: bool, unlinked: bool) -> Transitions:
    """A log in which each row is a whole episode."""
    logging.getLogger("offpac").info(
        "%s: each row is one decision, with no effect on later rows.", table.name
    )
    states, actions = _index(table, merge, binned, None, False)
    state = states.columns[0]
    return Transitions(
        name=table.name.partition(", sheet ")[0],
        states=states.labels,
        actions=actions.labels,
        from_costs="cost" in table,
        starts=np.bincount(state),
        state=state,
        action=actions.columns[0],
        reward=table.rewards(),
        next_state=state,
        terminated=np.ones(len(table), bool),
        mu=_behavior_probabilities(table, np.zeros(len(table), bool)),
        episode=np.arange(1, len(table) + 1, dtype=np.int32),
    )


def _read_steps(
    table: Sheet, merge: bool, binned: bool, ends: str | None, autoreset: bool | None
) -> Transitions:
    """A log in which a row leads to a next state: its own, or that of its episode's next row."""
    given = "next_state" in table
    order, episode = order_rows(table, strict=not given)
    if not given and "time" not in table and "episode" not in table:
        logging.getLogger("offpac").info(
            "%s: each row leads to the next one in the file, unless it ends an episode.", table.name
        )
    elif not given and "time" not in table:
        warn(
            f"{table.name} has no time column, so each row is taken to lead to its episode's next "
            "row in the file. If they are in another order, name the time with --column time=NAME."
        )
    terminated, truncated = end_flags(table)
    if autoreset is not None:
        autoreset = as_flag("autoreset", autoreset)
    real = ~find_padding(table, order, episode, terminated | truncated, bool(autoreset))
    if not real.all():
        kept = np.sort(order[real])
        table, terminated, truncated = table.take(kept), terminated[kept], truncated[kept]
        order, episode = np.searchsorted(kept, order[real]), episode[real]
    table.release("episode", "time", *FLAGS)
    flagged = terminated | truncated
    last = flagged.copy()
    last[order[np.append(episode[1:] != episode[:-1], True)]] = True
    if ends == "terminated":
        if given and "episode" not in table:
            raise InputError(f"{table.name} has no episode column, so `ends` has nothing to mark.")
        terminated = terminated | (last & ~truncated)

    states, actions = _index(
        table, merge, binned, terminated if given else None, last & (not given)
    )
    state, following, action = states.columns[0], states.columns[-1], actions.columns[0]
    if not given:
        following = np.empty_like(state)
        following[order] = np.roll(state[order], -1)
        following[last] = -1
    reward = table.rewards(may_be_blank=(action < 0) | ((following < 0) & ~terminated))
    steps = Steps(state, action, reward, following if given else None, terminated, flagged)
    if autoreset:
        order = order[~np.isin(order, find_resets(steps, order))]
    elif autoreset is None:
        warn_of_resets(table, steps, order)
    del steps
    begins = np.append(True, last[order][:-1])
    chained = (following[order[:-1]] == state[order[1:]])[~begins[1:]]
    ordered = "episode" in table or chained.sum() >= 0.99 * (~begins).sum()
    first = order[begins & ordered]
    log = Transitions(
        name=table.name.partition(", sheet ")[0],
        states=states.labels,
        actions=actions.labels,
        from_costs="cost" in table,
        starts=np.bincount(state[first[action[first] >= 0]], minlength=len(states.labels)),
        state=state,
        action=action,
        reward=reward,
        next_state=following,
        terminated=terminated,
        mu=_behavior_probabilities(table, action < 0),
    )
    guess = ends is None and not has_end_flags(table)
    ends_known = (
        ends is not None or "terminated" in table or "done" in table or not (given or guess)
    )
    del reward
    table.release(*table.columns)
    if len(order) < len(log) or (order[1:] < order[:-1]).any():
        log = log.take(order)
    del order, state, action, following
    log = replace(log, episode=np.cumsum(begins, dtype=np.int32) if ordered else None)
    log = log if given else _close_episodes(log, guess)
    following = np.where(log.next_state < 0, log.state, log.next_state)
    return replace(log, next_state=following, ends_known=ends_known)


def _behavior_probabilities(table: Sheet, idle: Array) -> Array | None:
    """NaN where the cell is blank: only some algorithms need them."""
    if "behavior_probability" not in table:
        return None
    mu = table.numbers("behavior_probability", may_be_blank=True)
    table.require(
        ~((mu <= 0) | (mu > 1)) | idle,
        lambda row: f"behavior_probability must be above 0 and at most 1, but got {mu[row]:g}",
    )
    return mu


def _close_episodes(log: Transitions, guess: bool) -> Transitions:
    """Deal with each episode's last row, which shows no next state.

    `guess` says that neither the log nor the user has told whether it ended or was cut off.
    """
    terminated, idle = log.terminated.copy(), log.action < 0
    terminated[:-1] |= (idle & terminated)[1:] & (log.next_state[:-1] >= 0)  # entering the end
    paid = idle & (np.nan_to_num(log.reward) != 0)
    if paid.any():
        warn(f"{log.name}: {paid.sum():,} rows have a reward but no action, so it is not counted.")
    log = _stand_in_for_survivors(log, idle)
    unseen = (log.next_state < 0) & ~terminated & ~idle
    if guess:
        final = unseen & ~np.isin(log.state, log.state[log.next_state >= 0]) & ~np.isnan(log.reward)
        if final.any():
            names = listing(log.states[state] for state in np.unique(log.state[final])[:9])
            warn(f"{log.name}: no row ever follows the states {names}, so they end the episode.")
        terminated, unseen = terminated | final, unseen & ~final
    kept = replace(log, terminated=terminated).take(~(unseen | idle))
    if not len(kept):
        raise InputError(f"{log.name} holds no transition: no episode has a second row.")
    if guess and unseen.any():
        advice = "If the episodes really end there, use --option ends=terminated, or ends=..."
        if np.nan_to_num(log.reward[unseen]).any() and not kept.reward.any():
            raise InputError(
                f"{log.name}: only the episodes' last rows have rewards, and nothing says whether "
                f"they end there or were cut off. {advice}"
            )
        warn(
            f"{log.name}: {unseen.sum():,} episodes are taken as cut off, so their last rows, "
            f"which show no next state, are left out. {advice}"
        )
    return kept


def _stand_in_for_survivors(log: Transitions, idle: Array) -> Transitions:
    """Where rows say whether they ended, dropping only those that did not would overstate how
    often a pair ends. So a cut-off row of such a pair copies another row of it that went on."""
    ended, going = log.terminated & ~idle, log.next_state >= 0
    if not ended.any():
        return log
    pair = log.pair
    needy = ~(going | ended | idle) & np.isin(pair, np.intersect1d(pair[ended], pair[going]))
    donors = np.flatnonzero(going & np.isin(pair, pair[needy]))
    donors = donors[np.argsort(pair[donors], kind="stable")]
    first, last = (np.searchsorted(pair[donors], pair[needy], side) for side in ("left", "right"))
    chosen = donors[np.random.default_rng(0).integers(first, last)]
    following, reward = log.next_state.copy(), log.reward.copy()
    following[needy], reward[needy] = following[chosen], reward[chosen]
    return replace(log, next_state=following, reward=reward)


def load_log(
    source: TableSource, discount: float | None, options: Mapping[str, object]
) -> tuple[Transitions, float]:
    """A log as the user's options read it, and its discount, which single decisions do not need."""
    discount = None if discount is None else as_discount(discount)
    log = call_with_options(read_log, source, options=options)
    if discount is None and not log.terminated.all():
        raise MissingDiscountError(
            "A log does not state a discount. Give one between 0 and 1, such as --discount 0.95 or "
            "discount=0.95. If each row is a separate decision, use --option one_step=true instead."
        )
    if discount is None:
        return log, 1.0
    if log.unlinked and discount > 0:
        warn(
            f"{log.name} has no next state, episode, time or end flag, so each row is read as one "
            "decision and the discount has no effect. If so, leave the discount out. If rows lead "
            "to one another, name one of those columns with --column, or read them as one history "
            "with --option one_step=false."
        )
    return log, discount


def start_of(log: Transitions) -> tuple[Array, str]:
    """The default start distribution, and what it is in words."""
    if log.starts.sum() > 1:
        return log.starts / log.starts.sum(), f"the first states of {log.starts.sum():,} episodes"
    return log.total().sum(1) / len(log), "the states of all the log's rows"


def counted_model(log: Transitions, discount: float | None, start: Start = None) -> MDP:
    """The frequencies of each pair's outcomes, with each outcome's mean reward."""
    return count_outcomes(log, discount, start)[0]


def count_outcomes(log: Transitions, discount: float | None, start: Start) -> tuple[MDP, Array]:
    """The counted model, and which of its outcomes each row is."""
    size = len(log.states)
    keys = (log.pair.astype(np.int64) * size + log.next_state) * 2 + log.terminated
    outcome, distinct = pd.factorize(keys, sort=True)
    counts, (pair, following) = np.bincount(outcome), np.divmod(distinct // 2, size)
    reward = np.bincount(outcome, log.reward) / counts
    mdp = build_mdp(
        log.states,
        log.actions,
        Outcomes(pair, counts / log.total().ravel()[pair], following, reward, distinct % 2 == 1),
        discount=discount,
        start=start_of(log)[0] if start is None else start,
        name=log.name,
        from_costs=log.from_costs,
    )
    return mdp, outcome
