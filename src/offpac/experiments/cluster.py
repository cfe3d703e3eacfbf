"""Running tasks on Dask workers, which need offpac installed but share no files with us.

Each submission is one leg, and its checkpoint comes back here. So a lost worker costs one leg,
and only this process writes to the results folder. Between legs, a block of seeds is split
if there are idle threads, so workers are used as they arrive.
"""

import contextlib
import io
import logging
import pickle
import queue
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gymnasium import Env
from gymnasium.utils import EzPickle

import offpac
from offpac.errors import InputError, brief, warn
from offpac.experiments.cells import Cell
from offpac.experiments.tasks import Arrays, Assignment
from offpac.experiments.worker import Leg, Notice, Sender, run_leg

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.5
_STEADY_SECONDS = 3.0


@contextlib.contextmanager
def connected(scheduler: "str | Client") -> Iterator["Client"]:
    """A client for an address, closed afterwards. The user's own client is left open."""
    try:
        import distributed
    except ImportError:
        raise InputError('A cluster needs Dask: pip install "offpac[cluster]".') from None
    if isinstance(scheduler, distributed.Client):
        yield _checked(scheduler)
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Is `dask scheduler` running "
            "there? An address looks like tcp://HOST:8786."
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we report what matters
    with client:
        yield _checked(client)


def _checked(client: "Client") -> "Client":
    def version() -> str:  # sent by value, so it runs where offpac is missing
        try:
            return str(__import__("offpac").__version__)
        except ImportError:
            return "none"

    versions = client.run(version, on_error="ignore")  # one may be leaving
    if not versions:
        warn("The scheduler has no workers yet. The sweep will wait for some.")
    for worker, found in versions.items():
        if found != offpac.__version__:
            raise InputError(
                f"The worker {worker} needs offpac {offpac.__version__}, but it has {found}."
            )
    return client


def _packed(cell: Cell) -> bytes:
    """The plan without its model, and with the user's modules in full rather than by name."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            if isinstance(value, EzPickle) and isinstance(value, Env):  # would drop its attributes
                return object.__new__, (type(value),), vars(value), None, None, _set_attributes
            return super().reducer_override(value)

    modules = {*cell.code.modules, *cell.plan.modules}
    modules -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    with contextlib.ExitStack() as stack:
        for module in (sys.modules[name] for name in modules if name in sys.modules):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            packed = io.BytesIO()
            Pickler(packed).dump(replace(cell.plan, mdp=None))
            return packed.getvalue()
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"Your code cannot be sent to the workers: {error}.") from None


def _set_attributes(target: object, attributes: dict[str, object]) -> None:
    vars(target).update(attributes)


class _Capacity:
    """A cluster's workers, which change as queued ones start and as others leave."""

    def __init__(self, client: "Client") -> None:
        self._client, self._workers = client, client.nthreads()
        self._asked = self._changed = time.monotonic()

    def refresh(self) -> None:
        if time.monotonic() - self._asked >= _POLL_SECONDS:
            workers, self._asked = self._client.nthreads(), time.monotonic()
            if workers != self._workers:
                self._workers, self._changed = workers, self._asked
                if not workers:
                    warn(
                        "Every worker has left, and the sweep will wait for more. If their time "
                        "had not run out, see in their logs whether the work brought them down."
                    )

    @property
    def threads(self) -> int:
        return max(2, int(sum(self._workers.values())))

    @property
    def steady_seconds(self) -> float:
        """How long ago a worker last came or left."""
        return time.monotonic() - self._changed


class _Suspects:
    """Tasks that Dask gave up on, because several workers were lost while they held them.

    That befalls every task when workers leave one after another. So these wait until the workers
    are steady and idle, and are tried again together. Those that are lost again are tried singly.
    """

    def __init__(self) -> None:
        self._trials: deque[list[Assignment]] = deque()
        self._on_trial = 0

    def __bool__(self) -> bool:
        return bool(self._trials or self._on_trial)

    def next_trial(self) -> list[Assignment]:
        """The tasks to run now that nothing else does."""
        tasks = self._trials.popleft() if self._trials else []
        self._on_trial = len(tasks)
        return tasks

    def add(self, task: Assignment, worker: str) -> None:
        """Raises OSError for a task that was lost while it was tried alone."""
        if self._on_trial == 1:
            cell = ", ".join(f"{key} = {brief(value)}" for key, value in task.cell.labels.items())
            raise OSError(
                f"Workers died while running the cell {cell}, and did so again when it ran alone. "
                f"The log of the last, {worker}, may say whether it crashed or ran out of memory."
            )
        if self._on_trial or not self._trials:
            self._trials.append([])
        self._trials[-1].append(task)


def run_on_cluster(
    client: "Client",
    tasks: Sequence[Assignment],
    keep: Callable[[Assignment, Arrays, bool], None],
    progress: Callable[[int], None],
) -> None:
    """`keep` hears of each checkpoint and each output."""
    from distributed import KilledWorker

    waiting = deque(piece for task in tasks for piece in task.split(1))
    running: dict[Future, Assignment] = {}
    models: dict[str, Future] = {}
    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
    suspects, heard = _Suspects(), set[Notice]()

    def submit(task: Assignment) -> None:
        plan, model = task.cell.plan, b""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if plan.mdp is not None:  # as a task, which Dask can rerun if its worker is lost
                if plan.digest not in models:
                    packed = pickle.dumps(replace(plan.mdp))
                    models[plan.digest] = client.submit(bytes, packed, pure=False)
                model = models[plan.digest]
            # Work is shared out between legs, so they are short while workers come and go.
            seconds = max(1.0, 0.0 if suspects else capacity.steady_seconds)
            arguments = _packed(task.cell), model, task.seeds, task.saved, seconds
            future = client.submit(run_leg, Sender.here(), *arguments, pure=False)
        running[future] = task
        future.add_done_callback(ended.put)

    def submit_more() -> None:
        if suspects and not running and capacity.steady_seconds >= _STEADY_SECONDS:
            models.clear()  # Dask may have given up on these too
            for task in suspects.next_trial():
                submit(task)
        while waiting and not suspects and len(running) < 4 * capacity.threads:
            share = -(-(capacity.threads - len(running)) // len(waiting))
            task = waiting.popleft()
            pieces = task.split(share) if share > 1 else [task]
            for piece in pieces:
                if piece.saved and len(pieces) > 1:
                    keep(piece, piece.saved, False)
                submit(piece)

    try:
        if waiting and not client.nthreads():  # a task, so that an adaptive cluster starts one
            with contextlib.suppress(KilledWorker):
                _wait_for(client.submit(int, pure=False))
        capacity = _Capacity(client)
        while waiting or running or suspects:
            capacity.refresh()
            submit_more()
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            task = running.pop(future)
            try:
                arrays, finished, notices = _wait_for(future)
            except KilledWorker as error:
                suspects.add(task, error.last_worker.address)
                continue
            for notice in notices:
                if notice not in heard:
                    heard.add(notice)
                    notice.repeat()
            keep(task, arrays, finished)
            rest = task._replace(saved=arrays)
            progress(task.steps_left - (0 if finished else rest.steps_left))
            if not finished:
                waiting.appendleft(rest)
    finally:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            if running and client.status == "running":
                client.cancel(list(running))


def _wait_for(future: "Future") -> Leg:
    if future.cancelled():
        raise ConnectionError("The scheduler was lost, or it cancelled the work")
    outcome: Leg = future.result()
    return outcome
