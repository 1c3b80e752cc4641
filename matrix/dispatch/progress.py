"""How a sweep tells of its progress."""

from matrix.results.records import Cell, CellKey


class Progress:
    """Tells nobody. Its methods are called from many threads."""

    def say(self, target: str, text: str) -> None:
        """Something slow or surprising is happening."""

    def planned(self, cells: int) -> None:
        """That many cells are about to run."""

    def stage(self, key: CellKey, stage: str) -> None:
        """A cell has begun a stage: upload, wait, parse, build, load or run."""

    def finished(self, cell: Cell) -> None:
        """A cell has its result."""
