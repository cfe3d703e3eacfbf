"""Writes store/migrations/first_code.json. Run it with commit f13ee96 on Python 3.11."""

# ruff: noqa: I001
import json
import sys
import types

import numpy as np

from offpac import parts
from offpac.algorithms import rows
from offpac.algorithms.algorithm import _read_built_in
from offpac.algorithms.protocol import Moment, Part, Step
from offpac.experiments.studies.circling import Circling
from offpac.experiments.studies.optimality import resting_gap
from offpac.jit import dependencies
from offpac.theory.metrics import METRICS

walker, nodes, seen = dependencies.Dependencies(), [], {}


def encode(value, attributes=()):
    if isinstance(value, dependencies._PLAIN):
        return repr(value)
    assert not isinstance(value, np.ndarray)
    if isinstance(value, tuple):
        fields = repr(getattr(value, "_fields", "tuple"))
        return [fields, repr(len(value)), *(encode(item, attributes) for item in value)]
    key = id(value), attributes if isinstance(value, types.ModuleType) else ()
    if key not in seen:
        seen[key] = len(nodes), value
        nodes.append([repr(type(value).__name__)])
        nodes[seen[key][0]] += [encode(*child) for child in walker._children(value, attributes)]
    return seen[key][0]


exported = [getattr(parts, name) for name in parts.__all__]
kinds = [
    kind for kind in (*exported, Circling) if isinstance(kind, type) and issubclass(kind, Part)
]
bases = list(dict.fromkeys(base for kind in kinds for base in kind.__mro__[:-1]))
methods = [item for base in bases for name, item in vars(base).items() if name[:2] != "__"]
named = [*exported, *bases, *methods, *vars(rows).values(), *METRICS.values()]
names = {
    item.__qualname__: encode(item)
    for item in (*named, resting_gap, Moment, Step)
    if isinstance(item, type | types.FunctionType) and dependencies.is_ours(item.__module__)
}
names |= {f"{kind.__name__} hooks": encode(_read_built_in(kind)[0]) for kind in kinds}
assert walker.stable
json.dump({"names": names, "nodes": nodes}, sys.stdout, separators=(",", ":"))
