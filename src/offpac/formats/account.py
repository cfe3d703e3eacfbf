"""The line that says how a file was read."""

import logging
from collections.abc import Mapping, Sequence

from offpac.errors import brief, listing


def log_reading(name: str, used: Mapping[str, Sequence[str]], ignored: Sequence[str]) -> None:
    """Log, at INFO, which columns or arrays played each role, and which were ignored."""
    roles = [
        role if list(titles) == [role] else f"{' + '.join(map(brief, titles))} as {role}"
        for role, titles in used.items()
    ]
    rest = listing(ignored, 30) or "nothing"
    logging.getLogger("offpac").info("%s: read %s; ignored %s.", name, ", ".join(roles), rest)
