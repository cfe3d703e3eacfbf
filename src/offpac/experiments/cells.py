"""An experiment as a list of cells, each a plan with a key that identifies its numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from offpac.algorithms.algorithm import code_of
from offpac.algorithms.overrides import describe
from offpac.arrays import checksum
from offpac.engine.lane_chains import lane_chains
from offpac.errors import InputError, unknown
from offpac.exact.returns import can_cancel
from offpac.jit.dependencies import Dependencies
from offpac.results.pools import matches
from offpac.store import manifest
from offpac.store.fingerprint import Fingerprint
from offpac.store.migrations.earlier_parts import as_first_keyed, may_have_wrapped
from offpac.training.plan import LivePlan, ModelPlan, Plan


def _solves_in_lanes(plan: Plan) -> bool:
    has_parts = isinstance(plan, ModelPlan) and plan.kind in ("exact", "sampled")
    return has_parts and lane_chains(cast(ModelPlan, plan).recipe) is not None


@dataclass(frozen=True, eq=False)
class Cell:
    plan: Plan
    swept: dict[str, object]
    begun_as: str | None = None  # its key under an earlier `planner`, whose work it carries on

    @cached_property
    def code(self) -> Dependencies:
        return Dependencies(code_of(self.plan.algorithm), self.plan.metrics)

    @property
    def settings(self) -> dict[str, object]:
        return describe(self.plan.algorithm)

    @property
    def recipe(self) -> tuple[object, object]:
        """Its parts with their settings, and its metrics."""
        pieces = self.plan.algorithm.pieces
        return {role: as_first_keyed(part) for role, part in pieces.items()}, self.plan.metrics

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(*self.recipe)

    @cached_property
    def revisions(self) -> list[str]:
        """The changes within this numerics version that may have moved this cell's numbers.

        One that shows in the cell's settings, such as a new default, needs no entry.
        """
        plan = self.plan
        live = plan.live if isinstance(plan, LivePlan) else None
        applies = {
            "actions as fresh arrays": live and isinstance(live.actions.labels()[0], str),
            "rollouts that are cut": live and live.discount > 0.9998,
            "begun by an earlier planner": self.begun_as,
            "rewards that cancel": plan.mdp is not None and can_cancel(plan.mdp),
            "Python's arithmetic": self.fingerprint.has_users_code and may_have_wrapped(plan),
            "equations solved in lanes": _solves_in_lanes(plan),
        }
        return [name for name, moved in applies.items() if moved]

    @cached_property
    def key(self) -> str:
        """It changes with anything that could change a seed's numbers, and with nothing else."""
        return self.key_of(self.fingerprint)

    def key_of(self, recipe: Fingerprint) -> str:
        plan = self.plan
        run = plan.points, plan.snapshots, plan.theta, plan.q, plan.debug, *self.revisions
        run += (plan.clock,) if plan.by_episodes else ()
        version = manifest.NUMERICS_VERSION
        return checksum(version, plan.digest, plan.instance, recipe.digest, *run)

    @property
    def labels(self) -> dict[str, object]:
        clock = {"clock": self.plan.clock} if self.plan.by_episodes else {}
        return {"mdp": self.plan.name, "algorithm": self.plan.algorithm.name} | clock | self.swept


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """`pool` is the key whose values are instances of a problem. `source` is what the file said."""

    name: str
    cells: list[Cell]
    title: str
    pool: str | None
    analysis: str | None
    figures: list[dict[str, Any]]
    source: dict[str, object]
    is_study: bool = False  # a shipped one, in which some runs diverge on purpose

    def __post_init__(self) -> None:
        keys = dict.fromkeys(key for cell in self.cells for key in cell.labels)
        if self.pool is not None and self.pool not in keys:
            raise unknown("key to pool over:", self.pool, keys)
        if len({figure["name"].casefold() for figure in self.figures}) < len(self.figures):
            raise InputError("Each figure needs a name of its own.")
        for figure in self.figures:
            chosen = [cell for cell in self.cells if matches(cell.labels, figure["where"])]
            if not chosen:
                raise InputError(f"The figure {figure['name']!r} matches no cell.")
            known = dict.fromkeys(name for cell in chosen for name in cell.plan.recorded)
            known |= dict.fromkeys(("expected_return", "gap", "normalised_gap"))
            if figure["metric"] not in known:
                raise unknown(f"metric in the figure {figure['name']!r}:", figure["metric"], known)
