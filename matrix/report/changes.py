"""The gate's verdicts in words."""

from matrix.analysis.comparison.gate import Diff, LayerChange, Pair
from matrix.analysis.comparison.groups import Row
from matrix.analysis.comparison.verdicts import Aspect, Change
from matrix.report import wording
from matrix.results.records import FAILURES


def headline(diff: Diff) -> str:
    answer = {0: "The check passed", 1: "The check failed", 3: "Answers are missing"}[diff.exit_status]
    told = ", ".join(f"{count:,} {verdict}" for verdict, count in diff.counts.items() if count)
    return f"{answer}: {told or 'no cells'}"


def columns(base: str, target: str) -> str:
    return target if base == target else f"{base} -> {target}"


def name(pair: Pair) -> str:
    return f"{Row.of(pair.new_key)} on {columns(pair.base, pair.target)}"


def verdict(pair: Pair) -> str:
    expected = pair.expected_failure and pair.changes["status"].new in FAILURES
    return f"{pair.verdict} (expected)" if expected else pair.verdict


def details(pair: Pair, arrow: str = "->") -> list[str]:
    """What moved, why, and what is flagged."""
    status = pair.changes["status"]
    lines = [_describe("status", status, arrow)] if status.old != status.new or status.note else []
    if pair.message:
        lines.append(f"{pair.cause}: {pair.message}" if pair.cause else pair.message)
    for aspect, change in pair.changes.items():
        if aspect != "status" and change.verdict in ("regressed", "fixed") and (change.old or change.new):
            lines.append(_describe(aspect, change, arrow))
    if pair.layers:
        lines += _layers(
            pair.layers, slower="latency" in pair.changes and pair.changes["latency"].verdict == "regressed"
        )
    if pair.expected_failure:
        lines.append(f"expected to fail: {pair.expected_failure}")
    return [*lines, *pair.flags]


def remarks(diff: Diff) -> list[str]:
    """What the verdicts leave out, with each reason told once."""
    found: dict[tuple[str, str], int] = {}
    for pair in diff.pairs:
        status = pair.changes["status"]
        for aspect, change in pair.changes.items():
            # A cell that failed or did not run has no figures, which needs no remark.
            if aspect != "status" and change.verdict == "not comparable" and status.verdict == "unchanged":
                found[aspect, change.note] = found.get((aspect, change.note), 0) + 1
    uncompared = [
        f"{aspect.replace('_', ' ').capitalize()} is not comparable in {wording.plural(count, 'pair')}: {note}."
        for (aspect, note), count in found.items()
    ]
    return [*uncompared, *filter(None, [diff.problem])]


def _layers(change: LayerChange, *, slower: bool) -> list[str]:
    aspects = ", ".join(f"{aspect} in {count:,}" for aspect, count in change.aspects.items())
    rows = f"{change.differing:,} of {wording.plural(change.rows, 'row')}"
    lines = [f"layers differ in {rows}: {aspects}" if aspects else "no known difference in the layers"]
    if slower and change.added_ms:
        lines.append(f"slowed most, by {wording.milliseconds(change.added_ms)}: {wording.some(change.slowed_nodes, 4)}")
    return lines


def _describe(aspect: Aspect, change: Change, arrow: str) -> str:
    def figure(value: str | float | None) -> str:
        if value is None or isinstance(value, str):
            return value or "unknown"
        if aspect == "accuracy":
            return wording.error(value)
        return wording.milliseconds(value) if aspect == "latency" else wording.size(value)

    label = {"status": "", "accuracy": "relative L2 "}.get(aspect, f"{aspect.replace('_', ' ')} ")
    text = f"{label}{figure(change.old)} {arrow} {figure(change.new)}"
    if aspect != "accuracy" and change.old and not isinstance(change.old, str) and change.new is not None:
        text += f" ({float(change.new) / change.old - 1:+.0%})"
    return f"{text}: {change.note}" if change.note else text
