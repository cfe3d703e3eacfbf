"""Running tasks on Dask workers, which need offpac installed but share no files with us.

Each submission is one leg, and its checkpoint comes back here. So a lost worker costs one leg,
and only this process writes to the results folder. Between legs, a block of seeds is split
if there are idle threads, so workers are used as they arrive.
"""

import contextlib
import functools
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
from offpac.errors import InputError, warn
from offpac.experiments.cells import Cell
from offpac.experiments.tasks import Arrays, Task, legs
from offpac.mdp.model import MDP
from offpac.training.plan import Member
from offpac.training.threads import one_blas_thread

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.5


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

    versions = client.run(version)
    if not versions:
        warn("The scheduler has no workers yet. The sweep will wait for some.")
    for worker, found in versions.items():
        if found != offpac.__version__:
            raise InputError(
                f"The worker {worker} needs offpac {offpac.__version__}, but it has {found}."
            )
    return client


def thread_count(client: "Client") -> int:
    return max(2, int(sum(client.nthreads().values())))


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


@functools.lru_cache(maxsize=4)  # so that a worker solves each model once
def _model(packed: bytes) -> MDP:
    mdp: MDP = pickle.loads(packed)
    return replace(mdp)


def _leg(
    version: str,
    packed: bytes,
    model: bytes,
    seeds: Sequence[int],
    saved: Arrays | None,
    seconds: float,
) -> tuple[Arrays, bool]:
    if version != offpac.__version__:
        raise InputError(f"A worker needs offpac {version}, but it has {offpac.__version__}.")
    one_blas_thread()  # never restored: the worker's other threads may be in a leg of their own
    try:
        plan = pickle.loads(packed)
    except ImportError as error:
        raise InputError(
            f"A worker lacks a package that must be installed there: {error}."
        ) from None
    if model:
        plan = replace(plan, mdp=_model(model))
    (arrays,), finished = next(legs([Member(plan, tuple(seeds))], saved, seconds=seconds))
    return arrays, finished


class _Capacity:
    """A cluster's threads, which change as queued workers start and as others leave."""

    def __init__(self, client: "Client") -> None:
        self._client, self.threads = client, thread_count(client)
        self._asked = self._changed = time.monotonic()

    def refresh(self) -> None:
        if time.monotonic() - self._asked >= _POLL_SECONDS:
            threads, self._asked = thread_count(self._client), time.monotonic()
            if threads != self.threads:
                self.threads, self._changed = threads, self._asked

    @property
    def leg_seconds(self) -> float:
        """Work is shared out between legs, so they are short while workers are arriving."""
        return max(1.0, time.monotonic() - self._changed)


def run_on_cluster(
    client: "Client",
    tasks: Sequence[Task],
    keep: Callable[[Task, Arrays, bool], None],
    progress: Callable[[int], None],
) -> None:
    """`keep` hears of each checkpoint and each output."""
    from distributed import KilledWorker

    waiting = deque(piece for task in tasks for piece in task.split(1))
    running: dict[Future, Task] = {}
    models: dict[str, Future] = {}
    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def submit(task: Task) -> None:
        plan, model = task.cell.plan, b""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if plan.mdp is not None:  # as a task, which Dask can rerun if its worker is lost
                if plan.digest not in models:
                    models[plan.digest] = client.submit(bytes, pickle.dumps(replace(plan.mdp)))
                model = models[plan.digest]
            arguments = offpac.__version__, _packed(task.cell), model, task.seeds, task.saved
            future = client.submit(_leg, *arguments, capacity.leg_seconds, pure=False)
        running[future] = task
        future.add_done_callback(ended.put)

    try:
        if waiting and not client.nthreads():  # a task, so that an adaptive cluster starts one
            _wait_for(client.submit(int, pure=False))
        capacity = _Capacity(client)
        while waiting or running:
            capacity.refresh()
            while waiting and len(running) < 4 * capacity.threads:
                share = -(-(capacity.threads - len(running)) // len(waiting))
                task = waiting.popleft()
                pieces = task.split(share) if share > 1 else [task]
                for piece in pieces:
                    if piece.saved and len(pieces) > 1:
                        keep(piece, piece.saved, False)
                    submit(piece)
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            task, (arrays, finished) = running.pop(future), _wait_for(future)
            keep(task, arrays, finished)
            rest = task._replace(saved=arrays)
            progress(task.steps_left - (0 if finished else rest.steps_left))
            if not finished:
                waiting.appendleft(rest)
    except KilledWorker as error:
        raise OSError(
            f"A task has brought down several workers, perhaps by its memory. {error}"
        ) from None
    finally:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            if running and client.status == "running":
                client.cancel(list(running))


def _wait_for(future: "Future") -> tuple[Arrays, bool]:
    if future.cancelled():
        raise ConnectionError("The scheduler was lost, or it cancelled the work")
    outcome: tuple[Arrays, bool] = future.result()
    return outcome
