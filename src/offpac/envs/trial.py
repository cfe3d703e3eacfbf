"""A trial of an environment against its own table: does `step` do what `P` says?

It steps a spare along random walks. An outcome that the table rules out is a disagreement, and so
are frequencies or mean rewards that it makes less likely than about one in a billion. Agreement is
evidence, and not proof.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from gymnasium.envs.toy_text import TaxiEnv
from scipy import special

from offpac.arrays import Array
from offpac.envs.recipe import Env
from offpac.envs.stepper import Arrival, Stepper, own_global_randomness
from offpac.errors import brief
from offpac.mdp.model import Model

_STEPS = 20_000
_STARTS = 500
_LENGTHS = 10, 100, 1000  # of the walks, in turn
_UNLIKELY = 1e-10
_END = -1  # stands for the next state of every outcome that ends the episode


class DisagreementError(Exception):
    """What the environment did that its table does not allow."""


class Trial:
    """Steps `env`, which must be a spare, and raises `DisagreementError` if it is not `mdp`.

    Attributes
    ----------
    masks
        The `action_mask` of each state that was met, where the environment gives one.
    """

    def __init__(self, env: Env, mdp: Model, check_start: bool) -> None:
        self.masks: dict[int, Array] = {}
        self._env, self._mdp, self._stepper = env, mdp, Stepper(env)
        self._starts = Counter[int]()
        self._seen: dict[tuple[int, int], list[tuple[int, float]]] = defaultdict(list)
        env.render_mode = None
        with own_global_randomness():
            self._walk()
        if check_start:
            self._check_counts("reset", self._starts, dict(enumerate(mdp.start.tolist())))
        for pair, seen in self._seen.items():
            self._check_counts(self._name(pair), Counter(s for s, _ in seen), self._chances(pair))
        self._check_rewards()

    def _walk(self) -> None:
        draws, steps = random.Random(0), 0
        self._reset(0)
        for episode in range(_STEPS):
            state = self._reset()
            for _ in range(_LENGTHS[episode % len(_LENGTHS)]):
                actions = self._actions(state)
                if not actions:
                    break
                arrival, steps = self._step(state, draws.choice(actions)), steps + 1
                if arrival.terminated or arrival.truncated:
                    break
                state = arrival.state
            if steps >= _STEPS:
                break
        while self._starts.total() < _STARTS:
            self._reset()

    def _actions(self, state: int) -> list[int]:
        allowed = self._mdp.mask[state]
        allowed = allowed & self.masks[state] if state in self.masks else allowed
        return list(allowed.nonzero()[0].tolist())

    def _reset(self, seed: int | None = None) -> int:
        arrival = self._stepper.reset(seed)
        self._note_mask(arrival)
        self._starts[arrival.state] += 1
        return arrival.state

    def _step(self, state: int, action: int) -> Arrival:
        arrival = self._stepper.step(action)
        self._note_mask(arrival)
        ended = arrival.terminated or self._mdp.terminal[arrival.state]
        self._seen[state, action].append((_END if ended else arrival.state, arrival.reward))
        return arrival

    def _note_mask(self, arrival: Arrival) -> None:
        state, mask = arrival.state, arrival.mask
        if mask is None:
            return
        if isinstance(self._env, TaxiEnv) and (mask == TaxiEnv.action_mask(self._env, state)).all():
            return  # Taxi's own mask is a hint: it marks legal actions that change nothing
        if (self.masks.setdefault(state, mask) != mask).any():
            raise DisagreementError(
                f"its action_mask in {self._label(state)} is not always the same"
            )

    def _outcomes(self, pair: tuple[int, int]) -> slice:
        index = pair[0] * self._mdp.n_actions + pair[1]
        return slice(*self._mdp.offsets[index : index + 2])

    def _chances(self, pair: tuple[int, int]) -> dict[int, float]:
        """The table's probability of each next state."""
        rows, chances = self._outcomes(pair), defaultdict[int, float](float)
        following = self._next_states(rows).tolist()
        for state, chance in zip(following, self._mdp.probability[rows], strict=True):
            chances[state] += chance
        return chances

    def _check_counts(self, what: str, counts: Counter[int], chances: Mapping[int, float]) -> None:
        total = counts.total()
        for state in [*counts, *chances]:
            count, chance = counts[state], min(chances.get(state, 0.0), 1.0)
            tails = special.bdtr(count, total, chance), special.bdtrc(count - 1, total, chance)
            if min(tails) < _UNLIKELY:
                raise DisagreementError(
                    f"{what} led to {self._label(state)} in {count:,} of {total:,} tries, where "
                    f"the table gives that a probability of {chance:.3g}"
                )

    def _check_rewards(self) -> None:
        """The table may list the means of rewards that vary. Those get a bound like Bernstein's."""
        unlisted = {pair: self._unlisted(pair) for pair in self._seen}
        unlisted = {pair: rewards for pair, rewards in unlisted.items() if len(rewards)}
        spread = max((np.ptp(rewards) for rewards in unlisted.values()), default=0.0)
        for pair, rewards in unlisted.items():
            paid, rows = np.array([reward for _, reward in self._seen[pair]]), self._outcomes(pair)
            expected = float(self._mdp.probability[rows] @ self._mdp.reward[rows])
            if spread == 0:
                raise DisagreementError(
                    f"{self._name(pair)} paid {rewards[0]:.6g}, which the table does not list "
                    "for that outcome"
                )
            allowed = 7 * paid.std() / np.sqrt(len(paid)) + 20 * spread / len(paid)
            if not abs(paid.mean() - expected) <= allowed:
                raise DisagreementError(
                    f"{self._name(pair)} paid {paid.mean():.6g} on average, where the table says "
                    f"{expected:.6g}"
                )

    def _unlisted(self, pair: tuple[int, int]) -> Array:
        """The rewards that were paid with an outcome for which the table has others."""
        mdp, rows = self._mdp, self._outcomes(pair)
        states, paid = np.array(self._seen[pair]).reshape(-1, 2).T
        same_outcome = states[:, None] == self._next_states(rows)
        listed = same_outcome & np.isclose(paid[:, None], mdp.reward[rows], 1e-6, 0)
        return np.asarray(paid[~listed.any(1)])

    def _next_states(self, rows: slice) -> Array:
        return np.where(self._mdp.terminated[rows], _END, self._mdp.next_state[rows])

    def _name(self, pair: tuple[int, int]) -> str:
        return f"a step from {self._label(pair[0])} with action {self._mdp.actions[pair[1]]}"

    def _label(self, state: int) -> str:
        return "the episode's end" if state == _END else f"state {brief(self._mdp.states[state])}"
