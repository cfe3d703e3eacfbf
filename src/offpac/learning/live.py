"""Learning in a live environment, with returns estimated by rollouts."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offpac.errors import warn
from offpac.learning.learner import DivergenceError, Learner
from offpac.learning.plan import LivePlan
from offpac.numerics.arrays import Array
from offpac.numerics.random import pick_cumulative

_LONGEST = 100_000  # steps of one rollout
_NEGLIGIBLE = 1e-6  # a rollout also ends once its rewards are discounted below this
_LEAST_EPISODES = 30
_STEPS_PER_EPISODE = 20  # on average; with longer episodes there are fewer


class LiveJob:
    """One seed. Its policies are rolled out after it has learned, so that evaluation cannot
    disturb its episodes. An environment's state cannot be saved, so it has no checkpoint."""

    def __init__(self, plan: LivePlan, seeds: Sequence[int]) -> None:
        self.plan, (self.seed,), live = plan, seeds, plan.live
        shape = live.states.size, live.actions.size
        tables: Any = {"theta": plan.theta, "q": plan.q}
        self._learner = Learner(
            plan.algorithm, *shape, live.discount, seed=self.seed, debug=plan.debug, **tables
        )
        self._env, self._actions = live.open(), live.actions.elements()
        self._estimates = np.full((2, 1, len(plan.points)), np.nan)
        self._diverged_at, self.finished = 0, False
        self._work = self._learn_and_evaluate()

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        for steps in self._work:
            progress(steps)
            if should_stop():
                return
        self.finished = True

    def _learn_and_evaluate(self) -> Iterator[int]:
        """Yields often, with its share of the plan's steps: half is learning, half evaluating."""
        policies: list[Array] = []
        try:
            yield from self._learn(policies)
        except DivergenceError:
            self._diverged_at = self._learner.steps
        for index, policy in enumerate(policies):
            last = index == len(self.plan.points) - 1
            episodes = self.plan.episodes // (1 if last else len(self.plan.points))
            returns: list[float] = []
            yield from self._roll_out(policy, int(self.plan.points[index]), episodes, returns)
            self._estimates[:, 0, index] = np.mean(returns), np.std(returns, ddof=1)
            self._estimates[1, 0, index] /= math.sqrt(len(returns))
            yield self.plan.steps // (2 * len(policies))

    def _reset(self, *stream: int) -> int:
        seed = int(np.random.default_rng([self.seed, *stream]).integers(2**31)) if stream else None
        return self.plan.live.states.index(self._env.reset(seed=seed)[0])

    def _step(self, action: int) -> tuple[float, Any, bool, bool]:
        observation, reward, terminated, truncated, _ = self._env.step(self._actions[action])
        following = None if terminated else self.plan.live.states.index(observation)
        return float(reward), following, bool(terminated), bool(truncated)

    def _learn(self, policies: list[Array]) -> Iterator[int]:
        learner, state = self._learner, self._reset(5)
        for point in self.plan.points:
            for t in range(learner.steps + 1, point + 1):
                action = learner.act(state)
                reward, following, terminated, truncated = self._step(action)
                learner.observe(state, action, reward, following, terminated, truncated)
                ended = terminated or truncated or learner.wants_restart
                state = self._reset() if ended else following
                if t % 100 == 0:
                    yield 50
            policies.append(learner.policy)

    def _roll_out(
        self, policy: Array, at: int, episodes: int, returns: list[float]
    ) -> Iterator[int]:
        totals, draws = policy.cumsum(1), np.random.default_rng([self.seed, 6, at])
        state, steps, discount = self._reset(7, at), 0, self.plan.live.discount
        while len(returns) < _LEAST_EPISODES or (
            len(returns) < episodes and steps < _STEPS_PER_EPISODE * episodes
        ):
            total, weight = 0.0, 1.0
            for _ in range(_LONGEST):
                action = pick_cumulative(totals[state], 0, len(self._actions), draws.random())
                reward, state, terminated, truncated = self._step(action)
                total, weight, steps = total + weight * reward, weight * discount, steps + 1
                if steps % 100 == 0:
                    yield 0
                if terminated or truncated or weight < _NEGLIGIBLE:
                    break
            else:
                warn(f"Rollouts of {self.plan.live.name} were cut at {_LONGEST:,} steps.")
            returns.append(total)
            state = self._reset()

    def output(self) -> dict[str, Array]:
        learner, spoilt = self._learner, np.nan if self._diverged_at else 0.0
        with np.errstate(invalid="ignore"):
            tables = {"policy": learner.policy, "theta": learner.theta, "q": learner.q}
            tables["values"] = (tables["policy"] * tables["q"]).sum(1)
        return {name: table[None] + spoilt for name, table in tables.items()} | {
            "seeds": np.array([self.seed]),
            "diverged_at": np.array([self._diverged_at]),
            "series.expected_return": self._estimates[0],
            "series.gap": np.full_like(self._estimates[0], np.nan),
            "series.return_stderr": self._estimates[1],
        }
