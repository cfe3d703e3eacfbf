"""`load_mdp`: choose the reader for a source."""

import inspect
from dataclasses import replace
from typing import Any

from offpac.errors import InputError, unknown
from offpac.mdp.building import as_discount, with_settings
from offpac.mdp.model import MDP
from offpac.mdp.problems import PROBLEMS
from offpac.mdp.specs import parse_arguments


def load_mdp(
    source: Any, *, discount: float | None = None, start: Any = None, **options: Any
) -> MDP:
    """A model from a built-in name ("chain:8") or a Gymnasium id ("gym:Taxi-v4").

    `start` is a state's label or a distribution. `options` go to the problem.
    """
    if isinstance(source, MDP):
        return with_settings(source, discount, start)
    kind, _, rest = str(source).partition(":")
    if kind == "gym":
        from offpac.mdp.read_gym import read_gym

        return replace(read_gym(open_env(source, options), discount, start), name=source)
    if kind not in PROBLEMS:
        raise unknown("problem", kind, [*PROBLEMS, "gym"])
    return replace(
        with_settings(_built_in(kind, rest, discount, options), None, start), name=source
    )


def open_env(source: str, options: dict[str, Any]) -> Any:
    """The environment that "gym:ID,key=value" names."""
    from offpac.mdp.read_gym import make_env

    name, _, rest = source.removeprefix("gym:").partition(",")
    values, typed = parse_arguments(rest)
    if values:
        raise InputError(f"{source}: write Gymnasium options as key=value, not {values[0]!r}.")
    return make_env(name.strip(), typed | options)


def _built_in(kind: str, arguments: str, discount: Any, options: dict[str, Any]) -> MDP:
    values, typed = parse_arguments(arguments)
    options = typed | options
    if (discount := options.get("discount") if discount is None else discount) is not None:
        options["discount"] = as_discount(discount)
    signature = inspect.signature(PROBLEMS[kind])
    for key in options.keys() - signature.parameters.keys():
        raise unknown(f"{kind} parameter", key, signature.parameters)
    try:
        signature.bind(*values, **options)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise InputError(f"{kind} takes ({names}), but got {arguments!r}: {error}.") from None
    return PROBLEMS[kind](*values, **options)
