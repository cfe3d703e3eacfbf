"""Running jobs on this machine's cores. Compiled code releases the GIL, so threads suffice."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from offpac.errors import as_count
from offpac.numerics.blas import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")
_GRACE_SECONDS = 0.5


def worker_count(workers: object) -> int:
    """The number asked for, or else all the cores that this process may use."""
    if workers is not None:
        return as_count("workers", workers, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(
    work: Callable[[T, threading.Event], R], items: Iterable[T], workers: int
) -> list[R]:
    """`work(item, stop)` for each item, in any order.

    On Ctrl-C or an error, `stop` is set and the running items get a moment to wind up.
    """
    queue, stop, results = iter(items), threading.Event(), []
    pool, running = ThreadPoolExecutor(workers, "offpac"), set[Future[R]]()
    with one_blas_thread():
        try:
            while True:
                room = 2 * workers - len(running)
                running |= {pool.submit(work, item, stop) for item in islice(queue, room)}
                if not running:
                    break
                done, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                results += [future.result() for future in done]
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            wait([future for future in running if future.running()], timeout=_GRACE_SECONDS)
    return results
