"""One run, as pure JAX functions: its start, its rounds, and its networks' outputs.

A round takes one step in each of `behavior.environments` episodes, stores them, learns from replay
and chooses the next actions. Its draws depend on the run's key and the round's number alone, so
a pause changes nothing.
"""

from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp

from offpac.algorithms.deep.base import Batch, Deep, DeepActorCritic
from offpac.algorithms.deep.libraries import Tree
from offpac.errors import InputError
from offpac.networks.recipe import Numbers, Outline
from offpac.networks.world import World

_CHUNK = 32  # rounds whose draws are made at once
_ROWS = 4096  # states that pass through a network at once


class Given(NamedTuple):
    """What runs side by side share. `arrays` are settings, by their dotted keys."""

    world: World
    arrays: dict[str, jax.Array]


class Run(NamedTuple):
    """All that changes in a run, and its key."""

    key: jax.Array
    params: Tree
    slow: Tree
    moments: Tree  # each network's optimizer's
    state: jax.Array  # of each episode, with the action that the next round takes there
    action: jax.Array
    buffer: jax.Array  # rows of state, action, `World.successor` and the reward's bits
    visits: jax.Array
    stored: jax.Array | None  # each state's rows in the buffer, if there is an actor
    occupancy: jax.Array | None  # m / sum m, as last computed
    diverged_at: jax.Array  # the first round whose loss was not finite, from 1, or else 0


class _Draws(NamedTuple):
    """One round's."""

    outcome: jax.Array
    noise: jax.Array
    restart: jax.Array
    start: jax.Array
    gumbel: jax.Array
    rows: jax.Array
    scheduled: jax.Array


def begin(outline: Outline, given: Given, numbers: Numbers, key: jax.Array) -> Run:
    """A run before its first step."""
    world, (n_states, n_actions) = given.world, given.world.mask.shape
    algorithm = outline.bound(numbers.at(jnp.ones(())), given.arrays)
    for_params, for_state, for_action, key = jax.random.split(_typed(key), 4)
    params = algorithm.init(for_params, n_actions)
    for name in params:
        if not hasattr(getattr(algorithm, name, None), "step_size"):
            raise InputError(
                f"{type(algorithm).__name__}.init gives parameters for {name!r}, so it needs a "
                f"group of settings with that name, which has a step_size."
            )
    state = world.start(jax.random.bits(for_state, (algorithm.behavior.environments,)))
    gumbel = jax.random.gumbel(for_action, (len(state), n_actions))
    has_actor = isinstance(algorithm, DeepActorCritic)
    return Run(
        key=jax.random.key_data(key),
        params=params,
        slow=params,
        moments={name: algorithm.optimizer().init(own) for name, own in params.items()},
        state=state,
        action=_choose(algorithm, world, params, state, gumbel),
        buffer=jnp.zeros((outline.room, 4), jnp.int32),
        visits=jnp.zeros((n_states, n_actions), jnp.int32),
        stored=jnp.zeros(n_states, jnp.int32) if has_actor else None,
        occupancy=jnp.zeros(n_states) if has_actor else None,
        diverged_at=jnp.zeros((), jnp.int32),
    )


