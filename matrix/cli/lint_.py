"""trtmatrix lint: what will go wrong or be slow, from the graph alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json

if TYPE_CHECKING:
    from matrix.results.records import Finding, Target

_SHOWN_NODES = 8


def command(
    models: Annotated[list[Path], typer.Argument(help="ONNX files.")],
    release: Annotated[
        list[str] | None, typer.Option(help="Judge for this release, such as 8.5 or rtx-1.6. Repeatable.")
    ] = None,
    json: Json = False,
) -> None:
    """Find what will go wrong or be slow, from the graph alone."""
    from matrix.model.lint.releases import release_target

    targets = [release_target(text) for given in release or () for text in given.split(",")]
    raise typer.Exit(lint_models(models, targets, json=json))


def lint_models(paths: Sequence[Path], targets: "Sequence[Target]", *, json: bool) -> int:
    """Prints the findings for these targets, and returns the exit status."""
    from dataclasses import asdict

    from matrix.model.lint import lint
    from matrix.model.read import read_model

    found = {path: lint(read_model(path), path, targets) for path in dict.fromkeys(paths)}
    if json:
        print_json({"findings": [asdict(item) | {"model": str(path)} for path in found for item in found[path]]})
    else:
        for path, findings in found.items():
            _show(path, findings)
    return int(any(found.values()))


def _show(path: Path, findings: "list[Finding]") -> None:
    from matrix.report.console import paint, paragraph, show
    from matrix.report.wording import one_line

    count = f"{len(findings) or 'no'} finding{'s' * (len(findings) != 1)}"
    lines = [f"{paint(one_line(str(path)), 'bold')}: {count}"]
    for finding in findings:
        more = len(finding.nodes) - _SHOWN_NODES
        lines += ["  " + paint(finding.rule, "yellow"), *paragraph(finding.message)]
        lines += paragraph(", ".join(finding.nodes[:_SHOWN_NODES]) + f" and {more:,} more" * (more > 0), "nodes: ")
        lines += paragraph(", ".join(finding.targets), "on: ") if finding.targets else []
    show(lines)
