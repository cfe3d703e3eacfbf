"""The two kinds of critic that keep an eligibility trace, and which features a part has."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from offpac.algorithms.equations import current
from offpac.algorithms.part import Decay, Part, Schedule, Table
from offpac.algorithms.roles import Actor, Critic
from offpac.algorithms.step import Step
from offpac.algorithms.usage import usage_of
from offpac.arrays import Array
from offpac.errors import InputError
from offpac.mdp.features import Features, FeatureSource

if TYPE_CHECKING:
    from offpac.algorithms.algorithm import Algorithm


class Traced(Critic, named=False):
    """What both kinds share. With no `features` they have one for each state."""

    limits: ClassVar = {"trace_decay": (0, 1)}
    init_scale: float = 0.0
    trace_decay: float | Schedule = 0.0

    def decay(self, step: Step) -> float:
        return step.discount * current(self.trace_decay)


class TraceCritic(Traced, named=False):
    """The base of parts that learn action values with an eligibility trace z.

    Define `target(self, step)`, as for any `Critic`, and usually `decay(self, step)`, which is
    otherwise gamma times `trace_decay`. With q(s, a) = w[:, a] . x, each step then does

        z = decay * z + x e_a,    w += step_size * (target - q(s, a)) * z

    z is 0 before an episode's first step. `direction(self, step, out)` may replace e_a.
    With features of pairs, x e_a stands for the sum over b of e_a[b] x(s, b).

    Parameters
    ----------
    trace_decay : float or Schedule, default 0
        The trace's lambda. At 0 the rule is a one-step one.
    init_scale : float, default 0
        As for `Critic`.

    Examples
    --------
    >>> import offpac
    >>> class Mine(offpac.parts.TraceCritic):
    ...     def target(self, step):
    ...         return step.reward + step.next_discount * step.next_q[step.next_action]
    >>> algo = offpac.algorithm("on-policy", {"critic": Mine(trace_decay=0.9)})
    """

    hooks = (*Critic.hooks, "decay", "direction")

    def direction(self, step: Step, out: Array) -> None:
        for b in range(step.n_actions):
            out[b] = step.one_hot[b]


class StateCritic(Traced, named=False):
    """The base of parts that learn state values v(s) = w . x, with an eligibility trace z.

    Each step first does z = decay * z + emphasis * x, where z is 0 before an episode's first step.
    The hook `decay(self, step)` is by default gamma times `trace_decay`, and `emphasis(self, step)`
    is 1. Then `update(self, step)`, which you must define, changes `self.weights`. It finds the new
    z in `step.trace`.

    Parameters
    ----------
    step_size : float or Schedule, default 0.005
        alpha.
    trace_decay : float or Schedule, default 0
        The trace's lambda.
    features, initial_weights : optional
        As for `Critic`.

    Examples
    --------
    >>> import offpac
    >>> class OnPolicyTD(offpac.parts.StateCritic):
    ...     def update(self, step):
    ...         step.trace.add_to(self.weights, self.step_size * step.td_error)
    >>> algo = offpac.algorithm("td", {"critic": OnPolicyTD(trace_decay=0.9)})
    """

    hooks = ("update", "begin_episode", "decay", "emphasis")
    step_size: float | Schedule = Decay(scale=0.005)
    weights = Table("feature")


def with_features(part: Part, features: "FeatureSource | None") -> Part:
    """A copy of a critic or an actor."""
    return replace(part, features=features)  # type: ignore[call-arg]


def feature_source(part: Part | None) -> "FeatureSource | None":
    """What a critic or an actor was given as its linear features. None stands for a table."""
    source = part.features if isinstance(part, Critic | Actor) else None
    return None if isinstance(source, str) and source == "table" else source


def features_of(part: Part | None) -> Features | None:
    """The features of a prepared critic or actor, or None if it has a table."""
    source = feature_source(part)
    return source if isinstance(source, Features) else None


def has_pair_features(part: Part | None) -> bool:
    """Whether a prepared critic or actor has features of a state and an action together."""
    features = features_of(part)
    return features is not None and features.actions is not None


def require_fit_for_tiles(algorithm: "Algorithm") -> None:
    """Refuse an algorithm that keeps anything for each state."""
    for role, part in algorithm.parts.items():
        usage = usage_of(part)
        own = [getattr(part, name, None) for name in usage.own] + list(part.settings().values())
        counts = any(isinstance(item, Schedule) and item.clock != "steps" for item in own)
        tables = any(isinstance(item, Table) and "state" in item.axes for item in own)
        reads = usage.step & {"state_visits", "pair_visits"}
        untiled = role in ("critic", "actor") and usage.methods and not features_of(part)
        if counts or tables or reads or untiled or getattr(part, "groups", None) is not None:
            raise InputError(
                f"The {role} {type(part).__name__} keeps something for each state, and these "
                "observations are continuous. Use the algorithm 'auto-tiles', or one such as "
                "'retrace' or 'q-learning'."
            )
