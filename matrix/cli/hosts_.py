"""trtmatrix hosts"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import Hosts, On


def command(
    inventory: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as --hosts.")] = None,
    hosts: Hosts = None,
    on: On = None,
    json: Json = False,
) -> None:
    """Probe targets: what is there, and how to fix what is not."""
    from matrix.cli.progress import Live
    from matrix.dispatch.fleet import probe_targets
    from matrix.report import wording
    from matrix.report.console import paint, paragraph, show
    from matrix.spec.targets import choose_targets

    targets = probe_targets(*choose_targets(hosts or inventory, {}, on or ()), Live())
    if json:
        print_json({"targets": targets})
    for target in () if json else targets:
        state = paint("not ready", "red") if target.problem else paint("ready", "green")
        facts = {"runtime": wording.release(target), "device": wording.device(target)}
        facts |= {wording.fact_name(name): value for name, value in target.environment.items()}
        facts["problem"] = target.problem or ""
        lines = [line for name, text in facts.items() if text for line in paragraph(text, f"{name[:40]:<14} ")]
        show([f"{paint(wording.one_line(target.name), 'bold')}: {state}", *lines])
    raise typer.Exit(3 if any(target.problem for target in targets) else 0)
