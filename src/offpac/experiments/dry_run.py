"""A dry run: trying users' code, which every sweep does first, and estimating time and disk."""

from dataclasses import replace

import numpy as np

from offpac.errors import unknown
from offpac.experiments.cells import Experiment
from offpac.report.findings.analyses import ANALYSES
from offpac.training.job import kind_of, new_job
from offpac.training.plan import Member

_COMPILE_SECONDS = 8


def try_users_code(experiment: Experiment) -> None:
    """Take one step with each piece of users' code, so that none fails hours into a sweep."""
    if experiment.analysis is not None and experiment.analysis not in ANALYSES:
        raise unknown("analysis", experiment.analysis, ANALYSES)
    theirs = [cell for cell in experiment.cells if cell.fingerprint.has_users_code]
    plans = {cell.code.digest: cell.plan for cell in theirs if cell.code.files}
    for plan in plans.values():
        if plan.mdp is not None:
            job = new_job([Member(replace(plan, points=np.arange(2)), plan.seeds[:1])])
            job.run(lambda _: None, lambda: False)


def estimate(experiment: Experiment, workers: int) -> tuple[float, float]:
    """The seconds and the bytes that it would take from scratch."""
    plans = [cell.plan for cell in experiment.cells]
    kernels = {
        (cell.code.digest, 0 if cell.plan.mdp is None else cell.plan.mdp.n_actions)
        for cell in experiment.cells
    }
    threads = min(workers, sum(len(plan.seeds) for plan in plans))
    work = sum(kind_of(plan).seconds(plan) for plan in plans)
    seconds = work / threads + _COMPILE_SECONDS * len(kernels) + 5
    return seconds, 1e6 + sum(17 * plan.size + 5000 for plan in plans)
