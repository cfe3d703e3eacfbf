"""What the names of columns and arrays usually mean, and telling the user how they were read."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence

from offpac.errors import brief, listing

NUMBERS = ("probability", "reward", "cost", "reward_sd", "behavior_probability")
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

# Words that, anywhere in a name, suggest what a column holds. The first kind that fits counts.
_SUGGESTIVE = {
    "discount": r"discount(s|factor)?|gammas?",
    "going on": r"(not|non)(dones?|terminals?|final)|masks?|continues?|continuation|alive|valid",
    "end": r"(is|episode)?(dones?|term|termin(al|at)\w*|trunc\w*|timeouts?|timelimit|end(s|ed)?"
    r"|last|final|finish(ed)?|absorb\w*)|gameover|eoe|dead|died|death|stop(ped)?|completed?"
    r"|censored|churn(ed)?|pad|padded|padding",
    "start": r"(is|episode)?(first|starts?|resets?)|init|initial|steptype",
    "weight": r"n|counts?|weights?|wt|freq|frequency|repeats|occurrences|prob|probability",
    "next state": r"next(state|obs|observation)s?|next|prime",
    "episode": r"id|ep|episodes?|traj|trajectory|rollout|run|trial|session|env|user|patient",
}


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


def _words(name: object) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name)[:300])]


def names_a_period(name: str) -> bool:
    """Whether a column is a part of the calendar, which divides a history without ending it."""
    period = r"(year|quarter|season|month|week|weekday|day|date|hour|minute|period|time)s?|yr"
    return any(re.fullmatch(period, word) for word in _words(name))


def names_an_individual(name: str) -> bool:
    """Whether the whole name is of something that has a history, as `machine_age` is not."""
    thing = "customer|client|account|machine|device|vehicle|subject|participant|seed"
    return bool(re.fullmatch(f"({thing})(name|no|nr|number)?", simplify(name)))


def suggested_kind(name: object) -> str | None:
    """What a column that has no role may hold, where that could change an answer."""
    if simplify(name) == "d":  # as in (s, a, r, s', d)
        return "end"
    spellings = [simplify(name), *_words(name)]
    for kind, pattern in _SUGGESTIVE.items():
        if any(re.fullmatch(pattern, spelling) for spelling in spellings):
            return kind
    return None


def log_reading(name: str, used: Mapping[str, Sequence[str]], ignored: Sequence[str]) -> None:
    """Log, at INFO, which columns or arrays played each role, and which were ignored."""
    roles = [
        role if list(titles) == [role] else f"{' + '.join(map(brief, titles))} as {role}"
        for role, titles in used.items()
    ]
    rest = listing(ignored, 30) or "nothing"
    logging.getLogger("offpac").info("%s: read %s; ignored %s.", name, ", ".join(roles), rest)
