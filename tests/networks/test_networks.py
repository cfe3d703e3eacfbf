"""Algorithms with networks. Most tests share one model's shapes and a table, and so one loop."""

import pickle
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from distributed import Client

import offpac
from offpac import InputError, parts
from offpac.experiments.expansion import make_experiment
from offpac.networks import loop, runs
from offpac.networks.recipe import Numbers
from offpac.networks.world import world_of
from offpac.training.blocks import checkpoint_of, form_blocks
from offpac.training.job import new_job
from offpac.training.plan import Member, make_plan
from offpac.training.settings import RunSettings

pytestmark = pytest.mark.usefixtures("no_report")
FALLING = parts.Decay(scale=20, exponent=1, offset=400)


def awkward(unit=1.0, discount=0.9):
    """Masks, endings, two starts, noise, and costs, which a missing action's 0 would beat."""
    P, R = np.zeros((3, 3, 4)), np.array([[-1, -0.4, 0], [0, -1, 0.5], [-0.6, 0, 0]])
    P[0, 0, 1], P[0, 1, :3], P[1, 1, 2], P[1, 2, ::3], P[2, 0, 2:] = 1, 1 / 3, 1, 0.5, 0.5
    P, R = np.pad(P, ((0, 1), (0, 0), (0, 0))), np.pad(R, ((0, 1), (0, 0)))
    start, mask = [0.7, 0.3, 0, 0], P.sum(2) > 0
    mdp = offpac.MDP.from_arrays(P, unit * R, discount, "state,action,next", start, mask=mask)
    return replace(mdp, reward_sd=np.full(len(mdp.reward), 0.2 * unit))


MDP = awkward()


def table(preset="deep-kl", **changes):
    settings = {"network.hidden": [], "critic.step_size": FALLING, "behavior.restart": 0.2}
    return offpac.algorithm(
        preset, settings | {k.replace("__", "."): v for k, v in changes.items()}
    )


def job_of(algorithm, seeds=(0,), **run):
    plan = make_plan(MDP, algorithm, RunSettings(seeds=seeds, **run))
    return new_job([Member(plan, plan.seeds)])


@pytest.mark.parametrize("discount", [0.9, 1])
def test_dqn_learns_the_optimal_values_despite_restarts(discount):
    mdp = awkward(discount=discount)
    result, best = offpac.train(mdp, table("dqn"), 40_000, 2, 40_000), offpac.solve(mdp)
    assert np.abs(result.q - best.q)[:, mdp.mask].max() < 0.05
    assert result.series["gap"][:, -1].tolist() == [0, 0]
    learned = result.memory["critic.0.weights"] * result.settings["reward_scale"]
    np.testing.assert_array_equal(learned[:, mdp.mask], result.q[:, mdp.mask])


@pytest.mark.parametrize("preset", ["deep-kl", "deep-soft"])
def test_an_actor_critic_rests_where_the_tabular_one_does(preset):
    algorithm = table(preset, actor__step_size=FALLING, regularizer__weight=0.3)
    result = offpac.train(MDP, algorithm, 40_000, 1, 40_000, metrics="stationarity_residual")
    for name, most in {"stationarity_residual": 0.02, "critic_error": 0.005}.items():
        assert result.series[name][0, -1] < most < result.series[name][0, 0] / 4
    exact = offpac.evaluate(MDP, result.policies[0]).expected_return
    assert result.final_return == pytest.approx(exact, rel=1e-12)


def actor_step(job, q):
    """The actor's mean step over all of a run's buffer, and the share of each state in that."""
    block, recipe = job.block, job.block.members[0].recipe
    run, numbers = jax.tree.map(lambda x: x[0], (block._runs[0], block._numbers[0]))
    algorithm = recipe.outline.bound(numbers.at(jnp.ones(())), block._given.arrays)
    filled = min(block.t, recipe.algorithm.replay.capacity)
    states = run.buffer[:filled, 0]
    run = run._replace(
        stored=run.stored.at[states[block.t % filled :][:4]].add(1)
    )  # the next to go

    @jax.jit
    def step(run):
        rows = jnp.arange(filled)
        batch = loop._batch(block._given.world, run, rows, filled, numbers.corrects, run.key)
        return jax.grad(algorithm.actor_loss)(run.params, jnp.asarray(q)[batch.state], batch)

    return -np.asarray(step(run)["actor"][0]["weights"]), np.bincount(states, minlength=4) / filled


