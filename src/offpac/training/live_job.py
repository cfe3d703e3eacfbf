"""Learning in a live environment, with returns estimated by rollouts."""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.behaviors import Fixed, FixedAmongAvailable
from offpac.algorithms.trace_roles import features_of, with_features
from offpac.arrays import Array
from offpac.envs.play import LONGEST, Rollouts, roll_out
from offpac.envs.stepper import Arrival, Stepper
from offpac.errors import InputError, warn
from offpac.mdp.features import Features
from offpac.results.plain_result import STEPS_TAKEN
from offpac.training.clocks import endless, longest_episode
from offpac.training.learner import DivergenceError, Learner
from offpac.training.outputs import spoil
from offpac.training.plan import LivePlan, Member

_PATIENCE = 5_000  # the steps for which a rollout waits for its episode's end, at any discount


class LiveJob:
    """One seed. Its policies are rolled out after it has learned, so that evaluation cannot
    disturb its episodes. An environment's state cannot be saved, so it has no checkpoint."""

    def __init__(self, members: Sequence[Member]) -> None:
        plan, (self.seed,) = cast(LivePlan, members[0].plan), members[0].seeds
        self.plan, live = plan, plan.live
        shape = plan.pairs // live.actions.size, live.actions.size
        self._stream, algorithm = plan.stream_seed(self.seed), plan.algorithm
        if isinstance(algorithm, Algorithm) and type(algorithm.behavior) is Fixed:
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
        self._row_of = self._learner._runs.row_of
        self._masks: dict[int, Array] = {}  # by row of theta: the actions ever allowed there
        self._warned = self._needs_mask = False  # whether only a mask tells what is allowed
        self._estimates = np.full((3, 1, len(plan.points)), np.nan)
        self._steps: list[int] = []  # that had been taken at each evaluation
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
        return 3e-4 * plan.likely_steps * len(plan.seeds)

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
        plan, tables = self.plan, list[dict[str, Array]]()
        with plan.live.open() as opened:
            env = Stepper(opened)
            try:
                yield from self._learn(env, tables)
            except DivergenceError:
                self._diverged_at = self._learner.steps
            for index, learned in enumerate(tables):
                self._estimates[:, 0, index] = yield from self._evaluate(env, learned, index)
                yield plan.steps // (2 * len(tables))

    def _seed(self, *stream: int) -> int:
        return int(np.random.default_rng([self._stream, *stream]).integers(2**31))

    def _learn(self, env: Stepper, tables: list[dict[str, Array]]) -> Iterator[int]:
        learner, state = self._learner, self._meet(env.reset(self._seed(5)))
        plan, longest = self.plan, longest_episode(self.plan)
        now = began = told = 0  # the time on the clock, the episode's start, and the progress
        for point in plan.points:
            while now < point:
                action = learner.act(state)
                arrival = env.step(action)
                reward, terminated, truncated = arrival[2:5]
                following = self._meet(arrival)
                learner.observe(state, action, reward, following, terminated, truncated)
                ended = terminated or truncated or learner.wants_restart
                state = self._meet(env.reset()) if ended else following
                now += bool(ended) or not plan.by_episodes
                began = learner.steps if ended else began
                if plan.by_episodes and learner.steps - began >= longest:
                    raise endless(plan, now, longest)
                if learner.steps % 100 == 0:
                    yield now // 2 - told
                    told = now // 2
            self._steps.append(learner.steps)
            tables.append(self._learned())

    def _evaluate(
        self, env: Stepper, learned: dict[str, Array], index: int
    ) -> Generator[int, None, Rollouts]:
        plan, live, at = self.plan, self.plan.live, self._steps[index]
        is_last = index == len(plan.points) - 1
        estimate = yield from roll_out(
            env,
            env.reset(self._seed(7, at)),
            self._policy(learned, is_last),
            np.random.default_rng([self._stream, 6, at]),
            episodes=plan.episodes // (1 if is_last else len(plan.points)),
            discount=live.discount,
            patience=_PATIENCE if live.box else min(live.time_limit or 0, _PATIENCE),
        )
        if np.isnan(estimate.expected_return):
            warn(
                f"Some policies play episodes of {live.name} that outlast {LONGEST:,} steps, so "
                "their returns are NaN. Give the environment a time limit, or lower the discount."
            )
        return estimate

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
        if getattr(self.plan.algorithm.parts.get("actor"), "groups", None) is not None:
            raise InputError(
                "States in one group must have the same available actions, but the action_mask of "
                f"{self.plan.name} differs within the group of the state at position {state}."
            )
        self._masks[row], self._needs_mask = known | mask, True
        self._warn_of_masks("differs between visits to one observation")

    def _warn_of_masks(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            warn(
                f"The action_mask of {self.plan.name} {cause}. Learning and rollouts obey it, but "
                "the reported policy cannot know it, so give it to `act` as `mask`."
            )

    def _learned(self) -> dict[str, Array]:
        """A copy of what the target policy follows from."""
        runs = self._learner._runs
        learned = {name: table[0] for name, table in runs.sources().items()}
        if not runs.algorithm.parts and runs.diverged_at()[0]:  # asking an agent may show that
            raise DivergenceError
        return learned

    def _policy(self, learned: dict[str, Array], is_last: bool) -> Callable[[Arrival], Array]:
        """From an arrival to the running totals of its actions' probabilities."""
        (theta, q), target_policy = learned.values(), self._learner._runs.policy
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
            own, _ = self._learner._runs.sources().values()
            tables["policy"] = self._learner._runs.policy(own[0], q, available)
            tables["values"] = (tables["policy"] * tables["q"]).sum(1)
        return tables

    def output(self) -> list[dict[str, Array]]:
        output = {name: np.array(table[None]) for name, table in self._tables().items()}
        spoil(output.values(), np.array([self._diverged_at > 0]))
        output |= {
            "seeds": np.array([self.seed]),
            "diverged_at": np.array([self._diverged_at]),
            "needs_mask": np.array([self._needs_mask]),
            "series.expected_return": self._estimates[0],
            "series.gap": np.full_like(self._estimates[0], np.nan),
            "series.return_stderr": self._estimates[1],
            "series.episode_return": self._estimates[2],
        }
        if self.plan.by_episodes:
            steps = output[f"series.{STEPS_TAKEN}"] = np.full_like(self._estimates[0], np.nan)
            steps[0, : len(self._steps)] = self._steps
        return [output]
