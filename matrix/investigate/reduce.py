"""Shrinks a failing model, and writes it with a sweep file that repeats its failure."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matrix.dispatch.plan import Task
from matrix.errors import TargetError
from matrix.investigate.bench import Bench, NoAnswer
from matrix.investigate.destination import check_destination, writing
from matrix.investigate.pieces import MAX_CASES, Pieces, pinned_within
from matrix.investigate.sameness import clears
from matrix.investigate.shrink import Piece, Shrinker
from matrix.investigate.templates import toml
from matrix.model.cut import save_cut, weights_beside
from matrix.model.read import read_model
from matrix.results.records import Cell
from matrix.spec.load import read_toml
from matrix.spec.options import Options
from matrix.spec.secrets import Secrets


@dataclass(frozen=True, kw_only=True)
class Reduction:
    path: Path
    sweep: Path  # `trtmatrix run` repeats the failure from this file
    nodes: tuple[str, ...]
    ops: tuple[str, ...]
    original_node_count: int
    cell: Cell  # the small model's, from a fresh runner
    control: str | None  # the target on which it still works
    builds: int


def reduce(bench: Bench, path: Path) -> Reduction:
    for file in (path, weights_beside(path), _sweep_file(path), *(_case_file(path, n) for n in range(MAX_CASES))):
        check_destination(bench, file)
    whole, control = bench.failure(), bench.subject.control
    if control and not clears(cell := bench.run(bench.moved(control), "the control").cell, whole.cell):
        raise NoAnswer(f"The control, {control}, does not pass the whole model: it is {cell.status}. {cell.message}")
    shrinker = Shrinker(Pieces(bench, whole.cell), whole, control)
    try:
        piece = shrinker.shrink(whole.cell.nodes, fix_shapes=True)
    except (TargetError, KeyboardInterrupt):
        if shrinker.best.task is not bench.task:
            _write(bench, shrinker.best, path)
            note = f"The search was cut short. {path} has the smallest model so far, which is not confirmed."
            bench.engine.fleet.progress.say("", note)
        raise
    _write(bench, piece, path)
    return Reduction(
        path=path,
        sweep=_sweep_file(path),
        nodes=piece.nodes,
        ops=tuple(node.op for node in piece.task.model.facts.nodes),
        original_node_count=len(bench.task.model.facts.nodes),
        cell=piece.outcome.cell,
        control=control,
        builds=bench.builds,
    )


def _sweep_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}.sweep.toml")


def _case_file(path: Path, number: int) -> Path:
    return path.with_name(f"{path.stem}.inputs-{number}.npz")


def _write(bench: Bench, piece: Piece, path: Path) -> None:
    task, spec = piece.task, piece.task.model.spec
    model = spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", *Options.model_fields})
    model |= pinned_within(bench.own_options(), task.model).given() | {
        "path": path.name,
        "precisions": [task.precision],
    }
    with writing(path):
        save_cut(read_model(spec.path), spec.path, path)
        if task is not bench.task:
            model["inputs"] = [shutil.copyfile(file, _case_file(path, n)).name for n, file in enumerate(spec.inputs)]
        lines = [f"{key} = {toml(value)}" for key, value in _settings(bench, task).items()]
        lines += ["", "[[models]]", *(f"{key} = {toml(value)}" for key, value in model.items())]
        _sweep_file(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _settings(bench: Bench, task: Task) -> dict[str, Any]:
    """Targets stay in their inventory where they have one, since their secrets are there."""
    resolved = bench.subject.resolved
    tables = {file: read_toml(file) for file in resolved.sources if file.is_file()}
    hosts = next((file for file in reversed(tables) if tables[file].keys() == {"targets"}), None)
    builder = (task.built_by or task).target
    used = filter(None, [builder, *(task.options.run_on or ()), bench.subject.control, task.model.spec.reference])
    unlisted = [name for name in used if not hosts or name not in tables[hosts]["targets"]]
    settings = {
        "hosts": hosts and str(hosts.absolute()),
        "on": [builder],
        "seed": bench.seed,
        "timeout": resolved.sweep.timeout,
        "targets": {name: Secrets(resolved.targets[name]).definition() for name in unlisted},
    }
    return {key: value for key, value in settings.items() if value}
