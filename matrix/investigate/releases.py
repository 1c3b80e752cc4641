"""Finds the first bad and the first fixed release in an ordered list of targets."""

from dataclasses import dataclass

from matrix.investigate.bench import Bench
from matrix.investigate.sameness import Step, verdict
from matrix.investigate.search import boundary, roundest_first
from matrix.report import wording
from matrix.results.records import FAILURES, Cell


@dataclass(frozen=True, kw_only=True)
class ReleaseBisection:
    by: str = "release"
    message: str
    last_good: str | None = None  # None where the oldest release that answers is bad already
    first_bad: str | None = None
    last_bad: str | None = None
    first_fixed: str | None = None
    steps: tuple[Step, ...]  # those that were tried, oldest first
    exit_status: int


def bisect_releases(bench: Bench) -> ReleaseBisection:
    return _Search(bench).run()


class _Search:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._names = bench, bench.subject.resolved.on
        self._cells: dict[int, Cell] = {}
        stored = bench.subject.cell
        self._failure = stored if stored and stored.status in FAILURES else None

    def run(self) -> ReleaseBisection:
        while (bad := self._find_bad()) is not None:
            first_bad, last_good = self._edge(bad, range(bad))
            last_bad, first_fixed = self._edge(bad, range(len(self._names) - 1, bad, -1))
            if self._confirm(last_good, first_bad, last_bad, first_fixed):
                return self._result(last_good, first_bad, last_bad, first_fixed)
        if not self._confirm(*self._cells):
            return self.run()
        unknown = [self._names[index] for index in sorted(self._cells) if self._is_bad(index) is None]
        message = f"No release is known to fail, but {wording.some(unknown)} gave no answer." if unknown else None
        return ReleaseBisection(
            message=message or "No release fails.", steps=self._steps(), exit_status=3 * bool(unknown)
        )

    def _is_bad(self, index: int) -> bool | None:
        if index not in self._cells:
            self._cells[index] = self._bench.attempt(self._bench.moved(self._names[index]), "the cell").cell
        cell = self._cells[index]
        self._failure = self._failure or (cell if cell.status in FAILURES else None)
        return verdict(cell, self._failure)

    def _find_bad(self) -> int | None:
        """The newest release comes first, so that a fault which is still there is the one that is followed."""
        last, stored = len(self._names) - 1, self._bench.subject.cell
        known = [self._names.index(stored.target)] if stored and stored.target in self._names else []
        return next(filter(self._is_bad, [*known, last, 0, *roundest_first(0, last)]), None)

    def _edge(self, bad: int, outside_in: range) -> tuple[int, int | None]:
        """The outermost bad release on one side, and the good one next to it."""
        outer = next((index for index in outside_in if self._is_bad(index) is not None), bad)
        if self._is_bad(outer):
            return outer, None
        good, bad = boundary(outer, bad, self._is_bad)
        return bad, good

    def _confirm(self, *indices: int | None) -> bool:
        """A target's first cell has a fresh runner, so only those from the cache are run again."""
        cached = [index for index in dict.fromkeys(indices) if index is not None and self._cells[index].cached]
        before = list(map(self._is_bad, cached))
        for index in cached:
            task = self._bench.moved(self._names[index])
            self._cells[index] = self._bench.attempt(task, "again, in a fresh runner", fresh=True).cell
        return before == list(map(self._is_bad, cached))

    def _result(self, *found: int | None) -> ReleaseBisection:
        last_good, first_bad, last_bad, first_fixed = (None if at is None else self._names[at] for at in found)
        if last_good:
            start = f"First bad: {self._title(first_bad)}, after {self._title(last_good)}{self._gap(*found[:2])}."
        else:
            start = f"Already bad in {self._title(first_bad)}, the oldest that gives an answer."
        if first_fixed:
            end = f"Fixed in {self._title(first_fixed)}{self._gap(*found[2:])}."
        else:
            end = f"Not fixed in {self._title(last_bad)}, the newest that gives an answer."
        return ReleaseBisection(
            message=f"{start} {end}",
            last_good=last_good,
            first_bad=first_bad,
            last_bad=last_bad,
            first_fixed=first_fixed,
            steps=self._steps(),
            exit_status=1,
        )

    def _gap(self, older: int | None, newer: int | None) -> str:
        between = self._names[(older or 0) + 1 : newer]
        return f", or earlier in {wording.some(between)}, which gave no answer" if between else ""

    def _title(self, name: str | None) -> str:
        target = self._bench.engine.fleet[str(name)].record()
        return target.name if str(target.version) in target.name else f"{name} ({wording.release(target)})"

    def _steps(self) -> tuple[Step, ...]:
        return tuple(Step.of(self._names[at], cell, self._is_bad(at)) for at, cell in sorted(self._cells.items()))
