"""Other solvers of discounted models, each behind the same interface.

A peer takes a model and the error allowed, and returns its methods by name. A method prepares a
fresh run, off the clock. The run solves, and returns a function that reads the values.
"""

import importlib.util
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

TOLERANCE = 1e-8


def pairs_of(mdp):
    """States, actions, mean rewards and sparse rows. A state with no action loops for nothing."""
    shape = mdp.mask.size, mdp.n_states
    rows = sparse.csr_matrix((mdp.probability.copy(), mdp.next_state, mdp.offsets), shape)
    idle = np.flatnonzero(~mdp.mask.any(1))
    rows += sparse.csr_matrix((np.ones(len(idle)), (idle * mdp.n_actions, idle)), shape)
    pairs = np.flatnonzero(np.diff(rows.indptr))
    rows = rows[pairs]
    rows.sum_duplicates()  # this sorts the columns too, which makes products much quicker
    return *np.divmod(pairs, mdp.n_actions), mdp.expected_reward.ravel()[pairs], rows


def as_quantecon(mdp):
    from quantecon.markov import DiscreteDP

    state, action, reward, rows = pairs_of(mdp)
    return DiscreteDP(reward, rows, mdp.discount, state, action)


def quantecon(mdp, allowed):
    model = as_quantecon(mdp)
    model.solve("mpi", max_iter=2)  # this compiles

    def run(method, k=0):
        found = model.solve(method, epsilon=2 * allowed, k=k, max_iter=10**5)
        return lambda: found.v

    methods = {f"k = {k}": lambda k=k: partial(run, "mpi", k) for k in (40, 10, 20, 80, 160, 5)}
    return methods | {"policy iteration": lambda: partial(run, "pi")}


def storm(mdp, allowed):
    """Discounting is a chance of moving to one more state, and rewards are made positive.

    Its plain value iteration proves nothing, so it also gets a looser precision, if that will do.
    """
    import stormpy
    from stormpy import datastructures, environments, models

    state, _, reward, rows = pairs_of(mdp)
    size, least = mdp.n_states, reward.min()
    fading = np.full((len(reward), 1), 1 - mdp.discount)
    rows = sparse.bmat([[mdp.discount * rows, fading], [None, np.ones((1, 1))]], "csr").tocoo()
    groups = np.searchsorted(state, range(size + 1)).tolist()
    builder = datastructures.SparseMatrixBuilder(
        *rows.shape, rows.nnz, has_custom_row_grouping=True, row_groups=size + 1
    )
    builder.add_next_values(rows.row.tolist(), rows.col.tolist(), rows.data.tolist(), groups)
    labels = models.StateLabeling(size + 1)
    for name, where in (("init", 0), ("end", size)):
        labels.add_label(name)
        labels.add_label_to_state(name, where)
    paid = models.SparseRewardModel(optional_state_action_reward_vector=[*reward - least, 0.0])
    model = models.SparseMdp(models.SparseModelComponents(builder.build(), labels, {"": paid}))
    (goal,) = stormpy.parse_properties('Rmax=? [F "end"]')

    def run(method, precision, linear=None):
        settings = environments.Environment()
        settings.solver().min_max().method = getattr(environments.MinMaxMethod, method)
        if linear:
            kind = getattr(environments.EquationSolverType, linear)
            settings.solver().set_linear_equation_solver_type(kind)
        for part in (settings.solver().min_max(), settings.solver().native()):
            part.precision = stormpy.Rational(precision)
            part.relative_termination_criterion = False
        found = stormpy.model_checking(model, goal, environment=settings)
        shift = least / (1 - mdp.discount)
        return lambda: np.array([found.get_value(s) for s in range(size)]) + shift

    close = allowed * (1 - mdp.discount)
    setups = {
        "value iteration": ("VALUE_ITERATION", close),
        "value iteration, loosely": ("VALUE_ITERATION", 10 * close),
        "topological": ("TOPOLOGICAL", close),
        "optimistic value iteration": ("OPTIMISTIC_VALUE_ITERATION", allowed),
        "sound value iteration": ("SOUND_VALUE_ITERATION", allowed),
        "policy iteration, Eigen": ("POLICY_ITERATION", close, "EIGEN"),
        "policy iteration, topological": ("POLICY_ITERATION", close, "TOPOLOGICAL"),
    }
    return {name: lambda setup=setup: partial(run, *setup) for name, setup in setups.items()}


def mdpsolver(mdp, allowed):
    import mdpsolver

    state, _, reward, rows = pairs_of(mdp)
    first, offsets = np.searchsorted(state, range(mdp.n_states + 1)), rows.indptr.tolist()

    def split(items, bounds):
        return [items[begin:end] for begin, end in itertools.pairwise(bounds)]

    chances, columns = (split(split(a.tolist(), offsets), first) for a in (rows.data, rows.indices))
    rewards = split(reward.tolist(), first)

    def prepare(update, sweeps):
        model = mdpsolver.model()
        model.mdp(mdp.discount, rewards, tranMatProbs=chances, tranMatColumns=columns)

        def run():
            settings = {"parIterLim": sweeps, "makeFinalCheck": False, "parallel": False}
            model.solve("mpi", allowed, update, **settings)
            return model.getValueVector

        return run

    setups = [(update, sweeps) for sweeps in (100, 10) for update in ("standard", "gs")]
    return {f"{update}, {n} sweeps": partial(prepare, update, n) for update, n in setups}


def mdplib(mdp, allowed):
    from mdp import MDP

    state, action, reward, rows = pairs_of(mdp)
    rows = rows.tocoo()
    columns = state[rows.row], action[rows.row], rows.col, rows.data, reward[rows.row]
    lines = map("{},{},{},{!r},{!r}\n".format, *(column.tolist() for column in columns))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.csv")
        path.write_text("sn,a,sn1,prob,reward\n" + "".join(lines))
        model = MDP(range(mdp.n_states), range(mdp.n_actions), None, None, False, path)

    def run(method):
        close = allowed * (1 - mdp.discount)
        method(mdp.discount, close, max_iter=10**5, verbose=False, norm_type=1)
        return lambda: model.value

    methods = {"Gauss-Seidel": model.VIGS, "policy iteration": model.PI}
    return {name: lambda method=method: partial(run, method) for name, method in methods.items()}


def installed():
    """The peers that can be imported, by name. Each of the others gets a line."""
    peers = {
        "QuantEcon": ("quantecon", quantecon),
        "Storm": ("stormpy", storm),
        "mdpsolver": ("mdpsolver", mdpsolver),
        "mdplib": ("mdp", mdplib),
    }
    found = {
        name: peer for name, (module, peer) in peers.items() if importlib.util.find_spec(module)
    }
    for name in peers.keys() - found:
        print(f"{name} is not installed, so it is skipped")
    return found
