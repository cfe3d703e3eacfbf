"""Version 1 of decision.json, which had no rule, no overlap and none of the user's own names."""

from collections.abc import Mapping


def as_version_2(record: Mapping[str, object]) -> dict[str, object]:
    """The general names stand in for the user's, which were not kept."""
    titles = {"action": "action", "reward": "cost" if record["costs"] else "reward"}
    return {**record, "format_version": 2, "titles": titles}
