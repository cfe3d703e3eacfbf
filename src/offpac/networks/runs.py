"""Runs with networks, with what a job needs of a `Block` and of its `Runs`.

On a CPU each run goes through the compiled loop alone. That is the quickest way, and gives it the
same bits whatever its neighbours. On an accelerator, a block's runs are one batch.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from offpac.algorithms.deep.base import DeepActorCritic
from offpac.algorithms.deep.libraries import Tree
from offpac.algorithms.part import as_schedule
from offpac.algorithms.regularizers import SoftValues
from offpac.arrays import Array, greedy_policy, read_only, softmax_policy
from offpac.exact.linear import chains_of
from offpac.exact.tables import Tables
from offpac.networks import loop
from offpac.networks.recipe import NetworkRecipe, Numbers, Outline
from offpac.networks.world import world_of
from offpac.numerics.random import seed_key

_CPU_OPTIONS = {  # that keep small steps on one thread, since handing them over costs more
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
}


def is_batched() -> bool:
    """Whether runs advance as one batch, as they do on an accelerator."""
    return device_name() != "cpu"


def device_name() -> str:
    return str(jax.devices()[0].device_kind)


@functools.cache
def _options(**more: int) -> dict[str, object]:
    """Those of the compiler's options that this version of XLA has. They only save time."""
    known: dict[str, object] = {}
    for name, value in (_CPU_OPTIONS | more).items() if device_name() == "cpu" else ():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: None).lower().compile({name: cast(bool, value)})
            known[name] = value
    return known


def _over_runs(
    function: Callable[..., Tree], reuse: bool = False, **more: int
) -> Callable[..., Tree]:
    """Compiled, with a first axis of runs in its last two arguments. It may `reuse` the last."""

    def batched(outline: Outline, shared: Tree, *own: Tree) -> Tree:
        each = functools.partial(function, outline, shared)
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(each)(*own)
        return jax.tree.map(lambda leaf: leaf[None], each(*jax.tree.map(lambda x: x[0], own)))

    return jax.jit(
        batched,
        static_argnums=0,
        donate_argnums=3 if reuse else (),
        compiler_options=_options(**more),
    )


_begin = _over_runs(loop.begin, xla_backend_optimization_level=0)  # it runs only once
_outputs = _over_runs(loop.outputs)
_advance = _over_runs(loop.advance, reuse=True)


def _by_name(tree: Tree) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}


