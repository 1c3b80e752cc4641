"""trtmatrix import"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json


def command(
    files: Annotated[list[Path], typer.Argument(metavar="LOG...", help="trtexec logs, layer files and profiles.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder for the run.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Put everything in rows of this model.")] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="The precision, which a loaded engine's log does not state.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column's name. Default: the device and release.")
    ] = None,
    json: Json = False,
) -> None:
    """Make a run from existing trtexec logs, layer files and profiles."""
    import sys

    from matrix.analysis.trtexec.columns import Names
    from matrix.analysis.trtexec.importing import import_files
    from matrix.report.console import show
    from matrix.report.html import write_report
    from matrix.report.terminal import print_matrix
    from matrix.report.wording import one_line
    from matrix.results.store import REPORT_FILE

    stored, notes = import_files(files, out, Names(model, precision, target))
    for note in notes:
        print(f"left out: {one_line(note)}", file=sys.stderr)
    write_report([stored], out / REPORT_FILE)
    if json:
        print_json(stored.run)
    else:
        print_matrix(stored.run)
        show([f"Report: {one_line(str(out / REPORT_FILE))}"])
    raise typer.Exit(stored.run.exit_status)
