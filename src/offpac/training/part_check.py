"""`check_part`: try a user's part against its contract."""

import traceback
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from offpac.algorithms import presets
from offpac.algorithms.algorithm import ROLES, Algorithm
from offpac.algorithms.part import Part
from offpac.algorithms.roles import ExactActor
from offpac.algorithms.setting import Setting
from offpac.algorithms.trace_roles import StateCritic
from offpac.algorithms.whole import Whole
from offpac.arrays import Array
from offpac.engine.runs import Runs
from offpac.engine.steps import advance
from offpac.errors import InputError, brief
from offpac.jit.dependencies import Dependencies
from offpac.sources.load import MDPSource, as_mdp
from offpac.sources.mdp import MDP

_STEPS = 150


def check_part(
    part: Part, algorithm: Algorithm | str = "kl", mdp: "MDPSource | None" = None
) -> None:
    """Raise `InputError`, with the reason, unless `part` keeps its contract.

    The part runs briefly, as plain Python and then compiled. Its hooks must give finite numbers
    and valid probabilities, write only to `out` and to the part's own tables, and agree with their
    compiled form.

    Parameters
    ----------
    part : Part
        An instance of a behavior, a critic, an actor, a regularizer or a schedule.
    algorithm : Algorithm or str
        The algorithm in which it takes its place. A schedule becomes the actor's step size.
    mdp : MDP, or a source for `load_mdp`, optional
        The problem to run on. The default has three actions, some of them unavailable, and
        episodes that end.

    Raises
    ------
    InputError
        With the hook, the step and what was wrong.

    Examples
    --------
    >>> import offpac
    >>> offpac.check_part(offpac.algorithm("kl").critic, mdp="chain:3")
    """
    if not isinstance(part, Part):
        raise InputError(f"check_part needs an instance of a part, but got {brief(part)}.")
    mdp = _trial_model() if mdp is None else as_mdp(mdp)
    setting, base = Setting.of(mdp), presets.algorithm(algorithm)
    if isinstance(part, Whole) or not isinstance(base, Algorithm):
        raise InputError("An agent has no parts to check, nor has a network. `train` checks it.")
    role = next((role for role, kind in ROLES.items() if isinstance(part, kind)), "actor.step_size")
    changes: dict[str, Part | None] = {role: part}
    if isinstance(part, StateCritic) and base.actor_reads("q"):
        base = presets.algorithm("off-pac")
    if isinstance(part, ExactActor):
        changes |= {"behavior": None, "critic": None}
    recipe = cast(Algorithm, presets.algorithm(base, changes))
    fast, plain = (Runs.of(recipe, setting, [0, 1], debug=mode) for mode in (False, _checking))
    try:
        advance(plain.block, _STEPS)
    except InputError:
        raise
    except Exception as error:
        files = Dependencies(type(part)).files
        mine = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        place = f"{mine[-1].filename}, line {mine[-1].lineno}" if mine else type(part).__name__
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    steps = plain.diverged_at()
    if steps.any():
        raise InputError(f"{type(part).__name__}: the run diverged at step {steps.max()}.")
    advance(fast.block, _STEPS)
    for name, table in fast.snapshot().items():
        if not np.allclose(plain.snapshot()[name], table, rtol=1e-7, atol=1e-9):
            raise InputError(
                f"{type(part).__name__} gives another {name} when compiled than in plain Python. "
                "Does it change a global variable, or rely on very large integers?"
            )


def _trial_model() -> MDP:
    generator = np.random.default_rng(0)
    mask = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 0], [1, 1, 0], [1, 1, 1]])
    transitions, rewards = generator.dirichlet(np.ones(5), (5, 3)), generator.uniform(-1, 1, (5, 3))
    ends = generator.random((5, 3, 5)) < 0.2
    return MDP.from_arrays(transitions, rewards, 0.9, mask=mask, terminated=ends)


def _checking(name: str, function: Callable[..., object]) -> Callable[..., object]:
    """The hook "Class.hook", checking its own result."""
    hook = name.rpartition(".")[2]

    def checked(part: Part, step: Any, *out: Array) -> object:
        result = function(part, step, *out)
        fault = _fault(hook, step, out[0] if out else result)
        if fault:
            where = f"n = {step:g}" if hook == "value" else f"step {step.t}, state {step.state}"
            raise InputError(f"{name} {fault} (at {where}).")
        return result

    return function if hook in ("begin_episode", "update") else checked


def _fault(hook: str, step: Any, value: Any) -> str | None:
    if hook in ("probabilities", "direction"):
        if not np.isfinite(value[step.mask]).all():
            return f"wrote {value}, which is not finite"
        valid = (value >= 0).all() and abs(value.sum() - 1) < 1e-9 and not value[~step.mask].any()
        if hook == "probabilities" and not valid:
            return f"wrote {value}, but must sum to 1 and be 0 where the mask {step.mask} is False"
    elif np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or not np.isfinite(value):
        return f"returned {brief(value)}, but must return one finite number"
    return None
