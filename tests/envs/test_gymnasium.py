"""Which tables are trusted, what tells environments apart, and action masks."""

import functools
import random
import threading
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

import offpac
from offpac.envs.identity import Identity
from offpac.envs.spaces import Numbering
from offpac.errors import OffpacWarning
from offpac.experiments.expansion import make_experiment
from offpac.sources.problem import load_problem

pytestmark = pytest.mark.usefixtures("no_report")
SFG = {"desc": ["SFG"], "is_slippery": False}
QUICK = {"steps": 600, "seeds": 1, "episodes": 30, "discount": 0.9}


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", OffpacWarning)
        yield


def lake(change, **options):
    """A subclass whose `step` returns `change(env, state, reward, terminated)`."""

    class Changed(FrozenLakeEnv):
        def step(self, action):
            *outcome, truncated, info = super().step(action)
            return *change(self, *outcome), truncated, info

    return Changed(**options or SFG)


def test_a_subclass_with_its_own_rewards_is_learned_by_stepping():
    env = lake(lambda _, s, r, end: (s, 10 if end else -1, end))
    with pytest.raises(offpac.InputError, match=r"overrides the `step`"):
        offpac.load_mdp(env)
    assert offpac.train(env, **QUICK).final_return == pytest.approx(8)


class StartsLater(FrozenLakeEnv):
    def reset(self, **arguments):
        gymnasium.Env.reset(self, **arguments)
        self.s = 1
        return 1, {}


def never_slip(env, action):
    _, env.s, reward, ended = env.P[env.s][action][-2:][0]
    return env.s, reward, ended, False, {}


def own_lake(reset=None, step=FrozenLakeEnv.step, **attributes):
    """A class of the user's own, with the table of a small lake."""

    def at_start(env, **arguments):
        gymnasium.Env.reset(env, **arguments)
        env.s = 0
        return 0, {}

    env = type("Own", (gymnasium.Env,), {"reset": reset or at_start, "step": step})()
    vars(env).update(vars(FrozenLakeEnv(desc=["SF", "FG"])), **attributes)
    return env


class TimeLimit(wrappers.TimeLimit):
    """It only has the name of a harmless wrapper."""


def patched(env):
    step = env.step
    env.step = lambda action: (step(action)[0], 5.0, True, False, {})
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StartsLater(**SFG), "overrides the `reset`"),
        (lambda: lake(lambda _, *outcome: outcome), "overrides the `step`"),
        (lambda: own_lake(reset=StartsLater.reset), "reset led to state 1"),
        (lambda: own_lake(step=never_slip), "the table gives that a probability of"),
        (lambda: own_lake(step=lambda env, _: (0, 0.0, True, False, {})), "the episode's end"),
        (lambda: own_lake(step=lambda env, _: 1 / 0), "raised ZeroDivisionError"),
        (lambda: own_lake(lock=threading.Lock()), "cannot be copied"),
        (lambda: patched(FrozenLakeEnv(**SFG)), "methods were replaced"),
        (lambda: patched(gymnasium.make("FrozenLake-v1")), "wrapper TimeLimit"),
        (lambda: TimeLimit(FrozenLakeEnv(**SFG), 5), "wrapper TimeLimit"),
    ],
)
def test_a_table_that_stepping_may_contradict_is_refused(make, message):
    env = make()
    before = Identity(env).digest
    with pytest.raises(offpac.InputError, match=message):
        offpac.load_mdp(env)
    assert Identity(env).digest == before


def test_a_table_that_no_trial_could_clear_is_refused_with_a_way_to_insist(no_warnings):
    env = lake(lambda env, s, r, end: (s, r - 1e9 * (env.np_random.random() < 1e-7), end))
    with pytest.raises(offpac.InputError, match=r"pass `env.unwrapped.P` with a start"):
        offpac.load_mdp(env)
    mdp = offpac.load_mdp(env.unwrapped.P, start=0, discount=0.9)
    assert offpac.solve(mdp).expected_return == pytest.approx(0.9)


