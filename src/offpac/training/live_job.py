"""Learning in a live environment, with returns estimated by rollouts."""

import bisect
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from offpac.algorithms.behaviors import Fixed, FixedAmongAvailable
from offpac.algorithms.trace_protocol import features_of, with_features
from offpac.arrays import Array
from offpac.envs.stepper import Arrival, Stepper
from offpac.errors import InputError, warn
from offpac.mdp.features import Features
from offpac.training.learner import DivergenceError, Learner
from offpac.training.plan import LivePlan, Member

_LONGEST = 100_000  # steps of one rollout
_NEGLIGIBLE = 1e-6  # a rollout also ends once its rewards are discounted below this
_PATIENCE = 5_000  # but not before its time limit, or this many steps
_LEAST_EPISODES = 30
_STEPS_PER_EPISODE = 20  # on average; with longer episodes there are fewer


class LiveJob:
    """One seed. Its policies are rolled out after it has learned, so that evaluation cannot
    disturb its episodes. An environment's state cannot be saved, so it has no checkpoint."""

    def __init__(self, members: Sequence[Member]) -> None:
        plan, (self.seed,) = cast(LivePlan, members[0].plan), members[0].seeds
        self.plan, live = plan, plan.live
        shape = plan.pairs // live.actions.size, live.actions.size
        self._stream, algorithm = plan.stream_seed(self.seed), plan.algorithm
        if type(algorithm.behavior) is Fixed:
            behavior = FixedAmongAvailable(policy=algorithm.behavior.policy)
            algorithm = replace(algorithm, behavior=behavior)
        for role, part in algorithm.parts.items():
            features = features_of(part)
            if features and features.tiles:  # each run writes into slots of its own
                own = with_features(part, Features.in_slots(features.tiles, shape[0]))
                algorithm = replace(algorithm, **{role: own})  # type: ignore[arg-type]
        self._learner = Learner(
            algorithm,
            *shape,
            live.discount,
            theta=plan.theta,
            q=plan.q,
            seed=self._stream,
            debug=plan.debug,
        )
        self._env, self._row_of = Stepper(live.open()), self._learner._runs.row_of
        self._masks: dict[int, Array] = {}  # by row of theta: the actions ever allowed there
        self._masks_vary = False
        self._estimates = np.full((3, 1, len(plan.points)), np.nan)
        self._diverged_at, self.finished = 0, False
        self._work = self._learn_and_evaluate()

    @staticmethod
    def family(plan: LivePlan) -> Hashable:
        return plan

    cohort = family

    @staticmethod
    def most_seeds(plan: LivePlan) -> int:
        return 1

    lanes = most_seeds

    @staticmethod
    def gains_from_threads(plan: LivePlan) -> bool:
        return False

    @staticmethod
    def seconds(plan: LivePlan) -> float:
        return 3e-4 * plan.steps * len(plan.seeds)

    def checkpoint(self) -> None:
        return None

    def resume(self, saved: Mapping[str, Array]) -> None:
        raise InputError(f"{self.plan.name} is live, so a run cannot resume part of the way.")

    def run(self, progress: Callable[[int], None], should_stop: Callable[[], bool]) -> None:
        for steps in self._work:
            progress(steps)
            if should_stop():
                return
        self.finished = True

    def _learn_and_evaluate(self) -> Iterator[int]:
        """Yields often, with its share of the plan's steps: half is learning, half evaluating."""
        tables: list[dict[str, Array]] = []
        try:
            yield from self._learn(tables)
        except DivergenceError:
            self._diverged_at = self._learner.steps
        for index, learned in enumerate(tables):
            last = index == len(self.plan.points) - 1
            episodes = self.plan.episodes // (1 if last else len(self.plan.points))
            returns: list[tuple[float, float]] = []
            yield from self._roll_out(learned, int(self.plan.points[index]), episodes, returns)
            discounted, plain = np.array(returns).T.copy()
            error = discounted.std(ddof=1) / math.sqrt(len(returns))
            self._estimates[:, 0, index] = discounted.mean(), error, plain.mean()
            yield self.plan.steps // (2 * len(tables))

    def _reset(self, *stream: int) -> Arrival:
        if not stream:
            return self._env.reset()
        return self._env.reset(int(np.random.default_rng([self._stream, *stream]).integers(2**31)))

    def _learn(self, tables: list[dict[str, Array]]) -> Iterator[int]:
        learner, state = self._learner, self._meet(self._reset(5))
        for point in self.plan.points:
            for t in range(learner.steps + 1, point + 1):
                action = learner.act(state)
                arrival = self._env.step(action)
                reward, terminated, truncated = arrival[2:5]
                following = self._meet(arrival)
                learner.observe(state, action, reward, following, terminated, truncated)
                ended = terminated or truncated or learner.wants_restart
                state = self._meet(self._reset()) if ended else following
                if t % 100 == 0:
                    yield 50
            tables.append(self._learned())

    def _meet(self, arrival: Arrival) -> int:
        """The state, once the learner knows which actions it has this time."""
        state, mask, runs = arrival.state, arrival.mask, self._learner._runs
        if mask is not None:
            self._note_mask(state, mask)
            if (runs.mask[state] != mask).any():
                runs.set_mask(state, mask)
        return state

    def _note_mask(self, state: int, mask: Array) -> None:
        row = self._row_of[state]
        known = self._masks.setdefault(row, mask)
        if (known == mask).all():
            return
        if self.plan.algorithm.actor.groups is not None:
            raise InputError(
                "States in one group must have the same available actions, but the action_mask of "
                f"{self.plan.name} differs within the group of the state at position {state}."
            )
        self._masks[row] = known | mask
        if not self._masks_vary:
            self._masks_vary = True
            warn(
                f"The action_mask of {self.plan.name} differs between visits to one observation. "
                "Each step obeys it, but the reported policy covers every action that was ever "
                "allowed there, so apply the mask when you use it."
            )

    def _learned(self) -> dict[str, Array]:
        """A copy of what the target policy follows from."""
        return {"theta": self._learner.theta, "q": self._learner.q}

    def _policy(self, learned: dict[str, Array], is_last: bool) -> Callable[[Arrival], Array]:
        """From an arrival to the running totals of its actions' probabilities."""
        (theta, q), target_policy = learned.values(), self.plan.algorithm.actor.target_policy
        unmasked = target_policy(theta, q, np.ones(q.shape, bool)).cumsum(1)
        masked: dict[tuple[int, bytes], Array] = {}

        def totals(arrival: Arrival) -> Array:
            state, mask = arrival.state, arrival.mask
            if mask is None:
                mask = self._masks.get(self._row_of[state])
            elif is_last:  # so that the result does not depend on the evaluations
                self._note_mask(state, mask)
            if mask is None:
                return np.asarray(unmasked[state])
            key = state, mask.tobytes()
            if key not in masked:
                policy = target_policy(theta[[state]], q[[state]], mask[None])[0]
                masked[key] = policy.cumsum() / policy.cumsum()[-1]
            return masked[key]

        return totals

    def _roll_out(
        self, learned: dict[str, Array], at: int, episodes: int, returns: list[tuple[float, float]]
    ) -> Iterator[int]:
        """Add each episode's return to `returns`, with its undiscounted one if it was finished."""
        totals, live = self._policy(learned, at == self.plan.steps), self.plan.live
        draws, steps = np.random.default_rng([self._stream, 6, at]), 0
        longest = max(live.time_limit or 0, _PATIENCE if live.box else 0)
        arrival, last = self._reset(7, at), live.actions.size - 1
        while len(returns) < _LEAST_EPISODES or (
            len(returns) < episodes and steps < _STEPS_PER_EPISODE * episodes
        ):
            total, plain, weight = 0.0, 0.0, 1.0
            for length in range(1, _LONGEST + 1):
                action = bisect.bisect(totals(arrival), draws.random(), hi=last)
                arrival, steps = self._env.step(action), steps + 1
                total, plain = total + weight * arrival.reward, plain + arrival.reward
                weight *= live.discount
                if steps % 100 == 0:
                    yield 0
                if arrival.terminated or arrival.truncated:
                    break
                if weight < _NEGLIGIBLE and length >= min(longest, _PATIENCE):
                    plain = math.nan
                    break
            else:
                warn(f"Rollouts of {live.name} were cut at {_LONGEST:,} steps.")
                plain = math.nan
            returns.append((total, plain))
            arrival = self._reset()

    def _tables(self) -> dict[str, Array]:
        """The final tables, for the actions that were ever available."""
        theta, q = self._learner.theta, self._learner.q
        by_row = np.ones(q.shape, bool)
        for row, mask in self._masks.items():
            by_row[row] = mask
        available = by_row[self._row_of]
        tables = {name: table[0] for name, table in self._learner._runs.learned().items()}
        tables |= {"theta": np.where(available, theta, 0.0), "q": np.where(available, q, 0.0)}
        with np.errstate(invalid="ignore"):
            tables["policy"] = self.plan.algorithm.actor.target_policy(theta, q, available)
            tables["values"] = (tables["policy"] * tables["q"]).sum(1)
        return tables

    def output(self) -> list[dict[str, Array]]:
        spoilt = np.nan if self._diverged_at else 0
        output = {name: table[None] + spoilt for name, table in self._tables().items()} | {
            "seeds": np.array([self.seed]),
            "diverged_at": np.array([self._diverged_at]),
            "series.expected_return": self._estimates[0],
            "series.gap": np.full_like(self._estimates[0], np.nan),
            "series.return_stderr": self._estimates[1],
            "series.episode_return": self._estimates[2],
        }
        return [output]
