"""What the names of columns and arrays usually mean."""

import re
import unicodedata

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

# Words that, anywhere in a name, suggest what a column holds. The first kind that fits counts.
_SUGGESTIVE = {
    "discount": r"discount(s|factor)?|gammas?",
    "going on": r"(not|non)(dones?|terminals?|final)|masks?|continues?|continuation|alive|valid",
    "end": r"(is|episode)?(dones?|term|termin(al|at)\w*|trunc\w*|timeouts?|timelimit|end(s|ed)?"
    r"|last|final|finish(ed)?|absorb\w*)|gameover|eoe|dead|died|death|stop(ped)?|completed?"
    r"|censored|pad|padded|padding",
    "start": r"(is|episode)?(first|starts?|resets?)|init|initial|steptype",
    "weight": r"n|counts?|weights?|wt|freq|frequency|repeats|occurrences|prob|probability",
    "next state": r"next(state|obs|observation)s?|next|prime",
    "episode": r"id|ep|episodes?|traj|trajectory|rollout|run|trial|session|env|user|patient",
}


def simplify(name: object) -> str:
    """Letter case, spaces and punctuation do not matter in a column's name."""
    text = unicodedata.normalize("NFKC", str(name)[:300])
    return "".join(filter(str.isalnum, text.casefold()))


def suggested_kind(name: object) -> str | None:
    """What a column that has no role may hold, where that could change an answer."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name)[:300])
    spellings = [simplify(name), *(word.lower() for word in words)]
    for kind, pattern in _SUGGESTIVE.items():
        if any(re.fullmatch(pattern, spelling) for spelling in spellings):
            return kind
    return None
