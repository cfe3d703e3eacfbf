"""Which rows end an episode, and which only cut it off."""

from offpac.arrays import Array
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.sheet import Sheet


def end_flags(table: Sheet) -> tuple[Array, Array]:
    """Each row's `terminated` and `truncated`.

    Alone, `done` means terminated. Beside one of the other two it means either, as in Gym.
    """
    terminated, truncated, done = (table.flags(role) for role in FLAGS)
    if "terminated" in table:
        return terminated, truncated | (done & ~terminated)
    means_either = done[truncated].all()  # not if some rows are cut off without being done
    return (done & ~truncated if means_either else done), truncated
