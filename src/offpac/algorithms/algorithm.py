"""An algorithm: four parts that make sense together."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

from scipy import sparse

from offpac.algorithms.aggregation import rows_of
from offpac.algorithms.base import BaseAlgorithm
from offpac.algorithms.contract import check_definition
from offpac.algorithms.critics import Exact
from offpac.algorithms.part import Part, Schedule
from offpac.algorithms.replay import Replay
from offpac.algorithms.roles import Actor, Behavior, Critic, ExactActor, Regularizer
from offpac.algorithms.setting import Setting, require_criterion
from offpac.algorithms.trace_critics import Compatible
from offpac.algorithms.trace_roles import (
    StateCritic,
    Traced,
    feature_source,
    has_pair_features,
    with_features,
)
from offpac.algorithms.usage import EARLY_HOOKS, usage_of
from offpac.envs.tiles import as_tiles
from offpac.errors import InputError, brief
from offpac.mdp.features import Features
from offpac.sources.features import load_features

ROLES: dict[str, type[Part]] = {
    "behavior": Behavior,
    "critic": Critic,
    "actor": Actor,
    "regularizer": Regularizer,
}


def _schedules(part: Part) -> list[Schedule]:
    return [value for value in part.settings().values() if isinstance(value, Schedule)]


def _by_pair_visits(value: object) -> bool:
    return isinstance(value, Schedule) and value.clock == "pair_visits"


@dataclass(frozen=True)
class Algorithm(BaseAlgorithm):
    """An immutable recipe of parts, for `train` or a `Learner` to run.

    To change a few settings of a preset, `offpac.algorithm` is shorter.

    Parameters
    ----------
    behavior : Behavior or None
        Chooses the actions. None for an `ExactActor`.
    critic : Critic or None
        Learns the action values. None for an `ExactActor`.
    actor : Actor
        Improves the target policy.
    regularizer : Regularizer, optional
        Adds a pull to the actor's step.
    name : str
        Labels its results, and nothing else.
    replay : Replay, optional
        Makes it learn again from stored transitions.

    Raises
    ------
    InputError
        If the parts make no sense together.

    Examples
    --------
    >>> from offpac import Algorithm, parts
    >>> algo = Algorithm(parts.Mixture(), parts.ExpectedSarsa(), parts.Natural(), name="mine")
    >>> list(algo.parts)
    ['behavior', 'critic', 'actor']
    """

    behavior: Behavior | None = None
    critic: Critic | None = None
    actor: Actor = None  # type: ignore[assignment]
    regularizer: Regularizer | None = None
    name: str = field(default="custom", compare=False)
    replay: Replay | None = None

    def __post_init__(self) -> None:
        optional = ("behavior", "critic", "regularizer") if self.is_exact else ("regularizer",)
        for role, kind in ROLES.items():
            part = getattr(self, role)
            if not isinstance(part, kind) and not (part is None and role in optional):
                hint = " Add () to make one." if isinstance(part, type) else ""
                raise InputError(f"{role} must be a {kind.__name__}, but got {brief(part)}.{hint}")
        for role, part in self.parts.items():
            for piece in (part, *_schedules(part)):
                check_definition(piece, usage_of(piece))
            reason = self._objection(role, part) or part.objection(self)
            if reason:
                raise InputError(f"The {role} {type(part).__name__} does not fit here: {reason}.")
        if not isinstance(self.replay, Replay | None):
            raise InputError(
                f"replay must be a Replay, but got {brief(self.replay)}. Set replay.updates."
            )
        reason = self.replay.objection(self) if self.replay else None
        if reason:
            raise InputError(f"Replay does not fit here: {reason}.")

    def _objection(self, role: str, part: Part) -> str | None:
        clocks = {schedule.clock for schedule in _schedules(part)}
        if self.is_exact and role in ("behavior", "critic"):
            return f"an exact actor samples nothing, so the {role} must be None"
        if self.is_exact and clocks - {"steps"}:
            return "exact steps visit no states, so a schedule's clock must be 'steps'"
        early = usage_of(part, EARLY_HOOKS)
        if any(_by_pair_visits(getattr(part, name, None)) for name in early.own | early.unseen):
            return "it acts before the action is known, so it cannot use the clock 'pair_visits'"
        if hasattr(part, "refresh") and not getattr(part, "interval", 0) >= 1:
            return "a part with `refresh` needs an int `interval` of at least 1"
        if feature_source(part) is not None and getattr(part, "groups", None) is not None:
            return "it has both groups and features, and can use only one"
        if isinstance(part, StateCritic) and has_pair_features(part):
            return (
                "it learns state values, so its features cannot depend on the action. Give it "
                "(S, d) features, or use a critic of action values, such as 'retrace'"
            )
        if isinstance(part, StateCritic) and "trace" in usage_of(part, ("decay", "emphasis")).step:
            return "its decay and emphasis make the trace, so they cannot read it"
        for usage, is_early in ((usage_of(part), False), (early, True)):
            for name, reason in self.lacking(role, is_early).items():
                if name in usage.step:
                    return reason
        return None

    def lacking(self, role: str, early: bool) -> dict[str, str]:
        """The entries of `step` that have no true value for a part, each with the reason.

        `early` is for the hooks that run before the action is known.
        """
        reasons = {}
        if role != "critic":
            reasons["next_action"] = "only a critic may read next_action"
        reasons |= self._lacking_linear(role)
        if not hasattr(self.behavior, "inverse_temperature"):
            reasons["tempered"] = (
                "it reads `tempered`, which needs a behavior with an `inverse_temperature`"
            )
        if early and self.regularizer and _by_pair_visits(self.regularizer.weight):
            reasons["weight"] = (
                "it reads `weight` before the action is known, so the regularizer's weight cannot "
                "use the clock 'pair_visits'"
            )
        return reasons

    def _lacking_linear(self, role: str) -> dict[str, str]:
        reasons, critic = dict[str, str](), self.critic
        if isinstance(critic, StateCritic):
            why = f"it reads action values, and {type(critic).__name__} learns only state values"
            reasons |= dict.fromkeys(("q", "next_q", "next_action"), why)
        else:
            reasons["trace"] = "only a StateCritic's trace can be read"
        if feature_source(critic) is None and not isinstance(critic, Traced):
            reasons |= dict.fromkeys(("x", "next_x"), "it reads `x`, so set critic.features")
        if has_pair_features(critic):
            reasons["next_x"] = "it reads `next_x`, and the critic's features need an action too"
        if feature_source(self.actor) is None:
            reasons["y"] = "it reads `y`, so set actor.features"
        if role == "critic" and critic and "next_action" in usage_of(critic).step:
            why = "reading next_action defers its hooks, and by then that entry has moved on"
            reasons |= dict.fromkeys(("behavior", "value", "next_value", "td_error"), why)
            reasons |= dict.fromkeys(("last_pi", "last_rho", "follow_on"), why)
        return reasons

    def actor_reads(self, *names: str) -> bool:
        """Whether the actor was seen to read one of these entries of `step`."""
        return not usage_of(self.actor).step.isdisjoint(names)

    @property
    def is_exact(self) -> bool:
        """Whether it steps from the model's exact values, and samples nothing."""
        return isinstance(self.actor, ExactActor)

    def settings(self) -> dict[str, Any]:
        """Its parts by role, and its replay. None stands for one that is absent."""
        return {role: getattr(self, role) for role in (*ROLES, "replay")}

    @property
    def pieces(self) -> dict[str, Part]:
        """Its parts, and its replay if it has one."""
        return self.parts | ({"replay": self.replay} if self.replay else {})

    @property
    def parts(self) -> dict[str, Part]:
        """The parts that are present, by role."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}

    def reads(self, *names: str) -> bool:
        """Whether any hook may read one of these entries of `step`."""
        return any(usage_of(part).may_read(*names) for part in self.parts.values())

    def prepared(self, setting: Setting) -> "Algorithm":
        """The algorithm with every default that depends on the problem filled in."""
        if setting.mdp is None and (self.is_exact or self.refreshes):
            part = self.parts[next(iter(self.refreshes), "actor")]
            raise InputError(
                f"{type(part).__name__} needs the MDP's model, so {self.name!r} cannot learn from "
                "transitions alone. Use `train` with a model, or another algorithm."
            )
        whole = self._with_problems_features(setting)
        parts = {role: whole._prepare(p, setting) for role, p in whole.parts.items()}
        self._require_criterion(parts, setting)
        for role, part in parts.items():
            if isinstance(part, Critic | Actor):
                parts[role] = _checked_features(role, part, setting)
        actor = cast(Actor, parts["actor"])
        has_table = actor.groups is None and feature_source(actor) is None
        if has_table and setting.mdp and setting.mdp.groups is not None:
            actor = replace(actor, groups=setting.mdp.groups)
        groups = setting._by_label("actor.groups", actor.groups, "state")
        if groups is not actor.groups:
            actor = replace(actor, groups=groups)
        rows_of(actor.groups, setting.mask)
        return replace(self, **parts | {"actor": actor})  # type: ignore[arg-type]

    def _require_criterion(self, parts: dict[str, Part], setting: Setting) -> None:
        """The prepared critic must estimate what the problem's policies are judged by."""
        critic = parts.get("critic")
        is_differential = isinstance(critic, Critic) and critic.learns_average
        require_criterion(self.name, setting, is_differential)

    def _with_problems_features(self, setting: Setting) -> "Algorithm":
        """A problem's own features go to the critic, unless it learns no values of its own."""
        role = "actor" if isinstance(self.critic, Exact | Compatible | None) else "critic"
        part, task = getattr(self, role), setting.prediction
        if setting.mdp is None or task is None or part.features is not None:
            return self
        if not setting._brings_features and not isinstance(part, StateCritic):
            return self
        own = {"features": sparse.csr_array(task.features)}
        if role == "critic" and part.initial_weights is None and task.weights is not None:
            own["initial_weights"] = task.weights
        try:
            return replace(self, **{role: replace(part, **own)})
        except InputError as error:
            raise InputError(
                f"{setting.mdp.name} brings its own features, which {self.name!r} cannot use. "
                f"{error} To do without them, set {role}.features to 'table'."
            ) from None

    def _prepare(self, part: Part, setting: Setting) -> Part:
        inner = {k: v for k, v in part.settings().items() if isinstance(v, Schedule)}
        prepared = {k: v.prepare(setting, self) for k, v in inner.items()}
        changes = {k: v for k, v in prepared.items() if v is not inner[k]}
        return (replace(part, **changes) if changes else part).prepare(setting, self)


