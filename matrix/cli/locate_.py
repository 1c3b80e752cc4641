"""trtmatrix locate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import with_request

if TYPE_CHECKING:
    from matrix.spec.request import Request

Subject = Annotated[
    list[Path],
    typer.Argument(metavar="RUN | MODEL", help="A run, a cell's folder, or a model or sweep file.", show_default=False),
]


@with_request
def command(
    request: "Request",
    paths: Subject,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the error along the graph.")] = None,
    json: Json = False,
) -> None:
    """Name the node at which a mismatch begins. For FP16, find the layers to hold in FP32."""
    from matrix.cli.progress import Live
    from matrix.investigate.session import open_bench
    from matrix.investigate.subject import choose
    from matrix.report.console import show
    from matrix.report.files import write_text

    with open_bench(choose(request), Live()) as bench:
        from matrix.investigate.destination import check_destination
        from matrix.investigate.locate import locate
        from matrix.investigate.plot import picture
        from matrix.investigate.words import located

        if plot:
            check_destination(bench, plot, (".svg",))
        found = locate(bench)
    if json:
        print_json(found)
    else:
        show(located(found))
    if plot and found.node:
        write_text(plot, picture(found))
    raise typer.Exit(int(found.node is not None))
