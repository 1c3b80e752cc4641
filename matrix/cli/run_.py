"""trtmatrix run"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.exports import Csv, Junit, Markdown, check_exports, write_exports
from matrix.cli.flags import with_request

if TYPE_CHECKING:
    from matrix.results.store import StoredRun
    from matrix.spec.request import Request, Resolved

Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The run's folder. Default: one in results/.")]


@with_request
def command(
    request: "Request",
    paths: Annotated[list[Path], typer.Argument(metavar="MODEL|SWEEP", help="ONNX files or folders; or a .toml.")],
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan, and contact no target.")] = False,
    junit: Junit = None,
    markdown: Markdown = None,
    csv: Csv = None,
    json: Json = False,
) -> None:
    """Build and verify models on targets, and write the report."""
    from matrix.spec.request import resolve

    resolved = resolve(request)
    check_exports(junit, markdown, csv)
    if dry_run:
        return _print_plan(resolved, json)
    stored = run_and_print(resolved, out, json)
    write_exports([stored], junit, markdown, csv)
    raise typer.Exit(stored.run.exit_status)


def run_and_print(resolved: "Resolved", out: Path | None, json: bool) -> "StoredRun":
    from matrix.cli.progress import Live
    from matrix.dispatch.sweep import run_sweep

    stored = run_sweep(resolved, out, Live())
    if json:
        print_json(stored.run)
    else:
        from matrix.report.console import show
        from matrix.report.terminal import print_matrix
        from matrix.report.wording import one_line
        from matrix.results.store import REPORT_FILE

        print_matrix(stored.run)
        show([f"Report: {one_line(str(stored.folder / REPORT_FILE))}"])
    if stored.run.interrupted:
        raise KeyboardInterrupt
    return stored


def _print_plan(resolved: "Resolved", json: bool) -> None:
    from contextlib import closing

    from matrix.dispatch.cache import Cache
    from matrix.dispatch.plan import expand
    from matrix.report.console import show
    from matrix.report.wording import one_line, plural

    with closing(Cache()) as cache:
        tasks = expand(resolved, cache)
    plans = {task.model.name: task.model.plan for task in tasks}
    if json:
        models = [{"name": name, "cases": [c.label for c in p.cases], "notes": p.notes} for name, p in plans.items()]
        cells = [task.key._asdict() | {"options": task.options.given()} for task in tasks]
        return print_json({"models": models, "targets": [{"name": name} for name in resolved.on], "cells": cells})
    lines = [f"{task.key}  {task.options.given() or ''}" for task in tasks]
    lines += [
        f"{name} is checked at {'; '.join(c.label for c in p.cases)}. {' '.join(p.notes)}" for name, p in plans.items()
    ]
    return show([*(one_line(line, 2000) for line in lines), f"{plural(len(tasks), 'cell')}; nothing was run."])
