"""Why a build failed, from its log; and what is worth knowing where it did not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matrix.analysis import logtext
from matrix.analysis.causes.diagnosis import UNKNOWN, Explanation, diagnose
from matrix.analysis.causes.scan import Scan
from matrix.results.records import Node, Notice

__all__ = ["UNKNOWN", "Explanation", "explain"]


def explain(log: Path | str, *, failed: bool | None = None, graph: Sequence[Node] = ()) -> Explanation:
    """`log` is a file, or the text itself; `failed=None` decides from the text.

    Of several trtexec runs in one log, it explains the last that failed, and gives the notices of all.
    """
    best, best_rank = None, (False, False, False)
    notices: dict[str, Notice] = {}
    for blocks in logtext.runs(log):
        scan = Scan()
        for block in blocks:
            scan.feed(block)
        found = diagnose(scan, failed, graph)
        # Other programs' output around the runs counts only where it has a cause that we know.
        counts = scan.command is not None or found.cause not in (None, UNKNOWN)
        rank = (counts, found.status in ("failed", "crashed"), found.status != "built")
        if scan.banner:
            notices |= {notice.kind: notice for notice in found.notices}
        if rank >= best_rank:
            best, best_rank = found, rank
    best = best or diagnose(Scan(), failed)
    return replace(best, notices=tuple((notices | {notice.kind: notice for notice in best.notices}).values()))
