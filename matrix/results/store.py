"""A run's folder: run.json, and the files of each cell and model."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from matrix.errors import UsageError
from matrix.results import codec
from matrix.results.records import FORMAT, Cell, CellKey, Layer, Node, Run
from matrix.worker.store import hold

RUN_FILE = "run.json"
REPORT_FILE = "report.html"


def slug(*names: str) -> str:
    """A file name that is readable, safe whatever the names hold, and different for different names."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(names)).strip("-")[:80]
    return f"{readable or 'x'}-{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]}"


def cell_folder(key: CellKey) -> Path:
    """Relative to the run."""
    return Path("cells", slug(*key))


def _graph_file(model: str) -> Path:
    return Path("models", f"{slug(model)}.json")


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    run: Run

    def log_file(self, cell: Cell) -> Path:
        """May not exist: a skipped cell has no log."""
        return self.folder / cell_folder(cell.key) / "log.txt"

    def layers(self, cell: Cell) -> list[Layer]:
        return self._records(list[Layer], cell_folder(cell.key) / "layers.json")

    def graph(self, model: str) -> list[Node]:
        """Empty where the model is not known, as for an imported log."""
        return self._records(list[Node], _graph_file(model))

    def _records[T](self, kind: type[list[T]], name: Path) -> list[T]:
        path = self.folder / name
        try:
            return codec.load(kind, path.read_bytes())
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise UsageError(f"{path} is damaged. Copy the run again, or delete this file.") from error


def open_run(path: Path) -> StoredRun:
    """Opens a run from its folder or its run.json."""
    file = path / RUN_FILE if path.is_dir() else path
    try:
        data = file.read_text(encoding="utf-8-sig")
        stored_format = json.loads(data)["format"]
        if stored_format > FORMAT:
            raise UsageError(f"{file} has format {stored_format}, which is newer than this release. Upgrade trtmatrix.")
        return StoredRun(file.parent, codec.load(Run, data.encode()))
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}. Name a folder that `trtmatrix run --out` wrote.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{file} is cut off, or is not a trtmatrix run. Name a folder that `trtmatrix run --out` wrote."
        ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def new_folder() -> Path:
    stem = f"results/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    return next(path for number in count(1) if not (path := Path(stem + f"_{number}" * (number > 1))).exists())


def check_free(folder: Path) -> None:
    if (folder / RUN_FILE).exists():
        raise UsageError(f"{folder} already holds a run. Choose another --out, or delete that folder.")


class RunWriter:
    """Fills a new run's folder. run.json comes last, so a folder without it can be used again."""

    def __init__(self, folder: Path) -> None:
        check_free(folder)
        self.folder = folder
        try:
            (folder / "cells").mkdir(parents=True, exist_ok=True)
            self._claim = hold(str(folder), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another trtmatrix is writing a run to {folder}. Choose another --out.") from None
        except OSError as error:
            raise UsageError(f"Cannot write a run to {folder}: {error.strerror}. Choose another --out.") from error

    def add_cell(self, key: CellKey, layers: Sequence[Layer], files: Mapping[str, Path | str]) -> None:
        """`files` maps names, such as log.txt, to a file to copy or to text."""
        folder = self.folder / cell_folder(key)
        shutil.rmtree(folder, ignore_errors=True)  # left by a controller that was killed
        folder.mkdir()
        if layers:
            (folder / "layers.json").write_bytes(codec.dump(layers))
        for name, content in files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                (folder / name).write_text(content, encoding="utf-8")

    def add_graph(self, model: str, nodes: Sequence[Node]) -> None:
        path = self.folder / _graph_file(model)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(codec.dump(nodes))

    def finish(self, run: Run) -> StoredRun:
        partial = self.folder / f"{RUN_FILE}.partial"
        partial.write_bytes(codec.dump(run, indent=1) + b"\n")
        partial.replace(self.folder / RUN_FILE)
        os.close(self._claim)
        return StoredRun(self.folder, run)
