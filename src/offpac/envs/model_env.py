"""A model as a Gymnasium environment, for learners outside offpac."""

import operator
from typing import Any, Literal, TypeAlias, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvCreator, EnvSpec
from numpy.typing import ArrayLike

from offpac.arrays import Array, read_only, uniform_policy
from offpac.errors import InputError, as_count, brief
from offpac.mdp.durations import in_equal_steps
from offpac.mdp.model import Model
from offpac.mdp.observations import ObservationSource, observations_of
from offpac.mdp.periods import unrolled
from offpac.mdp.policy_batches import stacked, taking_positions

Observation: TypeAlias = Array | np.int64
TimeLimit: TypeAlias = int | Literal["auto"] | None


def usual_time_limit(mdp: Model) -> int | None:
    """Long enough for the discount to leave e^-10, or to pass through every state ten times."""
    if mdp.horizon:
        return None
    return max(1000, round(10 / (1 - mdp.discount)) if mdp.discount < 1 else 10 * mdp.n_states)


class ModelEnv(gymnasium.Env[Observation, int]):
    """What `MDP.to_env` returns, and describes."""

    def __init__(
        self, mdp: Model, observations: ObservationSource = "index", time_limit: TimeLimit = "auto"
    ) -> None:
        mdp = in_equal_steps(mdp)
        self.mdp, self._model = mdp, unrolled(mdp) if mdp.horizon else mdp
        limit = usual_time_limit(mdp) if time_limit == "auto" else time_limit
        self.time_limit = None if limit is None else as_count("time_limit", limit)
        self.observations = rows = observations_of(mdp, observations)
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)  # type: ignore[assignment]
        self.observation_space = _space_of(rows)
        mask = self._model.mask
        # A state with no action allows any, since a masked maximum or softmax would be NaN.
        self.masks = read_only(mask | ~mask.any(1, keepdims=True))
        self._starts = self._model.start.cumsum()
        self._state: int | None = None
        self._steps, self._ended = 0, True
        source = observations if isinstance(observations, str) else rows
        again = {"mdp": mdp, "observations": source, "time_limit": self.time_limit}
        make = cast(EnvCreator, type(self))
        self.spec = EnvSpec("offpac/MDP-v0", make, max_episode_steps=self.time_limit, kwargs=again)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode in a state drawn from the model's start."""
        super().reset(seed=seed)
        if options:
            raise InputError(
                f"reset takes no options, but got {brief(options)}. For another start, use "
                "load_mdp(mdp, start=...).to_env()."
            )
        self._steps, self._ended = 0, False
        return self._arrive(self._draw(self._starts))

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Draw one of the model's outcomes."""
        model, state = self._model, self._state
        if state is None or self._ended:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset first.")
        taken = self._position(action)
        if not self.masks[state, taken]:
            taken = self._draw(self.masks[state].cumsum())
        pair = state * model.n_actions + taken
        first, last = model.offsets.item(pair), model.offsets.item(pair + 1)
        reward, ended = 0.0, True  # for an episode that starts in a state with no action
        if last > first:
            outcome = first + self._draw(model.probability[first:last].cumsum())
            reward, ended = model.reward.item(outcome), model.terminated.item(outcome)
            state = model.next_state.item(outcome)
            if model.reward_sd is not None:
                reward += model.reward_sd.item(outcome) * self.np_random.standard_normal()
        self._steps, self._ended = self._steps + 1, ended
        is_late = self.time_limit is not None and self._steps >= self.time_limit
        observation, info = self._arrive(state)
        return observation, reward, ended, is_late and not ended, info | {"action": taken}

    def action_masks(self) -> Array:
        """(A,): whether each action is available now."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("There is no state yet. Call reset first.")
        return np.array(self.masks[self._state])

    def as_played(self, policies: ArrayLike) -> Array:
        """The policies that this environment follows for a learner that ignores masks.

        `policies` are probabilities as floats (..., S, A), or actions as integers (..., S). In each
        state, the chance of the unavailable actions is shared evenly among the others.
        """
        given, shape = stacked("policies", policies, self._model), self.masks.shape
        are_actions = given.dtype.kind in "iu"
        if (given.shape[-1:] != shape[:1]) if are_actions else (given.shape[-2:] != shape):
            raise InputError(
                f"policies must be floats whose shape ends in {shape}, or integers whose shape "
                f"ends in {shape[0]}, but are {given.dtype} of shape {given.shape}."
            )
        tables = taking_positions("policies", given, self._model) if are_actions else 1.0 * given
        moved = np.where(self.masks, 0.0, tables).sum(-1, keepdims=True)
        return np.where(self.masks, tables + moved * uniform_policy(self.masks), 0.0)

    def _position(self, action: int) -> int:
        try:
            position = operator.index(action)
        except TypeError:
            position = -1
        if not 0 <= position < self.mdp.n_actions:
            raise InputError(
                f"An action is a position in mdp.actions, from 0 to {self.mdp.n_actions - 1}, but "
                f"got {brief(action)}."
            )
        return position

    def _draw(self, totals: Array) -> int:
        """A position, given the running totals of the chances."""
        return int(totals.searchsorted(self.np_random.random() * totals.item(-1), "right"))

    def _arrive(self, state: int) -> tuple[Observation, dict[str, Any]]:
        self._state = state
        info = {"state": state, "action_mask": self.masks[state].astype(np.int8)}
        return self.observations[state].copy(), info

    def __str__(self) -> str:
        return f"<environment of {self.mdp!r}>"


def _space_of(observations: Array) -> gymnasium.Space[Any]:
    if observations.ndim == 1:
        return gymnasium.spaces.Discrete(len(observations))
    low, high = min(observations.min(), 0), max(observations.max(), 1)  # so that they differ
    return gymnasium.spaces.Box(low, high, observations.shape[1:], np.float32)
