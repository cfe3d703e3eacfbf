"""`fit`: a policy from logged transitions, and whether it beats the logged one."""

from offpac.algorithms import presets
from offpac.logs.advice.counted_fit import counted_fit
from offpac.logs.advice.fitted import Fit
from offpac.logs.advice.improvement import Cautious, method_named
from offpac.logs.advice.pooling import is_pooled
from offpac.logs.reading.reader import load_log
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.numerics.random import as_seed
from offpac.sources.mdp import LogSource

_COUNTS = "another algorithm, or a start, needs a counted model"


def fit(
    log: LogSource,
    algorithm: presets.AnyAlgorithm | str = "cautious",
    *,
    discount: float | None = None,
    start: Start = None,
    seed: int = 0,
    horizon: int | None = None,
    **options: object,
) -> Fit:
    """Learn a policy from logged transitions, and say whether it beats the logged one.

    Single decisions and short episodes get a small rule on the state's columns, which pools similar
    rows. Other logs get a policy for each state of the model that is counted from them. Nothing
    guarantees that it is better, so read `verdict` before acting on it.

    Parameters
    ----------
    log : str, path, DataFrame, dict of arrays or Minari dataset
        One row for each transition.
    algorithm : str or Algorithm
        "cautious" leaves the logged practice only as far as the evidence goes. "lower-spibb" never
        takes an action more often than the log did unless it has more than 7 rows, or N with
        "lower-spibb:N". "optimum" is the counted model's best policy, which chases lucky rows.
        A preset's name, such as "auto", or an `Algorithm` replays the rows through that update.
    discount : float
        gamma, between 0 and 1. A log of single decisions needs none.
    start : label, array_like or mapping, optional
        Where returns are measured from. By default it is taken from the log.
    seed : int
        The same seed gives the same fit.
    horizon : int, optional
        The number of steps after which an episode must end. The advice is then for each step, and
        the discount is 1 unless it is given.
    **options
        How to read the log, such as `columns` and `bins`. See docs/logs.md.

    Returns
    -------
    Fit
        The policy, its gain over the logged one, and the verdict.

    Examples
    --------
    >>> import offpac
    >>> log = offpac.make_log("chain:3", steps=2000)
    >>> offpac.fit(log, discount=0.99).policy.argmax(1).tolist()
    [1, 1, 1]
    """
    recipe = method_named(algorithm) or presets.without_networks(algorithm)
    seed = as_seed(seed)
    options |= {} if horizon is None else {"horizon": horizon}
    may_pool = isinstance(recipe, Cautious) and start is None
    rows, discount = load_log(log, discount, options, "" if may_pool else _COUNTS)
    if may_pool and is_pooled(rows):
        from offpac.logs.advice.stages.pooled_fit import pooled_fit

        with one_blas_thread():
            return pooled_fit(rows, discount, seed)._about(rows)
    return counted_fit(rows, recipe, discount, start, seed)._about(rows)
