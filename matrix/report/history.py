"""Several runs as one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from matrix.analysis.comparison.groups import targets_by_name
from matrix.errors import UsageError
from matrix.report.wording import some
from matrix.results.records import Model, Run
from matrix.results.store import StoredRun


def oldest_first(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Runs whose dates cannot be read keep their order."""
    try:
        return sorted(runs, key=lambda stored: datetime.fromisoformat(stored.run.started_at).astimezone(UTC))
    except ValueError:
        return list(runs)


def latest(runs: Sequence[StoredRun]) -> Run:
    """Each cell, target and model as the last run that has it left it."""
    if len(runs) == 1:
        return runs[0].run
    return replace(
        runs[-1].run,
        targets=tuple({t.name: t for stored in runs for t in targets_by_name(stored.run).values()}.values()),
        models=_models(runs),
        cells=tuple({cell.key: cell for stored in runs for cell in stored.run.cells}.values()),
    )


def _models(runs: Sequence[StoredRun]) -> tuple[Model, ...]:
    """A finding about certain targets lasts until the model runs on them again."""
    models: dict[str, Model] = {}
    for stored in runs:
        ran = {(cell.model, cell.target) for cell in stored.run.cells}
        for model in stored.run.models:
            kept = [
                replace(finding, targets=targets)
                for finding in (models[model.name].findings if model.name in models else ())
                if (targets := tuple(name for name in finding.targets if (model.name, name) not in ran))
            ]
            models[model.name] = replace(model, findings=(*model.findings, *kept))
    return tuple(models.values())


def only_models(runs: Sequence[StoredRun], patterns: Sequence[str]) -> list[StoredRun]:
    names = list(dict.fromkeys(cell.model for stored in runs for cell in stored.run.cells))
    kept: set[str] = set()
    for pattern in patterns:
        if not (matches := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise UsageError(f"--model: no model is named {pattern!r}. Choose from: {some(names, 30)}.")
        kept |= matches

    def narrowed(run: Run) -> Run:
        cells = tuple(cell for cell in run.cells if cell.model in kept)
        return replace(run, cells=cells, models=tuple(model for model in run.models if model.name in kept))

    return [replace(stored, run=narrowed(stored.run)) for stored in runs]


def run_names(runs: Sequence[StoredRun]) -> list[str]:
    """The shortest ends of the runs' folders that tell them apart."""
    folders = [stored.folder.resolve().parts for stored in runs]
    depths = range(1, max(map(len, folders)) + 1)
    depth = next(n for n in depths if len({parts[-n:] for parts in folders}) == len(set(folders)))
    return [Path(*parts[-depth:]).as_posix() for parts in folders]
