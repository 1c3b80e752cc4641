"""trtmatrix init"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json


def command(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL", help="ONNX files, or folders of them.")],
    on: Annotated[
        list[str] | None,
        typer.Option("--on", metavar="TARGET", help="An ssh host, local, docker://IMAGE or pip:REQ. Repeatable."),
    ] = None,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the files go.")] = Path(),
    json: Json = False,
) -> None:
    """Write a commented sweep file and inventory."""
    from matrix.report.console import show
    from matrix.report.wording import one_line
    from matrix.starter import write_starter

    files = write_starter(models, on or (), out)
    if json:
        print_json({"files": files})
    else:
        show([*(one_line(f"Wrote {file}") for file in files), one_line(f"Next: trtmatrix run {files[0]}")])
