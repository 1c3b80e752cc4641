"""Gathers a sweep's cells into its run as they finish."""

from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace

from matrix.dispatch.engine import Engine
from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task, selects
from matrix.report.html import load_template
from matrix.results.records import FAILURES, Cell, CellKey, Model, Target
from matrix.results.store import RunWriter
from matrix.spec.request import Resolved
from matrix.spec.secrets import hide_credentials


class Collector:
    def __init__(self, resolved: Resolved, engine: Engine, tasks: Sequence[Task], writer: RunWriter) -> None:
        self._resolved, self._engine, self._tasks, self.writer = resolved, engine, tasks, writer
        self._running: dict[Future[Outcome], Task] = {}
        self._prepared = {task.model.name: task.model for task in tasks}
        self.cells: dict[CellKey, Cell] = {}
        self.models: dict[str, Model] = {name: model.record() for name, model in self._prepared.items()}

    def collect(self) -> None:
        progress = self._engine.fleet.progress
        progress.planned(len(self._tasks))
        for task in self._tasks:
            self._running[self._engine.submit(task)] = task
        meanwhile = self._engine.background(self._lint)
        for name, model in self._prepared.items():
            self.writer.add_graph(name, model.facts.nodes)
        load_template()  # while the targets work
        for future in as_completed(list(self._running)):
            progress.finished(self._store(self._running[future], future.result()))
            del self._running[future]
        if trouble := meanwhile.exception():  # which must not cost the cells
            progress.say("", f"The report lacks lint's findings: {trouble}")

    def _lint(self) -> None:
        targets = self.targets(wait=True)
        for name, model in self._prepared.items():
            self.models[name] = replace(self.models[name], findings=model.findings(targets))

    def salvage(self) -> None:
        """After an interruption, keeps what has finished and accounts for the rest."""
        for future, task in self._running.items():
            if future.done():
                self._store(task, future.result())
        for task in self._tasks:
            if task.key not in self.cells:
                self._store(task, Outcome(task.cell("error", "The run was interrupted before this cell finished.")))

    def targets(self, wait: bool = False) -> tuple[Target, ...]:
        used = {task.target for task in self._tasks}
        names = dict.fromkeys([*self._resolved.on, *self._resolved.targets])
        return tuple(self._engine.fleet.stations[name].record(wait) for name in names if name in used)

    def _store(self, task: Task, outcome: Outcome) -> Cell:
        cell = outcome.cell
        reasons = (
            expected.reason
            for expected in self._resolved.sweep.expect
            if selects(expected, task.key) and (cell.status not in FAILURES or expected.cause in (None, cell.cause))
        )
        command = hide_credentials(self._resolved.command(task.key, cell.built_on))
        cell = replace(cell, options=task.options.given(), expected_failure=next(reasons, None), command=command)
        self.writer.add_cell(task.key, outcome.layers, outcome.files)
        self.cells[task.key] = cell
        return cell