@pytest.mark.parametrize("preset", ["deep-kl", "deep-soft"])
def test_with_no_hidden_layer_the_actors_gradient_is_the_tabular_one(preset):
    job = job_of(table(preset, actor__step_size=0.02, regularizer__weight=0.3, replay__capacity=80))
    job.block.simulate(200)
    tables = job.block.members[0].as_tables()[0]
    step, shares = actor_step(job, np.where(MDP.mask, tables.exact_q, 0))
    direction = tables.policy * tables.advantage + (preset == "deep-kl") * 0.3 * tables.kl_pull
    assert np.abs(direction).max() > 0.01
    np.testing.assert_allclose(step, shares[:, None] * direction, atol=1e-6)


def test_exact_weights_make_the_mean_step_the_policy_gradient():
    changes = {"actor__weights": "exact", "actor__step_size": 0, "regularizer__weight": 0}
    job = job_of(table(behavior__epsilon=1, replay__capacity=80, **changes))
    job.block.simulate(200)
    tables = job.block.members[0].as_tables()[0]
    step, _ = actor_step(job, np.where(MDP.mask, tables.exact_q, 0))
    gradient = tables.occupancy[:, None] * tables.policy * tables.advantage
    np.testing.assert_allclose(step, gradient / tables.occupancy.sum(), atol=1e-6)


@pytest.mark.parametrize("weights", ["none", "exact"])
def test_a_seed_has_the_same_bits_whatever_its_company_and_its_pauses(weights):
    algorithm = table(actor__weights=weights, actor__interval=50, replay__capacity=101)
    alone = offpac.train(MDP, algorithm, 1003, [5], 2000, workers=1)
    among = offpac.train(MDP, algorithm, 1003, [1, 5, 2], 37, workers=2)
    np.testing.assert_array_equal(alone.theta[0], among.theta[1])
    assert not np.array_equal(among.theta[0], among.theta[1])
    first = job_of(algorithm, (1, 5), steps=1003, eval_every=2000)
    first.block.simulate(333)
    second = job_of(algorithm, (5,), steps=1003, eval_every=2000)
    second.resume(checkpoint_of(first.checkpoint()[0], [5]))
    second.block.simulate(1003 - second.block.t)
    np.testing.assert_array_equal(second.block.tables["theta"], alone.theta)


def test_every_step_is_counted_and_follows_the_behavior():
    policy = np.array([[0.25, 0.75, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]])
    job = job_of(table("dqn", behavior__policy=policy))
    job.block.simulate(20_003)
    (visits,) = job.block.members[0].visits
    assert visits.sum() == 20_003 and not visits[policy == 0].any()
    assert visits[0, 0] / visits[0].sum() == pytest.approx(0.25, abs=0.02)


def test_the_unit_of_reward_changes_nothing():
    plain, huge = (offpac.train(m, table(), 2000, 1, 2000) for m in (MDP, awkward(2.0**200)))
    np.testing.assert_array_equal(plain.policies, huge.policies)
    np.testing.assert_array_equal(plain.q * 2.0**200, huge.q)


def test_a_rare_outcome_keeps_its_chance_among_uneven_outcomes():
    P = np.zeros((300, 1, 300))
    P[:, 0, 0], P[7, 0] = 1, np.r_[0.5, 1e-8, np.full(298, (0.5 - 1e-8) / 298)]
    world = world_of(offpac.MDP.from_arrays(P, np.ones((300, 1)), 0.9, "state,action,next"), 1.0)
    bits = np.r_[0, 2**31 - 50 + np.arange(200), 2**32 - 1].astype(np.uint32)
    reached = world.successor[world.outcome(np.full(len(bits), 7), bits)] // 2
    assert len(world.totals) == 599 and (reached[0], reached[-1]) == (0, 299)
    assert (reached == 1).sum() == round(1e-8 * 2**32)


