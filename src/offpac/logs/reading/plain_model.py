"""The model that a log's plain frequencies give, unless the log shows that they would mislead."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from offpac.errors import InputError, brief
from offpac.logs.reading.causes import Levels, outcomes
from offpac.logs.reading.propensities import require_no_hidden_cause
from offpac.logs.reading.reader import load_log
from offpac.logs.reading.transitions import Transitions, counted_model
from offpac.mdp.model import Model, Start

_NEEDED = -np.log(0.01 / 20)  # the evidence against one column that counts, as -log p


def plain_model(
    source: object, discount: float | None, start: Start, options: Mapping[str, object]
) -> Model:
    """What `MDP.from_log` gives."""
    log, discount = load_log(source, discount, options, "a model needs that, though `fit` may not")
    require_no_hidden_cause(log)
    _require_no_known_cause(log)
    if not log.horizon:
        return counted_model(log, discount, start)
    return replace(counted_model(_before_deadline(log), discount, start), horizon=log.horizon)


def _require_no_known_cause(log: Transitions) -> None:
    """Refuse a log whose context or time went with both the actions and their outcomes."""
    columns = {f"context {brief(title)}": column for title, column in log.context.items()}
    if log.time is not None and not log.horizon:
        columns["time"] = log.time.astype(float)
    links = np.flatnonzero([] if log.episode is None else np.diff(log.episode) == 0)
    for name, column in columns.items():
        if name == "time" and log.has_propensities:
            continue
        levels = Levels.of(column, _NEEDED)
        steered = not log.has_propensities and levels.confound(log)
        if steered or (name != "time" and levels.carry(log, links)):
            raise InputError(
                f"{log.name}: The {name} goes with both the actions and their outcomes. A counted "
                "model can allow for that only in the state, so name it as a part of that, or use "
                "`fit` or `estimate`."
            )


def _before_deadline(log: Transitions) -> Transitions:
    """The rows that show where each pair leads, which those at the deadline do not."""
    stage, pair = log.stage, log.pair
    is_early = stage + 1 != log.horizon
    levels = Levels.of(stage.astype(float), _NEEDED)
    early = log.take(is_early)
    if levels.tell_of(pair, [log.reward], ~is_early) or (
        len(early) and levels.tell_of(early.pair, list(outcomes(early)), rows=is_early)
    ):
        raise InputError(
            f"{log.name}: its episodes have a horizon of {log.horizon}, and outcomes depend on the "
            "step. Make the step a part of the state, or use `fit` or `estimate`."
        )
    return log.take(is_early | (log.total(is_early).ravel()[pair] == 0))
