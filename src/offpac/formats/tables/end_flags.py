"""Which rows end an episode, and which only cut it off."""

from offpac.arrays import Array
from offpac.errors import brief, warn
from offpac.formats.tables.column_names import FLAGS
from offpac.formats.tables.sheet import Sheet


def has_end_flags(table: Sheet) -> bool:
    return any(role in table for role in FLAGS)


def end_flags(table: Sheet) -> tuple[Array, Array]:
    """Each row's `terminated` and `truncated`.

    Alone, `done` means terminated. Beside one of the other two it means either, as in Gym.
    """
    terminated, truncated, done = (table.flags(role) for role in FLAGS)
    if "terminated" in table:
        if truncated.sum() >= 5 and terminated[truncated].all():
            warn(
                f"{table.name}: every truncated row is also marked in "
                f"{brief(table.titles['terminated'])}, so each is read as a true end. If that "
                "column means either kind of end, name it with --column done=NAME."
            )
        truncated = truncated | (done & ~terminated)
    elif done[truncated].all():
        terminated = done & ~truncated
    else:  # some rows are cut off without being done, so here `done` does not mean either
        terminated = done
        if (done & truncated).any():
            warn(
                f"{table.where((done & truncated).argmax())}: it is both done and truncated. Other "
                "truncated rows are not done, so every done row is read as terminated."
            )
    if terminated.all() and len(table.texts("state")[1]) > 1:
        title = table.titles["terminated" if "terminated" in table else "done"]
        warn(
            f"{table.name}: its column {brief(title)} says that every row ends the episode. If it "
            "means something else, leave it out with --column ignore=NAME."
        )
    return terminated, truncated
