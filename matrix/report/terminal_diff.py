"""The gate's verdicts in the terminal."""

from matrix.analysis.comparison.gate import Diff
from matrix.report import changes
from matrix.report.console import paint, paragraph, show
from matrix.report.wording import one_line

_STYLES = {1: "red", 3: "yellow"}


def print_diff(diff: Diff) -> None:
    """Prints on stdout. Unchanged pairs are only counted."""
    blocks: list[list[str]] = []
    drifts: dict[str, list[str]] = {}
    for drift in diff.environment:
        lines = drifts.setdefault(changes.columns(drift.base, drift.target), [])
        lines += paragraph(f"{drift.fact}: {drift.old or 'unknown'} -> {drift.new or 'unknown'}")
    blocks += [[paint(f"Environment of {one_line(name)}", "bold"), *lines] for name, lines in drifts.items()]
    for pair in diff.pairs:
        if pair.notable:
            style = _STYLES.get(pair.exit_status, "green" if pair.verdict == "fixed" else "dim")
            title = f"{paint(changes.verdict(pair), style)}  {one_line(changes.name(pair))}"
            blocks.append([title, *(line for detail in changes.details(pair) for line in paragraph(detail))])
    blocks.append([line for remark in changes.remarks(diff) for line in paragraph(remark, indent=0)])
    show([*(line for block in blocks if block for line in (*block, "")), paint(f"{changes.headline(diff)}.", "bold")])
