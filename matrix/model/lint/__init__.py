"""What will go wrong or be slow, from the graph alone. A rule is one function under `@rule`, in any of these files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from onnx import ModelProto

from matrix.model.graph import Graph
from matrix.model.lint import constants, operators, placement, refusals  # noqa: F401 (they register their rules)
from matrix.model.lint.releases import release_of
from matrix.model.lint.rules import RULES, Hit, Subject
from matrix.results.records import Finding, Target

MAX_FINDINGS = 100  # for one rule; the rest become a single finding


def lint(model: ModelProto, path: Path, targets: Sequence[Target] = ()) -> list[Finding]:
    """`model` is as `read_model` gives it. With no targets, needing a recent release is no finding."""
    subject = Subject(Graph(model), path)
    findings = []
    for name, check in RULES.items():
        found = list(_findings(name, check(subject), targets))
        findings += found[:MAX_FINDINGS]
        if rest := found[MAX_FINDINGS:]:
            nodes = tuple(dict.fromkeys(node for finding in rest for node in finding.nodes))
            concerned = tuple(dict.fromkeys(target for finding in rest for target in finding.targets))
            findings.append(Finding(rule=name, nodes=nodes, message=f"And {len(rest):,} more.", targets=concerned))
    return findings


def _findings(rule: str, hits: Iterable[Hit], targets: Sequence[Target]) -> Iterator[Finding]:
    for hit in hits:
        concerned: tuple[str, ...] = ()
        scope = ""
        if hit.releases:
            concerned = tuple(target.name for target in targets if hit.releases.include(release_of(target)))
            if not (concerned if targets else hit.defect or hit.releases.current):
                continue
            scope = f" This concerns {hit.releases}."
        nodes = tuple(dict.fromkeys(node.name for node in hit.nodes))
        yield Finding(rule=rule, nodes=nodes, message=f"{hit.problem}{scope} {hit.remedy}", targets=concerned)
