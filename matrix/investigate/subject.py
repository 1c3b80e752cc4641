"""The cell that a command is about: a stored one, or a model with `run`'s flags."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from matrix.errors import UsageError
from matrix.results.records import FAILURES, Cell, CellKey, Model, Run
from matrix.results.store import RUN_FILE, StoredRun, cell_folder, open_run
from matrix.spec.inventory import Inventory, TargetSpec
from matrix.spec.load import read_toml, validate
from matrix.spec.patterns import pick
from matrix.spec.request import Request, Resolved, resolve
from matrix.spec.secrets import HIDDEN
from matrix.spec.sweep import Sweep
from matrix.spec.targets import choose_targets

_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Subject:
    resolved: Resolved  # one model, precision and variant, on one target or an ordered list of them
    run: Run | None = None
    cell: Cell | None = None  # as it was stored
    model: Model | None = None  # likewise
    control: str | None = None


def choose(request: Request, *, control: str | None = None, ordered: bool = False) -> Subject:
    """`ordered` lets --on give a list of targets, as `bisect` takes it."""
    stored, own = _open(request.paths)
    subject = _from_run(request, stored, own, ordered) if stored else Subject(resolved=resolve(request))
    resolved = subject.resolved
    if control:
        targets, names = choose_targets(None, resolved.targets, [control])
        if len(names) > 1:
            raise UsageError(f"--control {control} matches {len(names)} targets. Name one.")
        if not (on := tuple(name for name in resolved.on if name != names[0])):
            raise UsageError(f"--control {control} is the failing target itself. Name one on which the model works.")
        resolved = replace(resolved, targets=targets, on=on)
        subject = replace(subject, resolved=resolved, control=names[0])
    if ordered:
        resolved = replace(resolved, on=_in_order(subject, request))
        subject = replace(subject, resolved=resolved)
    keys = [
        CellKey(name, precision, variant, target)
        for name, spec in resolved.models.items()
        for precision, variant, target in product(
            dict.fromkeys(spec.precisions or resolved.sweep.precisions or [""]),
            resolved.variants,
            [""] if ordered else resolved.on,
        )
    ]
    if len(keys) > 1:
        raise _ambiguous("That", keys)
    for name in filter(None, (*resolved.on, subject.control) if stored else ()):
        if HIDDEN in resolved.targets[name].model_dump_json():
            raise UsageError(
                f"{request.paths[0]} does not hold the secrets of {name}. Give its inventory with --hosts."
            )
    return subject


def _in_order(subject: Subject, request: Request) -> tuple[str, ...]:
    """As --on or the inventory lists them. Those of a run are the cell's runtime's, by version."""
    resolved, names = subject.resolved, list(subject.resolved.on)
    if subject.run and len(names) == 1:
        runtimes = {target.runtime for target in subject.run.targets if target.name == names[0]}
        alike = [target for target in subject.run.targets if target.version and target.runtime in runtimes]
        names = [t.name for t in sorted(alike, key=lambda t: [*map(int, re.findall(r"\d+", str(t.version)))])]
    elif not request.on:
        names = [name for name in names if resolved.targets[name].runtime != "onnxruntime"]
    if len(names) < 2:
        raise UsageError(
            "There is only one release to search. List two or more, oldest first, each after --on; "
            "or use --by shape or --by option."
        )
    return tuple(names)


def _open(paths: Sequence[Path]) -> tuple[StoredRun | None, Cell | None]:
    """A run from its folder or run.json, and with its cell from a cell's folder."""
    if len(paths) != 1:
        return None, None
    path = paths[0]
    if path.suffix.lower() == ".json" or (path / RUN_FILE).is_file():
        return open_run(path), None
    folder = path.resolve()
    if folder.parent.name == "cells" and (folder.parent.parent / RUN_FILE).is_file():
        stored = open_run(folder.parent.parent)
        if cell := next((cell for cell in stored.run.cells if cell_folder(cell.key).name == folder.name), None):
            return stored, cell
    return None, None


