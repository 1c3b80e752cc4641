"""The engines that the page has room for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from matrix.analysis.layers import breakdown, computes, row_keys
from matrix.report.page.attachments import LAYERS, Files
from matrix.report.page.grid import Entry, Grid
from matrix.results.records import SUCCESSES, Layer, Node

LAYER_BYTES = 16 << 20  # of layers.json, which is about 30,000 layers


class Engine(NamedTuple):
    layers: list[Layer]
    keys: list[tuple[str, ...]]  # by layer; the page joins layers that share a key into one row

    @property
    def lead(self) -> str:
        """The kernel or tactic of the slowest layer that names one."""
        named = (layer for layer in self.layers if (layer.kernel or layer.tactic) and computes(layer))
        layer = max(named, key=lambda layer: layer.time_ms or 0, default=None)
        return (layer and (layer.kernel or layer.tactic)) or "tactics unknown"

    def described(self) -> dict[str, object]:
        parts = breakdown(self.layers)
        places = {id(layer): index for index, layer in enumerate(self.layers)}
        return {
            "layers": self.layers,
            "keys": self.keys,
            "idle": [index for index, layer in enumerate(self.layers) if not computes(layer)],
            "floating": [places[id(layer)] for layer in parts.floating],
            "basis": parts.basis,
            "shares": parts.shares,
            "sentence": parts.sentence,
        }


def read_engines(grid: Grid, files: Mapping[str, Files], room: float) -> dict[str, Engine]:
    """By anchor, for as many layer files as fit in `room` bytes."""
    engines = {}
    graphs: dict[tuple[str, str], list[Node]] = {}
    for entry in _most_wanted_first(grid):
        stored, model = entry.column.stored, entry.cell.model
        if 0 < (size := files[entry.id].sizes.get(LAYERS, 0)) <= room and (layers := stored.layers(entry.cell)):
            room -= size
            if (key := (entry.column.run, model)) not in graphs:
                graphs[key] = stored.graph(model)
            engines[entry.id] = Engine(layers, row_keys(layers, graphs[key]))
    return engines


def _most_wanted_first(grid: Grid) -> Iterator[Entry]:
    """Whole rows, so that each engine has others to be compared with: wrong answers first, then other trouble."""

    def calm(row: list[Entry | None]) -> tuple[bool, bool]:
        statuses = {entry.cell.status for entry in row if entry}
        return "mismatch" not in statuses, statuses <= {*SUCCESSES, "skipped"}

    return (entry for row in sorted(grid.rows.values(), key=calm) for entry in row if entry)
