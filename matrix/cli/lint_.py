"""trtmatrix lint: what will go wrong or be slow, from the graph alone."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.cli.flags import Hosts, On

if TYPE_CHECKING:
    from matrix.results.records import Finding, Target

_SHOWN_NODES = 8


def command(
    models: Annotated[list[Path], typer.Argument(help="ONNX files.")],
    release: Annotated[
        list[str] | None, typer.Option(help="Judge for this release, such as 8.5 or rtx-1.6. Repeatable.")
    ] = None,
    hosts: Hosts = None,
    on: On = None,
    json: Json = False,
) -> None:
    """Find what will go wrong or be slow, from the graph alone."""
    from dataclasses import asdict

    from matrix.model.lint import lint
    from matrix.model.lint.releases import release_target
    from matrix.model.read import read_model
    from matrix.report.wording import one_line

    targets = [release_target(text) for given in release or () for text in given.split(",")]
    probed = _probe(hosts, on or []) if hosts or on else []
    found = {path: lint(read_model(path), path, targets + probed) for path in dict.fromkeys(models)}
    if json:
        print_json({"findings": [asdict(item) | {"model": str(path)} for path in found for item in found[path]]})
    else:
        for path, findings in found.items():
            _show(path, findings)
    silent = [target for target in probed if target.problem and not target.version]
    for target in silent:
        print(one_line(f"not judged for {target.name}: {target.problem}"), file=sys.stderr)
    raise typer.Exit(1 if any(found.values()) else 3 if silent else 0)


def _probe(hosts: Path | None, on: list[str]) -> "list[Target]":
    from matrix.cli.progress import Live
    from matrix.dispatch.fleet import probe_targets
    from matrix.spec.targets import choose_targets

    return list(probe_targets(*choose_targets(hosts, {}, on), Live()))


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
