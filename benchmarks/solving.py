"""`solve` against QuantEcon on structured models, and how it grows with their size."""

import dataclasses
import sys
import warnings
from pathlib import Path

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse
from timing import best_times, in_child, report

import offpac

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from families import from_outcomes, inventory, lattice, tandem_queue

MAP = """
import resource, sys, time, offpac
def solve(n):
    rows = "S" + "." * (n * n - 2) + "G"
    text = "\\n".join(rows[i : i + n] for i in range(0, n * n, n))
    mdp = offpac.load_mdp("grid", map=text, slip=0.2, step=-1, discount=float(sys.argv[1]))
    return offpac.solve(mdp)
solve(60)
began = time.perf_counter()
solve(1000)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def open_map(size, **options):
    cells = "S" + "." * (size * size - 2) + "G"
    rows = [cells[i : i + size] for i in range(0, len(cells), size)]
    return offpac.load_mdp("grid", map="\n".join(rows), **options)


def as_quantecon(mdp):
    """Pairs with sparse rows. A state that ends the episode loops to itself for nothing."""
    shape = mdp.mask.size, mdp.n_states
    rows = sparse.csr_matrix((mdp.probability.copy(), mdp.next_state, mdp.offsets), shape)
    idle = np.flatnonzero(~mdp.mask.any(1))
    rows += sparse.csr_matrix((np.ones(len(idle)), (idle * mdp.n_actions, idle)), shape)
    pairs = np.flatnonzero(np.diff(rows.indptr))
    reward = mdp.expected_reward.ravel()[pairs]
    rows = rows[pairs]
    rows.sum_duplicates()  # this sorts the columns too, which its products are much quicker for
    return DiscreteDP(reward, rows, mdp.discount, *np.divmod(pairs, mdp.n_actions))


def against_quantecon(name, mdp, policy_iteration=False):
    """Its value iteration is always slower. So is its policy iteration where that is left out:
    it gains a few states a round on corridors and grids, and fills in on a Garnet."""
    theirs, exact = as_quantecon(mdp), offpac.solve(mdp)
    assert exact.error_bound <= 1e-8 * max(1, np.abs(exact.values).max() / 1e4)  # the tolerance
    methods = {
        f"k = {k}": lambda k=k: theirs.solve("mpi", epsilon=1e-8, k=k, max_iter=10**5)
        for k in (5, 10, 20, 40, 80, 160)
    }
    if policy_iteration:
        methods["policy iteration"] = lambda: theirs.solve("pi")
    first = best_times(methods, rounds=1)
    methods = {key: methods[key] for key in sorted(first, key=first.get)[:2]}
    for method in methods.values():
        np.testing.assert_allclose(exact.values, method().v, atol=2e-8, rtol=0)
    times = best_times(methods | {"ours": lambda: offpac.solve(dataclasses.replace(mdp))}, 5)
    ours, best = times.pop("ours"), min(times, key=times.get)
    label = f"{name}: {ours:.3f} s, QuantEcon {times[best]:.3f} s ({best})"
    report(label, times[best] / ours)


def finite_horizon(name, mdp, horizon):
    theirs, finite = as_quantecon(mdp), offpac.load_mdp(mdp, horizon=horizon)
    runs = {
        "ours": lambda: offpac.solve(dataclasses.replace(finite)).values,
        "theirs": lambda: backward_induction(theirs, horizon)[0],
    }
    np.testing.assert_allclose(runs["ours"](), runs["theirs"](), atol=1e-8, rtol=0)
    ours, other = best_times(runs, 5).values()
    report(f"{name}, {horizon} periods: {ours:.3f} s, QuantEcon {other:.3f} s", other / ours)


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


def large_map():
    for discount in ("0.99", "1"):
        seconds, peak = in_child(MAP, discount)
        report(f"load and solve a 1000 x 1000 map at {discount}: {seconds:.1f} s", peak, "GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    large_map()  # first, since a child's peak memory starts from its parent's
    against_quantecon("corridor of 40,000", lattice((40_000,)))
    against_quantecon("300 x 300 grid", open_map(300, slip=0.2, step=-1))
    against_quantecon("tandem queue of 200 x 200", tandem_queue(200), policy_iteration=True)
    against_quantecon("inventory of 20,000", inventory(20_000), policy_iteration=True)
    against_quantecon("Garnet of 100,000", offpac.load_mdp("garnet:100000,actions=4,successors=5"))
    finite_horizon("inventory of 20,000", inventory(20_000), 100)
    finite_horizon("tandem queue of 200 x 200", tandem_queue(200), 100)
    finite_horizon("Garnet of 100,000", offpac.load_mdp("garnet:100000"), 50)
    finite_horizon("inventory of 200", inventory(200), 5000)
    average_reward("a queue of 100,000", single_queue(100_000))
    average_reward("a tandem queue of 316 x 316", tandem_queue(316))
    average_reward("a Garnet of 20,000", offpac.load_mdp("garnet:20000"))
    average_reward("a Garnet of 200,000", offpac.load_mdp("garnet:200000"))
    long_corridors()
