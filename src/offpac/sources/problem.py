"""A problem to learn on: a model, or an environment to step."""

from typing import Any

from offpac.envs.live import Live, as_live
from offpac.envs.model_env import ModelEnv
from offpac.envs.recipe import closing_on_error, supply_of
from offpac.envs.table import DEFAULT_DISCOUNT, NoTableError, read_table
from offpac.errors import InputError, brief
from offpac.mdp.builder import as_discount
from offpac.mdp.model import Start
from offpac.sources.load import MDPSource, is_gym, load_mdp
from offpac.sources.mdp import MDP


def load_problem(
    source: MDPSource,
    *,
    discount: float | None = None,
    start: Start = None,
    live: bool = False,
    **options: Any,
) -> MDP | Live:
    """A model, or else a live environment if it has no table or `live` is asked for."""
    if not is_gym(source):
        if live:
            raise InputError(f"Only a Gymnasium environment can be live, but got {brief(source)}.")
        return load_mdp(source, discount=discount, start=start, **options)
    terms = {
        key: options.pop(key) for key in options.keys() & {"horizon", "final_values", "average"}
    }
    if any(value is not None and value is not False for value in terms.values()):
        if live:
            raise InputError("A live environment ends its own episodes, so it takes no horizon.")
        return load_mdp(source, discount=discount, start=start, **terms, **options)
    supply, why = supply_of(source, options), ""
    with closing_on_error(supply):
        if not live:
            try:
                mdp = read_table(supply, discount, start)
            except NoTableError as error:
                why = f" {error}"
            else:
                supply.close()
                return MDP._of(mdp)
        if start is not None:
            raise InputError(
                f"A live environment chooses its own start, so none can be given.{why}"
            )
        core = supply.env.unwrapped
        usual = core.mdp.discount if isinstance(core, ModelEnv) else DEFAULT_DISCOUNT
        return as_live(supply, as_discount(usual if discount is None else discount))