def _from_run(request: Request, stored: StoredRun, cell: Cell | None, ordered: bool) -> Subject:
    run = stored.run
    listed = request.on if ordered and (len(request.on) > 1 or "*" in "".join(request.on)) else ()
    cell = cell or _pick(stored, replace(request, on=() if listed else request.on), ordered)
    model = next((model for model in run.models if model.name == cell.model and model.path), None)
    if not model or not model.path:
        raise UsageError(f"{stored.folder} has no model for {cell.key}, as in an imported log. Give the ONNX file.")
    if not Path(model.path).is_file():
        raise UsageError(f"{model.path}, the model of this run, is gone. Put it back, or give the ONNX file itself.")
    home = cell.built_on or cell.target
    carried = next((target.definition for target in run.targets if target.name == home), {})
    table = {
        "models": [model.definition | {"path": model.path, "name": model.name, "precisions": [cell.precision]}],
        "variants": {cell.variant.removesuffix(f" from {cell.built_on}"): _without(cell.options, carried)},
        "targets": {target.name: target.definition for target in run.targets},
        "seed": run.seed,
    }
    sweep = validate(
        Sweep, table | ({"timeout": run.timeout_s} if run.timeout_s else {}), str(stored.folder / RUN_FILE)
    )
    targets = sweep.targets | _defined_now([*map(Path, run.sources)], request.hosts)
    flags = replace(request, hosts=None, on=listed or [home], model=(), precision=(), variant=())
    resolved = resolve(flags, sweep.model_copy(update={"targets": targets}))
    sources = (*map(Path, run.sources), *filter(None, [request.hosts]))
    return Subject(resolved=replace(resolved, sources=sources), run=run, cell=cell, model=model)


def _pick(stored: StoredRun, request: Request, ordered: bool) -> Cell:
    precisions = [part.strip().lower() for text in request.precision for part in text.split(",")]
    cells = list(stored.run.cells)
    for field, patterns in zip(CellKey._fields, (request.model, precisions, request.variant, request.on), strict=True):
        names = pick(list(dict.fromkeys(getattr(cell, field) for cell in cells)), patterns, f"{field} in this run")
        cells = [cell for cell in cells if getattr(cell, field) in names]
    failing = [cell for cell in cells if cell.status in FAILURES]
    if not failing and len(cells) != 1:
        raise UsageError(f"{stored.folder}: none of these {len(cells)} cells failed, so there is nothing to look into.")
    if len({cell.key[:3] if ordered else cell.key for cell in failing}) > 1:
        raise _ambiguous(str(stored.folder), [cell.key for cell in failing])
    return (failing or cells)[-1]


def _ambiguous(what: str, keys: Sequence[CellKey]) -> UsageError:
    flags = [
        (f, flag) for f, flag in enumerate(("model", "precision", "variant", "on")) if len({k[f] for k in keys}) > 1
    ]
    lines = [" ".join(f"--{flag} {shlex.quote(key[f])}" for f, flag in flags if key[f]) for key in keys[:_LISTED]]
    more = [f"and {len(keys) - _LISTED:,} more"] if len(keys) > _LISTED else []
    return UsageError("\n  ".join([f"{what} gives {len(keys):,} cells to look into. Choose one with:", *lines, *more]))


def _without(options: dict[str, Any], target: dict[str, Any]) -> dict[str, Any]:
    """A cell's options less its target's, which do not go with it to another target."""
    own = {}
    for name, value in options.items():
        if isinstance(value, list):
            value = [item for item in value if item not in target.get(name, ())] or None
        if value is not None and value != target.get(name):
            own[name] = value
    return own


def _defined_now(sources: Sequence[Path], hosts: Path | None) -> dict[str, TargetSpec]:
    """The run's own files have the secrets that the run leaves out. As in a sweep, its file wins over the inventory."""
    targets: dict[str, TargetSpec] = {}
    for file in [*filter(Path.is_file, reversed(sources)), *filter(None, [hosts])]:
        tables = read_toml(file).get("targets")
        if tables or file == hosts:
            targets |= validate(Inventory, {"targets": tables or {}}, str(file), file.absolute().parent).targets
    return targets
