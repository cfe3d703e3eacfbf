"""What a run can record besides its return and gap. Each docstring's first line is shown to users.

A metric maps `Tables` to one number for each run. States that the start cannot lead to, and
terminal ones, are left out: no algorithm learns anything there.

To add one, write its function here under `@_metric`, or under `@_loss` if less of it is better.
`train`, sweeps, reports, `compare` and `offpac list` then know it by the function's name.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.algorithm import ROLES, Algorithm
from offpac.algorithms.centred import CentredSarsa
from offpac.algorithms.critics import ExpectedSarsa, QLearning, Sarsa
from offpac.algorithms.import_paths import import_named
from offpac.algorithms.part import as_schedule
from offpac.algorithms.regularizers import KL, Entropy, SoftValues
from offpac.algorithms.trace_critics import Retrace, WatkinsQ
from offpac.algorithms.trace_roles import StateCritic
from offpac.arrays import Array, average, safe_log, uniform_policy
from offpac.errors import InputError, brief, unknown
from offpac.exact.gradients import exact_gradient
from offpac.exact.graphs import live_pairs, live_states
from offpac.exact.linear import chains_of
from offpac.exact.projection import projected_norm, weighted_norm
from offpac.exact.returns import regret_of, shortfall
from offpac.exact.tables import Tables
from offpac.metrics.gap_bounds import (
    advantage_bound,
    least_probability,
    lemma26_bound,
    lemma43_bound,
    live_norm,
)
from offpac.sources.mdp import MDP

Metric = Callable[[Tables], ArrayLike]
METRICS: dict[str, Metric] = {}
LOSSES: list[str] = []  # those of which less is better
_PLAIN_CRITICS = ExpectedSarsa, CentredSarsa, Retrace, Sarsa, QLearning, WatkinsQ
_ALWAYS = "expected_return", "gap"  # every run records these
_RESERVED = (
    "seed",
    "step",
    *_ALWAYS,
    "mdp",
    "algorithm",
    "variant",
    "instance",
    "discount",
    "start",
    "steps",
    "theta",
    "q",
    "normalised_gap",
    "return_stderr",
    *ROLES,
)


def _metric(function: Metric) -> Metric:
    METRICS[function.__name__] = function
    return function


def _loss(function: Metric) -> Metric:
    LOSSES.append(function.__name__)
    return _metric(function)


def as_metrics(metrics: object, taken: Iterable[str] = ()) -> dict[str, Metric]:
    """Built-in names and users' functions, in a list or in a mapping from column names.

    `taken` are the names of any further columns that the run has.
    """
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    if not isinstance(metrics, Iterable):
        raise InputError(f"metrics must be a list of names or functions, not {brief(metrics)}.")
    named = metrics.items() if isinstance(metrics, Mapping) else ((None, m) for m in metrics)
    checked: dict[str, Metric] = {}
    for given, metric in named:
        if isinstance(metric, str):
            if metric in (*_ALWAYS, *METRICS) and given not in (None, metric):
                raise InputError(f"The built-in metric {metric!r} cannot be renamed to {given!r}.")
            if metric in _ALWAYS:
                continue
            if ":" in metric:
                metric = import_named(metric)
        if not callable(metric) and (not isinstance(metric, str) or metric not in METRICS):
            raise unknown("metric", metric, METRICS)
        function = metric if callable(metric) else METRICS[metric]
        name = str(given or getattr(function, "__name__", "metric"))
        if name in (*_RESERVED, *taken) or checked.setdefault(name, function) is not function:
            raise InputError(f"The column name {name!r} is taken. Pass metrics={{name: function}}.")
    return checked


def require_measurable(metrics: Mapping[str, Metric], algorithm: Algorithm) -> None:
    if isinstance(algorithm.critic, StateCritic) and critic_error in metrics.values():
        raise InputError(
            "This critic learns state values, so record value_error, not critic_error."
        )
    regularizer = algorithm.regularizer
    if regularizer is None or as_schedule(regularizer.weight).clock == "steps":
        return
    needy = [stationarity_residual, soft_gradient_norm, lemma43_bound]
    needy += [critic_error] if isinstance(regularizer, SoftValues) else []
    for name in (name for name, metric in metrics.items() if metric in needy):
        raise InputError(
            f"The metric {name!r} needs one lambda for all states, so regularizer.weight.clock "
            "must be 'steps'."
        )


def require_no_values(metrics: Mapping[str, Metric], agent: str) -> None:
    """Refuse the metrics that an agent with no action values cannot have."""
    for name, metric in metrics.items():
        if metric in (critic_error, value_error, projected_bellman_error):
            raise InputError(
                f"The metric {name!r} needs action values, and {agent!r} has none. Keep them in "
                "memory as q, with shape (S, A), or define values(self, memory)."
            )


def require_averageable(metrics: Mapping[str, Metric], mdp: MDP) -> None:
    """Refuse the built-in metrics that have no meaning under the average reward."""
    meaningful = regret, critic_error, entropy, least_probability
    for name, metric in metrics.items():
        if metric in METRICS.values() and metric not in meaningful:
            raise InputError(
                f"The metric {name!r} is about a sum of rewards. Under the average reward, record "
                f"{', '.join(each.__name__ for each in meaningful)} or a function of your own."
            )
        if metric is regret and np.isinf(shortfall(mdp)[live_pairs(mdp)]).any():
            raise InputError(
                f"Some actions of {mdp.name} lose gain for good, so the regret of one such step is "
                "infinite. Use the gap instead."
            )


def measure(name: str, metric: Metric, tables: Tables, diverged_at: Callable[[], Array]) -> Array:
    """A metric's value for each run. A user's function sees one healthy run at a time."""
    if metric in METRICS.values():
        with np.errstate(all="ignore"):
            return np.asarray(metric(tables))
    values = np.full(len(tables.q), np.nan)
    for run in np.flatnonzero(diverged_at() == 0):
        value = metric(tables[run])
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"The metric {name!r} must return one number, not {brief(value)}.")
        values[run] = value
    return values


@_loss
def regret(tables: Tables) -> Array:
    """The behavior's cumulative regret: the sum over its steps of v*(s) - q*(s, a)."""
    return regret_of(tables.mdp, tables.visits)


