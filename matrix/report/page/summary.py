"""The top of the page: what broke, where and why."""

from collections.abc import Sequence
from typing import NamedTuple

from matrix.analysis.comparison.gate import Diff, Pair
from matrix.analysis.comparison.groups import Group, Row, group_problems
from matrix.report import changes, wording
from matrix.report.page.grid import Entry, Grid
from matrix.report.wording import one_line
from matrix.results.records import Run

_MOST_ITEMS = 150


class Listing[T](NamedTuple):
    shown: list[T]
    total: int


class Places(NamedTuple):
    links: list[tuple[str, str]]  # anchors and labels
    more: int


class Card(NamedTuple):
    """One problem, however many cells have it."""

    status: str
    title: str
    expected: bool
    message: str
    pattern: str
    rivals: str
    places: Places
    evidence: str
    facts: list[tuple[str, str]]
    next_step: str


class Remark(NamedTuple):
    """A line with a tag, some sentences, and the cells that they are about."""

    tone: str
    tag: str
    texts: list[str]
    places: Places


def cards(grid: Grid, run: Run) -> Listing[Card]:
    groups = group_problems(run)
    return Listing([_card(grid, group) for group in groups[:_MOST_ITEMS]], len(groups))


def remarks(grid: Grid, run: Run) -> Listing[Remark]:
    """What matters whatever the status: surprises, notices and lint findings."""
    found: dict[str, tuple[dict[str, None], dict[str, Entry]]] = {}  # by tag: the distinct texts, and the cells

    def add(tag: str, text: str, entry: Entry) -> None:
        texts, entries = found.setdefault(tag, ({}, {}))
        texts[text], entries[entry.id] = None, entry

    for cell in wording.unexpected_passes(run):
        add("unexpected pass", f"Expected to fail, but did not: {cell.expected_failure}", grid.latest(cell.key))
    for cell in run.cells:
        entry = grid.latest(cell.key)
        for notice in cell.notices:
            add(notice.kind, notice.message, entry)
        for finding in entry.findings[:_MOST_ITEMS]:
            add(f"lint: {finding.rule}", finding.message, entry)
    shown = []
    for tag, (texts, entries) in list(found.items())[:_MOST_ITEMS]:
        more = [f"And {len(texts) - 2:,} more like these."] if len(texts) > 2 else []
        told = [*map(one_line, list(texts)[:2]), *more]
        shown.append(Remark("plain", one_line(tag, 60), told, _places(list(entries.values()), 3)))
    return Listing(shown, len(found))


def verdicts(grid: Grid, diff: Diff | None) -> Listing[Remark]:
    """The pairs that are not simply unchanged."""

    def remark(pair: Pair) -> Remark:
        history = grid.histories.get(pair.new_key) or grid.histories[pair.old_key]
        tone = {1: "failed", 3: "error"}.get(pair.exit_status, "pass" if pair.verdict == "fixed" else "plain")
        places = Places([(history[-1].id, one_line(changes.name(pair), 160))], 0)
        return Remark(tone, changes.verdict(pair), [one_line(line) for line in changes.details(pair, "→")], places)

    notable = [pair for pair in diff.pairs if pair.notable] if diff else []
    return Listing([*map(remark, notable[:_MOST_ITEMS])], len(notable))


def _card(grid: Grid, group: Group) -> Card:
    cell, separation = group.example, group.separation
    entries = [grid.latest(each.key) for each in group.cells]
    facts = [
        ("Expected", cell.expected_failure if wording.is_expected(cell) else None),
        ("Nodes", wording.some(group.nodes)),
        *(("Lint", finding.message) for finding in group.findings[:2]),
    ]
    return Card(
        status=cell.status,
        title=one_line(wording.outcome(cell).removeprefix(cell.status).lstrip(": "), 120),
        expected=wording.is_expected(cell),
        message=one_line(wording.beside_evidence(cell), 600),
        pattern=one_line(separation.summary) if separation else "",
        rivals=one_line(separation.doubt) if separation else "",
        places=_places(entries, 6),
        evidence="\n".join(one_line(line) for line in cell.evidence[:3]),
        facts=[(label, one_line(text, 600)) for label, text in facts if text],
        next_step=one_line(cell.next_step or "", 600),
    )


def _places(entries: Sequence[Entry], most: int) -> Places:
    shown = entries[:most]
    links = [(entry.id, one_line(f"{Row.of(entry.cell)} on {entry.cell.target}", 160)) for entry in shown]
    return Places(links, len(entries) - len(shown))
