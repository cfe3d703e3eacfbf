"""The DQNs of Stable-Baselines3 and rejax, set up to do the same work as `dqn`, for `deep.py`."""

import numpy as np

HIDDEN, BATCH, EVERY, BUFFER = [64, 64], 32, 4, 20_000
STEP_SIZE, EPSILON, TARGET_RATE = 1e-3, 0.3, 0.02


def greedy(values):
    return np.eye(values.shape[-1])[values.argmax(-1)]


class StableBaselines:
    """One seed. It updates after `EVERY` steps, which it takes in `copies` environments."""

    def __init__(self, mdp, seed, copies, threads):
        from stable_baselines3 import DQN
        from stable_baselines3.common.vec_env import DummyVecEnv

        self.threads, self.observations = threads, mdp.to_env("one-hot").observations
        self.model = DQN(
            "MlpPolicy",
            DummyVecEnv([lambda: mdp.to_env("one-hot")] * copies),
            learning_rate=STEP_SIZE,
            buffer_size=BUFFER,
            learning_starts=0,
            batch_size=BATCH,
            tau=TARGET_RATE,
            gamma=mdp.discount,
            train_freq=EVERY // copies,
            target_update_interval=EVERY,
            exploration_initial_eps=EPSILON,
            exploration_final_eps=EPSILON,
            policy_kwargs={"net_arch": HIDDEN, "optimizer_kwargs": {"fused": True}},
            seed=seed,
            device="cpu",
        )

    def learn(self, steps):
        import torch

        torch.set_num_threads(self.threads)
        self.model.learn(steps, reset_num_timesteps=False)
        return self

    def policy(self):
        actions, _ = self.model.predict(np.array(self.observations), deterministic=True)
        return np.eye(self.model.action_space.n)[actions]


def for_rejax(mdp):
    """The model as an environment in JAX, with one-hot observations."""
    import jax
    import jax.numpy as jnp
    from gymnax.environments import spaces

    counts = np.diff(mdp.offsets)
    at = np.minimum(mdp.offsets[:-1, None] + np.arange(counts.max()), len(mdp.probability) - 1)
    chances = np.where(np.arange(counts.max()) < counts[:, None], mdp.probability[at], 0)
    tables = chances, mdp.next_state[at], mdp.reward[at], mdp.terminated[at], mdp.start
    chances, following, rewards, ends, start = map(jnp.asarray, tables)

    class Environment:
        default_params = None

        def reset(self, key, params):
            state = jax.random.choice(key, mdp.n_states, p=start)
            return jax.nn.one_hot(state, mdp.n_states), state

        def step(self, key, state, action, params):
            (outcome, restart), pair = jax.random.split(key), state * mdp.n_actions + action
            row = pair, jax.random.choice(outcome, chances.shape[1], p=chances[pair])
            state = jnp.where(ends[row], self.reset(restart, params)[1], following[row])
            return jax.nn.one_hot(state, mdp.n_states), state, rewards[row], ends[row], {}

        def action_space(self, params=None):
            return spaces.Discrete(mdp.n_actions)

        def observation_space(self, params=None):
            return spaces.Box(0, 1, (mdp.n_states,))

    return Environment()


def sample_with_replacement(buffer, size, key):
    """As the other two do. rejax's own sampler ranks the whole buffer for each batch."""
    import jax

    rows = jax.random.randint(key, (size,), 0, buffer.num_entries)
    return jax.tree.map(lambda column: column[rows], buffer.data)


def rejax_runs(mdp, steps, seeds):
    """A compiled function that trains the seeds under `vmap`, and gives their greedy policies."""
    import jax
    from rejax import DQN

    learner = DQN.create(
        env=for_rejax(mdp),
        agent_kwargs={"activation": "relu"},  # its layers are always two of 64
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        learning_rate=STEP_SIZE,
        gamma=mdp.discount,
        num_envs=EVERY,
        buffer_size=BUFFER,
        fill_buffer=BATCH,
        batch_size=BATCH,
        polyak=1 - TARGET_RATE,
        eps_start=EPSILON,
        eps_end=EPSILON,
        ddqn=False,
    ).replace(eval_callback=lambda *_: ())

    def run(key):
        return learner.agent.apply(learner.train(key)[0].q_ts.params, np.eye(mdp.n_states))

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
    return lambda: greedy(np.asarray(compiled(keys)))
