"""The report as one HTML file."""

import base64
import gc
import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from matrix.analysis.comparison.gate import Diff, compare_runs
from matrix.analysis.comparison.measures import Margins
from matrix.report import changes, history, wording
from matrix.report.files import write_text
from matrix.report.page import attachments, data, summary, tables
from matrix.report.page.engines import LAYER_BYTES, read_engines
from matrix.report.page.grid import Grid
from matrix.resources import TEMPLATES
from matrix.results.store import StoredRun

# The scripts share one scope, in this order.
_SCRIPTS = ("dom", "data", "align", "graph", "engine", "compare", "cell", "panel", "baseline", "tables")
_STYLES = ("page", "summary", "tables", "panel")


def write_report(runs: Sequence[StoredRun], path: Path, diff: Diff | None = None, *, all_layers: bool = False) -> None:
    """`runs` are oldest first. A `diff` of them leads the page. A page has room for only so many layers by default."""
    collecting = gc.isenabled()
    gc.disable()  # a large page is millions of objects without cycles, and searching them took a third of the time
    try:
        write_text(path, _page(runs, path, diff, math.inf if all_layers else LAYER_BYTES))
    finally:
        if collecting:
            gc.enable()


@cache
def load_template() -> Template:
    """Most of a small page's cost, so a caller with idle time may pay it early."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # optimizing costs more than it saves in one rendering
    )
    for part in ("lists.html", "summary.html", "tables.html"):
        environment.get_template(part)
    return environment.get_template("report.html")


def _page(runs: Sequence[StoredRun], path: Path, diff: Diff | None, layer_bytes: float) -> str:
    grid, run = Grid(runs), runs[-1].run if diff else history.latest(runs)
    files = {entry.id: attachments.files_of(entry) for entry in grid.entries}
    engines = read_engines(grid, files, layer_bytes)
    changed = diff or _since_the_run_before(runs)
    script = _joined("scripts", _SCRIPTS, "js")
    return load_template().render(
        headline=(changes.headline(diff) if diff else wording.headline(run)).partition(": " if diff else ", "),
        exit_status=(diff or run).exit_status,
        about=_about(runs),
        interrupted=run.interrupted,
        counts=wording.counts(run),
        changes=summary.verdicts(grid, changed),
        changes_title="Changes" if diff else "Since the run before",
        changes_notes=changes.remarks(changed) if changed else [],
        problems=summary.cards(grid, run),
        remarks=summary.remarks(grid, run),
        columns=[(wording.one_line(column.target.name, 120), column.run, column.facts) for column in grid.columns],
        baselines=_baselines(grid, diff),
        tables=tables.tables(grid, engines),
        environment=tables.environment(grid),
        index=data.index(grid, engines, diff.margins if diff else Margins()),
        details=data.details(grid, engines, files, path),
        style=_joined("styles", _STYLES, "css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _joined(folder: str, names: Sequence[str], suffix: str) -> str:
    return "\n".join((TEMPLATES / folder / f"{name}.{suffix}").read_text(encoding="utf-8") for name in names)


def _since_the_run_before(runs: Sequence[StoredRun]) -> Diff | None:
    """Only the cells that both of the last two runs have."""
    if len(runs) < 2:
        return None
    diff = compare_runs(runs[-2].run, runs[-1].run, Margins())
    shared = (pair for pair in diff.pairs if "absent" not in (pair.changes["status"].old, pair.changes["status"].new))
    return replace(diff, pairs=tuple(shared), problem=None)


def _about(runs: Sequence[StoredRun]) -> list[str]:
    names, last = history.run_names(runs), runs[-1].run
    return [
        wording.one_line(names[0] if len(runs) == 1 else f"{len(runs)} runs, {names[0]} to {names[-1]}", 160),
        wording.moment(last.started_at),
        *([f"took {last.duration_s:,.1f} s"] if last.duration_s else []),
        f"version {last.tool_version}",
    ]


def _baselines(grid: Grid, diff: Diff | None) -> list[tuple[str, str]]:
    """Values and labels; the first is chosen."""
    numbers = range(len(grid.columns))
    first = grid.likeliest_baseline()
    bases = {pair.base for pair in diff.pairs if pair.base != pair.target} if diff else set()
    first = next((number for number in numbers if grid.columns[number].target.name in bases), first)
    choices = [(str(number), grid.columns[number].label) for number in sorted(numbers, key=lambda n: n != first)]
    if any(len(own) > 1 for own in grid.histories.values()):
        choices.insert(1 if bases else 0, ("earlier", "each target's run before"))
    return choices
