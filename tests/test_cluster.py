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

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")
SHORT_LEGS = "import offpac.experiments.tasks as t; t.LEG_SECONDS = 0.2"


@pytest.fixture
def cluster(tmp_path_factory):
    """A client, and the worker processes."""
    home = tmp_path_factory.mktemp("elsewhere")

    def start(*words):
        loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        command = [sys.executable, "-m", "dask", *words, *loopback]
        return subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)

    file = str(home / "scheduler.json")
    (home / "short_legs.py").write_text(SHORT_LEGS)
    processes = [start("scheduler", "--port", "0", "--scheduler-file", file)]
    worker = "worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny"
    processes += [start(*worker, "--preload", "short_legs.py") for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=file, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_workers_give_the_local_bits_also_when_one_is_killed(cluster, cli):
    client, workers = cluster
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


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("offpac.experiments.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as closed:  # bound and not listening, so nobody else can be there
        closed.bind(("127.0.0.1", 0))
        printed = cli("train chain:3 --scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert printed.status == 2
    assert "Cannot reach a Dask scheduler" in printed.err
