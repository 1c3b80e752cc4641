"""Checks, before the work, that a file can be written and is none of the user's own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from matrix.errors import UsageError
from matrix.investigate.bench import Bench
from matrix.model.samples import data_files
from matrix.report import files


def check_destination(bench: Bench, path: Path, endings: Sequence[str] = ()) -> None:
    files.check_destination(path)
    if path.exists() and any(own.exists() and path.samefile(own) for own in _own_files(bench)):
        raise UsageError(f"{path} is one of the files that this cell is made from. Choose another name.")
    if endings and not path.name.lower().endswith(tuple(endings)):
        raise UsageError(f"{path}: the name must end in {' or '.join(endings)}.")
    if not os.access(next(place for place in (path, *path.absolute().parents) if place.exists()), os.W_OK):
        raise UsageError(f"Cannot write {path}: Permission denied. Choose another path.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or path}: {error.strerror}. Choose another path.") from None


def _own_files(bench: Bench) -> list[Path]:
    model, subject = bench.task.model, bench.subject
    spec = model.spec
    return [
        spec.path,
        *(Path(other.path) for other in (subject.run.models if subject.run else ()) if other.path),
        *(spec.path.parent / name for name in model.facts.weight_files),
        *data_files([*spec.inputs, *filter(None, [spec.calibration])], spec.path),
        *filter(None, [spec.calibration_cache]),
        *(bench.task.options.plugins or ()),
        *subject.resolved.sources,
    ]
