"""A rule in a few broad regions, each as wide as it can be without meeting other advice.

A region may reach over states that no case covers, but never over a case that disagrees with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offpac.arrays import Array
from offpac.mdp.rule_cells import Axis
from offpac.mdp.rules import Rule

SURE = 1 - 1e-9  # a probability that is 1 but for rounding
_ALL_IF, _ELSE = 12, 5  # give every region if there are at most so many, or else the chief ones
_MINOR = 0.05  # of all the change: a region with less is not a chief one


class Region(NamedTuple):
    """Where the rule favours an action."""

    cells: list[Array]  # a mask for the stages, and then one for each column
    action: int
    cases: Array  # a mask of those that it meets


class Outline(NamedTuple):
    """Some regions, what holds outside them, and the cases that neither accounts for."""

    regions: list[Region]
    otherwise: Array  # a mask of the cases that keep the logged practice, or else share an action
    untold: Array


def outline(rule: Rule) -> Outline:
    """Sure choices and mixes have regions apart, unless that takes too many."""
    shares = np.array([case.shares for case in rule.cases])
    logged = np.array([case.logged or (0.0,) * len(rule.actions) for case in rule.cases])
    keeps = np.array([case.keeps for case in rule.cases])
    rows = np.array([max(case.rows, 1) for case in rule.cases])
    is_sure = shares.max(1) >= SURE
    favoured = np.where(is_sure, shares.argmax(1), (shares - logged).argmax(1))
    weight = rows * (abs(shares - logged).sum(1) + 1e-9)
    otherwise = keeps
    if not keeps.any() and is_sure.all() and len(set(favoured)) > 1:
        otherwise = favoured == np.bincount(favoured, rows).argmax()
    axes = [rule.stage_axis, *rule.axes.values()]

    def cover(kind: Array, most: int) -> Outline:
        regions, untold, told = list[Region](), ~otherwise, np.zeros(len(rows), bool)
        while untold.any() and len(regions) < most:
            seed = int((weight * untold).argmax())
            agrees = (kind == kind[seed]) & (is_sure | ~keeps)
            cells = _widened(axes, np.arange(len(rows)) == seed, agrees)
            regions.append(Region(cells, int(favoured[seed]), _meeting(axes, cells)))
            told |= ~np.any([a.meeting(~c) for a, c in zip(axes, cells, strict=True)], axis=0)
            untold = untold & ~told
        return Outline(regions, otherwise & ~told, untold)

    apart = cover(2 * favoured + is_sure, _ELSE)
    if not apart.untold.any():
        return apart
    whole = cover(favoured, _ALL_IF if is_sure[~keeps].all() else _ELSE)
    if not whole.untold.any():
        return whole
    chief = sum(weight[region.cases].sum() >= _MINOR * weight.sum() for region in whole.regions)
    return cover(favoured, min(max(chief, 1), _ELSE))


def is_complete(rule: Rule, with_oddities: bool) -> bool:
    """Whether some case holds in every row, at each of the rule's stages.

    The oddities are gaps, and texts that no case lists.
    """
    volume = np.ones(len(rule.cases))
    for axis in rule.axes.values():
        size = axis.size if with_oddities else len(axis.texts) or axis.size - 1
        width = np.minimum(axis.stop, size) - np.minimum(axis.start, size)
        volume *= np.bincount(axis.case, width) / size
    stages = {case.stage for case in rule.cases} - {None}
    volume /= [1 if case.stage is None else len(stages) for case in rule.cases]
    return bool(volume.sum() >= SURE)


def _meeting(axes: Sequence[Axis], cells: Sequence[Array]) -> Array:
    return np.asarray(np.all([a.meeting(c) for a, c in zip(axes, cells, strict=True)], axis=0))


def _widened(axes: Sequence[Axis], seed: Array, agrees: Array) -> list[Array]:
    """Grow a case's box one axis at a time, beginning with those that it can do without."""
    cells = [axis.covered_by(seed) for axis in axes]
    meets = np.array([axis.meeting(own) for axis, own in zip(axes, cells, strict=True)])
    for is_dropping in (True, False):
        for j, axis in reversed(list(enumerate(axes))):
            beside = np.delete(meets, j, 0).all(0)
            barred = axis.covered_by(beside & ~agrees)
            if not barred.any():
                cells[j] = ~barred
            elif not is_dropping:
                cells[j] = _reach(axis, cells[j], axis.covered_by(beside & agrees), barred)
            meets[j] = axis.meeting(cells[j])
    return cells


def _reach(axis: Axis, held: Array, agreed: Array, barred: Array) -> Array:
    """The cells that agree, without passing a barred one if they are in order.

    A stretch that no barred cell ends goes on for ever, as in "150 or more".
    """
    cells = agreed & ~barred
    if axis.is_ordered:
        end = len(axis.texts) or axis.size - 1
        stretch, cells[:end] = barred[:end].cumsum(), False
        for own in np.unique(stretch[held[:end]]):
            inside = np.flatnonzero((stretch == own) & (agreed & ~barred)[:end])
            cells[inside[0] * (own > 0) : end if own == stretch[-1] else inside[-1] + 1] = True
    return np.asarray(cells)
