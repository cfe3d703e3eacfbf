"""What `train` returns.

Its methods import the report when they are called, since Matplotlib takes long to import.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from offpac.results.outside import scored
from offpac.results.plain_result import PlainResult
from offpac.sources.load import MDPSource, as_mdp


class Result(PlainResult):
    """The runs of one algorithm on one problem. Arrays have one row for each of `seeds`.

    `train` returns one, and each cell of `Results` is one. A notebook shows it as a table and a
    figure.

    Attributes
    ----------
    problem : Problem
        The problem's `name`, `discount`, `states`, `actions`, `optimal_return` and
        `uniform_return`. If its `average` is true, returns and values are rewards for each step.
    algorithm : str
        The algorithm's name.
    settings : dict
        Every dotted key of the algorithm, with its defaults resolved.
    seeds : tuple of int
        The seed of each run.
    steps : array of int
        The steps at which the policy was evaluated, or by episodes, how many of those had ended.
    clock : {"steps", "episodes"}
        What `steps` counts. By episodes, the series "steps_taken" has each run's own steps.
    series : dict of arrays of shape (seeds, steps)
        "expected_return", its "gap" from the optimum, and each further metric.
    policies, theta, q : array of shape (seeds, S, A)
        The final target policies, the actor's logits and the critic's estimates.
    values : array of shape (seeds, S)
        The exact values of `policies`. In a live environment, the critic's estimates of them.
    diverged : dict
        The step at which a run reached NaN or infinity, or grew so large that a metric did, by its
        seed. Such a run's curves are NaN from there on, and so are its final tables and
        `final_return`. Every count of diverged runs is a count of these.
    snapshots : dict of arrays of shape (seeds, steps, S, A)
        "theta", "q" and the parts' own tables at each evaluation, if they were asked for. Those
        have names such as "critic.weights", and their own shapes.
    weights : dict of arrays
        The final weights of the "critic" and the "actor", for those that have features. Each has
        shape (seeds, d, A), or (seeds, d) for state values or features of pairs. Where observations
        are continuous, there are only these, and the tables have no rows.
    memory : dict of arrays of shape (seeds, ...)
        An `Agent`'s final arrays, by name. Its `theta` and `q` are NaN unless it has such tables.
        Its snapshots have names such as "memory.q".
    swept : dict
        This cell's value of each key that a sweep varied.
    guaranteed_slopes : dict
        The rate that the paper's theorems promise, by metric: see `rate`.
    needs_mask : bool
        Whether the environment has an action mask that the policy cannot tell from an observation.

    Examples
    --------
    >>> import offpac
    >>> result = offpac.train("chain:4", "kl", steps=1000, seeds=3, eval_every=500)
    >>> result.series["gap"].shape
    (3, 3)
    >>> list(result.curves.columns)
    ['seed', 'step', 'expected_return', 'gap']
    >>> low, high = result.interval
    >>> low <= result.final_return <= high
    True
    """

    @staticmethod
    def from_policies(
        mdp: MDPSource, steps: Iterable[float], policies: ArrayLike, name: str = "mine"
    ) -> "Result":
        """Score any learner's policies exactly.

        Parameters
        ----------
        mdp : MDP, or a source for `load_mdp`
            The model, or its environment from `to_env`.
        steps : sequence of int
            How many steps the learner had taken at each of a run's policies, in increasing order.
        policies : array of shape (seeds, len(steps), S, A)
            Each action's probability, as an array of NumPy, PyTorch or JAX, or in nested lists.
            Without the last axis, each state's action, as its position in `mdp.actions`. The rows
            are those of `env.observations`, and terminal states' are ignored. So with a horizon
            there are H * S, though (H, S, A) will do, or S rows for all periods. A run has
            diverged from its first NaN.
        name : str
            What tables and figures call the learner.

        Returns
        -------
        Result
            Its seeds are numbered from 0, and its `theta` and `q` are NaN.

        Examples
        --------
        >>> import offpac
        >>> run = [[[0.5, 0.5]] * 3, [[0.0, 1.0]] * 3]
        >>> result = offpac.Result.from_policies("chain:3", [0, 100], [run])
        >>> result.series["expected_return"].round(4).tolist()
        [[0.8047, 0.9801]]
        """
        return scored(Result, as_mdp(mdp, any_criterion=True), steps, policies, name)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a results folder, with its tables and its report, for `load_results` to open.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may hold files of your own.
        overwrite : bool
            Whether to replace other results there, and files of yours that have our files' names.

        Raises
        ------
        InputError
            If saving would lose a file. The folder's files then stay as they were.

        Examples
        --------
        >>> import offpac
        >>> result = offpac.train("chain:4", "kl", steps=1000, seeds=3)
        >>> result.save("chain")
        >>> offpac.load_results("chain")[0].final_return == result.final_return
        True
        """
        from offpac.archive.publish import save_result

        save_result(self, Path(folder).expanduser(), overwrite)

    def _repr_html_(self) -> str:
        from offpac.report.page import notebook_html

        return notebook_html([self])