def advance(
    outline: Outline, shared: tuple[Given, jax.Array, jax.Array], numbers: Numbers, run: Run
) -> Run:
    """The run after the rounds from `first` to just before `last`, which count from 0."""
    given, first, last = shared

    def chunk(index: jax.Array, run: Run) -> Run:
        draws, origin = _draw(outline, given.world, numbers, run.key, index), index * _CHUNK

        def take(at: jax.Array, run: Run) -> Run:
            own = jax.tree.map(lambda all_rounds: all_rounds[at - origin], draws)
            algorithm = outline.bound(own.scheduled, given.arrays)
            return _round(algorithm, given.world, numbers, run, own, at)

        bounds = jnp.maximum(first, origin), jnp.minimum(last, origin + _CHUNK)
        return cast(Run, jax.lax.fori_loop(*bounds, take, run))

    return cast(Run, jax.lax.fori_loop(first // _CHUNK, -(-last // _CHUNK), chunk, run))


def outputs(
    outline: Outline, shared: tuple[Given, jax.Array], numbers: Numbers, params: Tree
) -> dict[str, jax.Array]:
    """Before step `t`, the (S, A) tables "q", "behavior", and "theta" if there is an actor."""
    given, t = shared
    algorithm, mask = outline.bound(numbers.at(t), given.arrays), given.world.mask

    def of(states: jax.Array) -> dict[str, jax.Array]:
        found = {"q": algorithm.values(params, states)}
        if isinstance(algorithm, DeepActorCritic):
            found["theta"] = algorithm.logits(params, states)
        return found | {"behavior": _behavior(algorithm, given.world, params, states)}

    size = min(len(mask), _ROWS)
    states = jnp.minimum(jnp.arange(len(mask) + -len(mask) % size), len(mask) - 1)
    tables = jax.lax.map(of, states.reshape(-1, size))
    return {name: jnp.vstack(table)[: len(mask)] for name, table in tables.items()}


def _typed(key: jax.Array) -> jax.Array:
    return jnp.asarray(jax.random.wrap_key_data(key, impl="threefry2x32"))


def _draw(
    outline: Outline, world: World, numbers: Numbers, key: jax.Array, chunk: jax.Array
) -> _Draws:
    """With a first axis for the rounds of a chunk. One call makes all their bits."""
    width, replay = outline.algorithm.behavior.environments, outline.algorithm.replay
    each, count = 4 + world.mask.shape[1], replay.updates * replay.batch
    key = jax.random.fold_in(_typed(key), 2 * chunk)
    bits = jax.random.bits(key, (_CHUNK, width * each + count))
    own = bits[:, : width * each].reshape(_CHUNK, width, each)
    uniform = ((own >> 9) + 0.5) * 2.0**-23  # strictly between 0 and 1
    rounds = chunk * _CHUNK + jnp.arange(1, _CHUNK + 1)
    filled = (jnp.minimum(rounds, numbers.kept) * width).astype(jnp.uint32)
    rows = (bits[:, width * each :] % filled[:, None]).astype(jnp.int32)
    return _Draws(
        outcome=own[..., 0],
        start=world.start(own[..., 1]),
        noise=2**0.5 * jax.lax.erf_inv(2 * uniform[..., 2] - 1),
        restart=uniform[..., 3],
        gumbel=-jnp.log(-jnp.log(uniform[..., 4:])),
        rows=rows.reshape(_CHUNK, replay.updates, replay.batch),
        scheduled=numbers.at(rounds * float(width) + 1),
    )


def _behavior(algorithm: Deep, world: World, params: Tree, states: jax.Array) -> jax.Array:
    mask, fixed = world.mask[states], algorithm.behavior.policy
    own = algorithm.act(params, states, mask) if fixed is None else jnp.asarray(fixed)[states]
    epsilon = jnp.asarray(algorithm.behavior.epsilon)
    return jnp.where(mask, epsilon / mask.sum(1, keepdims=True) + (1 - epsilon) * own, 0)


def _choose(
    algorithm: Deep, world: World, params: Tree, states: jax.Array, gumbel: jax.Array
) -> jax.Array:
    """Gumbel's trick, which never gives an action of probability 0."""
    return jnp.argmax(jnp.log(_behavior(algorithm, world, params, states)) + gumbel, 1)


def _round(
    algorithm: Deep, world: World, numbers: Numbers, run: Run, draws: _Draws, at: jax.Array
) -> Run:
    outcome = world.outcome(run.state * world.mask.shape[1] + run.action, draws.outcome)
    successor, reward = world.successor[outcome], world.reward[outcome]
    if world.reward_sd is not None:
        reward += world.reward_sd[outcome] * draws.noise
    rows = jnp.stack([run.state, run.action, successor, reward.view(jnp.int32)], 1)
    run = run._replace(
        buffer=jax.lax.dynamic_update_slice(run.buffer, rows, (at % numbers.kept * len(rows), 0)),
        visits=run.visits.at[run.state, run.action].add(1),
        stored=None if run.stored is None else run.stored.at[run.state].add(1),
    )

    def learn(update: jax.Array, run: Run) -> Run:
        key = jax.random.fold_in(jax.random.fold_in(_typed(run.key), 2 * at + 1), update)
        filled = jnp.minimum(at + 1, numbers.kept) * len(rows)
        batch = _batch(world, run, draws.rows[update], filled, numbers.corrects, key)
        return _learn(algorithm, run, batch, at)

    run = jax.lax.fori_loop(0, algorithm.replay.updates, learn, run)
    over = (successor & 1 == 1) | (draws.restart < jnp.asarray(algorithm.behavior.restart))
    state = jnp.where(over, draws.start, successor >> 1)
    action = _choose(algorithm, world, run.params, state, draws.gumbel)
    return _forget(run, at + 1, numbers.kept)._replace(state=state, action=action)


def _forget(run: Run, coming: jax.Array, kept: jax.Array) -> Run:
    """Stop counting the rows that the coming round will overwrite.

    Reading them only then, just before the write, would make XLA copy the whole buffer.
    """
    if run.stored is None:
        return run
    width = len(run.state)
    states = jax.lax.dynamic_slice(run.buffer, (coming % kept * width, 0), (width, 1))[:, 0]
    return run._replace(stored=run.stored.at[states].add(jnp.where(coming < kept, 0, -1)))


def _batch(
    world: World, run: Run, rows: jax.Array, filled: jax.Array, corrects: jax.Array, key: jax.Array
) -> Batch:
    state, action, successor, reward = run.buffer[rows].T
    weight = jnp.ones(len(rows))
    if run.occupancy is not None and run.stored is not None:
        weight = jnp.where(corrects, run.occupancy[state] * filled / run.stored[state], 1)
    return Batch(
        state=state,
        action=action,
        reward=reward.view(jnp.float32),
        next_state=successor >> 1,
        next_discount=jnp.where(successor & 1, 0, world.discount),
        mask=world.mask[state],
        next_mask=world.mask[successor >> 1],
        weight=weight,
        key=key,
        reward_range=world.reward_range,
        horizon=world.horizon,
    )


def _learn(algorithm: Deep, run: Run, batch: Batch, at: jax.Array) -> Run:
    """One step of the optimizer for each network, and one of the slow copy toward them."""
    loss, gradients = jax.value_and_grad(algorithm.loss)(run.params, run.slow, batch)
    params, moments = {}, {}
    for name, own in run.params.items():
        way, moments[name] = algorithm.optimizer().update(gradients[name], run.moments[name], own)
        params[name] = jax.tree.map(partial(_moved, -getattr(algorithm, name).step_size), own, way)
    rate = algorithm.critic.target_rate
    slow = jax.tree.map(lambda old, new: _moved(rate, old, new - old), run.slow, params)
    is_new = (run.diverged_at == 0) & ~jnp.isfinite(loss)
    diverged_at = jnp.where(is_new, at + 1, run.diverged_at)
    return run._replace(params=params, slow=slow, moments=moments, diverged_at=diverged_at)


def _moved(size: object, point: jax.Array, direction: jax.Array) -> jax.Array:
    return point + direction * cast(jax.Array, size)
