"""trtmatrix cache"""

from typing import Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import Hosts, On


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that is not in use.")] = False,
    hosts: Hosts = None,
    on: On = None,
    json: Json = False,
) -> None:
    """Show or clear the caches, here and on the named targets."""
    from matrix.cli.progress import Live
    from matrix.dispatch.upkeep import own_cache, target_caches
    from matrix.report.console import show
    from matrix.report.wording import one_line, size
    from matrix.spec.targets import choose_targets

    chosen = choose_targets(hosts, {}, on or ()) if hosts or on else None
    own = own_cache(clear)
    theirs = target_caches(*chosen, clear, Live()) if chosen else {}
    if json:
        print_json({"controller": own, "targets": theirs})
    for name, use in () if json else (("controller", own), *theirs.items()):
        if isinstance(use, str):
            show([one_line(f"{name}: {use}", 1000)])
            continue
        parts = ", ".join(f"{folder} {size(count)}" for folder, count in use.usage.items())
        show([one_line(f"{name}: {size(sum(use.usage.values()))} of {size(use.limit)} in {use.folder} ({parts})")])
    raise typer.Exit(3 if any(isinstance(use, str) for use in theirs.values()) else 0)
