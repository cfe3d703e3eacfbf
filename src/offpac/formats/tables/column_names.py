"""What the names of columns and arrays usually mean, and telling the user how they were read."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence

from offpac.errors import brief, listing

NUMBERS = ("probability", "reward", "cost", "reward_sd", "duration", "behavior_probability")
FLAGS = ("terminated", "truncated", "done")
LABELS = ("state", "action", "next_state", "episode")  # each may be made of several columns

ALIASES = {
    "state": "idstatefrom from fromstate statefrom",
    "action": "idaction",
    "next_state": "idstateto to tostate stateto",
    "probability": "prob",
    "terminated": "terminal terminals isterminal isterminated terminateds termination terminations",
    "truncated": "istruncated truncateds truncation truncations trunc timeout timeouts istimeout "
    "timedout timelimittruncated",
    "done": "dones isdone islast",
    "behavior_probability": "behaviourprobability propensity",
    "model": "idoutcome",
    "episode": "episodeid asset assetid",
    "time": "timestamp step timestep t date",
}

_TOTALS = ("total", "totals", "grandtotal", "sum", "rowsum", "rowtotal", "check", "checksum")


def simplify(name: object) -> str:
    """Letter case, spaces and punctuation do not matter in a column's name."""
    text = unicodedata.normalize("NFKC", str(name)[:300])
    return "".join(filter(str.isalnum, text.casefold()))


def is_total(name: object) -> bool:
    """Whether a row or a column is named as a sum of the others."""
    return simplify(name) in _TOTALS


def is_unnamed(title: str) -> bool:
    """Whether it is what offpac, pandas or R calls a column that has no heading."""
    return bool(
        re.fullmatch(
            r"column \d+( of the matrix)?|Unnamed: [\d.]+|\.\.\.\d+|__index_level_\d+__", title
        )
    )


def log_reading(name: str, used: Mapping[str, Sequence[str]], ignored: Sequence[str]) -> None:
    """Log, at INFO, which columns or arrays played each role, and which were ignored."""
    roles = [
        role if list(titles) == [role] else f"{' + '.join(map(brief, titles))} as {role}"
        for role, titles in used.items()
    ]
    rest = listing(ignored, 30) or "nothing"
    logging.getLogger("offpac").info("%s: read %s; ignored %s.", name, ", ".join(roles), rest)
