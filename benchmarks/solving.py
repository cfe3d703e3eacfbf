"""`solve` against other solvers on structured models, and how it grows with their size."""

import dataclasses
import multiprocessing
import signal
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import solvers
from quantecon.markov import backward_induction
from timing import best_times, report

import offpac

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from families import from_outcomes, inventory, lattice, tandem_queue

LIMIT = 20  # seconds for any one run of a peer


def open_map(size, **options):
    cells = "S" + "." * (size * size - 2) + "G"
    rows = [cells[i : i + size] for i in range(0, len(cells), size)]
    return offpac.load_mdp("grid", map="\n".join(rows), **options)


def timed(prepare):
    """The processor time of one fresh run, and its values."""
    run, began = prepare(), time.process_time()
    read = run()
    return time.process_time() - began, np.asarray(read())


def ours(mdp):
    """A copy of the model, with nothing cached on it."""
    fresh = dataclasses.replace(mdp)

    def run():
        found = offpac.solve(fresh)
        return lambda: found.values

    return run


def trial(prepare, limit, exact, allowed):
    """Seconds in a child process, which is stopped at `limit`. Infinite then, or if it is off."""
    seconds = multiprocessing.RawValue("d", np.inf)

    def limited():
        run = prepare()
        signal.setitimer(signal.ITIMER_PROF, limit)
        return lambda: (run(), signal.setitimer(signal.ITIMER_PROF, 0))[0]

    def attempt():
        taken, values = timed(limited)
        if np.abs(values - exact).max() <= allowed:
            seconds.value = taken

    child = multiprocessing.get_context("fork").Process(target=attempt)
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGPROF):
        raise RuntimeError("A peer failed.")
    return seconds.value


def race(name, contestants, rounds=3):
    """Report how much sooner `solve` is done than the fastest of the others."""
    times = dict.fromkeys(contestants, np.inf)
    for _ in range(rounds):
        for key, prepare in contestants.items():
            times[key] = min(times[key], timed(prepare)[0])
    own, best = times.pop("ours"), min(times, key=times.get)
    report(f"{name}: {own:.3f} s, {best} {times[best]:.3f} s", times[best] / own)


def against_peers(name, mdp, peers):
    """Every method gets a trial, of up to 1.5 times the best so far. The best two go on."""
    exact = offpac.solve(mdp)
    allowed = solvers.TOLERANCE * max(1, np.abs(exact.values).max() / 1e4)  # as for `solve`
    assert exact.error_bound <= allowed
    methods, times = {}, {}
    for peer, methods_of in peers.items():
        for method, prepare in methods_of(mdp, allowed).items():
            key, limit = f"{peer} ({method})", min([LIMIT, *(1.5 * t for t in times.values())])
            methods[key] = prepare
            times[key] = trial(prepare, limit, exact.values, allowed + exact.error_bound)
    finished = [key for key in sorted(times, key=times.get) if times[key] < np.inf]
    print("  trials:", ", ".join(f"{key} {times[key]:.2f} s" for key in finished) or "none in time")
    if finished:
        race(name, {"ours": partial(ours, mdp)} | {key: methods[key] for key in finished[:2]})


def finite_horizon(name, mdp, horizon):
    theirs, finite = solvers.as_quantecon(mdp), offpac.load_mdp(mdp, horizon=horizon)

    def induct():
        values = backward_induction(theirs, horizon)[0]
        return lambda: values

    runs = {"ours": partial(ours, finite), "QuantEcon": lambda: induct}
    np.testing.assert_allclose(*(timed(run)[1] for run in runs.values()), atol=1e-8, rtol=0)
    race(f"{name}, {horizon} periods", runs)


def average_reward(name, mdp):
    model = offpac.load_mdp(mdp, discount=1, average=True)
    (seconds,) = best_times({0: lambda: offpac.solve(dataclasses.replace(model))}, 2).values()
    report(f"average reward of {name}", seconds, "s")


def single_queue(room):
    """Serve slowly for nothing, or quickly at a cost. Each customer who waits costs 1."""
    state, action, move = np.meshgrid(range(room), range(2), (-1, 0, 1), indexing="ij")
    chance = np.array([[0.25, 0.45, 0.3], [0.6, 0.1, 0.3]])[action, move + 1]
    reward, following = -(state + 20.0 * action)[..., 0], np.clip(state + move, 0, room - 1)
    return from_outcomes(room, 2, state, action, following, chance, reward, discount=0.99)


def long_corridors():
    for discount in (0.99, 0.999999, 1):
        models = {n: lattice((n,), discount=discount) for n in (100_000, 1_000_000)}
        times = best_times(
            {n: lambda m=m: offpac.solve(dataclasses.replace(m)) for n, m in models.items()}, 3
        )
        small, large = times.values()
        label = f"corridor at {discount}: 1,000,000 states {large:.2f} s, 100,000 {small:.2f} s"
        report(label, large / small)


FAMILIES = {
    "corridor of 40,000": lambda: lattice((40_000,)),
    "300 x 300 grid": lambda: open_map(300, slip=0.2, step=-1),
    "tandem queue of 200 x 200": lambda: tandem_queue(200),
    "inventory of 20,000": lambda: inventory(20_000),
    "Garnet of 100,000": lambda: offpac.load_mdp("garnet:100000,actions=4,successors=5"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    peers = solvers.installed()
    for name, family in FAMILIES.items():
        against_peers(name, family(), peers)
    finite_horizon("inventory of 20,000", inventory(20_000), 100)
    finite_horizon("tandem queue of 200 x 200", tandem_queue(200), 100)
    finite_horizon("Garnet of 100,000", offpac.load_mdp("garnet:100000"), 50)
    finite_horizon("inventory of 200", inventory(200), 5000)
    average_reward("a queue of 100,000", single_queue(100_000))
    average_reward("a tandem queue of 316 x 316", tandem_queue(316))
    average_reward("a Garnet of 20,000", offpac.load_mdp("garnet:20000"))
    average_reward("a Garnet of 200,000", offpac.load_mdp("garnet:200000"))
    long_corridors()
