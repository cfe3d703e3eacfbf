"""Deciding whether an experiment may write to a folder without losing what is there."""

from collections.abc import Mapping

from offpac.algorithms.trace_roles import features_of
from offpac.algorithms.whole import Whole
from offpac.errors import InputError, brief, warn
from offpac.experiments.begun_planners import key_as_parts
from offpac.experiments.cells import Experiment
from offpac.report import page
from offpac.report.figures import CellOutline, choose_figures
from offpac.report.findings.analyses import files_of_findings
from offpac.results.folder import COMMAND, DATA, TABLES
from offpac.store import manifest
from offpac.store.checkpoints import Checkpoints
from offpac.store.migrations.saved_work import obstacle
from offpac.store.output_folder import ADVICE, Folder


def file_names(experiment: Experiment) -> list[str]:
    """Every file that an experiment's results and report may have."""
    plans = [cell.plan for cell in experiment.cells]
    outlines = [
        CellOutline(
            cell.swept,
            cell.settings,
            ["episode_return", *plan.recorded] if plan.mdp is None else plan.recorded,
            is_live=plan.mdp is None,
            has_map=bool(plan.mdp and plan.mdp.grid),
        )
        for cell, plan in zip(experiment.cells, plans, strict=True)
    ]
    figures = choose_figures(outlines, experiment.figures, experiment.pool)
    wanted = {
        "policy.csv": len(plans) == 1,
        "pooled.csv": experiment.pool,
        "snapshots.npz": any(plan.snapshots for plan in plans),
        "weights.npz": any(features_of(p) for plan in plans for p in plan.algorithm.parts.values()),
        "memory.npz": any(isinstance(plan.algorithm, Whole) for plan in plans),
    }
    return [
        *(name for name in (manifest.NAME, *DATA, *TABLES, page.NAME) if wanted.get(name, True)),
        *(f"{stem}.{suffix}" for stem in figures for suffix in ("png", "pdf")),
        *files_of_findings(experiment.analysis),
    ]


def check_destination(
    folder: Folder, experiment: Experiment, store: Checkpoints, new_keys: Mapping[str, str]
) -> None:
    """Earlier results may be written again or added to, but none may be lost.

    `new_keys` gives the key of each earlier cell that was saved under an old one.
    """
    folder.check(file_names(experiment), COMMAND)
    if folder.overwrite:
        return
    seeds: dict[str, set[int]] = {}
    for cell in experiment.cells:
        seeds.setdefault(cell.key, set()).update(cell.plan.seeds)
    if not folder.locate(manifest.NAME).exists():
        begun = {cell.begun_as for cell in experiment.cells}
        unused = store.keys() - seeds.keys() - new_keys.keys() - begun
        if unused:
            warn(
                f"{store.folder} holds work on {len(unused):,} cell(s) with another model, other "
                "settings, code or random streams. It is kept, but this command cannot use it."
            )
        return
    stored = manifest.read_manifest(folder.path)
    earlier = [cell | {"key": new_keys.get(cell["key"], cell["key"])} for cell in stored["cells"]]
    lost = [cell for cell in earlier if not seeds.get(cell["key"], set()) >= set(cell["seeds"])]
    if lost:
        difference = _difference(lost[0], experiment, stored.get("numerics_version"))
        raise InputError(
            f"{folder.path} holds earlier results that this command would not keep: {len(lost)} of "
            f"its {len(earlier)} cells. The first {difference}. {ADVICE}"
        )


def _difference(earlier: manifest.StoredCell, experiment: Experiment, numerics: int | None) -> str:
    for cell in experiment.cells:
        if cell.key == earlier["key"]:
            return "had other seeds"
        if key_as_parts(cell) == earlier["key"]:
            return "is from the `planner` of offpac 0.2.0, which chose other actions"
    for cell in experiment.cells:
        if (cell.plan.algorithm.name, cell.swept) == (earlier["algorithm"], earlier["swept"]):
            now = manifest.plain(
                {"clock": cell.plan.clock, "steps": cell.plan.steps} | cell.settings
            )
            then = {"clock": earlier.get("clock", "steps"), "steps": earlier["steps"]}
            then |= earlier["settings"]
            for key in then | now:
                if now.get(key) != then.get(key) and key != "actor.q_bound":  # it follows the model
                    return f"had {key} = {brief(then[key])}" if key in then else f"had no {key}"
            if numerics is None and obstacle(cell):
                return f"is from an earlier offpac, {obstacle(cell)}"
            if numerics not in (None, manifest.NUMERICS_VERSION):
                return "is from an offpac whose arithmetic gives other numbers"
            if cell.revisions:
                return (
                    "had another model, code, evaluations or metrics, or is from an offpac whose "
                    "arithmetic gives other numbers"
                )
            return "had another model, optimum, code, evaluations or metrics"
    return "is no longer in the experiment"
