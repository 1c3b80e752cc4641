"""Finds the builder option, or the tactic, that separates a good cell from a bad one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task
from matrix.errors import UsageError
from matrix.investigate.bench import Bench, NoAnswer, changed
from matrix.investigate.sameness import Step, clears, verdict
from matrix.investigate.search import minimize
from matrix.investigate.templates import toml
from matrix.report import wording
from matrix.results.records import FAILURES, Cell
from matrix.spec.fields import PRECISIONS
from matrix.spec.load import suggest, validate
from matrix.spec.options import Options, merge
from matrix.spec.request import parse_options

# Options are compared by their smallest parts: (name, None) for a value, and (name, item) within a list or a table.
type Settings = dict[tuple[str, str | None], Any]

_SOURCES = ("CUDNN", "CUBLAS", "CUBLAS_LT", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS")
_WIDER = {"int8+fp16": "int8", "int8": "fp32", "fp16": "fp32", "bf16": "fp32", "tf32": "fp32"}
_NOT_SUSPECTED = ("precision", "plugins", "run_on", "verbose")


@dataclass(frozen=True, kw_only=True)
class Tactic:
    id: str
    kernel: str | None
    layers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class OptionBisection:
    by: str = "option"
    message: str
    cures: tuple[str, ...] = ()  # each makes the bad cell good
    tactics: tuple[Tactic, ...] = ()  # the cell is good without these
    steps: tuple[Step, ...] = ()
    exit_status: int


def bisect_options(bench: Bench, good: Sequence[str]) -> OptionBisection:
    """`good` has a variant or KEY=VALUE changes. Without, it tries the run's good cells and usual remedies."""
    asked = _asked(bench, good)
    bad = bench.baseline()
    if bad.cell.status not in FAILURES:
        return OptionBisection(message=bench.no_failure(bad.cell), exit_status=0)
    search = _Search(bench, bad)
    cures = search.towards(asked) if asked else []
    if asked and not cures:
        raise NoAnswer(f"With --good {' '.join(good)} the cell is not good: {search.steps[-1].message}")
    if not cures and (sibling := _sibling(bench, bad.cell)):
        cures = search.towards(sibling)
    cures = cures or search.remedies()
    tactics = search.tactics()
    parts = [f"It works with {', or with '.join(cures)}."] if cures else []
    parts += [f"It works without the tactic {t.id}, which {wording.some(t.layers)} had chosen." for t in tactics]
    return OptionBisection(
        message=" ".join(parts) or "No option or tactic that was tried makes it work.",
        cures=tuple(cures),
        tactics=tuple(tactics),
        steps=tuple(search.steps),
        exit_status=1 if parts else 3,
    )