def _checked_features(role: str, part: Critic | Actor, setting: Setting) -> Part:
    """The part with its features checked, or with those that it has by default."""
    source, what = feature_source(part), f"{role}.features"
    if setting._box is not None and usage_of(part).methods:
        tiles = as_tiles("tiles" if part.features is None else part.features, what, setting._box)
        return with_features(part, Features.in_slots(tiles, len(setting.mask)))
    if source is None and not isinstance(part, Traced):
        if isinstance(part, Critic) and part.initial_weights is not None:
            raise InputError("critic.initial_weights needs critic.features. For a table, give q.")
        return part if part.features is None else with_features(part, None)
    given, grid = "one-hot" if source is None else source, setting.mdp.grid if setting.mdp else None
    features = load_features(given, what, setting.mask, setting._axis_labels, grid)
    return part if features is source else with_features(part, features)


def code_of(owner: BaseAlgorithm | Part) -> list[object]:
    """The classes, hooks and function-valued settings of an algorithm's parts."""
    if not isinstance(owner, Part):
        return [code_of(part) for part in owner.parts.values()]
    values = owner.settings().values()
    nested = [
        code_of(v) if isinstance(v, Part) else v
        for v in values
        if isinstance(v, Part) or callable(v)
    ]
    return [type(owner), usage_of(owner).methods, *nested]
