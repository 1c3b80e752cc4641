"""The words and figures that every form of the report shares."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from matrix.analysis.comparison.factors import runtime_name
from matrix.analysis.comparison.groups import Group, Row
from matrix.results.records import FAILURES, SUCCESSES, Cell, MetricResult, Run, Target

STATUSES = ("failed", "crashed", "timeout", "mismatch", "error", "pass", "built", "skipped")
_MOST_PLACES = 5
_MEANINGS = {
    "expected": "An expected failure: {reason}",
    "unexpected pass": "Expected to fail, but did not: {reason}",
    "flaky": "It failed in a runner that had served other cells, then passed in a fresh one.",
    "throttled": "The GPU was throttled, so the gate does not compare this latency.",
    "shared GPU": "Something else used the GPU, so the gate does not compare this latency.",
}
_FACT_NAMES = {
    "os": "OS", "cuda": "CUDA", "cudnn": "cuDNN", "cublas": "cuBLAS", "numpy": "NumPy", "l4t": "L4T",
    "jetpack": "JetPack", "dla_cores": "DLA cores", "gpu_memory": "GPU memory",
}  # fmt: skip

# Colour codes, control characters, the marks that reorder text, and what neither UTF-8 nor XML can hold.
_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """Text that cannot steer a terminal or break an XML file. Line breaks stay."""
    if text.isprintable():
        return text
    text = re.sub(_COLOUR, "", text).replace("\r\n", "\n")
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 400) -> str:
    if text.isprintable():
        return shorten(text.strip(), limit)
    return shorten(re.sub(r"\s*[\n\t]\s*", " ", printable(text[: 4 * limit]).strip()), limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], limit: int = 6) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit:,} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:#.3g} ms"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"


def error(value: float) -> str:
    return f"{value:.1e}".replace("e-0", "e-") if 0 < value < 0.01 else f"{value:.3g}"


def of_limit(share: float) -> str:
    if share >= 2:
        return f"{share:,.0f} times the limit" if share < 1e6 else "far past the limit"
    return f"{share:.0%} of the limit" if share >= 0.005 else "under 1% of the limit"


def metric(result: MetricResult) -> str:
    return f"{result.name} {'unknown' if result.value is None else f'{result.value:.4g}'} (minimum {result.minimum:g})"


def spread(cell: Cell) -> str:
    low, high = (cell.timing.low_ms, cell.timing.high_ms) if cell.timing else (None, None)
    return "" if low is None or high is None else f"{milliseconds(low).removesuffix(' ms')} to {milliseconds(high)}"


@lru_cache(maxsize=256)
def moment(stamp: str) -> str:
    """ISO 8601 to the minute."""
    return re.sub(r"(?:Z|\+00:00)$", " UTC", re.sub(r"T(\d\d:\d\d):[\d.]+", r" \1", one_line(stamp, 40)))


def fact_name(name: str) -> str:
    """Names with capitals are environment variables."""
    return _FACT_NAMES.get(name) or one_line(name.replace("_", " ").capitalize() if name.islower() else name, 80)


def release(target: Target) -> str:
    return " ".join(filter(None, (runtime_name(target.runtime), target.version)))


def board(target: Target) -> str:
    """A Jetson's JetPack and power mode."""
    facts = target.environment
    labels = {"jetpack": "JetPack {}", "power_mode": "{}"} | ({} if "jetpack" in facts else {"l4t": "L4T {}"})
    return ", ".join(label.format(facts[name]) for name, label in labels.items() if name in facts)


def device(target: Target) -> str:
    return target.environment.get("module") or target.device or ""


def outcome(cell: Cell) -> str:
    """Such as "failed at build: no_implementation"."""
    stage = f" at {cell.stage}" if cell.stage and cell.status in FAILURES - {"mismatch"} else ""
    return f"{cell.status}{stage}{f': {cell.cause}' if cell.cause else ''}"


def beside_evidence(cell: Cell) -> str:
    """The message, unless it is just the first deciding line."""
    return "" if cell.evidence[:1] == (cell.message,) else cell.message


