"""`train`: learn from a model's sampled transitions, with exact evaluation."""

import threading
from collections.abc import Iterable
from typing import Any

from offpac.algorithms.algorithm import Algorithm
from offpac.learning.job import Job, assemble, split_seeds
from offpac.learning.plan import make_plan
from offpac.learning.threads import one_blas_thread, run_in_threads, worker_count
from offpac.mdp.model import MDP
from offpac.numerics.arrays import Array
from offpac.results.result import Result


def train(
    mdp: MDP,
    algorithm: Algorithm | str = "kl",
    steps: float | None = None,
    seeds: int | Iterable[int] = 30,
    eval_every: float | None = None,
    workers: int | None = None,
    theta: Any = None,
    q: Any = None,
    *,
    eval_at: Iterable[float] | None = None,
    eval_log: int | None = None,
    metrics: Any = (),
    snapshots: bool = False,
    debug: bool = False,
) -> Result:
    """Run an algorithm once for each seed, on all cores, and evaluate its policy exactly.

    `steps` is 2,000,000 by default, or 20,000 for an exact preset. `seeds` is a count or the
    seeds themselves. `theta` and `q` replace the initial tables.

    Evaluation is at the first and last step, every `eval_every` steps, at the steps `eval_at`,
    and at `eval_log` logarithmically spaced steps. By default there are up to 1,000 even ones.
    Each records the return, the gap, `metrics` (built-in names, or functions of one run's
    `Tables`), and with `snapshots` also theta and q. `debug` runs the parts as plain Python.

    A seed's run has the same bits whatever the other seeds, the workers and the evaluations.
    """
    plan = make_plan(
        mdp,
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
        debug=debug,
    )
    threads = 1 if debug else worker_count(workers)

    def run(block: tuple[int, ...], stop: threading.Event) -> dict[str, Array]:
        job = Job(plan, block)
        job.run(lambda _: None, stop.is_set)
        return job.output()

    blocks = split_seeds(plan, plan.seeds, threads)
    with one_blas_thread():
        if debug:  # in the caller's thread, where a debugger can follow it
            return assemble(plan, [run(block, threading.Event()) for block in blocks])
        return assemble(plan, run_in_threads(run, blocks, threads))
