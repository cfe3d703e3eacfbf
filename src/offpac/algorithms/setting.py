"""What a part may know of the problem before a run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from scipy import sparse

from offpac.arrays import Array
from offpac.envs.tiles import Box
from offpac.errors import InputError
from offpac.mdp.labelled_arrays import by_label, is_labelled

if TYPE_CHECKING:
    from offpac.mdp.model import Prediction
    from offpac.sources.mdp import MDP

_T = TypeVar("_T")


@dataclass(frozen=True)
class Setting:
    """What a part may know of the problem before a run. `prepare` receives it.

    Attributes
    ----------
    mask : ndarray of shape (S, A)
        True where an action is available.
    discount : float
        gamma.
    reward_bound : float or None
        rmax, the largest size of a reward, if it is known.
    mdp : MDP or None
        The model. A `Learner` has none.
    average : bool
        Whether policies are judged by their reward for each step in the long run. The discount is
        then 1, and an episode that ends earns 0 from then on.
    horizon : int or None
        The number of periods, if there is one. Each period then has its own copy of the states.

    Examples
    --------
    >>> import offpac
    >>> offpac.parts.Setting.of(offpac.load_mdp("chain:3")).discount
    0.99
    """

    mask: Array
    discount: float
    reward_bound: float | None
    mdp: "MDP | None" = None
    average: bool = False
    horizon: int | None = None
    _labels: Callable[[], tuple[Sequence[object], Sequence[object]]] | None = None  # if no model
    _box: Box | None = None  # if the observations are continuous. The mask's rows are then slots

    @property
    def prediction(self) -> "Prediction | None":
        """The features and policies that the problem brings, if any."""
        return self.mdp.prediction if self.mdp else None

    @property
    def _brings_features(self) -> bool:
        """Whether the problem's own features and weights are more than a table of zeros."""
        task, size = self.prediction, len(self.mask)
        if task is None:
            return False
        if task.weights is not None or task.features.shape != (size, size):
            return True
        return bool((sparse.csr_array(task.features) != sparse.eye_array(size)).nnz)

    @staticmethod
    def of(mdp: "MDP") -> "Setting":
        """The setting of a problem whose model is known."""
        return Setting(mdp.mask, mdp.discount, mdp.reward_bound, mdp, mdp.average, mdp._periods)

    def _axis_labels(self) -> Iterable[Sequence[object]]:
        """Those of the states, and those of the actions."""
        if self.mdp is not None:
            return self.mdp.states, self.mdp.actions
        return self._labels() if self._labels else map(range, self.mask.shape)

    def _by_label(self, name: str, table: _T, *kinds: str) -> _T | Array:
        """A DataFrame or a Series over these kinds of axes as an array in the problem's order."""
        if not is_labelled(table):
            return table
        known = dict(zip(("state", "action"), self._axis_labels(), strict=True))
        return by_label(name, table, **{kind: known[kind] for kind in kinds or known})


def require_criterion(name: str, setting: Setting, learns_average: bool) -> None:
    """Refuse an algorithm that learns a sum of rewards under the average, or the reverse."""
    if setting.average and not learns_average:
        raise InputError(
            f"{name!r} estimates a sum of rewards, which has no limit under the average reward. "
            "Use 'auto' or 'differential-q', or a critic that sets `learns_average`. Or give the "
            "problem a discount near 1."
        )
    if learns_average and not setting.average:
        raise InputError(
            f"{name!r} learns the average reward, and this problem is judged by a sum of rewards "
            f"at discount {setting.discount:g}. Load it with average=True (--average), or use "
            "'auto' or 'q-learning'."
        )
