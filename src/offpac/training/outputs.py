"""Jobs' outputs, joined into a `Result`, with warnings of the runs that failed."""

from collections.abc import Mapping, Sequence

import numpy as np

from offpac.algorithms.overrides import describe
from offpac.arrays import Array
from offpac.errors import brief, warn
from offpac.results.result import Result
from offpac.theory.assumptions import shares_rows
from offpac.training.plan import Plan

_GROWN = 100
_CLEARLY = 0.1  # of the distance from the uniform policy's return to the optimum


def _warn_if_aliased(plan: Plan, cell: str, returns: Array) -> None:
    """Tell of runs that shared rows left clearly worse than their start and the uniform policy."""
    problem = plan.problem
    room = problem.optimal_return - problem.uniform_return
    if not shares_rows(plan.algorithm) or not 1e-9 * abs(problem.optimal_return) < room < np.inf:
        return
    worse = returns[:, -1] < np.minimum(problem.uniform_return, returns[:, 0]) - _CLEARLY * room
    if worse.any():
        warn(
            f"Runs of {cell} ended below the uniform policy. States that share a row of theta can "
            "pull it opposite ways, and an update that does not weight them as the policy visits "
            "them may then go downhill. 'on-policy-kl' and the actor 'corrected-gradient' do "
            "weight them so."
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
        _warn_if_aliased(plan, cell, joined["series.expected_return"])
        _warn_if_growing(plan, cell, joined)

    def under(prefix: str) -> dict[str, Array]:
        return {k.removeprefix(prefix): v for k, v in joined.items() if k.startswith(prefix)}

    return Result(
        problem=plan.problem,
        algorithm=plan.algorithm.name,
        seeds=plan.seeds,
        steps=plan.points,
        series=under("series."),
        snapshots=under("snapshots."),
        weights=under("weights."),
        policies=joined["policy"],
        values=joined["values"],
        theta=joined["theta"],
        q=joined["q"],
        diverged=diverged,
        settings=describe(plan.algorithm),
        swept=dict(swept),
        guaranteed_slopes=plan.slopes,
    )