def test_a_run_that_overflows_is_reported_at_the_same_step_however_it_is_watched():
    with pytest.warns(offpac.OffpacWarning, match="diverged"):
        seen = [offpac.train(MDP, table(critic__step_size=1e30), 400, 1, n) for n in (7, 400)]
    assert seen[0].diverged == seen[1].diverged == {0: 8}
    assert np.isnan(seen[0].final_return) and np.isnan(seen[0].q).all()


def test_a_sweep_of_numbers_shares_a_block_compiles_nothing_and_is_saved(tmp_path, computed):
    alone = offpac.train(MDP, table(behavior__epsilon=0.9), 400, 2, 200)
    compiled = runs._advance._cache_size()
    grid = {"behavior.epsilon": [0.3, 0.9], "replay.capacity": [50, 50_000]}
    content = {"mdp": MDP, "algorithm": table(), "steps": 400, "seeds": 2, "eval_every": 200}
    plans = [cell.plan for cell in make_experiment(content | {"grid": grid}, "").cells]
    assert len(form_blocks({plan: plan.seeds for plan in plans}, 1)) == 1
    for _ in range(2):
        offpac.sweep(content | {"grid": grid}, tmp_path, workers=1)
    assert runs._advance._cache_size() == compiled and len(computed) == 8
    last = offpac.load_results(tmp_path)[3]
    np.testing.assert_array_equal(last.memory["actor.0.weights"], alone.memory["actor.0.weights"])
    assert last.settings == alone.settings


@pytest.mark.parametrize(
    ("preset", "recorded"),
    [
        ("deep-kl", [-1.2134, -0.8551, -1.5787, 0.1984, -1.0143]),
        ("deep-soft", [-1.2006, -0.8447, -1.5787, 0.2085, -1.0143]),
        ("dqn", [-0.7062, -0.6427, -1.5032, 0.3166, -0.9528]),
    ],
)
def test_seeded_numbers_stay_since_saved_work_is_reused(preset, recorded):
    q = offpac.train(MDP, table(preset), 400, 1, 400).q[0]
    np.testing.assert_allclose(q[MDP.mask], recorded, atol=1e-3)


def test_a_cluster_gives_the_local_bits_and_the_results_compare():
    content = {"mdp": MDP, "algorithm": table(), "steps": 400, "seeds": 2, "eval_every": 400}
    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with Client(**options, threads_per_worker=1) as client:
        (remote,) = offpac.sweep(content, scheduler=client)
    local, other = (offpac.train(MDP, table(name), 400, 2, 400) for name in ("deep-kl", "dqn"))
    np.testing.assert_array_equal(remote.q, local.q)
    assert offpac.compare([remote, other]).table["algorithm"].tolist() == ["deep-kl", "dqn"]


def test_an_accelerators_batch_agrees_with_runs_alone(monkeypatch):
    alone = offpac.train(MDP, table(), 400, 3, 400)
    monkeypatch.setattr(runs, "is_batched", lambda: True)
    np.testing.assert_allclose(offpac.train(MDP, table(), 400, 3, 400).q, alone.q, atol=1e-4)


def test_a_networks_gradient_is_that_of_its_formula():
    network = parts.Network(hidden=[3])
    rng = np.random.default_rng(0)
    shapes = (2, 3), (3, 2)
    params = [{"weights": rng.normal(size=s), "bias": rng.normal(size=s[1])} for s in shapes]
    x = rng.normal(size=(5, 2))

    def plain(params, x):
        first, last = params
        return jnp.maximum(x @ first["weights"] + first["bias"], 0) @ last["weights"] + last["bias"]

    ours, theirs = (
        jax.jit(jax.grad(lambda p, f=f: (f(p, x) ** 2).sum()))(params)
        for f in (network.apply, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), ours, theirs)