def test_a_class_of_ones_own_keeps_a_table_that_it_follows(no_warnings):
    def unwritten(env, action):
        raise NotImplementedError

    boxed = {
        s: {a: [(p, n, np.array([r]), end) for p, n, r, end in row] for a, row in rows.items()}
        for s, rows in own_lake().P.items()
    }
    stock = offpac.solve(FrozenLakeEnv(desc=["SF", "FG"])).expected_return
    for env in (own_lake(), own_lake(step=unwritten), own_lake(P=boxed)):
        assert offpac.solve(env).expected_return == stock


@pytest.mark.parametrize("base", [FrozenLakeEnv, TaxiEnv])
def test_a_subclass_that_leaves_the_dynamics_alone_keeps_its_table(base, no_warnings):
    env = type("Drawn", (base,), {"render": lambda self: "picture"})()
    mdp, stock = offpac.load_mdp(env), offpac.load_mdp(base())
    assert offpac.solve(mdp).expected_return == offpac.solve(stock).expected_return
    assert mdp.mask.all() and not hasattr(env, "s")


class Shop(gymnasium.Env):
    """Two steps. Action 2 would pay 100, but the mask forbids it, and action 0 at the second."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)
    masks, pay = ([1, 1, 0], [0, 1, 0]), (2.0, 1.0, 100.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.arrive(0)

    def arrive(self, state):
        self.state, self.mask = state, np.array(self.masks[state], np.int8)
        return state, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action]
        ended, (state, info) = self.state == 1, self.arrive(1)
        return state, self.pay[action], ended, False, info


class ListedShop(Shop):
    def __init__(self):
        self.initial_state_distrib = [1.0, 0.0]
        self.P = [[[(1.0, 1, r, state == 1)] for r in Shop.pay] for state in (0, 1)]


def test_a_table_loses_the_actions_that_the_mask_forbids(no_warnings):
    mdp = offpac.load_mdp(ListedShop(), discount=0.9)
    assert mdp.mask.tolist() == list(Shop.masks)
    assert offpac.solve(mdp).expected_return == pytest.approx(2.9)


def test_a_users_own_table_is_tried_too(no_warnings):
    class Noisy(ListedShop):
        pay = property(lambda self: np.add(Shop.pay, random.gauss(0, 1)))

    def noisy_and_higher(self):
        return np.add(Shop.pay, random.gauss(0.3, 1))

    state = random.getstate()
    assert offpac.solve(offpac.load_mdp(Noisy(), discount=0.9)).expected_return == pytest.approx(
        2.9
    )
    assert random.getstate() == state
    with pytest.raises(offpac.InputError, match="on average, where the table says"):
        offpac.load_mdp(type("Biased", (Noisy,), {"pay": property(noisy_and_higher)})())
    dearer = ListedShop()
    dearer.pay = 3.0, 1.0, 100.0
    with pytest.raises(offpac.InputError, match="paid 3, which the table does not list"):
        offpac.load_mdp(dearer)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("auto", {}),
        ("kl", {}),
        ("soft", {}),
        ("q-learning", {}),
        ("kl", {"behavior": "fixed", "behavior.policy": [0.2, 0.0, 0.8]}),
    ],
)
def test_live_runs_obey_the_mask(name, settings):
    result = offpac.train(Shop(), offpac.algorithm(name, settings), **QUICK, debug=True)
    (policy,) = result.policies
    assert policy[1].tolist() == [0, 1, 0] and policy[0, 2] == 0
    assert result.q[0, 0, 0] > 0 and result.q[0, :, 2].tolist() == [0, 0]
    assert abs(result.final_return - 1.9 - policy[0, 0]) <= 4 * result.stderr + 0.05


def test_a_live_run_learns_what_a_learner_told_the_mask_learns():
    start = {"theta": 0.0, "q": 0.0, "debug": True}
    learner, env = offpac.Learner("soft", 2, 3, 0.9, mask=Shop.masks, **start), Shop()
    for _ in range(300):
        env.reset()
        for state in (0, 1):
            action = learner.act(state)
            learner.observe(state, action, env.step(action)[1], 1, state == 1)
    result = offpac.train(Shop(), "soft", **QUICK, **start)
    np.testing.assert_allclose(result.q[0], learner.q, rtol=1e-12)
    np.testing.assert_allclose(result.policies[0], learner.policy, rtol=1e-12)


def test_a_mask_that_varies_within_a_state_is_obeyed_and_reported():
    class Fickle(Shop):
        masks = property(lambda self: [np.arange(3) == self.np_random.integers(2)] * 2)

    with pytest.warns(OffpacWarning, match="differs between visits"):
        result = offpac.train(Fickle(), **QUICK, debug=True)
    assert not result.policies[..., 2].any()
    assert [result.act(0, mask=np.arange(3) == action) for action in (0, 1)] == [0, 1]
    with pytest.raises(offpac.InputError, match="mask=mask"):
        result.act(0)


def test_masks_of_spaces_with_components():
    actions = Numbering(spaces.MultiDiscrete([2, 3]), "action")
    allowed = [0, 0, 0, 1, 0, 1]
    for given in ((np.array([0, 1]), np.array([1, 0, 1])), [0, 1, 1, 0, 1], allowed):
        assert actions.mask(given).tolist() == allowed
    for given in ([1, 1], [0.5] * 6, "all"):
        with pytest.raises(offpac.InputError, match="action_mask"):
            actions.mask(given)


def test_maps_that_differ_in_their_last_row_get_their_own_results():
    walled = ["HHHHHHHH"] * 7
    maps = [[*walled, "SGHHHHHH"], [*walled, "SFGHHHHH"]]
    content = QUICK | {"mdp": "gym:FrozenLake-v1,is_slippery=false", "live": True, "steps": 3000}
    results = offpac.sweep(content | {"grid": {"mdp.desc": maps}})
    assert [cell.final_return for cell in results] == pytest.approx([1, 0.9])


def shop_with(**attributes):
    env = Shop()
    vars(env).update(attributes)
    return env


def shop_from(source):
    """As if it were defined in a notebook."""
    scope = {"Shop": Shop, "__name__": "notebook"}
    exec(source + "\nclass Child(Base): pass", scope)
    return scope["Child"]()


HELPED = "class Base(Shop):\n def step(self, a): return helper(a)\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda n: shop_with(table=np.eye(1, 5000, 2000 + n)),
        lambda n: shop_with(generator=np.random.default_rng(n)),
        lambda n: wrappers.TimeLimit(Shop(), n),
        lambda n: wrappers.ClipReward(Shop(), 0, n),
        lambda n: wrappers.TransformReward(Shop(), lambda reward: n * reward),
        lambda n: gymnasium.make("Blackjack-v1", natural=n == 1),
        lambda n: f"gym:Blackjack-v1,max_episode_steps={n}",
        lambda n: shop_from(f"class Base(Shop):\n def step(self, a): return {n}"),
        lambda n: shop_from(f"{HELPED}def helper(a): return a * {n}"),
        lambda n: shop_from(f"{HELPED}def helper(a): return PRIZE\nPRIZE = [{n}]"),
    ],
)
def test_a_cells_key_follows_whatever_defines_the_environment(make, no_warnings):
    one, again, other = (make_experiment({"mdp": make(n)}, "").cells[0].key for n in (1, 1, 2))
    assert one == again != other


def test_an_environment_that_cannot_be_read_is_never_reused():
    content = {"mdp": shop_with(lock=threading.Lock())}
    with pytest.warns(OffpacWarning, match="never reused"):
        assert len({make_experiment(content, "").cells[0].key for _ in range(2)}) == 2


def test_a_sweep_leaves_an_object_as_it_was_and_so_resumes(tmp_path):
    env = lake(lambda _, s, r, end: (s, 10 if end else -1, end))
    first, second = (offpac.sweep(QUICK | {"mdp": env}, tmp_path) for _ in range(2))
    assert first.manifest["cells"] == second.manifest["cells"] and not hasattr(env, "s")


def test_a_random_map_is_reported_and_is_the_same_for_every_seed():
    with pytest.warns(OffpacWarning, match="different each time.*'desc'"):
        offpac.load_mdp("gym:FrozenLake-v1,map_name=none")
    with pytest.warns(OffpacWarning):
        live = load_problem("gym:FrozenLake-v1,map_name=none", live=True)
    with live.open() as one, live.open() as other:
        np.testing.assert_array_equal(one.unwrapped.desc, other.unwrapped.desc)


class Eager(Shop):
    def __init__(self):
        self.reset()

    def reset(self, *, seed=None, options=None):
        answer = super().reset(seed=seed)
        self.mood = self.np_random.random()
        return answer


def test_a_first_state_drawn_by_the_constructor_is_not_another_environment(
    monkeypatch, no_warnings
):
    spec = gymnasium.envs.registration.EnvSpec("Eager-v0", Eager)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert load_problem("gym:Eager-v0").identity == load_problem("gym:Eager-v0").identity


class OldStep(Shop):
    def step(self, action):
        return 0, 0.0, True, {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "gym:FrozenLake-v1,is_slippery=no", "is_slippery must be true or false"),
        (lambda: "gym:Taxi-v4,is_rainy='false'", "is_rainy must be true or false"),
        (lambda: "gym:Blackjack-v1,natural=off", "natural must be true or false"),
        (lambda: "gym:FrozenLake-v1,success_rate=no", "Python takes for true"),
        (lambda: "gym:FrozenLake-v1,map_name=4x4,map_name=8x8", "given twice"),
        (lambda: "gym:FrozenLake-v1,max_episode_steps=ten", "could not make"),
        (lambda: "gym:no_such_module:Lake-v0", "No module named"),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2), "vector environment"),
        (lambda: pytest.importorskip("gym").make("FrozenLake-v1"), "old `gym`"),
        (OldStep, "step must return"),
    ],
)
def test_what_is_not_one_gymnasium_environment_is_refused(make, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.train(make(), **QUICK, debug=True)


def test_a_module_beside_the_experiment_file_is_found_and_edits_count(tmp_path):
    def run(folder, prize):
        folder.mkdir(exist_ok=True)
        (folder / "beside.py").write_text(
            "import gymnasium\nfrom gymnasium.envs.toy_text import FrozenLakeEnv\n"
            f"def lake(): return FrozenLakeEnv(None, ['SG'], reward_schedule=({prize}, 0, 0))\n"
            "gymnasium.register('Beside-v0', 'beside:lake')"
        )
        Path(folder, "e.toml").write_text('mdp = "gym:beside:Beside-v0"\ndiscount = 0\nsteps = 0')
        return offpac.sweep(folder / "e.toml")[0].optimal_return

    found = [run(tmp_path / name, prize) for name, prize in (("a", 3), ("a", 6), ("b", 9))]
    assert found == pytest.approx([1, 2, 3])


class PluralShop(ListedShop):
    def arrive(self, state):
        return state, {"action_masks": super().arrive(state)[1]["action_mask"]}


class QuietShop(ListedShop):
    def arrive(self, state):
        return super().arrive(state)[0], {}


class MethodShop(QuietShop):
    def action_masks(self):
        return self.mask.astype(bool)


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return self.unwrapped.mask.tolist()


@pytest.mark.parametrize(
    "env", [PluralShop(), wrappers.TimeLimit(MethodShop(), 5), Masker(QuietShop())]
)
def test_masks_are_obeyed_in_every_spelling(env):
    runs = (offpac.train(e, "soft", **QUICK, live=True, debug=True) for e in (env, Shop()))
    np.testing.assert_array_equal(*(result.q for result in runs))


@pytest.mark.parametrize("env", [PluralShop(), MethodShop()])
def test_tables_obey_them_too(env):
    assert offpac.solve(offpac.load_mdp(env, discount=0.9)).expected_return == pytest.approx(2.9)


@pytest.mark.parametrize("decorate", [lambda f: f, functools.cache])
def test_attributes_of_functions_tell_environments_apart(decorate):
    def identity(k):
        @decorate
        def scale(reward):
            return np.clip(scale.k * reward, 0, np.sum(9))

        scale.k = k
        problem = load_problem(wrappers.TransformReward(FrozenLakeEnv(**SFG), scale))
        assert not problem.opaque
        return problem.identity

    assert identity(1) == identity(1) != identity(2)


def test_environments_with_one_name_are_swept_as_variants():
    envs = [gymnasium.make("FrozenLake-v1", desc=[row]) for row in ("SFG", "SFFG")]
    with pytest.raises(offpac.InputError, match=r'variants=\[{"name": "first", "mdp": ...}'):
        make_experiment({"grid": {"mdp": envs}}, "lakes")
    variants = [{"name": name, "mdp": env} for name, env in zip("ab", envs, strict=True)]
    cells = make_experiment({"variants": variants}, "lakes").cells
    assert [cell.plan.mdp.n_states for cell in cells] == [3, 4]
