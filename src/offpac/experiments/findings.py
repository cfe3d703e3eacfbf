"""Analyses that a shipped study adds to its report."""

from collections.abc import Callable, Iterator

from offpac.report.figures import Section
from offpac.results.collection import Results

ANALYSES: dict[str, Callable[[Results], Iterator[Section]]] = {}
