"""The report as one HTML file."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from matrix.resources import TEMPLATES
from matrix.results.store import StoredRun


def write_report(runs: Sequence[StoredRun], path: Path) -> None:
    template = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True).get_template("report.html")
    path.write_text(template.render(run=runs[-1].run), encoding="utf-8")
