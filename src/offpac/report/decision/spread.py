"""How widely the total varies: simulated episodes, reduced to the `Spread` that a page shows."""

import math
from collections.abc import Mapping

import numpy as np

from offpac.arrays import Array
from offpac.engine.episodes import USUAL_LENGTH, EndlessError, Progress, draw_returns
from offpac.exact.solution import Solution
from offpac.mdp.sense import Sense
from offpac.report.decision.record import WHY_MISSING, Omission, PolicySpread, Spread, Whose
from offpac.sources.mdp import MDP

_EPISODES, _FEWEST = 10_000, 500
_MOST_WORK = 30_000_000  # steps for each policy, which take about half a second
_LARGE = 500_000  # outcomes, past which a step waits for memory and so the work is cut to a tenth
_BARS = 50
_TAIL = 20  # one episode in so many is in each tail


def spread_of(mdp: MDP, best: Solution, today: Solution | None = None) -> Spread:
    """The spread of the optimum's total, and of today's. It depends on nothing but the model."""
    solutions: dict[Whose, Solution | None] = {"proposed": best, "today": today}
    drawn: dict[Whose, Array] = {}
    missing: dict[Whose, Omission] = {}
    length = _length(mdp)
    for name, solution in solutions.items():
        if solution is None:
            continue
        try:
            returns = _returns(mdp, solution.policy, length)
        except EndlessError:
            missing[name] = "endless"
            continue
        if len(returns) < _FEWEST:
            missing[name] = "slow"
        elif not np.abs(returns).max() < 1e300:
            missing[name] = "huge"
        else:
            drawn[name] = returns
    count = min(map(len, drawn.values()), default=0) // 100 * 100
    width, policies = _figures({name: np.sort(each[:count]) for name, each in drawn.items()})
    return Spread(
        episodes=count,
        length=length if mdp.average else None,
        is_timed=mdp.duration is not None,
        width=width,
        policies=policies,
        missing=missing,
    )


def lines_of(spread: Spread, sense: Sense, is_cohort: bool = False) -> list[str]:
    """The figures as the terminal says them."""
    names = {"proposed": "one member" if is_cohort else "the optimum", "today": "your policy"}
    unit = "units of time" if spread.is_timed else "steps"
    each = f" of {spread.length:,} {unit}" if spread.length else ""
    lines = [f"Spread over {spread.episodes:,} simulated episodes{each}:"] * bool(spread.policies)
    for name, own in spread.policies.items():
        low, high = sense.ends(own.low, own.high)
        lines.append(
            f"  {names[name]}: 5% point {low:.6g}, 95% point {high:.6g}, "
            f"mean of the worst 5% {sense.shown(own.worst):.6g}"
        )
    for name, reason in spread.missing.items():
        lines.append(f"The spread of {names[name]} is left out, because {WHY_MISSING[reason]}.")
    return lines


def _length(mdp: MDP) -> int:
    """A round time that holds about as many steps as `simulate` usually takes."""
    if mdp.duration is None:
        return USUAL_LENGTH
    return max(1, round(USUAL_LENGTH * 10 ** round(math.log10(mdp.duration.mean()))))


def _returns(mdp: MDP, policy: Array, length: int) -> Array:
    """As many as fit in the work allowed. A horizon's are drawn side by side, so their number is
    settled first, with half of the work left for setting up its periods."""
    most = _MOST_WORK // (10 if len(mdp.reward) > _LARGE else 1)
    count = max(_FEWEST, min(_EPISODES, most // (2 * (mdp.horizon or 1))))

    def stop(progress: Progress) -> bool:
        return progress.work > most

    return draw_returns(mdp, policy, count, 0, length, stop)


def _figures(drawn: Mapping[Whose, Array]) -> tuple[float, dict[Whose, PolicySpread]]:
    """The bars' width and each policy's figures, from sorted returns.

    A tail is a number of episodes, so one that ends among equal totals takes only some of them.
    """
    if not drawn:
        return 0.0, {}
    width, middles = _bars(np.concatenate(list(drawn.values())))
    figures = {}
    for name, returns in drawn.items():
        tail, bar = len(returns) // _TAIL, np.searchsorted(middles[1:] + middles[:-1], 2 * returns)
        shares = np.bincount(bar, minlength=len(middles)) / len(returns)
        figures[name] = PolicySpread(
            low=returns[tail - 1],
            median=np.median(returns),
            high=returns[-tail],
            worst=returns[:tail].mean().clip(returns[0], returns[tail - 1]),
            bars=list(zip(middles[shares > 0].tolist(), shares[shares > 0].tolist(), strict=True)),
        )
    return width, figures


def _bars(returns: Array) -> tuple[float, Array]:
    """The width and the middles of a histogram's bars.

    A few totals get a bar each, of width 0. If they are all multiples of a unit, so is the width,
    or some bars would be taller only for holding one more multiple.
    """
    values = np.unique(returns)
    rounding = 1e-9 * np.abs(values).max()
    values = values[np.diff(values, prepend=-np.inf) > rounding]
    if len(values) <= _BARS // 2:
        return 0.0, values
    unit, extent = np.diff(values).min(), values[-1] - values[0]
    multiples = (values - values[0]) / unit
    if np.abs(multiples - multiples.round()).max() < 1e-3:
        width, first = unit * math.ceil(extent / unit / _BARS), values[0] - unit / 2
    else:
        width, first = extent / _BARS, values[0]
    count = math.ceil((values[-1] - first) / width - 1e-9)
    return float(width), first + width * (np.arange(count) + 0.5)
