"""`Agent`: a whole algorithm in one class, and what its compiled methods are given."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

from offpac.algorithms.agent_settings import Tabular
from offpac.algorithms.setting import Setting, require_criterion
from offpac.algorithms.usage import usage_of
from offpac.algorithms.whole import Whole
from offpac.arrays import Array
from offpac.errors import InputError


class Memory(Protocol):
    """One run's arrays, each an attribute with the name that `Agent.init` gave it.

    Examples
    --------
    >>> from offpac.parts import Memory
    >>> def best_value(memory: Memory, state: int) -> float:
    ...     return memory.q[state].max()
    """

    def __getattr__(self, name: str) -> Array: ...


class AgentMoment(NamedTuple):
    """What an agent knows before acting. Its `probabilities` receives it as `step`.

    Attributes
    ----------
    t : int
        The step's number: 1 at a run's first step.
    episode_step : int
        0 at an episode's first step.
    state : int
        The current state's position, s.
    n_actions : int
        The length of a row.
    discount : float
        gamma.
    mask : ndarray
        True for each action that is available in s. It is read-only.

    Examples
    --------
    >>> from offpac.parts import AgentMoment
    >>> def uniform(step: AgentMoment, out):
    ...     out[:] = step.mask / step.mask.sum()
    """

    t: int
    episode_step: int
    state: int
    n_actions: int
    discount: float
    mask: Array


class AgentStep(NamedTuple):
    """An `AgentMoment` and its transition. An agent's `learn` and `restart` receive it as `step`.

    It has every entry of `AgentMoment`, and those below.

    Attributes
    ----------
    action : int
        The position of the action taken, a.
    mu : float
        The probability with which it was taken.
    reward : float
        r.
    terminated, truncated : bool
        Whether the episode ended, or was cut short. After a cut, s' still has a value.
    next_discount : float
        0 if terminated, else the discount.
    next_state : int
        The position of s'. After termination it is some state, which means nothing.
    next_mask : ndarray
        True for each action that is available in s'. After termination there may be none.

    Examples
    --------
    >>> from offpac.parts import AgentStep
    >>> def target(step: AgentStep, v):
    ...     return step.reward + step.next_discount * v[step.next_state]
    """

    t: int
    episode_step: int
    state: int
    n_actions: int
    discount: float
    mask: Array
    action: int
    mu: float
    reward: float
    terminated: bool
    truncated: bool
    next_discount: float
    next_state: int
    next_mask: Array


class Agent(Whole, named=False):
    """A whole algorithm in one class, which owns its arrays. It goes wherever a preset does.

    Its annotated attributes are its hyperparameters, and its keys in a sweep. One may be a
    `Schedule`, or a `Part` that only groups further settings. Define these methods:

    - `init(self, setting)` returns one run's `memory`: a dict of arrays, of any shape and numeric
      type. It is plain Python, and each run gets its own copies.
    - `probabilities(self, memory, step, out)` writes the chance of each action into `out`, which
      starts as zeros. It is compiled, runs once before each action, and may write to memory.
    - `learn(self, memory, step)` is compiled, and runs after each action.
    - `policy(self, memory)` returns the (S, A) policy that is scored. It is plain NumPy, and its
      memory is read-only.

    These are optional:

    - `restart(self, memory, step)` is compiled, and returns True to cut the episode short. It is
      asked before `learn`, which then sees `step.truncated`.
    - `values(self, memory)` is like `policy`, and returns the (S, A) action values that results
      and metrics call q. The default is `memory.q`, if that has this shape.
    - `grow(self, memory, steps)` is like `policy`, and returns a dict of longer replacements for
      those of the arrays in `growing` that lack room for `steps` more steps.

    Parameters
    ----------
    name : str, optional
        Labels its results, and nothing else. By default the name of its class.

    Attributes
    ----------
    growing : tuple of str
        The arrays whose first axis `grow` may lengthen. Results and snapshots leave them out.

    Examples
    --------
    >>> import numpy as np
    >>> import offpac
    >>> class Bandit(offpac.parts.Agent):
    ...     step_size: float = 0.1
    ...     def init(self, setting):
    ...         return {"q": np.zeros(setting.mask.shape)}
    ...     def probabilities(self, memory, step, out):
    ...         out[:] = 1 / step.n_actions
    ...     def learn(self, memory, step):
    ...         q = memory.q[step.state]
    ...         q[step.action] += self.step_size * (step.reward - q[step.action])
    ...     def policy(self, memory):
    ...         return np.eye(memory.q.shape[1])[memory.q.argmax(1)]
    >>> offpac.train("chain:3", Bandit(), steps=100, seeds=2, debug=True).memory["q"].shape
    (2, 3, 2)
    """

    hooks = ("probabilities", "learn", "restart")
    growing: ClassVar[tuple[str, ...]] = ()
    _always_scheduled = ()

    def __init_subclass__(cls, named: bool = True) -> None:
        super().__init_subclass__(named)
        taken = {*dir(Agent), "init", "policy", "values", "grow", *Agent.hooks[:2]} - {"name"}
        for field in sorted(taken & cls.__dataclass_fields__.keys() - _CLASS_VARIABLES):
            raise InputError(
                f"{cls.__name__} has a hyperparameter {field!r}, but every agent has another use "
                "for that name. Rename it."
            )

    if TYPE_CHECKING:

        def init(self, setting: Setting) -> Mapping[str, Array]: ...
        def probabilities(self, memory: Memory, step: AgentMoment, out: Array) -> None: ...
        def learn(self, memory: Memory, step: AgentStep) -> None: ...
        def policy(self, memory: Memory) -> Array: ...

    def prepared(self, setting: Setting) -> Self:
        """The agent after its own `prepare`, and that of each part in its settings."""
        if setting._box is not None:
            raise InputError(
                f"{type(self).__name__} is an agent, whose states are numbered, but this "
                "environment's observations are continuous. Wrap it so that they are discrete, or "
                "use the algorithm 'auto-tiles'."
            )
        if getattr(getattr(self, "learn", None), "__module__", "").startswith("offpac."):
            self._require_tabular_sums(setting)
        return super().prepared(setting)

    def _require_tabular_sums(self, setting: Setting) -> None:
        """Each built-in agent learns a table of sums of rewards. A user's may learn anything."""
        name, critic = self.name or type(self).__name__, getattr(self, "critic", None)
        require_criterion(name, setting, learns_average=False)
        is_asked = not isinstance(critic, Tabular) or critic.features is not None
        if setting.mdp and setting._brings_features and not is_asked:
            raise InputError(
                f"{setting.mdp.name} brings its own features, which {name!r} cannot use. "
                "To do without them, set critic.features to 'table'."
            )

    def reads(self, *names: str) -> bool:
        """Whether its compiled methods name one of these entries of `step`."""
        return not usage_of(self).step.isdisjoint(names)


_CLASS_VARIABLES = set(Agent.__dataclass_fields__)
