"""Sampling a model under a fixed policy, and keeping the transitions."""

from offpac.arrays import Array, read_only
from offpac.engine.layout import FIELDS, Log, stream_keys
from offpac.engine.sampler import draw_outcome, draw_state, sampling_fields
from offpac.jit.intrinsics import fixed_row
from offpac.jit.lane_struct import LaneStruct
from offpac.numerics.on_demand import compiled
from offpac.numerics.random import pick, uniform
from offpac.sources.mdp import MDP


@compiled
def _record(struct: LaneStruct, policy: Array, limit: int, log: Log) -> None:
    run, n_actions = struct[0], policy.shape[1]
    for t in range(len(log.state)):
        state = draw_state(run, t + 1)
        action = pick(fixed_row(policy, state, n_actions), uniform(run.action_key, t))
        reward, run.state, terminated = draw_outcome(run, state * n_actions + action, t)
        cut = run.episode_step + 1 == limit and not terminated
        run.episode_step = 0 if terminated or cut else run.episode_step + 1
        log.state[t], log.action[t], log.next_state[t] = state, action, run.state
        log.reward[t], log.mu[t] = reward, policy[state, action]
        log.terminated[t], log.truncated[t] = terminated, cut


def record(mdp: MDP, policy: Array, steps: int, time_limit: int, seed: int) -> Log:
    """Consecutive episodes, each truncated after `time_limit` steps."""
    log, struct = Log.empty(steps), LaneStruct(FIELDS, groups=1, width=1)
    struct.fill(slice(0, 1), sampling_fields(mdp) | stream_keys([seed]))
    _record(struct, read_only(policy), time_limit, log)
    return log
