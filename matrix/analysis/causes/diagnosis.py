"""From what a scan found to an explanation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from matrix.analysis.causes.rules import Rule, fits, rule_for, rules
from matrix.analysis.causes.scan import LINES_KEPT, Error, Scan
from matrix.results.records import Node, Notice

UNKNOWN = "unknown"
RETOLD_WITHIN = 3  # TensorRT often words one fault in two or three errors, and only a later one shows its family
PARSER_REPORT = 12  # errors; the most that the parser logs about one node, with room for the next few nodes
_ALL = "Give all of TensorRT's output, from standard output and standard error."

type Outcome = Literal["built", "failed", "crashed", "error"]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    cause: str | None = None  # None for a log that succeeded
    status: Outcome = "built"  # "error" where the text shows neither a failure nor a success
    message: str = ""  # the first real error, cleaned
    evidence: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    next_step: str | None = None
    notices: tuple[Notice, ...] = ()


def diagnose(
    scan: Scan, failed: bool | None = None, graph: Sequence[Node] = (), *, trtexec: bool = False
) -> Explanation:
    """`trtexec` says that the log is trtexec's even if it has no banner, and so should end in a verdict."""
    errors = [error for error in scan.errors if error.role != "harmless"]
    if failed is None and scan.verdict:
        failed = scan.verdict == "FAILED"
    if failed is None and not errors and not scan.crashed:
        return _without_errors(scan, graph, trtexec or bool(scan.banner))
    if failed is False:
        return Explanation(notices=_notices(scan, succeeded=True))
    # Standard output and error may be out of step, so an error can seem to come before the engine was built.
    if not scan.crashed and all(error.role == "aftermath" for error in errors):
        errors = [error for error in scan.survived if error.role != "harmless"] + errors
    found = _from_errors(errors, graph) if errors else _silent_failure(scan)
    status: Outcome = "crashed" if scan.crashed and not scan.verdict else "failed"
    return replace(found, status=status, notices=_notices(scan, succeeded=False))


def _without_errors(scan: Scan, graph: Sequence[Node], trtexec: bool) -> Explanation:
    notices = _notices(scan, succeeded=True)
    if trtexec:
        message = "The log stops before trtexec's verdict, with no error."
        step = (
            "Run it again and keep all of the output. If it stops again, look in dmesg for a kill for want of memory."
        )
        return Explanation(cause=UNKNOWN, status="error", message=message, next_step=step, notices=notices)
    if scan.built:
        return Explanation(notices=notices)
    for line in (line for lines in scan.notice_lines.values() for line in lines):
        if any(rule.warning and fits(rule.error, line) for rule in rules().causes):
            return replace(_from_errors([Error.of(line)], graph), status="failed")
    if scan.errors:
        message = "The text holds errors that a build can survive, but does not show how this one ended."
        return Explanation(
            cause=UNKNOWN, status="error", message=message, evidence=(scan.errors[0].line,), next_step=_ALL
        )
    if scan.logged or notices:
        return Explanation(notices=notices)
    message = "The text shows neither an error nor a finished build."
    return Explanation(cause=UNKNOWN, status="error", message=message, next_step=_ALL)


def _silent_failure(scan: Scan) -> Explanation:
    if scan.verdict:
        step = "trtexec writes its errors to standard error. Run it again with 2>&1."
        return Explanation(cause=UNKNOWN, message="trtexec failed, but the log holds no error.", next_step=step)
    return Explanation(cause=UNKNOWN, message="The log holds no error.", next_step=rules().next_step[UNKNOWN])


def _from_errors(errors: list[Error], graph: Sequence[Node]) -> Explanation:
    from matrix.analysis.causes.message import describe  # only failures pay for this import

    candidates = [e for e in errors if e.role == "real"] or [e for e in errors if e.role == "secondary"]
    first, decider, rule, clues = _decide(candidates, errors) if candidates else (errors[0], errors[0], None, [])
    place = errors.index(first)
    message, nodes = describe(first, errors[max(place - 4, 0) : place + PARSER_REPORT], graph)
    cause = rule.cause if rule else UNKNOWN
    lines = [" ".join([error.line, *error.more[:4]]) for error in (first, decider)]
    return Explanation(
        cause=cause,
        message=message,
        evidence=tuple(dict.fromkeys([*lines, *clues])),
        nodes=nodes,
        next_step=(rule and rule.next_step) or rules().next_step[cause],
    )


def _decide(candidates: list[Error], errors: list[Error]) -> tuple[Error, Error, Rule | None, list[str]]:
    """The first real error, the one that a rule fits, that rule, and the neighbouring lines that it needed."""
    own: list[Error] = []  # TensorRT's errors so far, as opposed to those of other programs in the same log
    for error in candidates:
        later = errors[errors.index(error) + 1 :][:RETOLD_WITHIN]
        if found := rule_for(" ".join([error.text, *error.more]), [*error.before, *(each.line for each in later)]):
            return (own or [error])[0], error, *found
        if any(mark in error.line for mark in ("[TRT]", "[TensorRT]", "[trtmatrix]", "Error[", "Error Code")):
            own.append(error)
        if len(own) == RETOLD_WITHIN:
            break
    first = (own or candidates)[0]
    return first, first, None, []


def _notices(scan: Scan, *, succeeded: bool) -> tuple[Notice, ...]:
    notices = []
    if succeeded and scan.error_count:
        lines = tuple(dict.fromkeys(error.line for error in scan.survived + scan.errors))[:LINES_KEPT]
        count = f"{scan.error_count:,} error{'s' * (scan.error_count > 1)}"
        notices.append(Notice(kind="errors", message=f"The log holds {count}, though nothing failed.", lines=lines))
    for rule in rules().notices if scan.notice_counts else ():
        # A Jetson warns of its DLA even where nobody asked for it.
        unasked = rule.kind.startswith("dla") and scan.command and "--useDLACore" not in scan.command
        if rule.kind in scan.notice_counts and not unasked:
            times = scan.notice_counts[rule.kind]
            message = rule.message + (f" ({times:,} warnings)" if times > LINES_KEPT else "")
            notices.append(Notice(kind=rule.kind, message=message, lines=tuple(scan.notice_lines[rule.kind])))
    return tuple(notices)
