"""trtmatrix reduce"""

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
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The small model to write.")],
    control: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A target on which the small model must still work.")
    ] = None,
    json: Json = False,
) -> None:
    """Shrink a model to the fewest nodes that fail in the same way."""
    from matrix.cli.progress import Live
    from matrix.investigate.session import open_bench
    from matrix.investigate.subject import choose

    with open_bench(choose(request, control=control), Live()) as bench:
        from matrix.investigate.reduce import reduce
        from matrix.investigate.words import reduced
        from matrix.report.console import show

        found = reduce(bench, output)
    print_json(found) if json else show(reduced(found))
