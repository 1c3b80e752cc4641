"""trtmatrix bisect"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import with_request
from matrix.cli.locate_ import Subject
from matrix.errors import UsageError

if TYPE_CHECKING:
    from matrix.spec.request import Request


@with_request
def command(
    request: "Request",
    paths: Subject,
    by: Annotated[
        Literal["release", "shape", "option"] | None,
        typer.Option(help="What to search. Default: release, over the --on targets, oldest first."),
    ] = None,
    good: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIANT | KEY=VALUE", help="What makes the cell work; implies --by option. Repeatable."),
    ] = None,
    json: Json = False,
) -> None:
    """Find the release, the shape, or the option or tactic at which a cell goes bad."""
    from matrix.cli.progress import Live
    from matrix.investigate.session import open_bench
    from matrix.investigate.subject import choose

    by = by or ("option" if good else "release")
    if good and by != "option":
        raise UsageError(f"--good goes with --by option, not --by {by}. Leave one of them out.")
    with open_bench(choose(request, ordered=by == "release"), Live()) as bench:
        from matrix.investigate import options, releases, shapes
        from matrix.investigate.words import bisected
        from matrix.report.console import show

        found: options.OptionBisection | releases.ReleaseBisection | shapes.ShapeBisection
        if by == "option":
            found = options.bisect_options(bench, good or ())
        else:
            found = releases.bisect_releases(bench) if by == "release" else shapes.bisect_shapes(bench)
    print_json(found) if json else show(bisected(found.message, found.steps))
    raise typer.Exit(found.exit_status)
