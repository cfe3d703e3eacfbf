"""`Learner`: the compiled update, one transition at a time."""

import math
import operator
import os
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms import presets
from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.overrides import describe, part_name
from offpac.algorithms.setting import Setting
from offpac.arrays import Array, as_flags
from offpac.engine.kinds import start_runs
from offpac.errors import InputError, as_count, as_flag, as_number, brief
from offpac.formats.text import require_file
from offpac.mdp.builder import check_size
from offpac.mdp.labelled_arrays import by_label
from offpac.numerics.random import as_seed
from offpac.store.migrations.planner_parts import learner_as_agent
from offpac.store.saved_learner import LearnerHeader, read_learner, write_learner
from offpac.training.saved_algorithm import algorithm_for, feature_arrays, require_same


class DivergenceError(InputError, FloatingPointError):
    """A run's tables reached NaN or infinity."""


class Learner:
    """An algorithm at work in a loop of your own. States and actions are indices from 0.

    With the same seed and transitions, it makes the same updates as `train`.

    Parameters
    ----------
    algorithm : Algorithm, Agent or str
        What `offpac.algorithm` returns, or a preset's name. It must not need a model.
    n_states, n_actions : int
        The size of the tables.
    discount : float
        Between 0 and 1. It must be given, unless `average` is.
    reward_bound : float, optional
        The largest absolute reward. Without it, q is not clipped.
    mask : array of bool of shape (S, A), optional
        Which actions are available in each state. By default all are.
    theta, q : array of shape (S, A) or float, optional
        The actor's initial logits and the critic's initial estimates.
    seed : int
        For the actions that it draws.
    average : bool
        Whether to seek the best reward for each step in the long run, with no discount.
    debug : bool
        Whether to run the parts as plain Python, which is slower but needs no compiling.

    Examples
    --------
    A bandit, in which only the second arm pays:

    >>> import offpac
    >>> learner = offpac.Learner("kl", n_states=1, n_actions=2, discount=0.9)
    >>> for _ in range(500):
    ...     action = learner.act(0)
    ...     learner.observe(0, action, reward=action, next_state=None, terminated=True)
    >>> int(learner.policy[0].argmax())
    1
    """

    def __init__(
        self,
        algorithm: presets.AnyAlgorithm | str,
        n_states: int,
        n_actions: int,
        discount: float | None = None,
        reward_bound: float | None = None,
        mask: ArrayLike | None = None,
        theta: ArrayLike | None = None,
        q: ArrayLike | None = None,
        seed: int = 0,
        *,
        average: bool = False,
        debug: bool = False,
    ) -> None:
        shape = as_count("n_states", n_states), as_count("n_actions", n_actions)
        check_size(*shape)
        if as_flag("average", average):
            if discount not in (None, 1):
                raise InputError("Average reward has no discount. Give one or the other.")
            discount = 1.0
        if discount is None:
            raise InputError("A Learner needs the discount, such as discount=0.99.")
        indices = {"state": range(shape[0]), "action": range(shape[1])}
        theta, q = by_label("theta", theta, **indices), by_label("q", q, **indices)
        available = np.ones(shape, bool)
        if mask is not None:
            available = as_flags("mask", by_label("mask", mask, **indices))
        if available.shape != shape or not available.any():
            raise InputError(f"mask must have shape {shape} and allow some action: {brief(mask)}.")
        bound = None if reward_bound is None else as_number("reward_bound", reward_bound, 0)
        discount = as_number("discount", discount, 0, 1)
        setting = Setting(available, discount, bound, average=bool(average))
        seeds = [as_seed(seed)]
        self._runs = start_runs(
            presets.without_networks(algorithm), setting, seeds, theta, q, debug
        )
        self._mask, self._acts = self._runs.mask, available.any(1).tobytes()
        self._draws, self._restart = 0, False
        self._following: int | None = None  # where the episode under way has got to
        self._runs.diverged_at()  # which binds the parts now, so that their faults show here

    @property
    def theta(self) -> Array:
        """(S, A): a copy of the actor's logits."""
        return np.array(self._runs.theta[0])

    @property
    def q(self) -> Array:
        """(S, A): a copy of the critic's estimates."""
        return np.array(self._runs.q[0])

    @property
    def critic_weights(self) -> Array:
        """A copy of the critic's weights: (d, A), or (d,) for state values or features of pairs.

        A table is its own weights.
        """
        weights = self._runs.weights()
        return np.array(weights["critic"][0]) if "critic" in weights else self.q

    @property
    def actor_weights(self) -> Array:
        """A copy of the actor's weights: (d, A), or (d,) for features of pairs.

        A table is its own weights.
        """
        weights = self._runs.weights()
        return np.array(weights["actor"][0]) if "actor" in weights else self.theta

    @property
    def policy(self) -> Array:
        """(S, A): the target policy."""
        own, q = self._runs.sources().values()
        return self._runs.policy(own[0], q[0], self._runs.mask)

    @property
    def memory(self) -> dict[str, Array]:
        """Copies of an `Agent`'s arrays, by name. Other algorithms have none."""
        tables = self._runs.tables if isinstance(self._runs.algorithm, Agent) else {}
        return {name: np.array(table[0]) for name, table in tables.items()}

    @property
    def steps(self) -> int:
        """The number of transitions observed."""
        return self._runs.t

    @property
    def wants_restart(self) -> bool:
        """Whether the behavior asks you to reset the environment before the next `act`."""
        return self._restart

    def act(self, state: int) -> int:
        """Draw an action from the behavior policy.

        Parameters
        ----------
        state : int
            The current state.

        Returns
        -------
        int
            An action that is available there.

        Examples
        --------
        >>> import offpac
        >>> offpac.Learner("kl", 1, 2, discount=0.9, mask=[[False, True]]).act(0)
        1
        """
        state = self._acting_state(state)
        self._draws += 1
        sound, action = self._runs.act(state, self._draws, self._following not in (None, state))
        if not sound:
            self._report_fault()
        return int(action)

    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int | None,
        terminated: bool,
        truncated: bool = False,
        behavior_probability: float | None = None,
    ) -> None:
        """Learn from one transition.

        If `state` is not the last `next_state`, the episode before it counts as truncated.

        Parameters
        ----------
        state, action : int
            Where the transition began, and what was done.
        reward : float
            What it paid.
        next_state : int or None
            Where it led. It is ignored after `terminated`.
        terminated : bool
            Whether the episode ended, so that nothing more can be earned.
        truncated : bool
            Whether the episode was cut short. The critic still bootstraps from `next_state`.
        behavior_probability : float, optional
            The action's probability under the policy that chose it, if `act` did not.

        Raises
        ------
        InputError
            If an argument is out of range, or the tables reach NaN or infinity.

        Examples
        --------
        >>> import offpac
        >>> learner = offpac.Learner("kl", 2, 2, discount=0.9)
        >>> learner.observe(0, 1, reward=1.0, next_state=1, terminated=False)
        >>> learner.steps
        1
        """
        state, action = self._acting_state(state), _index("action", action, self._mask.shape[1])
        if not self._mask[state, action]:
            raise InputError(f"Action {action} is not available in state {state}.")
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = as_flag("terminated", terminated)
            truncated = as_flag("truncated", truncated)
        following = state if terminated else _index("next_state", next_state, len(self._acts))
        mu = math.nan
        if behavior_probability is not None:
            mu = as_number("behavior_probability", behavior_probability, 0, 1)
            if mu == 0:
                raise InputError("behavior_probability must be above 0 for an action taken.")
        if type(reward) not in (float, int) or not -1e300 < reward < 1e300:
            reward = as_number(
                "reward", reward.item() if isinstance(reward, np.ndarray) else reward
            )
        ended = terminated or not self._acts[following]
        sound, self._restart = self._runs.observe(
            state, action, mu, float(reward), following, ended, truncated
        )
        self._following = None if ended or truncated or self._restart else following
        if not sound:
            self._report_fault()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to an `.npz` file, from which `load` carries on bit for bit.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced.

        Examples
        --------
        >>> import offpac
        >>> offpac.Learner("kl", 2, 2, discount=0.9).save("learner.npz")
        """
        runs, setting = self._runs, self._runs.recipe.setting
        header = LearnerHeader(
            discount=setting.discount,
            reward_bound=setting.reward_bound,
            average=setting.average,
            seed=runs.seeds[0],
            draws=self._draws,
            algorithm=runs.algorithm.name,
            settings=describe(runs.algorithm),
        )
        if isinstance(runs.algorithm, Agent):
            header["agent"] = part_name(type(runs.algorithm))
        arrays = runs.state() | {"mask": self._mask} | feature_arrays(runs.algorithm)
        write_learner(Path(path), header, arrays)

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        algorithm: Algorithm | Agent | None = None,
        *,
        debug: bool = False,
    ) -> "Learner":
        """Open a saved learner.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.
        algorithm : Algorithm or Agent, optional
            Needed only if it has code of your own, since the file holds no code.
        debug : bool
            Whether to run the parts as plain Python.

        Returns
        -------
        Learner
            It acts and learns just as the saved one would have.

        Examples
        --------
        >>> import offpac
        >>> learner = offpac.Learner("kl", 2, 2, discount=0.9)
        >>> learner.observe(0, 1, reward=1.0, next_state=1, terminated=False)
        >>> learner.save("learner.npz")
        >>> offpac.Learner.load("learner.npz").steps
        1
        """
        require_file(Path(path))
        header, arrays = read_learner(Path(path))
        try:
            header, arrays = learner_as_agent(header, arrays)
            mask, seed = arrays["mask"], header["seed"]
            scale = header["discount"], header["reward_bound"]
            recipe = algorithm_for(header, arrays, algorithm)
            size, average = (len(mask), mask.shape[1]), header.get("average", False)
            learner = Learner(recipe, *size, *scale, mask, seed=seed, average=average, debug=debug)
            require_same(header, learner._runs.algorithm)
            learner._runs.restore(arrays)
            learner._restart = bool(arrays["now.restart"][0])
            if arrays["now.episode_step"][0] > 0:
                learner._following = int(arrays["now.state"][0])
            learner._draws = as_count("draws", header["draws"], 0)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole saved Learner ({error!r}).") from None
        return learner

    def _acting_state(self, state: int) -> int:
        index = _index("state", state, len(self._acts))
        if not self._acts[index]:
            raise InputError(f"State {index} has no available action.")
        return index

    def _report_fault(self) -> NoReturn:
        runs, cause = self._runs, "Try smaller step sizes."
        step = runs.diverged_at()[0]  # which raises if the fault is a behavior's
        if runs.field("last_mu")[0] == 0 and runs.algorithm.reads("mu", "rho"):
            cause = "The behavior gave this action probability 0: pass behavior_probability."
        raise DivergenceError(
            f"The run with seed {runs.seeds[0]} diverged to NaN or infinity at step {step:,}. "
            + cause
        )


def _index(name: str, value: int | None, size: int) -> int:
    try:
        index = operator.index(value)  # type: ignore[arg-type]
        if 0 <= index < size:
            return index
    except TypeError:
        pass
    raise InputError(f"{name} must be an integer from 0 to {size - 1}, but got {brief(value)}.")
