"""`report.html`, and the HTML that a notebook shows. Jinja escapes every value."""

import base64
import functools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import tomli_w

from offpac.errors import printable
from offpac.formats.writers import write_csv
from offpac.numerics.statistics import RESAMPLES, bootstrap, interquartile_mean
from offpac.report.figures import Section, curve_figure, draw_figures, main_metric
from offpac.report.learning_curves import metric_words, problems_of, varying
from offpac.report.style import png_of, save_figure, styled
from offpac.results.collection import PlainResults
from offpac.results.plain_result import PlainResult, sense_of
from offpac.results.pools import is_pooled, shown_series

NAME = "report.html"
MOST_ROWS = 300


def _shown(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, tuple):
        return _shown(None) if math.isnan(value[0]) else " to ".join(map(_shown, value))
    text = f"{value:.5g}" if isinstance(value, float) else printable(value)
    return text if len(text) <= 300 else text[:297] + "..."


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": _shown, "base64": lambda png: base64.b64encode(png).decode()}
    return environment


def about_averages(cells: Sequence[PlainResult]) -> list[str]:
    """What the figures of any problems under the average criterion are."""
    senses = dict.fromkeys(sense_of(cell.problem) for cell in cells if cell.problem.average)
    return [
        f"Under the average {s.reward}, a {s.total} is the long-run {s.reward} for each step."
        for s in senses
    ]


def summary_section(cells: Sequence[PlainResult], most: int = MOST_ROWS) -> Section:
    metric, rows = main_metric(cells), []
    is_mixed = len({sense_of(cell.problem, metric) for cell in cells}) > 1
    for cell in cells[:most]:
        finals, sense = shown_series(cell, metric)[:, -1], sense_of(cell.problem, metric)
        row: dict[str, object] = {"measure": sense.total} if is_mixed else {}
        row |= {
            "instances" if is_pooled(cell) else "seeds": len(finals),
            "mean": float(finals.mean()),
            "95% interval": sense.ends(*cell.interval) if cell.is_live else bootstrap(finals),
            "IQM": float(interquartile_mean(finals)),
            "IQM's 95% interval": bootstrap(finals, interquartile_mean),
        }
        if metric == "expected_return":
            row["optimum"] = sense.shown(cell.optimal_return)
        rows.append(row | ({"diverged": len(cell.diverged)} if cell.diverged else {}))
    words = metric_words(metric, problems_of(cells))
    caption = (
        f"The final {words}. IQM is the interquartile mean, that of the middle "
        f"half of the runs. Intervals are percentiles of {RESAMPLES:,} bootstrap resamples, and "
        "are too narrow with fewer than about ten runs."
    )
    if any(cell.is_live for cell in cells):
        caption += " A live problem's mean comes from rollouts, with a t interval."
    if any(cell.diverged for cell in cells):
        caption += " A cell with a diverged run has no mean."
    caption = " ".join([caption, *about_averages(cells)])
    if len(cells) > most:
        caption += f" These are the first {most} of {len(cells):,} cells."
    labels = pd.DataFrame([cell.labels for cell in cells[:most]], dtype=object)
    return Section("", "Summary", caption, table=labels.join(pd.DataFrame(rows, dtype=object)))


def _settings(results: PlainResults) -> dict[str, pd.DataFrame | None]:
    """The resolved settings that all cells share, and a table of the others."""
    rows = [
        {"discount": "none (average)" if cell.problem.average else cell.problem.discount}
        | cell.settings
        for cell in results.cells
    ]
    shared = {k: v for k, v in rows[0].items() if all(k in r and r[k] == v for r in rows)}
    keys = varying(results.cells)
    own = [
        {k: cell.labels.get(k) for k in keys} | {k: v for k, v in row.items() if k not in shared}
        for cell, row in zip(results.cells[:MOST_ROWS], rows, strict=False)
    ]
    return {
        "shared": pd.DataFrame(shared.items(), columns=["setting", "value"], dtype=object),
        "own": pd.DataFrame(own, dtype=object) if len(rows) > 1 else None,
    }


def _without_none(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item not in (None, {})}
    if isinstance(value, list):
        return ["none" if item is None else _without_none(item) for item in value]
    return value


def _write_page(
    template: str,
    title: str,
    sections: Iterable[Section],
    folder: Path,
    name: str = NAME,
    /,
    **more: object,
) -> None:
    """Each figure is also written as a PNG and a PDF, and each table as a CSV file."""
    files, shown = [], []
    with styled():
        for section in sections:
            png = save_figure(section.figure, folder / section.name) if section.figure else None
            files += [f"{section.name}.png", f"{section.name}.pdf"] if png else []
            if section.table is not None:
                table = section.table if section.stored is None else section.stored
                write_csv(table, folder / f"{section.name}.csv")
                files.append(f"{section.name}.csv")
            shown.append(section._asdict() | {"figure": png})
    page = _templates().get_template(template)
    text = page.render(title=printable(title), sections=shown, files=files, **more)
    (folder / name).write_text(text, encoding="utf-8")


def write_sections(title: str, sections: Sequence[Section], folder: Path, name: str = NAME) -> None:
    """A report of these sections alone."""
    _write_page("sections.html", title, sections, folder, name)


def write_report(results: PlainResults, folder: Path, findings: Sequence[Section] = ()) -> None:
    """An experiment's report. A study's findings take the place of the standard figures."""
    manifest, cells = results.manifest, results.cells
    with np.errstate(all="ignore"):  # diverged runs hold NaN
        summary = summary_section(results.pooled.cells)
    _write_page(
        "report.html",
        manifest["title"] or manifest["name"],
        findings or draw_figures(results),
        folder,
        cells=len(cells),
        runs=sum(len(cell.seeds) for cell in cells),
        diverged=sum(len(cell.diverged) for cell in cells),
        summary=summary,
        experiment=printable(tomli_w.dumps(_without_none(manifest["experiment"])), keep="\n"),
        machines=pd.DataFrame(
            {"processor": m["cpu"]} | m["versions"] for m in manifest["machines"]
        ),
        **_settings(results),
    )


def notebook_html(cells: Sequence[PlainResult]) -> str:
    with styled():
        curves = curve_figure(cells, "", metric=main_metric(cells))
        png = png_of(curves.figure) if curves.figure else None
        shown = [summary_section(cells, 40), curves._asdict() | {"figure": png}]
    return str(_templates().get_template("notebook.html").render(sections=shown))
