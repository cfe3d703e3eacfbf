"""A real scheduler and two worker processes on loopback, in a folder that holds no user's file."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import offpac
from helpers import OWN_PART, same_bits
from offpac.experiments.store import Store

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")
SHORT_LEGS = "import offpac.experiments.tasks as t; t.LEG_SECONDS = 0.2"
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
    worker = "worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny"

    def add_workers():
        processes.extend(start(*worker, "--preload", "short_legs.py") for _ in range(2))
        return processes[-2:]

    try:
        with distributed.Client(scheduler_file=file, timeout=120) as client:
            yield client, add_workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_workers_give_the_local_bits_also_when_one_is_killed(cluster, cli):
    client, add_workers = cluster
    workers = add_workers()
    client.wait_for_workers(2, timeout=120)
    offpac.load_mdp("chain:5").save("model.csv")
    Path("shipped.py").write_text(OWN_PART + "\ndef peak(tables): return scaled(tables.q.max())")
    Path("e.toml").write_text(
        """mdp = "model.csv"
        algorithm = "kl"
        steps = 3e6
        seeds = 8
        eval_every = 1e5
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
    local, blocks, save = offpac.sweep(experiment), [], Store.save
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    pool = distributed.LocalCluster(0, 1, processes=False, **loopback)

    def watched(store, key, arrays, finished):
        if not blocks:
            pool.scale(4)
            client.wait_for_workers(4, timeout=120)
        blocks.append((len(arrays["seeds"]), finished))
        return save(store, key, arrays, finished)

    monkeypatch.setattr(Store, "save", watched)
    monkeypatch.setattr("offpac.experiments.tasks.LEG_SECONDS", 0)
    monkeypatch.setattr("offpac.training.model_job._BATCH_ENTRIES", 2000)  # for many legs
    monkeypatch.setattr("offpac.experiments.cluster._POLL_SECONDS", 0.001)
    monkeypatch.setattr("offpac.experiments.cluster.one_blas_thread", lambda: None)
    with pool, distributed.Client(pool, set_as_default=False) as client:
        monkeypatch.setattr("offpac.experiments.cluster.warn", lambda _: pool.scale(1))
        assert same_bits(offpac.sweep(experiment, tmp_path, scheduler=client), local)
    assert blocks[0] == (4, False)
    assert sum(finished for _, finished in blocks) >= 4


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("offpac.experiments.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as closed:  # bound and not listening, so nobody else can be there
        closed.bind(("127.0.0.1", 0))
        printed = cli("train chain:3 --scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert printed.status == 2
    assert "Cannot reach a Dask scheduler" in printed.err
