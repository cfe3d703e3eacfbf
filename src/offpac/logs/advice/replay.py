"""Passing over a log until the policy settles."""

import numpy as np

from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.behaviors import OnPolicy
from offpac.algorithms.overrides import describe
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import Traced
from offpac.algorithms.usage import usage_of
from offpac.arrays import Array, uniform_policy
from offpac.engine.kinds import AnyRuns, start_runs
from offpac.engine.layout import Log
from offpac.errors import InputError
from offpac.exact.evaluation import policy_values
from offpac.exact.returns import optimum_of
from offpac.logs.advice.improvement import Learned
from offpac.logs.reading.transitions import Transitions
from offpac.sources.mdp import MDP
from offpac.training.learner import DivergenceError

_SLICE = 500_000  # steps between chances for Ctrl-C
_FIRST_CHECK = 100_000
_LEAST_PATIENCE = 20_000_000  # steps before a policy that has stopped short counts as settled
_MOST_STEPS, _MOST_PASSES = 100_000_000, 8  # it gives up only past both
_TOLERANCE = 1e-4


def require_fit_for_logs(algorithm: Algorithm | Agent, log: Transitions) -> None:
    """Refuse an algorithm that needs what a shuffled log cannot give."""
    for role, part in algorithm.parts.items():
        if usage_of(part).shown:
            raise InputError(
                f"The {role} {type(part).__name__} prints or opens a debugger, so it is given all "
                "of `step`, which a log does not have. Remove that call."
            )
    if _needs_episodes(algorithm):
        raise InputError(
            f"{algorithm.name!r} learns from whole episodes of its own, and a log gives it "
            "shuffled steps of another policy. Use an off-policy algorithm, such as 'auto'."
        )
    if algorithm.reads("behavior"):
        raise InputError(f"{algorithm.name!r} reads the behavior's whole row, which a log lacks.")
    if algorithm.reads("mu", "rho") and not log.has_propensities:
        raise InputError(
            f"{algorithm.name!r} has an importance ratio, so every row of {log.name} needs a "
            "behavior_probability. Add them, or use an algorithm with no ratio, such as 'auto'."
        )


def _needs_episodes(algorithm: Algorithm | Agent) -> bool:
    if isinstance(algorithm, Agent):
        return not usage_of(algorithm, ("learn",)).step.isdisjoint({"episode_step", "truncated"})
    learners = algorithm.actor, algorithm.critic, algorithm.regularizer
    return (
        algorithm.reads("next_action", "episode_step", "last_pi", "last_rho", "follow_on")
        or any(hasattr(part, "begin_episode") for part in learners)
        or (isinstance(algorithm.critic, Traced) and algorithm.critic.trace_decay != 0)
        or isinstance(algorithm.behavior, OnPolicy)
    )


def replay_until_settled(
    log: Transitions, mdp: MDP, algorithm: Algorithm | Agent, seed: int
) -> Learned:
    """`mdp` is the log's counted model. It tells when to stop, and takes no part in the updates.

    The policy is checked each time the passes double. It has settled once its values reach the
    optimum, or have stood still over two doublings.
    """
    bound = float(np.abs(log.reward).max())
    setting = Setting(mdp.mask, mdp.discount, bound, _labels=lambda: (mdp.states, mdp.actions))
    runs = start_runs(algorithm, setting, [seed])
    generator, best = np.random.default_rng([seed, 3]), optimum_of(mdp).values
    gain = _distance(best, policy_values(mdp, uniform_policy(mdp.mask))[0])
    scale = max(gain, 1e-9 * np.abs(best[np.isfinite(best)]).max(initial=0), 1e-300)
    most, earlier, still = max(_MOST_STEPS // len(log), _MOST_PASSES), best + np.inf, 0
    goal = -(-_FIRST_CHECK // len(log))
    while True:
        _take_passes(runs, log, mdp, goal - runs.t // len(log), generator)
        policy = runs.policy(*(table[0] for table in runs.sources().values()))
        values = policy_values(mdp, policy)[0]
        shortfall = (
            _distance(best, values) / scale if np.isfinite(values[best > -np.inf]).all() else np.inf
        )
        still = (
            still + 1
            if (np.abs(values - earlier) <= _TOLERANCE * scale)[best > -np.inf].all()
            else 0
        )
        settled = shortfall <= _TOLERANCE or (still >= 2 and runs.t >= _LEAST_PATIENCE)
        if settled or goal >= most:
            return Learned(policy, describe(runs.algorithm), goal, bool(settled), shortfall)
        earlier, goal = values, min(2 * goal, most)


def _distance(left: Array, right: Array) -> float:
    finite = np.isfinite(left) & np.isfinite(right)
    return float(np.abs(left[finite] - right[finite]).max(initial=0))


def _take_passes(
    runs: AnyRuns, log: Transitions, mdp: MDP, passes: int, generator: np.random.Generator
) -> None:
    at_once, rows = max(1, _SLICE // len(log)), np.arange(len(log), dtype=np.int32)
    for done in range(0, passes, at_once):
        order = np.tile(rows, (min(at_once, passes - done), 1))
        order = generator.permuted(order, axis=1, out=order).ravel()
        for first in range(0, len(order), _SLICE):
            some = log.take(order[first : first + _SLICE])
            ended, apart = some.terminated | mdp.terminal[some.next_state], np.ones(len(some), bool)
            mu = np.ones(len(some)) if some.mu is None else some.mu
            runs.replay(
                Log(some.state, some.action, some.reward, some.next_state, ended, apart, mu)
            )
        step = runs.diverged_at()[0]
        if step:
            raise DivergenceError(
                f"{runs.algorithm.name!r} diverged to NaN or infinity at step {step:,} of "
                f"replaying {log.name}. Try smaller step sizes."
            )