def where(cells: Sequence[Cell]) -> list[str]:
    """Lines such as "resnet int8 on orin, xavier", with rows that share their targets on one line."""
    targets: dict[str, list[str]] = {}
    for cell in cells:
        targets.setdefault(str(Row.of(cell)), []).append(cell.target)
    rows: dict[tuple[str, ...], list[str]] = {}
    for row, names in targets.items():
        rows.setdefault(tuple(names), []).append(row)
    return [f"{some(names)} on {some(shared)}" for shared, names in rows.items()]


def account(group: Group) -> list[tuple[str, str]]:
    """A group's facts by label, where the further lines of one fact have none."""
    cell, places = group.example, where(group.cells)
    if len(places) > _MOST_PLACES:
        places[_MOST_PLACES:] = [f"and {len(places) - _MOST_PLACES:,} more"]
    facts = [
        *(("" if index else "Where", place) for index, place in enumerate(places)),
        ("Why", cell.message),
        (
            "Log",
            cell.evidence[0] if cell.evidence and not (cell.message and cell.message in cell.evidence[0]) else None,
        ),
        ("Nodes", some(group.nodes)),
        ("Pattern", group.separation and str(group.separation)),
        *(("Lint", finding.message) for finding in group.findings[:2]),
        ("Expected", cell.expected_failure if is_expected(cell) else None),
        ("Next", cell.next_step),
    ]
    return [(label, text) for label, text in facts if text]


def marks(cell: Cell) -> list[str]:
    """What qualifies a cell's status or its figures."""
    applies = {
        "expected": is_expected(cell),
        "unexpected pass": cell.status in SUCCESSES and cell.expected_failure,
        "flaky": cell.flaky,
        "throttled": cell.telemetry and cell.telemetry.throttled,
        "shared GPU": cell.telemetry and cell.telemetry.other_load,
    }
    return [mark for mark, holds in applies.items() if holds]


def caveats(cell: Cell) -> dict[str, str]:
    """Every mark that the page puts on a cell, with its meaning."""
    found = {mark: _MEANINGS[mark].format(reason=cell.expected_failure) for mark in marks(cell)}
    if cell.cached:
        found[f"cached {(cell.measured_at or '')[:10]}".strip()] = "Nothing had changed, so this was not run again."
    if cell.converted:
        found["converted"] = f"The model was converted to {cell.precision} for this target."
    if cell.replayed_tactics:
        found["replayed tactics"] = "Built from a timing cache: a fresh build may choose other tactics."
    if cell.calibration == "generated":
        found["calibrated on generated inputs"] = "This says nothing about INT8 accuracy on real data."
    if cell.built_on:
        found[f"built on {one_line(cell.built_on, 60)}"] = "The engine was built on that target and loaded on this one."
    return found


def is_expected(cell: Cell) -> bool:
    return cell.status in FAILURES and bool(cell.expected_failure)


def unexpected_passes(run: Run) -> list[Cell]:
    return [cell for cell in run.cells if cell.status in SUCCESSES and cell.expected_failure]


def counts(run: Run) -> dict[str, int]:
    """Cells by status, the worst first."""
    found = Counter[str](cell.status for cell in run.cells)
    return {status: found[status] for status in STATUSES if found[status]}


def headline(run: Run) -> str:
    """The answer in one sentence."""
    found, total = Counter(counts(run)), plural(len(run.cells), "cell")
    expected = sum(map(is_expected, run.cells))
    failed = sum(found[status] for status in FAILURES) - expected
    if run.cells and found["pass"] == len(run.cells):
        return f"{'All ' if len(run.cells) > 1 else ''}{total} passed"
    parts = {
        "failed": failed,
        "failed as expected": expected,
        "gave no answer": found["error"],
        "passed": found["pass"],
        "built without an accuracy check": found["built"],
        "skipped": found["skipped"],
    }
    told = [(count, words) for words, count in parts.items() if count]
    if not told:
        return "No cell ran"
    return ", ".join([f"{told[0][0]:,} of {total} {told[0][1]}", *(f"{count:,} {words}" for count, words in told[1:])])