class NetworkBlock:
    """Runs of recipes of one `family`, with some seeds for each. All have taken `t` steps."""

    def __init__(
        self, recipes: Sequence[NetworkRecipe], seeds: Sequence[Sequence[int]], debug: bool
    ) -> None:
        self._recipe, self._debug, self.t, self.size = recipes[0], debug, 0, 0
        self.members: list[NetworkRuns] = []
        for recipe, own in zip(recipes, seeds, strict=True):
            self.members.append(NetworkRuns(self, recipe, slice(self.size, self.size + len(own))))
            self.size += len(own)
        self.cohorts, width = self.members, self.size if is_batched() else 1
        self._places = [slice(first, first + width) for first in range(0, self.size, width)]
        numbers = [r.numbers for r, own in zip(recipes, seeds, strict=True) for _ in own]
        keys = np.array([divmod(int(seed_key(s)), 2**32) for own in seeds for s in own], np.uint32)
        with self._configured():
            world = world_of(self._recipe.mdp, self._recipe.reward_scale)
            self._given = loop.Given(world, jax.tree.map(jnp.asarray, self._recipe.arrays))
            self._numbers = [
                Numbers(**jax.tree.map(lambda *x: jnp.asarray(np.stack(x)), *numbers[place]))
                for place in self._places
            ]
            self._runs: list[loop.Run] = [
                _begin(self._recipe.outline, self._given, own, keys[place])
                for own, place in zip(self._numbers, self._places, strict=True)
            ]
        self._tables: dict[str, Array] = {}

    @contextlib.contextmanager
    def _configured(self) -> Iterator[None]:
        """The settings that our numbers depend on, in this thread alone."""
        with (
            jax.enable_x64(False),
            jax.threefry_partitionable(True),
            jax.default_matmul_precision("highest"),
            jax.numpy_rank_promotion("allow"),
            jax.disable_jit(self._debug),
        ):
            yield

    @property
    def rounds(self) -> int:
        """How many are complete. The steps of the next are in `t`, but have yet to teach."""
        return self.t // self._recipe.round

    def simulate(self, count: int) -> None:
        """Take `count` steps in every run."""
        end, every, size = self.t + count, self._recipe.refresh, self._recipe.round
        while (first := self.rounds) < (last := end // size):
            if every:
                last = min(last, first - first % every + every)
                if first % every == 0:
                    self._refresh()
            shared = self._given, np.int32(first), np.int32(last)
            with self._configured():
                for index, numbers in enumerate(self._numbers):
                    run = _advance(self._recipe.outline, shared, numbers, self._runs[index])
                    self._runs[index] = jax.block_until_ready(run)  # type: ignore[no-untyped-call]
            self.t, self._tables = last * size, {}
        self.t = end

    def _refresh(self) -> None:
        """Give the runs their policies' occupancy. One that has none keeps the last."""
        mdp = self._recipe.mdp
        with np.errstate(all="ignore"):  # diverged runs hold NaN
            visits = chains_of(mdp).visits(self.tables["policy"], mdp.start) * ~mdp.terminal
            shares = (visits / visits.sum(1, keepdims=True)).astype(np.float32)
        known = np.isfinite(shares).all(1, keepdims=True)
        self.put({"occupancy": np.where(known, shares, self.gather("occupancy")["occupancy"])})

    @property
    def tables(self) -> dict[str, Array]:
        """The runs' "theta", "q", "policy" and "behavior" in every state, in double precision."""
        if self._tables:
            return self._tables
        recipe, mask = self._recipe, self._recipe.mdp.mask
        shared = self._given, np.float32(self.rounds * recipe.round + 1)
        with self._configured():
            found = [
                _outputs(recipe.outline, shared, numbers, run.params)
                for numbers, run in zip(self._numbers, self._runs, strict=True)
            ]
        tables = {
            name: np.where(mask, np.concatenate([each[name] for each in found], dtype=float), 0.0)
            for name in found[0]
        }
        tables["q"] *= recipe.reward_scale
        sound = np.isfinite(tables["q"]) & np.isfinite(tables.get("theta", 0))
        if "theta" in tables:
            tables["policy"] = softmax_policy(tables["theta"], mask)
        else:
            tables["policy"] = greedy_policy(tables["q"], mask)
            tables["theta"] = np.full_like(tables["q"], np.nan)
        tables["policy"][~sound.all((1, 2))] = np.nan
        self._tables = tables
        return tables

    def gather(self, *fields: str) -> dict[str, Array]:
        """Copies of these fields of `Run`, as arrays by dotted names, with a row for each run."""
        each = [_by_name({name: getattr(run, name) for name in fields}) for run in self._runs]
        return {name: np.concatenate([own[name] for own in each]) for name in each[0]}

    def put(self, arrays: Mapping[str, Array]) -> None:
        """Replace arrays that `gather` gave."""
        for index, (run, place) in enumerate(zip(self._runs, self._places, strict=True)):
            leaves = [
                jnp.array(arrays[name][place]) if name in arrays else leaf
                for name, leaf in _by_name(run).items()
            ]
            self._runs[index] = jax.tree.unflatten(jax.tree.structure(run), leaves)
        self._tables = {}


class NetworkRuns:
    """The runs of one recipe, which are the rows `lanes` of a block."""

    def __init__(self, block: NetworkBlock, recipe: NetworkRecipe, lanes: slice) -> None:
        self.block, self.recipe, self.lanes, self.mdp = block, recipe, lanes, recipe.mdp

    def _gather(self, *fields: str) -> dict[str, Array]:
        return {name: rows[self.lanes] for name, rows in self.block.gather(*fields).items()}

    @property
    def theta(self) -> Array:
        return self.block.tables["theta"][self.lanes]

    @property
    def q(self) -> Array:
        return self.block.tables["q"][self.lanes]

    @property
    def visits(self) -> Array:
        """(runs, S, A), with the steps of a round that is under way."""
        visits, state, action = (
            self._gather(name)[name].astype(np.int64) for name in ("visits", "state", "action")
        )
        begun = self.block.t % self.recipe.round
        np.add.at(visits, (np.arange(len(visits))[:, None], state[:, :begun], action[:, :begun]), 1)
        return visits

    def diverged_at(self) -> Array:
        """For each run, the step at which its loss or its outputs ceased to be finite, or 0."""
        found = self._gather("diverged_at")["diverged_at"].astype(np.int64) * self.recipe.round
        lost = np.isnan(self.sources()["policy"]).any((1, 2))
        return np.where((found == 0) & lost, max(self.block.rounds * self.recipe.round, 1), found)

    def sources(self) -> dict[str, Array]:
        """The arguments of `policy`."""
        return {"policy": self.block.tables["policy"][self.lanes]}

    def policy(self, own: Array, *_: Array) -> Array:
        return own

    def snapshot(self) -> dict[str, Array]:
        """What a snapshot keeps of each run."""
        has_actor = isinstance(self.recipe.algorithm, DeepActorCritic)
        return ({"theta": self.theta} if has_actor else {}) | {"q": self.q}

    def _params(self) -> dict[str, Array]:
        return {k.removeprefix("params."): rows for k, rows in self._gather("params").items()}

    def learned(self) -> dict[str, Array]:
        """What a result keeps of each run."""
        params = {f"memory.{name}": rows for name, rows in self._params().items()}
        return {"theta": self.theta, "q": self.q} | params

    def as_tables(self) -> Tables:
        """What a metric is given. It is good until the runs advance."""
        algorithm, t, weight = self.recipe.algorithm, self.block.t, 0.0
        if isinstance(algorithm, DeepActorCritic):
            weight = as_schedule(algorithm.regularizer.weight).value(t + 1.0)
        return Tables(
            mdp=self.mdp,
            theta=read_only(self.theta),
            q=read_only(self.q),
            policy=read_only(self.sources()["policy"]),
            t=t,
            weight=float(weight) * self.recipe.reward_scale,
            soft=algorithm.regularized_by is SoftValues,
            _behavior=lambda: self.block.tables["behavior"][self.lanes],
            _visits=self.visits,
            _regularizer=algorithm.regularized_by,
            _has_modes=True,
            _own=self._params,
        )

    def state(self) -> dict[str, Array]:
        """All that the runs need to carry on. Checkpoints hold these names."""
        arrays = {f"run.{k}": rows for k, rows in self._gather(*loop.Run._fields).items()}
        arrays["run.buffer"] = arrays["run.buffer"][:, : self.block.t]
        return arrays | {"t": np.array(self.block.t)}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue from an earlier `state`. The block must hold these runs alone."""
        arrays = {k.removeprefix("run."): rows for k, rows in saved.items() if k[:4] == "run."}
        empty = self.recipe.outline.room - arrays["buffer"].shape[1]
        self.block.put(arrays | {"buffer": np.pad(arrays["buffer"], ((0, 0), (0, empty), (0, 0)))})
        self.block.t = int(saved["t"])
