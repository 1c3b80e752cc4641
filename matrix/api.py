"""The Python API: run a sweep, or open a stored one, and look at its cells. Bad input raises UsageError."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from matrix.dispatch.progress import Progress
from matrix.dispatch.sweep import run_sweep
from matrix.errors import UsageError
from matrix.results import store
from matrix.results.records import FAILURES, Cell, Check, Layer, Run, Target
from matrix.spec.request import Request, resolve

__all__ = ["Cell", "Check", "Layer", "Results", "Run", "Target", "UsageError", "open_run", "run"]

type _Path = str | PathLike[str]
type _Texts = str | Sequence[str]


@dataclass(frozen=True)
class Results(store.StoredRun):
    """A run in its `folder`. `run` is run.json; `layers(cell)` and `log_file(cell)` give the rest."""

    @property
    def failures(self) -> list[Cell]:
        """The cells that failed, and were not expected to."""
        return [cell for cell in self.run.cells if cell.status in FAILURES and not cell.expected_failure]

    def cells(self, model: str = "", *, precision: str = "", variant: str = "", target: str = "") -> list[Cell]:
        """What is left out matches everything. No match raises LookupError, so that a typo cannot pass a test."""
        wanted = (model, precision, variant, target)
        found = [c for c in self.run.cells if all(a in ("", b) for a, b in zip(wanted, c.key, strict=True))]
        if not found:
            raise LookupError(f"{self.folder} has no cell {'/'.join(name or '*' for name in wanted)}")
        return found

    def cell(self, model: str = "", *, precision: str = "", variant: str = "", target: str = "") -> Cell:
        """The only cell that matches, or LookupError."""
        first, *others = self.cells(model, precision=precision, variant=variant, target=target)
        if others:
            raise LookupError(f"{len(others) + 1} cells match, such as {first.key} and {others[0].key}: name one")
        return first


def run(
    *paths: _Path,
    hosts: _Path | None = None,
    on: _Texts = (),
    precision: _Texts = (),
    shapes: _Texts = (),
    timeout: float | None = None,
    cache: bool = True,
    out: _Path | None = None,
) -> Results:
    """As `trtmatrix run`: `paths` are models, or one sweep file, which can say everything else."""
    request = Request(
        list(map(Path, paths)),
        hosts=Path(hosts) if hosts else None,
        on=_listed(on),
        precision=_listed(precision),
        shapes=_listed(shapes),
        timeout=timeout,
        no_cache=not cache,
    )
    stored = run_sweep(resolve(request), Path(out) if out else None, Progress())
    if stored.run.interrupted:
        raise KeyboardInterrupt
    return Results(stored.folder, stored.run)


def open_run(path: _Path) -> Results:
    """From its folder or its run.json."""
    stored = store.open_run(Path(path))
    return Results(stored.folder, stored.run)


def _listed(texts: _Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
