"""`MDP`: a model, with its ways in from arrays and logs, and out to arrays, files and Gymnasium."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, sparray

from offpac.arrays import Array
from offpac.errors import InputError, as_flag, unknown
from offpac.mdp.durations import in_equal_steps
from offpac.mdp.from_arrays.cube import read_arrays
from offpac.mdp.from_arrays.pairs import spread_pairs
from offpac.mdp.from_function.assembly import read_function
from offpac.mdp.from_function.search import Actions, OutcomeFunction
from offpac.mdp.model import FinalValues, Model, Start
from offpac.sources.criteria import under_criterion

if TYPE_CHECKING:
    import pandas as pd
    from minari import MinariDataset

    from offpac.envs.model_env import ModelEnv, TimeLimit
    from offpac.mdp.observations import ObservationSource

LogSource: TypeAlias = (
    "str | os.PathLike[str] | pd.DataFrame | Mapping[str, object] | MinariDataset"
)
Entries: TypeAlias = "ArrayLike | sparray | Sequence[object] | Mapping[Any, object]"

_LAYOUTS = "state,action,next", "action,state,next"
_MOST_DENSE = 100_000_000  # entries of P, at 8 bytes each


class MDP(Model):
    """A finite Markov decision process: for each state and action, a list of outcomes.

    Make one with `load_mdp`, `MDP.from_function`, `MDP.from_arrays` or `MDP.from_log`. It never
    changes. Two are equal if they differ only in `name`, `fields` and `from_costs`.

    Attributes
    ----------
    name : str
        What results and messages call it.
    states, actions : tuple
        The labels, in the order of every array's axes. `states.index` gives the row of a label, or
        of a value that it stands for, such as the tuple (3, "winter").
    discount : float
        gamma.
    horizon : int or None
        The number of periods, if that is finite.
    final_values : ndarray of shape (S,) or None
        What each state is worth after the last period, as a reward.
    average : bool
        Whether policies are judged by their long-run reward for each step. The discount is then 1.
    start : ndarray of shape (S,)
        The distribution of an episode's first state.
    offsets : ndarray of shape (S * A + 1,)
        The outcomes of state s and action a are the entries `offsets[i]:offsets[i + 1]`, where
        i = s * A + a. A pair with no outcomes is an unavailable action.
    probability, next_state, reward, terminated : ndarray
        One entry for each outcome.
    reward_sd : ndarray or None
        The standard deviation of Gaussian noise on each outcome's reward.
    duration : ndarray or None
        The time that each outcome takes, unless all take 1. The discount and the average are then
        for each unit of time.
    period : ndarray of shape (outcomes, 2) or None
        If outcomes change with time, the first and last period of each, counted from 1. Those with
        (0, 0) hold whenever their pair has no others. `mask` then means "in some period", and
        `expected_reward` and `to_arrays` are refused.
    fields : tuple of str or None
        The names of a state's parts, if it has several.
    unexplored : ndarray of shape (S,) or None
        The states that `from_function` first reached at the horizon, and so did not follow.
    groups : ndarray or None
        States that the actor cannot tell apart have the same number.
    grid : tuple of str or None
        A map whose cells other than "#" are the states.
    moves : str
        Each action's direction on the map, one of "LRUD".
    from_costs : bool
        Whether the source gave costs, of which `reward` is the negative.
    prediction : named tuple or None
        The `features`, target `policy`, `behavior` and initial `weights` that a few built-in
        problems bring. They are defaults for an algorithm, and `save` keeps them.

    Examples
    --------
    >>> import offpac
    >>> offpac.load_mdp("chain:3")
    <MDP 'chain:3': 3 states, 2 actions, discount 0.99>
    """

    @staticmethod
    def _of(model: Model) -> "MDP":
        """The same model, with all that it has worked out so far."""
        if isinstance(model, MDP):
            return model
        mdp = object.__new__(MDP)
        vars(mdp).update(vars(model))
        return mdp

    @staticmethod
    def from_function(
        outcomes: OutcomeFunction,
        start: Hashable | Mapping[Any, float] = 0,
        *,
        actions: Actions,
        discount: float | None = None,
        horizon: int | None = None,
        final_values: "FinalValues" = None,
        average: bool = False,
        max_states: int = 2_000_000,
        max_outcomes: int = 30_000_000,
    ) -> "MDP":
        """Make a model of all the states that a function of outcomes can reach from the start.

        States and actions are any hashable values. Equal ones are the same, and so are floats that
        agree to 12 digits. States are sorted, and `mdp.states.index(state)` is a state's row.

        Parameters
        ----------
        outcomes : function of a state and an action
            It yields or returns (probability, next_state, reward), perhaps with a fourth entry that
            is True if the episode is terminated. An outcome may instead be a dict or a named tuple
            with those names, and then `cost` and `duration` too. An action with no outcomes is
            unavailable, and a state with no available action ends the episode.
        start : state or dict
            The first state, or a dict from states to probabilities.
        actions : list, or function of a state
            All the actions, or those of one state.
        discount : float
            gamma, between 0 and 1. With `horizon` or `average`, none is needed.
        horizon : int, optional
            The number of periods. Only the states within its reach are found, so the model may be
            endless. A value that would depend on others is NaN, and no episode comes to it.
        final_values : function of a state, or mapping, optional
            What a state is worth after the last period, or costs if every outcome gives a cost.
        average : bool
            Whether to judge policies by their long-run reward, with no discount.
        max_states, max_outcomes : int
            The sizes past which the model is refused, since it may have no end.

        Returns
        -------
        MDP
            The model, after its probabilities have been checked.

        Raises
        ------
        InputError
            It names the state and the action. An error in your function is its `__cause__`.

        Examples
        --------
        >>> import offpac
        >>> def machine(wear, action):
        ...     if action == "replace":
        ...         yield 1, 0, -4
        ...     elif wear < 3:
        ...         yield from [(0.5, wear, 3 - wear), (0.5, wear + 1, 3 - wear)]
        >>> mdp = offpac.MDP.from_function(machine, 0, actions=["run", "replace"], discount=0.9)
        >>> mdp.states, offpac.solve(mdp).choices.tolist()
        ((0, 1, 2, 3), [0, 0, 0, 1])
        """
        function: Callable[[Any], float] | None = final_values if callable(final_values) else None
        model = under_criterion(
            lambda: read_function(
                outcomes, start, actions, discount, horizon, function, max_states, max_outcomes
            ),
            discount,
            horizon,
            None if function else final_values,
            average,
        )
        return MDP._of(model)

    @staticmethod
    def from_arrays(
        P: Entries,
        R: Entries,
        discount: float | None = None,
        layout: str | None = None,
        start: Start = None,
        *,
        states: Sequence[object] | None = None,
        actions: Sequence[object] | None = None,
        mask: "Entries | None" = None,
        terminated: "Entries | None" = None,
        duration: "Entries | None" = None,
        pairs: "tuple[ArrayLike, ArrayLike] | None" = None,
        horizon: int | None = None,
        final_values: "FinalValues" = None,
        average: bool = False,
    ) -> "MDP":
        """Make a model from dense or SciPy sparse arrays.

        An action is unavailable where its reward is -inf, `mask` is false, or its row of P and its
        reward are zero.

        Parameters
        ----------
        P : array_like or sparse
            The transition probabilities. Sparse input is one matrix with the first two axes
            stacked in its rows, or a list of matrices. DataFrames are lined up by their labels.
        R : array_like or sparse
            The rewards, of shape (S,), (S, A) or that of P.
        discount : float
            gamma, between 0 and 1.
        layout : str, optional
            P's axes: "state,action,next", "action,state,next" or "state,next,action". It is
            needed where P fits several that are different models, as it may with as many states
            as actions, or as one sparse matrix.
        start : label, array_like or mapping, optional
            A state or a distribution. By default uniform over the states that do not absorb.
        states, actions : sequence, optional
            The labels. By default the tables' own, or 0, 1, ...
        mask : array_like of shape (S, A), optional
            True where an action is available.
        terminated : array_like, optional
            True where a step ends the episode, in any of the shapes that R may have. By default
            an episode ends on entering a state that can only loop to itself for nothing.
        duration : array_like, optional
            The time that a step takes: one number, or any of the shapes that R may have.
        pairs : tuple of two arrays, optional
            The state and the action of each row, where P has one row for each available pair and R
            one entry. Each is a position from 0, or a label.
        horizon, final_values, average
            As for `load_mdp`. With `horizon` or `average`, no discount is needed.

        Returns
        -------
        MDP
            The model, after its probabilities have been checked.

        Examples
        --------
        >>> import offpac
        >>> P = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # stay or switch
        >>> mdp = offpac.MDP.from_arrays(P, [[0, 0], [1, 0]], discount=0.9)
        >>> offpac.solve(mdp).values.round(6).tolist()
        [9.0, 10.0]
        """
        tables: dict[str, Any] = {"P": P, "R": R, "mask": mask, "terminated": terminated}
        tables["duration"] = duration
        if pairs is not None:
            if layout is not None:
                raise InputError("With `pairs`, P has a row for each pair, so it has no layout.")
            tables, states, actions = spread_pairs(tables, pairs, states, actions)
            layout = _LAYOUTS[0]
        labels: dict[str, Any] = {"layout": layout, "states": states, "actions": actions}
        model = under_criterion(
            lambda: read_arrays(**tables, **labels, discount=discount, start=start),
            discount,
            horizon,
            final_values,
            average,
        )
        return MDP._of(model)

    @staticmethod
    def from_log(
        log: LogSource, discount: float | None = None, start: Start = None, **options: object
    ) -> "MDP":
        """Make the model that logged transitions suggest, by counting them.

            P(s' | s, a) = n(s, a, s') / n(s, a)

        An action that the log never tried in a state is unavailable there.

        Parameters
        ----------
        log : str, path, DataFrame, dict of arrays or Minari dataset
            One row for each transition.
        discount : float
            gamma, between 0 and 1.
        start : label, array_like or mapping, optional
            A state or a distribution. By default it is taken from the log.
        **options
            How to read the log, such as `columns`. See docs/logs.md.

        Returns
        -------
        MDP
            The counted model. Its optimum is optimistic where rows are few.

        Examples
        --------
        >>> import offpac
        >>> log = offpac.make_log("chain:3", steps=500)
        >>> round(offpac.solve(offpac.MDP.from_log(log, 0.99)).expected_return, 4)
        0.9801
        """
        from offpac.logs.reading import plain_model

        return MDP._of(plain_model.plain_model(log, discount, start, options))

    def to_arrays(
        self, layout: str = "state,action,next", *, sparse: bool = False
    ) -> "tuple[Array | csr_array | list[csr_array], Array]":
        """The transition probabilities P and expected rewards R, for other tools.

        Every row of P sums to 1, and the usual Bellman equation gives this model's values:

            v(s) = max_a R[s, a] + discount * sum_s' P[s, a, s'] v(s')

        - The first S states are the model's, in order. A terminal one loops to itself for 0.
        - If an episode can end elsewhere than in a terminal state, one such state is added at
          the end, and those endings lead to it. So N is S or S + 1: read `values[:S]`.
        - An unavailable action has the reward -inf, and loops to its state.

        Labels, the start, the criterion, `groups` and the rewards' spread are not in the arrays.
        To keep the whole model, use `save`. A model whose durations matter is refused.

        Parameters
        ----------
        layout : str
            The order of P's axes: "state,action,next", as QuantEcon has it, or
            "action,state,next", as pymdptoolbox has it.
        sparse : bool
            Whether to give P in SciPy's CSR form. A dense P of over 100 million entries
            (800 MB) is refused.

        Returns
        -------
        P : ndarray, csr_array or list of csr_array
            Dense, it has shape (N, A, N) or (A, N, N). Sparse, it is one matrix whose row
            s * A + a is that of the pair, or with actions first a list of A (N, N) matrices.
        R : ndarray of shape (N, A)
            The expected reward of each state and action.

        Examples
        --------
        >>> import offpac
        >>> P, R = offpac.load_mdp("chain:3").to_arrays()
        >>> P.shape, R.shape
        ((4, 2, 4), (4, 2))
        >>> offpac.solve(offpac.MDP.from_arrays(P, R, 0.99)).values.round(4).tolist()
        [0.9801, 0.99, 1.0, 0.0]
        """
        order = str(layout).replace(" ", "").lower()
        if order not in _LAYOUTS:
            raise unknown("layout", layout, _LAYOUTS)
        in_equal_steps(self)
        leaves = self.terminated & ~self.terminal[self.next_state]
        size, width = self.n_states + int(leaves.any()), self.n_actions
        if not as_flag("sparse", sparse) and size * width * size > _MOST_DENSE:
            raise InputError(
                f"A dense P of {size:,} states and {width:,} actions would take "
                f"{8e-9 * size * width * size:,.1f} GB. Use to_arrays(sparse=True)."
            )
        R = np.zeros((size, width))
        barred = ~self.mask & self.mask.any(1, keepdims=True)
        R[: self.n_states] = np.where(barred, -np.inf, self.expected_reward)
        P = self._stochastic_rows(np.where(leaves, self.n_states, self.next_state), size)
        if order == "state,action,next":
            return (P if sparse else P.toarray().reshape(size, width, size)), R
        if sparse:
            return [P[action::width] for action in range(width)], R
        by_action = np.arange(size * width).reshape(size, width).T.ravel()
        return P[by_action].toarray().reshape(width, size, size), R

    def _stochastic_rows(self, following: Array, size: int) -> csr_array:
        """(size * A, size), given each outcome's column. A pair with no outcome stays put."""
        counts = np.zeros(size * self.n_actions, dtype=np.int64)
        counts[: self.mask.size] = np.diff(self.offsets)
        empty = np.flatnonzero(counts == 0)
        rows = np.append(np.repeat(np.arange(len(counts)), counts), empty)
        columns = np.append(following, empty // self.n_actions)
        chances = np.append(self.probability, np.ones(len(empty)))
        matrix = csr_array((chances, (rows, columns)), shape=(len(counts), size))
        totals = matrix.sum(1)  # a model allows 1e-12 from 1, which other tools may refuse
        matrix.data /= np.repeat(
            np.where(abs(totals - 1) > 1e-15, totals, 1), np.diff(matrix.indptr)
        )
        return matrix

    def to_env(
        self, observations: "ObservationSource" = "index", *, time_limit: "TimeLimit" = "auto"
    ) -> "ModelEnv":
        """A Gymnasium environment that draws this model's outcomes, for any learner.

        An action is a position in `actions`. One that is unavailable is replaced by an available
        one, at random. `info` has the "action" that was taken, the position of the "state", and its
        "action_mask", which `action_masks()` also gives. A state with no action allows any.

        With a horizon, there is a state for each period and state, the last period terminates, and
        final values are paid with the last reward.

        Parameters
        ----------
        observations : str, or array or DataFrame of shape (S, d)
            "index" is the state's position, and "one-hot" a vector with 1 there. "coordinates" are
            a map's row and column, the state's `fields`, or else the numbers in its label, each
            scaled from -1 to 1. "random:N" is N random numbers, the same on every call. With a
            horizon, coordinates and your own S rows gain the period as a first column.
        time_limit : int or None
            The steps after which an episode is truncated. By default 10 / (1 - discount), or 10 S
            at discount 1, and at least 1,000. A horizon needs none.

        Returns
        -------
        gymnasium.Env
            Its `observations` and `masks` have a row for each state. For a learner that ignores
            masks, its `as_played(policies)` gives the policies that are in effect followed.

        Examples
        --------
        >>> import offpac
        >>> env = offpac.load_mdp("chain:3").to_env("coordinates")
        >>> env.observations.tolist()
        [[-1.0], [0.0], [1.0]]
        >>> observation, info = env.reset(seed=0)
        >>> env.step(1)[:4]
        (array([0.], dtype=float32), 0.0, False, False)
        """
        from offpac.envs.model_env import ModelEnv

        return ModelEnv(self, observations, time_limit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `load_mdp` gives an equal model.

        Parameters
        ----------
        path : str or path
            It ends in `.csv`, for a table that people can edit, or in `.npz`.

        Examples
        --------
        >>> import offpac
        >>> mdp = offpac.load_mdp("chain:3")
        >>> mdp.save("chain.csv")
        >>> offpac.load_mdp("chain.csv") == mdp
        True
        """
        from offpac.formats.model_files import WRITERS

        suffix = Path(path).suffix.lower()
        if suffix not in WRITERS:
            raise InputError(f"An MDP saves to a {' or '.join(WRITERS)} file, not {str(path)!r}.")
        WRITERS[suffix](self, Path(path))
