"""trtmatrix report"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.exports import Csv, Junit, Markdown, check_exports, write_exports


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders that run or import wrote.")],
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="FILE", help="The page. Default: the run's report.html, or ./report.html."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="Only this model (* and ? match), with all layers. Needs -o."),
    ] = None,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    json: Json = False,
) -> None:
    """Render stored runs again, alone or side by side with each cell's history.

    Exits as the run did: 1 if a cell failed, and 3 when answers are missing.
    """
    from matrix.analysis.comparison.groups import group_problems
    from matrix.errors import UsageError
    from matrix.report import history, wording
    from matrix.report.console import show
    from matrix.report.html import write_report
    from matrix.report.terminal import print_matrix
    from matrix.results.store import REPORT_FILE, open_run

    stored = history.oldest_first([open_run(path) for path in runs])
    if model:
        if not out:
            raise UsageError("--model would replace the full report with a part of it. Name another file with -o.")
        stored = history.only_models(stored, model)
    page = out or (stored[0].folder if len(stored) == 1 else Path()) / REPORT_FILE
    check_exports(page, junit, markdown, csv)
    write_report(stored, page, all_layers=bool(model))
    write_exports(stored, junit, markdown, csv)
    run = history.latest(stored)
    if not json:
        print_matrix(run)
        show([f"Report: {wording.one_line(str(page))}"])
        raise typer.Exit(run.exit_status)
    problems = [
        {
            "status": group.example.status,
            "cause": group.example.cause,
            "message": group.example.message,
            "nodes": group.nodes,
            "pattern": group.separation and str(group.separation),
            "cells": [cell.key._asdict() for cell in group.cells],
        }
        for group in group_problems(run)
    ]
    files = {"report": page, "junit": junit, "markdown": markdown, "csv": csv}
    print_json({**files, "summary": wording.headline(run), "counts": wording.counts(run), "problems": problems})
    raise typer.Exit(run.exit_status)
