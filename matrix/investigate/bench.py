"""Tries variations of one cell. It searches in warm runners, and confirms in fresh ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from matrix.dispatch.engine import Engine
from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task, expand
from matrix.dispatch.prepared import PreparedModel, read_facts
from matrix.dispatch.progress import Progress
from matrix.dispatch.session import session
from matrix.errors import TargetError, UsageError
from matrix.investigate.subject import Subject
from matrix.results.records import FAILURES, Cell, Target
from matrix.spec.options import Options, merge
from matrix.spec.sweep import ModelSpec


class NoAnswer(TargetError):
    """The cell does not behave so that the question has an answer. Like a target's trouble, it exits 3."""


class Bench:
    def __init__(self, subject: Subject, engine: Engine) -> None:
        self.subject, self.engine, self.builds = subject, engine, 0
        self.scratch = engine.cache.scratch
        tasks = expand(subject.resolved, engine.cache)
        stored = [task for task in tasks if subject.cell and task.key == subject.cell.key]
        self.task = (stored or tasks)[0]
        if subject.model and subject.model.sha256 != self.task.model.sha256:
            raise UsageError(
                f"{subject.model.path} has changed since the run. Put the old file back, or give the ONNX file itself."
            )

    def run(self, task: Task, what: str, *, fresh: bool = False) -> Outcome:
        """A cell with the status `error` says nothing about the model, so it ends the search."""
        outcome = self.attempt(task, what, fresh=fresh)
        if outcome.cell.status == "error":
            raise TargetError(f"{task.target}: {outcome.cell.message}")
        return outcome

    def attempt(self, task: Task, what: str, *, fresh: bool = False) -> Outcome:
        builder = task.built_by and replace(task.built_by, model=task.model, fresh=fresh)
        outcome = self.engine.submit(replace(task, fresh=fresh, built_by=builder)).result()
        self.builds += not outcome.cell.cached
        self.engine.fleet.progress.say(task.target, f"{what}: {outcome.cell.status}")
        return outcome

    def baseline(self) -> Outcome:
        """The cell as it is today."""
        outcome = self.run(self.task, "the cell itself", fresh=True)
        if outcome.cell.status == "skipped":
            raise NoAnswer(f"{self.task.key} is skipped: {outcome.cell.message}")
        return outcome

    def failure(self) -> Outcome:
        outcome = self.baseline()
        if outcome.cell.status not in FAILURES:
            raise NoAnswer(self.no_failure(outcome.cell))
        return outcome

    def no_failure(self, cell: Cell) -> str:
        before = self.subject.cell
        stored = f", though the run has it as {before.status}" if before and before.status in FAILURES else ""
        return f"{cell.key} does not fail{stored}. It is {cell.status}: {cell.message.rstrip('.')}."

    def prepare(self, spec: ModelSpec) -> PreparedModel:
        cache = self.engine.cache
        return PreparedModel(self.task.model.name, spec, read_facts(spec.path, cache), cache, self.seed)

    @property
    def seed(self) -> int:
        return self.subject.resolved.sweep.seed

    def moved(self, target: str) -> Task:
        """The cell on another target, with that target's options in place of its own target's."""
        resolved = self.subject.resolved
        (variant,) = resolved.variants.values()
        options = merge(resolved.targets[target], self.task.model.spec, variant)
        return replace(self.task, target=target, options=with_changes(options, {"run_on": None}), built_by=None)

    def target(self) -> Target:
        return self.engine.fleet[self.task.target].record(wait=True)


def with_changes(options: Options, changes: Mapping[str, Any]) -> Options:
    return options.model_copy(update=changes)


def changed(task: Task, **changes: Any) -> Task:
    """With these builder options, or this `precision`, in place of its own."""
    builder = task.built_by and changed(task.built_by, **changes)
    precision = changes.pop("precision", task.precision)
    return replace(task, precision=precision, options=with_changes(task.options, changes), built_by=builder)


@contextmanager
def open_bench(subject: Subject, progress: Progress) -> Iterator[Bench]:
    """Of an ordered list of targets, only those that a search comes to are started."""
    resolved = subject.resolved
    first = (*resolved.on, *filter(None, [subject.control])) if len(resolved.on) == 1 else ()
    with session(replace(resolved, on=first), progress, 1, latency=False, confirm=False, arrays=True) as engine:
        yield Bench(subject, engine)
