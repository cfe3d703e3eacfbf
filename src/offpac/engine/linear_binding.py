"""The fields and the code that an algorithm's features and trace add to its `Binding`."""

import numpy as np
from numpy.typing import ArrayLike

from offpac.algorithms.algorithm import Algorithm
from offpac.algorithms.trace_roles import StateCritic, Traced, features_of, has_pair_features
from offpac.engine.memory import Memory, is_dense
from offpac.jit.lane_struct import Field
from offpac.mdp.features import Features

_FAINT = 1e-14  # of the largest feature: a smaller entry of a trace is dropped


class LinearBinding:
    """`flags`, `fields`, `data`, `tables` and `lines` are merged into the binding's own."""

    def __init__(self, algorithm: Algorithm, n_actions: int) -> None:
        self.fields: dict[str, Field] = {}
        self.data: dict[str, ArrayLike] = {}
        self.tables: dict[str, Memory] = {}
        self.lines: list[str] = []
        self.ends: dict[str, int] = {}  # the bound on each table of indices
        self.is_sparse = False
        critic, actor = features_of(algorithm.critic), features_of(algorithm.actor)
        by_state, traced = (isinstance(algorithm.critic, kind) for kind in (StateCritic, Traced))
        self._by_state = by_state
        pair_q, pair_theta = map(has_pair_features, (algorithm.critic, algorithm.actor))
        self.columns = {
            "critic": 1 if by_state or pair_q else n_actions,
            "actor": 1 if pair_theta else n_actions,
        }
        dense = {
            role: self._features(role, features, n_actions)
            for role, features in (("critic", critic), ("actor", actor))
        }
        self.flags = {
            "LINEAR_Q": critic is not None and not by_state,
            "LINEAR_V": by_state,
            "LINEAR_THETA": actor is not None,
            "PAIR_Q": pair_q,
            "PAIR_THETA": pair_theta,
            "TRACED": traced,
            "DENSE_TRACE": bool(dense["critic"]),
            "X": dense["critic"] or 1,
            "Y": dense["actor"] or 1,
        }
        self._trace("trace", critic if traced else None, bool(dense["critic"]))
        self._trace("spare", critic if traced and algorithm.replay else None, bool(dense["critic"]))

    def _datum(self, name: str, value: np.ndarray, *shape: int | None) -> str:
        self.fields[name] = Field(value.dtype.name, shape, is_view=True)
        self.data[name] = value
        return f"run.{name}"

    def _features(self, role: str, features: Features | None, n_actions: int) -> int:
        """Returns their number if they are dense, and else 0."""
        self.lines.append(f"def {role}_features(run, row, room):")
        if features is None:
            self.lines.append("    return None")
            return 0
        size, dense = features.size, is_dense(features, n_actions)
        name, length = f"{role}_weights", (size * self.columns[role],)
        self.tables[f"{role}.weights"] = (
            Memory(f"{name}_home", length, resident=name) if dense else Memory(name, length)
        )
        if dense:
            order = f"{role}_order"
            matrix = self._datum(f"{role}_matrix", features.matrix.toarray(), None, size)
            self.lines.append(f"    values = fetch({matrix}[row], 0, room)")
            if role == "critic" and self._by_state:  # whose features are always read
                self.lines.append("    settle(values)")
            self.lines.append(f"    return Vector({order}, values, {size})")
            self.lines.append(f"{order} = every_feature({size})")
            return size
        self.is_sparse = True
        arrays = (
            self._datum(f"{role}_{kind}", getattr(features, kind), None)
            for kind in ("offsets", "active", "values")
        )
        self.lines.append(f"    return sparse_row({', '.join(arrays)}, row, {size})")
        return 0

    def _trace(self, name: str, features: Features | None, dense: bool) -> None:
        self.lines.append(f"def {name}_of(run):")
        if features is None:
            self.lines.append("    return None")
            return
        self.fields["faint"] = Field()
        self.data["faint"] = _FAINT * np.abs(features.values).max()
        length, values = (features.size * self.columns["critic"],), f"{name}_values"
        if dense:
            self.tables[f"{name}.values"] = Memory(
                f"{name}_home", length, 0, "float64", values, True
            )
            self.lines.append(f"    return Trace(None, run.{values}, None, None, run.faint)")
            return
        self.tables[f"{name}.values"] = Memory(values, length, hidden=True)
        for kind, size in (("active", features.size), ("places", features.size), ("length", 1)):
            self.tables[f"{name}.{kind}"] = Memory(f"{name}_{kind}", (size,), 0, "int64", "", True)
            self.ends[f"{name}.{kind}"] = features.size + (kind != "active")
        arrays = (f"run.{name}_{kind}" for kind in ("active", "values", "places", "length"))
        self.lines.append(f"    return Trace({', '.join(arrays)}, run.faint)")
