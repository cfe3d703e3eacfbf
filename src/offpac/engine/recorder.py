"""Sampling a model under a fixed policy, and keeping the transitions."""

from offpac.arrays import Array, read_only
from offpac.engine.layout import Log, Model, new_cursors
from offpac.engine.loop import add_noise, draw_start, move
from offpac.engine.sampler import sampling_model
from offpac.jit.compiler import compiled
from offpac.jit.intrinsics import fixed_row
from offpac.mdp.model import MDP
from offpac.numerics.random import pick, uniform


@compiled
def _record(model: Model, policy: Array, cursors: Array, keys: Array, limit: int, log: Log) -> None:
    now, n_actions = cursors[0], policy.shape[1]
    for t in range(len(log.state)):
        now.state = draw_start(model, now, t) if now.episode_step == 0 else now.next_state
        now.action = pick(fixed_row(policy, now.state, n_actions), uniform(keys[0], t))
        move(model, now, t, n_actions)
        if len(model.reward_sd):
            add_noise(model, now, t)
        cut = now.episode_step + 1 == limit and not now.terminated
        now.episode_step = 0 if now.terminated or cut else now.episode_step + 1
        log.state[t], log.action[t], log.next_state[t] = now.state, now.action, now.next_state
        log.reward[t], log.mu[t] = now.reward, policy[now.state, now.action]
        log.terminated[t], log.truncated[t] = now.terminated, cut


def record(mdp: MDP, policy: Array, steps: int, time_limit: int, seed: int) -> Log:
    """Consecutive episodes, each truncated after `time_limit` steps."""
    log = Log.empty(steps)
    _record(sampling_model(mdp), read_only(policy), *new_cursors([seed]), time_limit, log)
    return log
