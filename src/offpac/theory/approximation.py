"""The paper's Section 3: stochastic approximation that tracks a moving fixed point.

w     += alpha_t (F(theta, w, Y) - w + noise)        eq. 9
theta += beta_t drift(theta, w, Y, t)
Y      ~ P(theta)[Y]                                 with the new theta
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from offpac.algorithms.contract import require_writing
from offpac.algorithms.part import Decay
from offpac.arrays import Array, as_floats
from offpac.errors import InputError, as_count, as_number, brief, warn
from offpac.exact.distributions import stationary_distribution
from offpac.jit.compiler import Compiled
from offpac.jit.dependencies import Dependencies, unwrap
from offpac.jit.plain import as_plain_python
from offpac.numerics.pace import Pace, log_spaced
from offpac.numerics.random import as_seeds, seed_key
from offpac.sources.mdp import MDP
from offpac.theory.approximation_kernels import StepSizes, make_kernels
from offpac.theory.ergodicity import ergodicity
from offpac.theory.exponents import tracking_slope
from offpac.theory.rates import Rate, fit_rate

_MOST_STATES = 2_000
_MOST_TESTED = 500  # entries of w, up to which contraction is tested
_MOST_NUMBERS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tracking:
    """How closely w followed its moving fixed point, as `stochastic_approximation` returns it.

    Attributes
    ----------
    seeds : tuple of int
        One for each run.
    steps : ndarray
        The steps at which the runs were recorded.
    w, theta, fixed_point : ndarray of shape (seeds, steps, length)
        The iterate, the drifting parameter, and w*(theta).
    state : ndarray of shape (seeds, steps)
        The Y that the next step uses.
    step_size, drift_size : Decay
        alpha and beta.
    doubt : str or None
        A premise of Theorem 2 that was seen to fail.

    Examples
    --------
    >>> import offpac
    >>> def operator(theta, w, y, out):
    ...     out[0] = theta[0] + y
    >>> def chain(theta, y, out):
    ...     out[:] = 0.5
    >>> def drift(theta, w, y, t, out):
    ...     out[0] = 1 - theta[0]
    >>> tracking = offpac.stochastic_approximation(
    ...     operator, chain, drift, n_states=2, w=0, theta=0,
    ...     step_size=0.5, drift_size=0.1, steps=200, seeds=3, eval_log=10, debug=True,
    ... )
    >>> len(tracking.error), int(tracking.steps[-1])
    (3, 200)
    """

    seeds: tuple[int, ...]
    steps: Array
    w: Array
    theta: Array
    state: Array
    fixed_point: Array
    step_size: Decay
    drift_size: Decay
    doubt: str | None

    @property
    def error(self) -> Array:
        """|w - w*(theta)|^2."""
        with np.errstate(over="ignore"):
            return np.asarray(((self.w - self.fixed_point) ** 2).sum(-1))

    @property
    def curves(self) -> pd.DataFrame:
        """A DataFrame of seed, step and error."""
        index = pd.MultiIndex.from_product([self.seeds, self.steps], names=["seed", "step"])
        return pd.DataFrame({"error": self.error.ravel()}, index).reset_index()

    def rate(self, since: float | None = None) -> Rate:
        """Fit a power law to the mean error.

        Parameters
        ----------
        since : int, optional
            The first step to use. By default a tenth of the last.

        Returns
        -------
        Rate
            Its guarantee is Theorem 2's, if the premises hold at every theta.
        """
        promised = tracking_slope(self.step_size.exponent, self.drift_size.exponent)
        promised = None if self.doubt else promised
        return fit_rate(self.steps, self.error, self.step_size.offset, since, promised)

    def __repr__(self) -> str:
        return f"<Tracking of {len(self.seeds)} seeds: last error {self.error[:, -1].mean():.4g}>"


def stochastic_approximation(
    operator: Callable[..., None],
    chain: Callable[..., None],
    drift: Callable[..., None],
    *,
    n_states: int,
    w: ArrayLike,
    theta: ArrayLike,
    step_size: Decay | float,
    drift_size: Decay | float,
    noise: Callable[..., None] | float = 0.0,
    fixed_point: Callable[[Array], ArrayLike] | None = None,
    state: int = 0,
    steps: float = 1_000_000,
    seeds: int | Iterable[int] = 30,
    eval_log: int = 40,
    debug: bool = False,
) -> Tracking:
    """Run your own iteration of the paper's Section 3, and measure how it tracks its fixed point.

        w     += alpha_t (F(theta, w, Y) - w + noise)
        theta += beta_t drift(theta, w, Y, t)
        Y      ~ P(theta)[Y]

    This is derived from the paper's eq. 9, of which a critic is one case. If alpha and beta decay
    with exponents 0.5 < ea < eb <= 1, Theorem 2 gives a mean squared error of O(t^-e) for every
    e < min(2 (eb - ea), ea). The functions are plain Python, and write their answer into `out`.

    Parameters
    ----------
    operator : callable
        `operator(theta, w, y, out)` writes F. `out` starts as w.
    chain : callable
        `chain(theta, y, out)` writes row y of P(theta).
    drift : callable
        `drift(theta, w, y, t, out)` writes the direction of theta.
    n_states : int
        The number of values that Y can take.
    w, theta : array_like
        The vectors to start from.
    step_size, drift_size : Decay or float
        alpha and beta.
    noise : float or callable
        A standard deviation, or `noise(theta, w, y, draws, out)`, given standard normal draws.
    fixed_point : callable, optional
        w* as a function of theta, if you know it. By default it is found as the root of the mean
        operator under the stationary distribution.
    state : int
        The first Y.
    steps : int
        The length of each run.
    seeds : int or iterable of int
        A count, or the seeds themselves.
    eval_log : int
        The number of logarithmically spaced steps at which w is compared with w*.
    debug : bool
        Whether to run the functions as plain Python, and not compiled.

    Returns
    -------
    Tracking
        The recorded runs, with their `error` and its `rate`.

    Examples
    --------
    w follows a theta that moves from 0 to 1:

    >>> import offpac
    >>> def operator(theta, w, y, out):
    ...     out[0] = theta[0]
    >>> def chain(theta, y, out):
    ...     out[:] = 0.5
    >>> def drift(theta, w, y, t, out):
    ...     out[0] = 1 - theta[0]
    >>> tracking = offpac.stochastic_approximation(
    ...     operator, chain, drift, n_states=2, w=0, theta=0,
    ...     step_size=0.5, drift_size=0.1, steps=200, seeds=1, eval_log=2, debug=True,
    ... )
    >>> tracking.w[0, -1].round(3).tolist()
    [1.0]
    """
    size, runs = as_count("n_states", n_states, 1, _MOST_STATES), as_seeds(seeds)
    last, first = as_count("steps", steps), (_vector("w", w), _vector("theta", theta))
    spaced = log_spaced(last, as_count("eval_log", eval_log, 2, 100_000))
    points = np.unique([0, *spaced]).astype(int)
    if len(runs) * len(points) * sum(map(len, first)) > _MOST_NUMBERS:
        raise InputError(f"That would record over {_MOST_NUMBERS:,} numbers. Lower eval_log.")
    sizes = _decay("step_size", step_size), _decay("drift_size", drift_size)
    spread = 0.0 if callable(noise) else as_number("noise", noise, 0)
    _check_functions(operator=(operator, 4), chain=(chain, 3), drift=(drift, 5))
    if callable(noise):
        _check_functions(noise=(noise, 5))
    theirs = operator, chain, drift, noise if callable(noise) else None
    kernels = make_kernels(*as_plain_python(theirs)) if debug else make_kernels(*theirs)
    advance, matrix, mean_step = kernels if debug else map(Compiled, kernels)

    def root(theta: Array, guess: Array) -> Array:
        if fixed_point is not None:
            return _vector("fixed_point's answer", fixed_point(theta.copy()), len(guess))
        shares = stationary_distribution(matrix(theta, size))
        return _root(lambda w: mean_step(theta, np.array(w), shares), guess)

    now = [np.tile(vector, (len(runs), 1)) for vector in first]
    now.append(np.full(len(runs), as_count("state", state, 0, size - 1)))
    schedules = tuple(StepSizes(s.scale, s.exponent, s.offset) for s in sizes)
    space = tuple(np.zeros(n) for n in (*[len(first[0])] * 3, len(first[1]), size))
    keys = np.array([seed_key(seed) for seed in runs])
    ws, thetas, states = _run(
        lambda t, count: advance(*now, keys, schedules, spread, space, t, count), now, points
    )
    healthy = np.asarray(np.isfinite(ws).all(-1) & np.isfinite(thetas).all(-1))
    if not healthy.all():
        run, point = np.argwhere(~healthy)[0]
        warn(
            f"{(~healthy[:, -1]).sum()} of {len(runs)} runs diverged to NaN or infinity, as seed "
            f"{runs[run]} had by step {points[point]:,}. Try smaller step sizes."
        )
    targets = np.full_like(ws, np.nan)
    for run, point in np.argwhere(healthy):
        targets[run, point] = root(
            thetas[run, point], targets[run, point - 1] if point else first[0]
        )
    last_theta, last_root = thetas[0, healthy[0]][-1], targets[0, healthy[0]][-1]
    doubt = _doubt(matrix(last_theta, size), partial(mean_step, last_theta), last_root)
    if doubt:
        warn(f"Theorem 2 does not apply at the last theta. {doubt}")
    return Tracking(
        doubt=doubt,
        seeds=runs,
        steps=points,
        w=ws,
        theta=thetas,
        state=states,
        fixed_point=targets,
        step_size=sizes[0],
        drift_size=sizes[1],
    )


def _vector(name: str, value: ArrayLike, length: int | None = None) -> Array:
    vector = np.atleast_1d(as_floats(name, value))
    if vector.shape != (length or len(vector) or 1,) or not np.isfinite(vector).all():
        size = f"{length} finite numbers" if length else "a finite number or vector"
        raise InputError(f"{name} must be {size}, but got {brief(value)}.")
    return vector


def _decay(name: str, size: Decay | float) -> Decay:
    if type(size) is Decay and size.clock == "steps":
        return size
    with contextlib.suppress(InputError):
        return Decay(scale=as_number(name, size, 0))
    raise InputError(f"{name} must be a Decay by steps or a number >= 0, but got {brief(size)}.")


def _check_functions(**functions: tuple[Callable[..., None], int]) -> None:
    for name, (function, count) in functions.items():
        code = getattr(unwrap(function), "__code__", None)
        if code is None or not 0 <= code.co_argcount - count <= len(function.__defaults__ or ()):
            raise InputError(f"{name} must be a function of {count} arguments, the last one `out`.")
        require_writing(name, unwrap(function), count - 1)
        if Dependencies(function).uses_global_randomness:
            raise InputError(f"{name} draws random numbers that no seed controls. Use `noise`.")


def _run(
    advance: Callable[[int, int], tuple[int, int]], now: list[Array], points: Array
) -> list[Array]:
    """Copies of `now` at each point."""
    history, t, pace = [], 0, Pace(1)
    for point in points:
        while t < point:
            with pace.slice(int(point) - t) as count, np.errstate(all="ignore"):
                step, state = advance(t + 1, count)
            if step:
                raise InputError(
                    "chain must write probabilities that sum to 1, but did not for the state "
                    f"{state} at step {step:,}."
                )
            t += count
        history.append([array.copy() for array in now])
    return [np.stack(arrays, axis=1) for arrays in zip(*history, strict=True)]


def _root(mean_step: Callable[[Array], Array], guess: Array) -> Array:
    """Moving a root by a millionth must change the mean step far more than is left of it."""
    for start, method in itertools.product((guess, guess + mean_step(guess)), ("hybr", "lm")):
        found = optimize.root(mean_step, start, method=method, tol=1e-13).x
        left = mean_step(found)
        change = mean_step(found + 1e-6 * np.abs(found).max(initial=1)) - left
        if np.abs(left).max() < 1e-3 * np.abs(change).max():
            return np.asarray(found)
    raise InputError(
        "The mean operator has no single fixed point that could be found. It must be a "
        "contraction in w. If you know its fixed point, pass fixed_point."
    )


def _doubt(matrix: Array, mean_step: Callable[[Array, Array], Array], root: Array) -> str | None:
    """Ergodicity, and contraction near the fixed point, are the premises that can be tested."""
    chain = ergodicity(MDP.from_arrays(matrix[:, None], np.ones(len(matrix)), 0.5)).verdict
    if not chain.holds:
        return chain.reason
    if len(root) > _MOST_TESTED:
        return None
    shares, size = stationary_distribution(matrix), 1e-4 * np.abs(root).max(initial=1)
    moved = np.array([mean_step(root + size * unit, shares) for unit in np.eye(len(root))])
    slope = np.eye(len(root)) + (moved - mean_step(root, shares)) / size
    radius = np.abs(np.linalg.eigvals(slope)).max()
    if radius > 1 + 1e-6:
        return f"The mean operator is no contraction: its spectral radius is {radius:.3g}."
    return None
