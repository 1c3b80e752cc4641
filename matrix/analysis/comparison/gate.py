"""The upgrade gate: pairs the cells of two runs, or of two targets, and gives one exit status."""

from collections import Counter
from dataclasses import dataclass, replace

from matrix.analysis.comparison.groups import targets_by_name
from matrix.analysis.comparison.measures import Margins
from matrix.analysis.comparison.verdicts import VERDICTS, Aspect, Change, Verdict, judge_figures, judge_status
from matrix.errors import UsageError
from matrix.results.records import FAILURES, SUCCESSES, Cell, CellKey, Run, Target


@dataclass(frozen=True, kw_only=True)
class LayerChange:
    """Two engines, aligned by ONNX node."""

    rows: int
    differing: int
    aspects: dict[str, int]  # the rows that differ in each
    slowed_nodes: tuple[str, ...]  # of the row whose time grew most
    added_ms: float | None


@dataclass(frozen=True, kw_only=True)
class Pair:
    model: str
    precision: str
    variant: str
    base: str  # the old target
    target: str
    verdict: Verdict
    exit_status: int
    changes: dict[Aspect, Change]
    flags: tuple[str, ...] = ()  # "model changed", "input changed", "options changed", "unexpected pass"
    expected_failure: str | None = None
    cause: str | None = None  # of the new cell, as is the message
    message: str = ""
    layers: LayerChange | None = None  # for a regression

    @property
    def old_key(self) -> CellKey:
        return CellKey(self.model, self.precision, self.variant, self.base)

    @property
    def new_key(self) -> CellKey:
        return CellKey(self.model, self.precision, self.variant, self.target)

    @property
    def notable(self) -> bool:
        return self.verdict != "unchanged" or bool(self.flags or self.changes["status"].note)


@dataclass(frozen=True)
class Drift:
    """A fact about a target that is not what it was."""

    base: str
    target: str
    fact: str
    old: str | None
    new: str | None


@dataclass(frozen=True, kw_only=True)
class Diff:
    exit_status: int
    counts: dict[Verdict, int]
    margins: Margins
    problem: str | None  # why the comparison as a whole has no answer
    environment: tuple[Drift, ...]
    pairs: tuple[Pair, ...]  # the most pressing first


class _Side:
    def __init__(self, run: Run) -> None:
        self.targets = targets_by_name(run)
        self.hashes = {model.name: model.sha256 for model in run.models}
        self.columns: dict[str, dict[tuple[str, str, str], Cell]] = {name: {} for name in self.targets}
        for cell in run.cells:
            self.columns[cell.target][cell.key[:3]] = cell


def compare_runs(old: Run, new: Run, margins: Margins, targets: tuple[str, str] | None = None) -> Diff:
    """`targets` names one column of each run. Otherwise columns pair by name, as do those of two one-column runs."""
    before, after = _Side(old), _Side(new)
    pairs: list[Pair] = []
    drifts: list[Drift] = []
    for base, target in _pair_columns(before, after, targets):
        for row in after.columns.get(target, {}) | before.columns.get(base, {}):
            pairs.append(_pair(before, after, CellKey(*row, base), target, margins))
        if base in before.targets and target in after.targets:
            drifts += _drifts(before.targets[base], after.targets[target])
    pairs.sort(key=lambda pair: ((1, 3, 0).index(pair.exit_status), VERDICTS.index(pair.verdict), not pair.notable))
    answers = FAILURES | SUCCESSES
    statuses = [pair.changes["status"] for pair in pairs]
    problem = None
    if not any(change.old in answers and change.new in answers for change in statuses):
        problem = (
            "No cell has an answer on both sides. Cells pair by model, precision, variant and target; "
            "pair targets of different names with --base and --new."
        )
    elif new.interrupted and any(change.new == "absent" for change in statuses):
        problem = "The new run was interrupted. Run it again to finish it."
    exits = {pair.exit_status for pair in pairs}
    found = Counter(pair.verdict for pair in pairs)
    return Diff(
        exit_status=1 if 1 in exits else 3 if 3 in exits or problem else 0,
        counts={verdict: found[verdict] for verdict in VERDICTS},
        margins=margins,
        problem=problem,
        environment=tuple(drifts),
        pairs=tuple(pairs),
    )


def facts(target: Target) -> dict[str, str]:
    known = {name: getattr(target, name) for name in ("runtime", "version", "device", "compute_capability")}
    return {name: value for name, value in known.items() if value} | target.environment


def _pair_columns(before: _Side, after: _Side, chosen: tuple[str, str] | None) -> list[tuple[str, str]]:
    if chosen:
        for option, name, side in zip(("--base", "--new"), chosen, (before, after), strict=True):
            if name not in side.targets:
                raise UsageError(f"{option}: the run has no target {name!r}. Choose from: {', '.join(side.targets)}.")
        return [chosen]
    if len(before.targets) == len(after.targets) == 1:
        return [(next(iter(before.targets)), next(iter(after.targets)))]
    return [(name, name) for name in after.targets | before.targets]


def _drifts(base: Target, target: Target) -> list[Drift]:
    old, new = facts(base), facts(target)
    differing = (name for name in old | new if old.get(name) != new.get(name))
    return [Drift(base.name, target.name, name, old.get(name), new.get(name)) for name in differing]


def _pair(before: _Side, after: _Side, key: CellKey, target: str, margins: Margins) -> Pair:
    old, new = before.columns.get(key.target, {}).get(key[:3]), after.columns.get(target, {}).get(key[:3])
    status, exit_status = judge_status(old, new)
    figures: dict[Aspect, Change] = {}
    flags = []
    if old and new:
        figures = judge_figures(old, new, before.targets[key.target], after.targets[target], margins)
        if _differ(before.hashes.get(key.model), after.hashes.get(key.model)):
            flags.append("model changed")
            figures = {a: replace(c, verdict="not comparable", note="the model changed") for a, c in figures.items()}
        if _differ(old.inputs_sha256, new.inputs_sha256):
            flags.append("input changed")
        if old.options != new.options:
            flags.append("options changed")
    expected = new.expected_failure if new else None
    if expected and status.new in SUCCESSES:
        flags.append("unexpected pass")
    moved = {change.verdict for change in figures.values()}
    verdict = status.verdict
    if "regressed" in moved:
        verdict, exit_status = "regressed", 1
    elif "fixed" in moved and verdict == "unchanged" and status.new in SUCCESSES:
        verdict = "fixed"
    if expected and status.new in FAILURES and exit_status == 1:
        exit_status = 0
    return Pair(
        model=key.model,
        precision=key.precision,
        variant=key.variant,
        base=key.target,
        target=target,
        verdict=verdict,
        exit_status=exit_status,
        changes={"status": status, **figures},
        flags=tuple(flags),
        expected_failure=expected,
        cause=new.cause if new else None,
        message=new.message if new and new.status not in SUCCESSES else "",
    )


def _differ(old: str | None, new: str | None) -> bool:
    return bool(old and new and old != new)
