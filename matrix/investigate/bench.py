"""Tries variations of one cell. It searches in warm runners, and confirms in fresh ones."""

from dataclasses import replace
from typing import Any

from matrix.dispatch.engine import Engine
from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task, expand
from matrix.dispatch.prepared import PreparedModel, read_facts
from matrix.errors import TargetError, UsageError
from matrix.investigate.subject import Subject
from matrix.results.records import FAILURES, Cell, Status, Target
from matrix.spec.options import Options, merge
from matrix.spec.sweep import ModelSpec


class NoAnswer(TargetError):
    """The cell does not behave so that the question has an answer. Like a target's trouble, it exits 3."""


class Bench:
    def __init__(self, subject: Subject, engine: Engine) -> None:
        self.subject, self.engine, self.builds = subject, engine, 0
        self._last: dict[str, Status] = {}  # by target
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
        builder = task.built_by and replace(task, target=task.built_by.target, built_by=None)
        outcome = self.engine.submit(replace(task, fresh=fresh, built_by=builder)).result()
        if not outcome.cell.cached:
            self.builds += 1
            self._last[task.target] = outcome.cell.status
        self.engine.fleet.progress.say(task.target, f"{what}: {outcome.cell.status}")
        return outcome

    def has_new_runner(self, target: str) -> bool:
        """A bench has one runner on each target, which a crash or a timeout ends."""
        return self._last.get(target) in ("crashed", "timeout")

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

    def own_options(self) -> Options:
        """The cell's, less those that its target carries."""
        (variant,) = self.subject.resolved.variants.values()
        return merge(self.task.model.spec, variant)

    def moved(self, target: str) -> Task:
        """The cell on another target. ONNX Runtime takes the model as it is written, and has no builder."""
        spec = self.subject.resolved.targets[target]
        task = changed(
            replace(self.task, target=target, options=merge(spec, self.own_options()), built_by=None), run_on=None
        )
        return replace(task, precision=task.model.precision, options=merge()) if spec.runtime == "onnxruntime" else task

    def target(self) -> Target:
        return self.engine.fleet[self.task.target].record(wait=True)


def changed(task: Task, **changes: Any) -> Task:
    """With these builder options, or this `precision`, in place of its own."""
    precision = changes.pop("precision", task.precision)
    return replace(task, precision=precision, options=task.options.model_copy(update=changes))
