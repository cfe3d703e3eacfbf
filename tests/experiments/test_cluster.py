"""A real scheduler and two worker processes on loopback, in a folder that holds no user's file."""

import contextlib
import json
import queue
import socket
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest

import offpac
import own_agents
from helpers import OWN_PART, same_bits
from offpac.experiments import worker
from offpac.store.checkpoints import Checkpoints

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")
SHORT_LEGS = """
from offpac.experiments import tasks
from offpac.training import model_job

tasks.LEG_SECONDS = model_job.SLICE_SECONDS = 0.04
"""
NOISY = """
import sys, warnings, offpac.errors

def far(tables):
    if "worker" in sys.argv:
        warnings.warn("Theirs, from afar")
        offpac.errors.warn("Ours, afar")
    return 0.0
"""
OWN_ENV = """
import gymnasium, own_prizes

class Own(gymnasium.Env, gymnasium.utils.EzPickle):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        gymnasium.utils.EzPickle.__init__(self)
        self.factor = 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, self.factor * own_prizes.prize(), True, False, {}

gymnasium.register("Own-v0", "own_env:Own")
"""


@pytest.fixture
def cluster(tmp_path_factory):
    """A client with no workers, and a function that starts two and returns their processes."""
    home = tmp_path_factory.mktemp("elsewhere")

    def start(*words):
        loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        command = [sys.executable, "-m", "dask", *words, *loopback]
        return subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)

    file = str(home / "scheduler.json")
    (home / "short_legs.py").write_text(SHORT_LEGS)
    processes = [start("scheduler", "--port", "0", "--scheduler-file", file)]
    command = "worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny"

    def add_workers():
        processes.extend(start(*command, "--preload", "short_legs.py") for _ in range(2))
        return processes[-2:]

    try:
        with distributed.Client(scheduler_file=file, timeout=120) as client:
            yield client, add_workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.long
