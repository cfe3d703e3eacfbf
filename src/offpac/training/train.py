"""`train`: learn from a model's sampled transitions, with exact evaluation."""

import threading
from collections.abc import Iterable
from typing import Any

from offpac.algorithms.algorithm import Algorithm
from offpac.arrays import Array
from offpac.formats.gym.live import Live, load_problem
from offpac.results.result import Result
from offpac.training.blocks import assemble, new_job, split_seeds
from offpac.training.plan import LivePlan, make_plan, warn_if_outside_theory
from offpac.training.threads import one_blas_thread, run_in_threads, worker_count


def train(
    mdp: Any,
    algorithm: Algorithm | str = "auto",
    steps: float | None = None,
    seeds: int | Iterable[int] | None = None,
    eval_every: float | None = None,
    workers: int | None = None,
    theta: Any = None,
    q: Any = None,
    *,
    eval_at: Iterable[float] | None = None,
    eval_log: int | None = None,
    metrics: Any = (),
    snapshots: bool = False,
    discount: float | None = None,
    live: bool = False,
    episodes: float | None = None,
    debug: bool = False,
) -> Result:
    """Run an algorithm once for each seed, on all cores, and evaluate its policy exactly.

    `mdp` is a model, or a source for `load_mdp`. `steps` is 2,000,000 by default, or 20,000 for an
    exact preset. `seeds` is a count, by default 30, or the seeds themselves. `theta` and `q`
    replace the initial tables, and `discount` the problem's.

    Evaluation is at the first and last step, every `eval_every` steps, at the steps `eval_at`,
    and at `eval_log` logarithmically spaced steps. By default there are up to 1,000 even ones.
    Each records the return, the gap, `metrics` (built-in names, or functions of one run's
    `Tables`), and with `snapshots` also theta and q. `debug` runs the parts as plain Python.

    A Gymnasium environment with no table, or any with `live`, is stepped instead: by default for
    200,000 steps and 3 seeds. Up to `episodes` rollouts then estimate each seed's last return.

    A seed's run has the same bits whatever the other seeds, the workers and the evaluations.
    """
    problem = load_problem(mdp, discount=discount, live=live)
    if isinstance(problem, Live) and not isinstance(mdp, str):
        problem = problem.stepping(mdp)  # so that the user's wrappers see the episodes
    plan = make_plan(
        problem,
        algorithm,
        steps=steps,
        seeds=seeds,
        eval_every=eval_every,
        eval_at=eval_at,
        eval_log=eval_log,
        metrics=metrics,
        snapshots=snapshots,
        theta=theta,
        q=q,
        episodes=episodes,
        debug=debug,
    )
    warn_if_outside_theory([plan])

    def run(block: tuple[int, ...], stop: threading.Event) -> dict[str, Array]:
        job = new_job(plan, block)
        job.run(lambda _: None, stop.is_set)
        return job.output() if job.finished else {}

    threads = worker_count(workers)
    with one_blas_thread():
        if debug or isinstance(plan, LivePlan):  # a debugger or an environment wants this thread
            blocks = split_seeds(plan, plan.seeds, 1)
            return assemble(plan, [run(block, threading.Event()) for block in blocks])
        return assemble(plan, run_in_threads(run, split_seeds(plan, plan.seeds, threads), threads))