class _Search:
    def __init__(self, bench: Bench, bad: Outcome) -> None:
        self._bench, self._bad = bench, bad
        self._own = _flat(bench.task.precision, bench.task.options.given())
        self._cells: dict[tuple[str, bool], Cell] = {}
        self.steps: list[Step] = []

    def towards(self, good: Settings) -> list[str]:
        """The fewest of the differences from a good cell."""
        differences = [(key, good.get(key)) for key in self._own | good if self._own.get(key) != good.get(key)]
        if not differences or not self._cures(dict(differences)):
            return []
        fewest = dict(minimize(differences, lambda some: self._cures(dict(some))))
        return [self._words(fewest)] if self._cures(fewest, fresh=True) else []

    def remedies(self) -> list[str]:
        return [self._words(c) for c in self._usual_changes() if self._cures(c) and self._cures(c, fresh=True)]

    def tactics(self) -> list[Tactic]:
        layers = [layer for layer in self._bad.layers if layer.tactic and int(layer.tactic, 16)]
        used = list(dict.fromkeys(str(layer.tactic) for layer in layers))

        def without(ids: list[str], *, fresh: bool = False) -> bool:
            return self._cures({("exclude_tactics", tactic): True for tactic in ids}, fresh=fresh)

        if not (used and without(used) and without(blamed := minimize(used, without), fresh=True)):
            return []
        chosen = {tactic: [layer for layer in layers if layer.tactic == tactic] for tactic in blamed}
        return [Tactic(id=t, kernel=by[0].kernel, layers=tuple(x.name for x in by)) for t, by in chosen.items()]

    def _usual_changes(self) -> Iterator[Settings]:
        task, own = self._bench.task, self._own
        if task.options.precision_constraints == "obey" or task.options.layer_precisions:
            yield {("precision_constraints", None): "prefer"}
        for name in task.options.given():
            if name not in _NOT_SUSPECTED:
                yield dict.fromkeys(key for key in own if key[0] == name)
        if self._bench.target().runtime != "tensorrt-rtx":  # it has no other libraries to turn off
            for name in _SOURCES:
                if ("tactic_sources", f"-{name}") not in own:
                    yield {("tactic_sources", f"-{name}"): True}
        for level in (0, 5):
            if level != task.options.optimization_level:
                yield {("optimization_level", None): level}
        if task.precision in _WIDER and task.precision != task.model.precision:
            yield {("precision", None): _WIDER[task.precision]}

    def _cures(self, changes: Settings, *, fresh: bool = False) -> bool:
        label = self._words(changes)
        if (label, fresh) not in self._cells:
            cell = self._bench.run(
                _task(self._bench.task, self._own | changes), wording.shorten(label, 99), fresh=fresh
            ).cell
            self._cells[label, fresh] = cell
            self.steps = [step for step in self.steps if step.name != label]
            self.steps.append(Step.of(label, cell, verdict(cell, self._bad.cell)))
        return clears(self._cells[label, fresh], self._bad.cell)

    def _words(self, changes: Settings) -> str:
        """As a sweep file and --option spell them."""
        added = _nested(changes)
        dropped = _nested({key: self._own[key] for key, value in changes.items() if value is None})
        words = [f"{name}={toml(value)}" for name, value in added.items()]
        return " and ".join(words + [f"no {name}={toml(value)}" for name, value in dropped.items()])


def _flat(precision: str, options: dict[str, Any]) -> Settings:
    flat: Settings = {("precision", None): precision}
    for name, value in options.items():
        items = dict.fromkeys(value, True) if isinstance(value, list) else value
        flat |= {(name, k): v for k, v in items.items()} if isinstance(items, dict) else {(name, None): value}
    return flat


def _nested(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (name, item), value in settings.items():
        if value is None:
            continue
        if item is None:
            nested[name] = value
        else:
            nested[name] = [*nested.get(name, ()), item] if value is True else nested.get(name, {}) | {item: value}
    return nested


def _task(task: Task, settings: Settings) -> Task:
    table = _nested(settings)
    precision = table.pop("precision")
    return changed(task, precision=precision, **dict(validate(Options, table, "--good")))


def _asked(bench: Bench, texts: Sequence[str]) -> Settings | None:
    task, subject = bench.task, bench.subject
    carried = merge(subject.resolved.targets[task.target], task.model.spec)
    variants = {name: merge(carried, own).given() for name, own in subject.resolved.sweep.variants.items()}
    variants |= {cell.variant: cell.options for cell in _beside(bench)}
    precision, options = str(task.precision), task.options.given()
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals and text not in variants:
            raise UsageError(f"--good {text} is neither KEY=VALUE nor a variant. {suggest(text, list(variants))}")
        if key == "precision" and value not in PRECISIONS:
            raise UsageError(f"--good {text}: that is not a precision. {suggest(value, list(PRECISIONS))}")
        if not equals:
            options = variants[text]
        elif key == "precision":
            precision = value
        else:
            options = merge(validate(Options, options, "--good"), parse_options([text])).given()
    if texts and (precision, options) == (task.precision, task.options.given()):
        raise UsageError(f"--good {' '.join(texts)} changes nothing in {task.key}. Give what makes it work.")
    return _flat(precision, options) if texts else None


def _beside(bench: Bench) -> list[Cell]:
    """The run's cells for this model and target."""
    task, run = bench.task, bench.subject.run
    return [cell for cell in (run.cells if run else ()) if (cell.model, cell.target) == (task.model.name, task.target)]


def _sibling(bench: Bench, bad: Cell) -> Settings | None:
    """Another precision is a good cell too, but tells less than the usual remedies."""
    own = _flat(bad.precision, bad.options).items()
    good = [_flat(c.precision, c.options) for c in _beside(bench) if clears(c, bad) and c.precision == bad.precision]
    return min(good, key=lambda settings: len(settings.items() ^ own), default=None)