def test_workers_give_the_local_bits_also_when_one_is_killed(cluster, cli):
    client, add_workers = cluster
    workers = add_workers()
    client.wait_for_workers(2, timeout=120)
    offpac.load_mdp("chain:5").save("model.csv")
    Path("shipped.py").write_text(OWN_PART + "\ndef peak(tables): return scaled(tables.q.max())")
    Path("e.toml").write_text(
        """mdp = "model.csv"
        algorithm = "kl"
        steps = 6e5
        seeds = 8
        eval_every = 2e4
        metrics = ["shipped:peak"]
        set.critic = "shipped:Scaled"
        grid."critic.bonus" = [0.2, 0.5, 0.9]"""
    )
    local = offpac.sweep("e.toml")
    assert cli("sweep e.toml --out whole --scheduler", client.scheduler.address).status == 0
    assert same_bits(offpac.load_results("whole"), local)
    assert json.loads(Path("whole/manifest.json").read_text())["machines"][0]["cpu"]

    def kill_midway():
        while (
            not [*Path().glob("hurt/checkpoints/*.npz")] and not Path("hurt/summary.csv").exists()
        ):
            time.sleep(0.01)
        workers[0].kill()
        midway.append(not Path("hurt/summary.csv").exists())

    midway = []
    threading.Thread(target=kill_midway, daemon=True).start()
    assert same_bits(offpac.sweep("e.toml", "hurt", scheduler=client), local)
    assert midway == [True] and client.status == "running"

    Path("far_agents.py").write_text(Path(own_agents.__file__).read_text())
    agents = {"mdp": "chain:3", "algorithm": "far_agents:Plain", "steps": 2000, "seeds": 3}
    local = offpac.sweep(agents)  # first, so that the workers find its loop in the cache
    assert same_bits(offpac.sweep(agents, scheduler=client), local)

    Path("noisy.py").write_text(NOISY)
    noisy = {"mdp": "chain:3", "algorithm": "kl", "steps": 10, "seeds": 4, "metrics": ["noisy:far"]}
    for _ in range(2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            offpac.sweep(noisy, scheduler=client)
        said = [(w.category, str(w.message)) for w in caught if "afar" in str(w.message)]
        assert said == [(UserWarning, "Theirs, from afar"), (offpac.OffpacWarning, "Ours, afar")]

    Path("own_env.py").write_text(OWN_ENV)
    Path("own_prizes.py").write_text("def prize(): return 3.0")
    live = {"mdp": "gym:own_env:Own-v0", "steps": 50, "seeds": 2, "episodes": 30}
    assert offpac.sweep(live, scheduler=client)[0].final_returns.tolist() == [3, 3]
    changed = sys.modules["own_env"].Own()
    changed.factor = 2
    assert offpac.sweep(live | {"mdp": changed}, scheduler=client)[0].final_return == 6


def test_workers_that_were_queued_get_a_share_of_the_work(monkeypatch, tmp_path):
    """One thread comes after the sweep has begun, and three more once it has a checkpoint."""
    experiment = {"mdp": "chain:5", "algorithm": "kl", "steps": 4e5, "seeds": 8, "eval_every": 1e3}
    local, blocks, save = offpac.sweep(experiment), [], Checkpoints.save
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    loopback["memory_limit"] = 0  # or they would pause for the memory of all the earlier tests
    pool = distributed.LocalCluster(0, 1, processes=False, **loopback)

    def watched(store, key, arrays, finished):
        if not blocks:
            pool.scale(4)
            client.wait_for_workers(4, timeout=120)
        blocks.append((len(arrays["seeds"]), finished))
        return save(store, key, arrays, finished)

    monkeypatch.setattr(Checkpoints, "save", watched)
    monkeypatch.setattr("offpac.experiments.tasks.LEG_SECONDS", 0)
    monkeypatch.setattr("offpac.training.model_job._BATCH_ENTRIES", 2000)  # for many legs
    monkeypatch.setattr("offpac.experiments.cluster._POLL_SECONDS", 0.001)
    monkeypatch.setattr("offpac.experiments.worker.one_blas_thread", lambda: None)
    with pool, distributed.Client(pool, set_as_default=False) as client:
        monkeypatch.setattr("offpac.experiments.cluster.warn", lambda _: pool.scale(1))
        assert same_bits(offpac.sweep(experiment, tmp_path, scheduler=client), local)
    assert blocks[0] == (4, False)
    assert sum(finished for _, finished in blocks) >= 4


@pytest.fixture
def threaded_cluster(monkeypatch):
    """Workers in this process, each of which a test can take away without notice."""
    monkeypatch.setattr("offpac.experiments.cluster._POLL_SECONDS", 0.02)
    monkeypatch.setattr("offpac.experiments.cluster._STEADY_SECONDS", 0.5)
    monkeypatch.setattr("offpac.experiments.worker.one_blas_thread", lambda: None)
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    loopback["memory_limit"] = 0  # or they would pause for the memory of all the earlier tests
    with (
        distributed.LocalCluster(0, 16, processes=False, silence_logs=100, **loopback) as pool,
        distributed.Client(pool, set_as_default=False) as client,
    ):

        def remove(address):
            client.sync(pool.scheduler.remove_worker, address, stimulus_id="test")

        yield pool, client, remove


SMALL = {"mdp": "chain:5", "algorithm": "kl", "steps": 100, "seeds": 1}
SMALL["grid"] = {"behavior.epsilon": [0.1, 0.2, 0.3, 0.4]}


@pytest.mark.parametrize("spared", [1, 0])
def test_the_sweep_outlives_workers_that_leave_in_turn(spared, threaded_cluster, monkeypatch):
    """Each worker that takes up the work leaves, until Dask has given up on it."""
    (pool, client, remove), local, legs = threaded_cluster, offpac.sweep(SMALL), worker.legs
    busy, gone = queue.SimpleQueue(), threading.Event()

    def held(*arguments, **options):
        busy.put(distributed.get_worker().address)
        gone.wait(120)
        return legs(*arguments, **options)

    def walltime():
        while len(client.nthreads()) > spared:
            with contextlib.suppress(queue.Empty):
                remove(busy.get(timeout=0.3))
                continue
            remove(next(iter(client.nthreads())))
        gone.set()
        if not spared:
            time.sleep(1)
            pool.scale(7)  # it does not know that six have gone

    pool.scale(6)
    client.wait_for_workers(6, timeout=120)
    monkeypatch.setattr(worker, "legs", held)
    threading.Thread(target=lambda: busy.put(busy.get()) or walltime(), daemon=True).start()
    assert same_bits(offpac.sweep(SMALL, scheduler=client), local)
    assert pool.scheduler.task_prefixes["run_leg"].state_counts["erred"]


def test_a_cell_that_kills_its_workers_is_named(threaded_cluster, monkeypatch, tmp_path):
    (pool, client, remove), legs = threaded_cluster, worker.legs
    pool.scheduler.allowed_failures = 0

    def deadly(members, *arguments, **options):
        if members[0].plan.algorithm.behavior.epsilon == 0.3:
            remove(distributed.get_worker().address)
        return legs(members, *arguments, **options)

    pool.scale(4)
    client.wait_for_workers(4, timeout=120)
    monkeypatch.setattr(worker, "legs", deadly)
    with pytest.raises(
        OSError, match=r"behavior.epsilon = 0.3, and did so again when it ran alone"
    ):
        offpac.sweep(SMALL, tmp_path, scheduler=client)


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("offpac.experiments.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as closed:  # bound and not listening, so nobody else can be there
        closed.bind(("127.0.0.1", 0))
        printed = cli("train chain:3 --scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert printed.status == 2
    assert "Cannot reach a Dask scheduler" in printed.err