@pytest.mark.parametrize(
    ("discount", "going", "bounds"),
    [
        (0.9, (0, 0), [0, 1]),
        (0.9, (-1, 0.5), [-10, 5]),
        (1, (0, 0), [0, 1]),
        (1, (-1, -1), [-99, 1]),
    ],
)
def test_values_are_clipped_to_what_the_rewards_allow(discount, going, bounds):
    horizon = 1 / (1 - discount) if discount < 1 else np.inf
    batch = parts.Batch(*[None] * 9, jnp.array([(1.0, 1.0), going]), horizon)
    assert batch.bounded(jnp.array([-99.0, 99.0])).tolist() == pytest.approx(bounds)


def test_an_edit_of_a_users_loss_changes_the_key_and_the_compiled_loop():
    def cell(factor):
        scope = {"__name__": "mine", "parts": parts, "jnp": jnp}
        body = f"def loss(self, *given): return jnp.abs({factor} * super().loss(*given))"
        exec(f"class Mine(parts.DQN):\n {body}", scope)
        (made,) = make_experiment({"mdp": MDP, "algorithm": scope["Mine"]()}, "").cells
        return made.key, made.plan.network_recipe.outline

    assert cell(1) == cell(1) and all(a != b for a, b in zip(cell(1), cell(2), strict=True))


def test_large_models_and_horizons_need_no_square_table():
    plan = make_plan(offpac.load_mdp("chain:20", horizon=1000), "dqn", RunSettings())
    assert plan.network_recipe.arrays["network.observations"].shape == (plan.mdp.n_states,)
    assert plan.algorithm.behavior.restart == 0
    assert pickle.loads(pickle.dumps(plan.algorithm)) == plan.algorithm


def test_schedules_are_those_of_the_tabular_algorithms():
    recipe = make_plan(MDP, table(), RunSettings()).network_recipe
    values = Numbers(**recipe.numbers).at(np.array(777.0))
    assert recipe.outline.bound(values, {}).critic.step_size == pytest.approx(FALLING.value(777))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: offpac.train("gym:CartPole-v1", "dqn", discount=0.9), "only from a model"),
        (lambda: offpac.Learner("dqn", 2, 2, 0.9), "only from a model"),
        (lambda: offpac.fit({}, algorithm="deep-kl"), "only from a model"),
        (lambda: offpac.train("access-control:2", "dqn"), "average reward"),
        (lambda: offpac.train(MDP, "dqn", clock="episodes"), "several episodes at once"),
        (lambda: offpac.train(MDP, "dqn", q=1), "no table"),
        (lambda: offpac.train(MDP, "dqn", steps=1e10), "steps"),
        (lambda: offpac.train(MDP, table(critic__step_size="harmonic")), "number or a Decay"),
        (lambda: offpac.train(MDP, table(network__observations="pixels")), "network.observations"),
        (lambda: table(network__hidden=[8, 0.5]), "network.hidden"),
        (lambda: table(actor__weights="learned"), "exact"),
        (lambda: table("dqn", actor__step_size=1), "setting of 'dqn'"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_without_jax_all_but_running_works(tmp_path):
    offpac.train(MDP, table(), 8, 1).save(tmp_path / "saved")
    code = f"""
import sys, offpac, offpac.cli.main
offpac.cli.main.run(["list"])
offpac.algorithm("deep-kl", {{"network.hidden": [8]}}), offpac.train, offpac.sweep
print(list(offpac.load_results({str(tmp_path / "saved")!r})[0].memory), "jax" in sys.modules)
sys.modules["jax"] = None
offpac.cli.main.run(["train", "chain:3", "--algorithm", "dqn"])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert "deep-soft" in done.stdout and "'critic.0.weights'] False" in done.stdout
    assert done.stderr.count('pip install ".[networks]"') == 1 and "Traceback" not in done.stderr
