"""What `sweep` and `load_results` return."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import overload

from offpac.archive.result import Result
from offpac.results.collection import PlainResults
from offpac.results.folder import read_folder


class Results(PlainResults, Sequence[Result]):
    """An experiment's cells, in order: a sequence with a `Result` for each.

    `sweep` and `load_results` return one. A notebook shows it as a table and a figure.

    Attributes
    ----------
    cells : tuple of Result
        One for each combination of problem, algorithm and swept settings.
    manifest : dict
        The experiment, its problems and settings, and the machines that ran it.

    Examples
    --------
    >>> import offpac
    >>> experiment = {"algorithm": "kl", "steps": 1000, "seeds": 2}
    >>> results = offpac.sweep(experiment | {"grid": {"mdp": ["chain:3", "chain:4"]}})
    >>> [result.problem.name for result in results]
    ['chain:3', 'chain:4']
    >>> results.summary[["mdp", "algorithm", "seeds"]]
           mdp algorithm  seeds
    0  chain:3        kl      2
    1  chain:4        kl      2
    """

    cells: tuple[Result, ...]

    @overload
    def __getitem__(self, index: int) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Result, ...]: ...

    def __getitem__(self, index: int | slice) -> Result | tuple[Result, ...]:
        return self.cells[index]

    def __len__(self) -> int:
        return len(self.cells)

    def __add__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*other, *self)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a results folder, as `Result.save` does for one cell.

        Parameters
        ----------
        folder : str or path
            It need not exist, and it may hold files of your own.
        overwrite : bool
            Whether to replace other results there, and files of yours that have our files' names.

        Examples
        --------
        >>> import offpac
        >>> offpac.sweep({"mdp": "chain:4", "algorithm": "kl", "steps": 1000}).save("chain")
        >>> len(offpac.load_results("chain"))
        1
        """
        from offpac.archive.publish import save_results

        save_results(self, Path(folder).expanduser(), overwrite)

    def _repr_html_(self) -> str:
        from offpac.report.page import notebook_html

        return notebook_html(self.pooled.cells)

    def __repr__(self) -> str:
        pooled = "" if self.pooled is self else f", pooled into {len(self.pooled)}"
        return f"<Results of {len(self)} cells{pooled}>\n{self.pooled._shown_summary()}"


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Open a results folder.

    Parameters
    ----------
    folder : str or path
        A folder that `sweep`, `Result.save` or the command line wrote.

    Returns
    -------
    Results
        A sequence with a `Result` for each cell.

    Raises
    ------
    InputError
        If it holds no finished results, or its data or manifest changed after they were written.

    Examples
    --------
    >>> import offpac
    >>> _ = offpac.sweep({"mdp": "chain:4", "algorithm": "kl", "steps": 1000, "seeds": 2}, "saved")
    >>> (result,) = offpac.load_results("saved")
    >>> result.problem.name, result.seeds
    ('chain:4', (0, 1))
    """
    found = read_folder(folder)
    return Results(tuple(Result(**vars(cell)) for cell in found.cells), found.manifest)