@_loss
def critic_error(tables: Tables) -> Array:
    """|q - q_pi|^2, against the current policy's exact values, or its soft ones.

    Under the average reward it is against the bias plus the constant that fits best, and infinite
    if an action changes the policy's gain.
    """
    aim = tables.softened(False) if tables._critic in _PLAIN_CRITICS else tables
    errors = tables.q - aim.exact_q
    if tables.mdp.average:  # less their mean, which is free
        shift = errors[..., live_pairs(tables.mdp)].mean(-1)[..., None, None]
        errors = np.where(np.isinf(errors), np.inf, errors - np.nan_to_num(shift))
    return live_norm(tables, errors) ** 2


@_loss
def value_error(tables: Tables) -> Array:
    """The root mean squared error of the critic's v against the target policy's, under d_mu."""
    return weighted_norm(tables.behavior_distribution, tables.values - tables.exact_values)


@_loss
def projected_bellman_error(tables: Tables) -> Array:
    """The same for the mean TD error, once that is projected onto the critic's features."""
    errors = tables.mdp.expected_reward + chains_of(tables.mdp).look_ahead(tables.values) - tables.q
    shares = tables.behavior_distribution[..., None]
    if tables._by_state:
        errors = average(tables.policy, errors)[..., None]
    else:  # each action's weights are fitted apart, where the behavior takes it
        shares = shares * tables.behavior
    if tables._features and tables._features.actions:  # or one vector is fitted to all pairs
        shares, errors = (table.reshape(len(table), -1, 1) for table in (shares, errors))
    features = tables._features.matrix if tables._features else None
    squares = np.full(len(errors), np.nan)
    for share in np.unique(shares[np.isfinite(shares).all((1, 2))], axis=0):
        runs = (shares == share).all((1, 2))
        columns = zip(share.T, np.moveaxis(errors[runs], -1, 0), strict=True)
        squares[runs] = sum(projected_norm(features, *column) ** 2 for column in columns)
    return np.asarray(np.sqrt(squares))


@_loss
def stationarity_residual(tables: Tables) -> Array:
    """|pi Adv + lambda (1/A - pi)|, or its like for entropy: 0 where sampled steps rest."""
    residual, pi = tables.policy * tables.advantage, tables.policy
    if tables._regularizer is KL:
        residual += tables.weight * tables.kl_pull
    elif tables._regularizer is Entropy:
        residual -= tables.weight * pi * (safe_log(pi) + _entropies(pi)[..., None])
    elif tables._regularizer not in (None, SoftValues):
        raise InputError("The stationarity residual is known for the built-in regularizers only.")
    return live_norm(tables, residual)


@_loss
def soft_gradient_norm(tables: Tables) -> Array:
    """|grad Js| at the current lambda, which Theorem 7 is about."""
    return live_norm(tables, exact_gradient(tables.softened(True)))


def _entropies(policy: Array) -> Array:
    return np.asarray(-(policy * safe_log(policy)).sum(-1))


@_metric
def entropy(tables: Tables) -> Array:
    """The target policy's entropy in nats, averaged over states."""
    return average(uniform_policy(live_states(tables.mdp)), _entropies(tables.policy))


@_loss
def mismatch(tables: Tables) -> Array:
    """The total variation distance between the target's occupancy m / sum m and d_mu."""
    live = live_states(tables.mdp)
    wanted, sampled = tables.occupancy[..., live], tables.behavior_distribution[..., live]
    difference = wanted / wanted.sum(-1, keepdims=True) - sampled / sampled.sum(-1, keepdims=True)
    return np.asarray(np.abs(difference).sum(-1) / 2)


_metric(least_probability)
_loss(advantage_bound)
_loss(lemma26_bound)
_loss(lemma43_bound)
