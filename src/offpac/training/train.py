"""`train`: learn from a model's sampled transitions, with exact evaluation."""

import contextlib
import threading
from collections.abc import Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from offpac.algorithms.presets import AnyAlgorithm
from offpac.archive.result import Result
from offpac.arrays import Array
from offpac.envs.live import Live
from offpac.numerics.blas import one_blas_thread
from offpac.sources.load import MDPSource
from offpac.sources.problem import load_problem
from offpac.training.blocks import form_blocks
from offpac.training.job import new_job
from offpac.training.outputs import assemble
from offpac.training.plan import Member, Plan, make_plan, warn_if_outside_theory
from offpac.training.settings import Metrics, RunSettings
from offpac.training.threads import run_in_threads, worker_count


def train(
    mdp: MDPSource,
    algorithm: AnyAlgorithm | str = "auto",
    steps: float | None = None,
    seeds: int | Iterable[int] | None = None,
    eval_every: float | None = None,
    workers: int | None = None,
    theta: ArrayLike | None = None,
    q: ArrayLike | None = None,
    *,
    clock: str | None = None,
    eval_at: Iterable[float] | None = None,
    eval_log: int | None = None,
    metrics: Metrics = (),
    snapshots: bool = False,
    discount: float | None = None,
    live: bool = False,
    episodes: float | None = None,
    debug: bool = False,
) -> Result:
    """Run an algorithm once for each seed, on all cores, and evaluate its policy exactly.

    A Gymnasium environment with no table is stepped instead, and its returns are estimated by
    rollouts. A seed's run has the same bits whatever the other seeds, the workers and the
    evaluations.

    Parameters
    ----------
    mdp : MDP, or a source for `load_mdp`
        The problem, such as "chain:8", the path of a table, or a Gymnasium environment.
    algorithm : Algorithm, Agent or str
        What `offpac.algorithm` returns, an agent of your own, or a preset's name.
    steps : int, optional
        The length of each run, which may be written as 2e6. The default is 2,000,000, or 20,000
        for an exact preset, or 200,000 in a live environment, or 100,000 with networks.
    seeds : int or iterable of int, optional
        The number of runs, or their seeds. The default is 30 runs, or 3 in a live environment, or
        8 with networks.
    eval_every : int, optional
        Evaluate the policy at multiples of this step. The first and the last step are always
        evaluated. With none of the three `eval_` settings, so are up to 1,000 evenly spaced ones.
    workers : int, optional
        The number of threads. The default is one for each core.
    theta, q : array of shape (S, A) or float, optional
        The actor's initial logits and the critic's initial estimates.
    clock : {"steps", "episodes"}, optional
        What `steps` and the `eval_` settings count. By episodes, the default length is 1,000, and
        each run's own count of steps is recorded as "steps_taken".
    eval_at : sequence of int, optional
        Evaluate at these steps.
    eval_log : int, optional
        Evaluate at this many logarithmically spaced steps.
    metrics : list or dict
        What to record at each evaluation, besides the return and the gap: built-in names, or
        functions of one run's `Tables`. A dict gives each its column's name.
    snapshots : bool
        Whether to keep theta and q, or an agent's memory, at each evaluation.
    discount : float, optional
        Replaces the problem's own.
    live : bool
        Whether to step a Gymnasium environment even though it has a table.
    episodes : int, optional
        The most rollouts that estimate a live run's last return. The default is 20,000.
    debug : bool
        Whether to run the parts as plain Python, slowly, so that a debugger can step into them.

    Returns
    -------
    Result
        The learning curves and the final tables of every seed.

    Examples
    --------
    >>> import offpac
    >>> result = offpac.train("chain:4", "kl", steps=1000, seeds=3, eval_every=500)
    >>> result.steps.tolist(), result.policies.shape
    ([0, 500, 1000], (3, 4, 2))
    >>> result.final_return <= result.optimal_return
    True
    """
    settings = RunSettings.among(locals())
    problem = load_problem(mdp, discount=discount, live=live)
    if not isinstance(problem, Live):
        return _run(make_plan(problem, algorithm, settings, debug), workers)
    with contextlib.closing(problem.supply):
        return _run(make_plan(replace(problem, at_once=True), algorithm, settings, debug), workers)


def _run(plan: Plan, workers: int | None) -> Result:
    def run(block: list[Member], stop: threading.Event) -> list[dict[str, Array]]:
        job = new_job(block)
        job.run(lambda _: None, stop.is_set)
        return job.output() if job.finished else []

    warn_if_outside_theory([plan])
    threads, wanted = worker_count(workers), {plan: plan.seeds}
    with one_blas_thread():
        if plan.runs_python:  # a debugger or an environment wants this very thread
            outputs = [run(block, threading.Event()) for block in form_blocks(wanted, 1)]
        else:
            outputs = run_in_threads(run, form_blocks(wanted, threads), threads)
        return assemble(plan, [output for block in outputs for output in block], swept={})
