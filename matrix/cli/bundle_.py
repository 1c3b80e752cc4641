"""trtmatrix bundle"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import with_request
from matrix.cli.locate_ import Subject

if TYPE_CHECKING:
    from matrix.spec.request import Request


@with_request
def command(
    request: "Request",
    paths: Subject,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .zip or .tar.gz file to write.")],
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="Replace the model's weights, if it still fails without them.")
    ] = False,
    json: Json = False,
) -> None:
    """Write an archive for a bug report, with a script that repeats the failure."""
    from matrix.cli.progress import Live
    from matrix.investigate.session import open_bench
    from matrix.investigate.subject import choose

    with open_bench(choose(request), Live()) as bench:
        from matrix.investigate.bundle import bundle
        from matrix.investigate.words import bundled
        from matrix.report.console import show

        made = bundle(bench, output, random_weights=random_weights)
    print_json(made) if json else show(bundled(made))
