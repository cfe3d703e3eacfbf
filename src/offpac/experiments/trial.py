"""Before any work: trying users' code, and estimating time and disk."""

from dataclasses import replace

import numpy as np

from offpac.errors import unknown
from offpac.exact.linear import chains_of
from offpac.experiments.cells import Experiment
from offpac.experiments.findings import ANALYSES
from offpac.training.model_job import Job
from offpac.training.plan import ModelPlan, Plan

_COMPILE_SECONDS = 8


def try_users_code(experiment: Experiment) -> None:
    """Take one step with each piece of users' code, so that none fails hours into a sweep."""
    if experiment.analysis is not None and experiment.analysis not in ANALYSES:
        raise unknown("analysis", experiment.analysis, ANALYSES)
    plans = {cell.code.digest: cell.plan for cell in experiment.cells if cell.code.files}
    for plan in plans.values():
        if isinstance(plan, ModelPlan):
            job = Job(replace(plan, points=np.arange(2)), plan.seeds[:1])
            job.run(lambda _: None, lambda: False)


def seconds_for(plan: Plan) -> float:
    """One core's time, within a factor of about three, from costs seen on an AVX2 machine."""
    runs, algorithm = len(plan.seeds), plan.algorithm
    if not isinstance(plan, ModelPlan):
        return 3e-4 * plan.steps * runs
    solving, calls = runs * chains_of(plan.mdp).work * 1e-9, 2e-4
    evaluating = len(plan.points) * (solving + 2e-5 + len(plan.metrics) * (solving + calls))
    if algorithm.is_exact:
        return 0.01 + evaluating + plan.steps * (2 * solving + calls)
    sampling = runs * plan.steps * 1e-9 * (5 + 13 * plan.mdp.n_actions) * (1 + 3 / runs)
    refreshing = sum(plan.steps / n * (2 * solving + calls) for n in algorithm.refreshes.values())
    return 0.01 + evaluating + sampling + refreshing


def estimate(experiment: Experiment, workers: int) -> tuple[float, float]:
    """The seconds and the bytes that it would take from scratch."""
    plans = [cell.plan for cell in experiment.cells]
    kernels = {
        (cell.code.digest, cell.plan.mdp.n_actions if isinstance(cell.plan, ModelPlan) else 0)
        for cell in experiment.cells
    }
    threads = min(workers, sum(len(plan.seeds) for plan in plans))
    seconds = sum(map(seconds_for, plans)) / threads + _COMPILE_SECONDS * len(kernels) + 5
    return seconds, 1e6 + sum(17 * plan.size + 5000 for plan in plans)
