"""Jobs' outputs, joined into a `Result`, with warnings of the runs that failed."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from offpac.algorithms.actors import Frozen
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe
from offpac.algorithms.planner import Planner
from offpac.algorithms.trace_roles import features_of
from offpac.archive.result import Result
from offpac.arrays import Array
from offpac.errors import brief, warn
from offpac.mdp.sense import Sense
from offpac.theory.assumptions import shares_rows
from offpac.training.plan import Plan

_GROWN = 100
_CLEARLY = 0.1  # of the distance from the uniform policy's return to the optimum
_FAR = 0.25  # of that distance, or of the optimum's own size if that is less


def _warn_if_far(plan: Plan, finals: Array, room: float, in_sweep: bool) -> None:
    """Tell of runs that ended far from the optimum, and of what to try."""
    best, algorithm = plan.problem.optimal_return, plan.algorithm
    far = best - finals > _FAR * (min(abs(best), room) if abs(best) > 1e-3 * room else room)
    if not far.any() or not plan.steps or isinstance(algorithm.parts.get("actor"), Frozen):
        return
    advice = "Try more steps"
    if isinstance(algorithm, Planner):
        advice += ", or more planning with critic.effort."
    elif not isinstance(algorithm, Algorithm):
        advice += ", or other settings."
    elif features_of(algorithm.actor) or features_of(algorithm.critic) or shares_rows(algorithm):
        advice += ", other step sizes, or features that can represent a better policy."
    elif plan.problem.average:  # which the planner does not take
        advice += "." if algorithm.name == "auto" else ", or the algorithm 'auto', which restarts."
    elif algorithm.name == "auto":
        advice += ", or the algorithm 'planner', which needs fewer and explores further."
    else:
        advice += ", other step sizes, or the algorithm 'auto' or 'planner', which need no tuning."
    runs = f"{algorithm.name} on {plan.name} ended far from the optimum"
    if in_sweep:
        warn(f"In some cells, runs of {runs}. {advice}")
    else:
        warn(
            f"{far.sum()} of {len(far)} runs of {runs} of {best:.6g}, the worst at "
            f"{finals[far].min():.6g}. {advice}"
        )


def _warn_if_below_uniform(plan: Plan, returns: Array, in_sweep: bool) -> None:
    """Tell of runs that learning left clearly worse than both their start and the uniform policy.

    A sweep's cells share one wording, so that it is shown once and not for each of them.
    """
    problem = plan.problem
    room = problem.optimal_return - problem.uniform_return
    if not 1e-9 * abs(problem.optimal_return) < room < np.inf:  # a live problem has neither
        return
    actor = plan.algorithm.parts.get("actor")
    if getattr(actor, "ignores_return", False):
        return
    worse = returns[:, -1] < np.minimum(problem.uniform_return, returns[:, 0]) - _CLEARLY * room
    if not worse.any():
        _warn_if_far(plan, returns[:, -1], room, in_sweep)
        return
    groups = getattr(actor, "groups", None)
    if groups is not None and len(np.unique(groups)) < len(problem.states):
        cause = (
            "States that share a row of theta (aliased states) can pull it opposite ways, and an "
            "update that does not weight them as the policy visits them may then go downhill. "
            "'on-policy-kl' and the actor 'corrected-gradient' do weight them so."
        )
    else:
        cause = "The usual causes are too few steps, too large a step size or too little exploring."
    sense = Sense(problem.from_costs)
    side = sense.word("below", "costlier than")
    runs = f"{plan.algorithm.name} on {plan.name} ended {side} the uniform policy"
    if in_sweep:
        warn(f"In some cells, runs of {runs}. {cause}")
    else:
        warn(
            f"{worse.sum()} of {len(worse)} runs of {runs}, whose {sense.total} is "
            f"{sense.shown(problem.uniform_return):.4g}, the worst at "
            f"{sense.shown(returns[worse, -1].min()):.4g}. {cause}"
        )


def _warn_if_growing(plan: Plan, cell: str, joined: Mapping[str, Array]) -> None:
    """A linear critic can diverge for a long time before it overflows."""
    errors = joined.get("series.value_error")
    if errors is None or plan.mdp is None:
        return
    scale = errors[:, 0] + np.abs(joined["values"]).max(1) + plan.mdp.reward_bound
    if (errors[:, -1] > _GROWN * scale).any():
        warn(
            f"Runs of {cell} are diverging: their value error has grown to over {_GROWN} times the "
            "size of the values. Their weights are still finite, so they are in the means. Try a "
            "smaller step size, or a critic that is stable off-policy, such as that of 'tdc'."
        )


def spoil(tables: Iterable[Array], diverged: Array) -> None:
    """Put NaN in the rows of the runs that diverged, in the tables that can hold it."""
    for table in tables:
        if table.dtype.kind in "fc":
            table[diverged] = np.nan


def assemble(
    plan: Plan,
    outputs: Sequence[Mapping[str, Array]],
    swept: Mapping[str, object],
    quiet: bool = False,
) -> Result:
    """The result for the plan's seeds, from outputs that cover them.

    It warns of failed runs, unless `quiet` says that some are expected.
    """
    row = {int(seed): i for i, seed in enumerate(np.concatenate([o["seeds"] for o in outputs]))}
    order = [row[seed] for seed in plan.seeds]
    joined = {
        name: np.concatenate([o[name] for o in outputs])[order]
        for name in outputs[0]
        if name != "machines" and all(name in output for output in outputs)
    }
    cell = f"{plan.algorithm.name} on {plan.name}"
    diverged = {s: int(t) for s, t in zip(plan.seeds, joined["diverged_at"], strict=True) if t}
    if diverged and not quiet:
        where = ", ".join(f"seed {s} at step {t:,}" for s, t in list(diverged.items())[:8])
        if len(diverged) > 8:
            where += ", ..."
        settings = "".join(f" with {key} = {brief(value)}" for key, value in swept.items())
        warn(
            f"{len(diverged)} of {len(order)} runs of {cell}{settings} diverged to NaN or infinity "
            f"({where}), so they have no mean. Try smaller step sizes."
        )
    if not quiet:
        _warn_if_below_uniform(plan, joined["series.expected_return"], in_sweep=bool(swept))
        _warn_if_growing(plan, cell, joined)

    def under(prefix: str) -> dict[str, Array]:
        return {k.removeprefix(prefix): v for k, v in joined.items() if k.startswith(prefix)}

    return Result(
        problem=plan.problem,
        algorithm=plan.algorithm.name,
        seeds=plan.seeds,
        steps=plan.points,
        clock=plan.clock,
        series=under("series."),
        snapshots=under("snapshots."),
        weights=under("weights."),
        memory=under("memory."),
        policies=joined["policy"],
        values=joined["values"],
        theta=joined["theta"],
        q=joined["q"],
        diverged=diverged,
        settings=describe(plan.algorithm),
        swept=dict(swept),
        guaranteed_slopes=plan.slopes,
        _machines=[plan.machine],
        needs_mask=any(np.any(output.get("needs_mask", False)) for output in outputs),
    )
