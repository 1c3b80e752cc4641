"""One cell against its earlier self: the status, then each figure."""

from dataclasses import dataclass, replace
from typing import Literal

from matrix.analysis.comparison import measures
from matrix.analysis.comparison.measures import Margins, Measure
from matrix.results.records import FAILURES, SUCCESSES, Cell, Target

type Verdict = Literal["regressed", "fixed", "not comparable", "unchanged"]
type Aspect = Literal["status", "accuracy", "latency", "engine_size", "memory"]

VERDICTS: tuple[Verdict, ...] = ("regressed", "fixed", "not comparable", "unchanged")
ASPECTS: tuple[Aspect, ...] = ("status", "accuracy", "latency", "engine_size", "memory")


@dataclass(frozen=True, slots=True)
class Change:
    verdict: Verdict
    old: str | float | None
    new: str | float | None
    note: str = ""


def judge_status(old: Cell | None, new: Cell | None) -> tuple[Change, int]:
    """With the exit status that the pair asks for, were no failure expected."""
    before, after = old.status if old else "absent", new.status if new else "absent"
    verdict, note, exit_status = _status_rule(before, after)
    if old and new and before in FAILURES and after in FAILURES and (old.cause, before) != (new.cause, after):
        note = f"still fails, in another way: {old.cause or before}, then {new.cause or after}"
    return Change(verdict, before, after, note), exit_status


def _status_rule(before: str, after: str) -> tuple[Verdict, str, int]:
    if after == "error" or (before == "error" and after not in FAILURES):
        return "not comparable", f"the {'new' if after == 'error' else 'old'} cell gave no answer", 3
    if after in FAILURES:
        if before in SUCCESSES:
            unchecked = (before, after) == ("built", "mismatch")
            return "regressed", "the old cell's accuracy was not checked" if unchecked else "", 1
        if before in FAILURES:
            return "unchanged", "", 0
        return "not comparable", "a new failure, with nothing to compare it to", 1
    if after == "built" and before in ("pass", "mismatch"):
        return "not comparable", "accuracy is no longer checked", 3 if before == "pass" else 0
    if after in SUCCESSES:
        if before in FAILURES:
            return "fixed", "", 0
        return ("unchanged", "", 0) if before in SUCCESSES else ("not comparable", "a new answer", 0)
    if before == after:
        return "unchanged", "", 0
    return "not comparable", "the cell was not run", 3 if before in SUCCESSES else 0


def judge_figures(old: Cell, new: Cell, base: Target, target: Target, margins: Margins) -> dict[Aspect, Change]:
    """Leaves out what neither cell measured."""

    def sizes(before: int | None, after: int | None) -> Change | None:
        return _judge(measures.size(before, base, margins), measures.size(after, target, margins))

    changes: dict[Aspect, Change | None] = {
        "accuracy": _accuracy(old, new, margins),
        "latency": _judge(measures.latency(old, base, margins), measures.latency(new, target, margins)),
        "engine_size": sizes(old.engine_bytes, new.engine_bytes),
        "memory": sizes(old.memory_bytes, new.memory_bytes),
    }
    if old.status == "mismatch":
        # A cure, such as holding layers in FP32, may well cost time and space.
        for aspect, change in changes.items():
            if change and aspect != "accuracy":
                changes[aspect] = replace(change, verdict="not comparable", note="the old engine gave wrong answers")
    return {aspect: change for aspect, change in changes.items() if change}


def _judge(old: Measure | None, new: Measure | None, note: str = "") -> Change | None:
    if old and new:
        if obstacle := old.obstacle(new):
            return Change("not comparable", old.value, new.value, obstacle)
        verdict: Verdict = "regressed" if new.exceeds(old) else "fixed" if old.exceeds(new) else "unchanged"
        return Change(verdict, old.value, new.value, note)
    if old or new:
        return Change("not comparable", old.value if old else None, new.value if new else None, "measured only once")
    return None


def _accuracy(old: Cell, new: Cell, margins: Margins) -> Change | None:
    """Output by output, so that a large steady error hides no small one that grows."""
    worst = [measures.error(measures.worst_check(cell), margins) for cell in (old, new)]
    before, after = (measure.value if measure else None for measure in worst)
    if {old.status, new.status} == {"pass", "mismatch"}:
        return Change("fixed" if new.status == "pass" else "regressed", before, after)
    if old.inputs_sha256 and new.inputs_sha256 and old.inputs_sha256 != new.inputs_sha256:
        return Change("not comparable", before, after, "the input changed") if any(worst) else None
    earlier = {(check.case, check.output): measures.error(check, margins) for check in old.checks}
    changes = []
    for check in new.checks:
        pair = earlier.get((check.case, check.output)), measures.error(check, margins)
        if all(pair) and (change := _judge(*pair, f"{check.output} at {check.case}")):
            changes.append(change)
    if changes:
        return min(changes, key=lambda change: (VERDICTS.index(change.verdict), -float(change.new or 0)))
    return Change("not comparable", before, after, "no output was checked in both") if any(worst) else None
