"""trtmatrix diff"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.exports import Csv, Junit, Markdown, check_exports, write_exports


def command(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The baseline run, or the one run that has both targets.")],
    new: Annotated[Path | None, typer.Argument(metavar="NEW", help="The run to check.")] = None,
    base: Annotated[str | None, typer.Option("--base", metavar="TARGET", help="The baseline target.")] = None,
    target: Annotated[str | None, typer.Option("--new", metavar="TARGET", help="The target to check.")] = None,
    latency_margin: Annotated[float, typer.Option(min=0, metavar="PERCENT", help="Latency may grow by this much.")] = 5,
    size_margin: Annotated[
        float, typer.Option(min=0, metavar="PERCENT", help="Engine size and memory may grow by this much.")
    ] = 10,
    error_margin: Annotated[
        float, typer.Option(min=0, metavar="PERCENT", help="An output's error may grow by this much.")
    ] = 100,
    out: Annotated[Path | None, typer.Option("-o", "--out", metavar="FILE", help="Also write an HTML page.")] = None,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    json: Json = False,
) -> None:
    """Check an upgrade: compare two runs, or two targets of one.

    Exits 1 for a regression, and 3 when answers are missing.
    """
    from matrix.analysis.comparison.engines import with_layer_changes
    from matrix.analysis.comparison.gate import compare_runs
    from matrix.analysis.comparison.measures import Margins
    from matrix.errors import UsageError
    from matrix.report.terminal_diff import print_diff
    from matrix.results.store import open_run

    if (base is None) != (target is None):
        raise UsageError("--base and --new go together. Name the baseline target and the target to check.")
    if new is None and base == target:
        raise UsageError("There is nothing to compare. Name a second run, or two targets with --base and --new.")
    runs = [open_run(path) for path in (old, new) if path]
    check_exports(out, junit, markdown, csv)
    margins = Margins(latency=latency_margin, size=size_margin, error=error_margin)
    diff = compare_runs(runs[0].run, runs[-1].run, margins, None if base is None or target is None else (base, target))
    diff = with_layer_changes(diff, runs[0], runs[-1])
    if out:
        from matrix.report.html import write_report

        write_report(runs, out, diff)
    write_exports(diff, junit, markdown, csv)
    if json:
        print_json(diff)
    else:
        print_diff(diff)
    raise typer.Exit(diff.exit_status)
