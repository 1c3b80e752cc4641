"""A cell's files: which there are, and as much of its log as the page has room for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matrix.report import wording
from matrix.report.page.grid import Entry
from matrix.results.records import SUCCESSES
from matrix.results.store import cell_folder

LOG = "log.txt"
LAYERS = "layers.json"
_PAGE_BYTES = 3 << 20  # for the logs of cells in trouble, and as much again for the others
_TROUBLED_BYTES = 48_000
_CALM_BYTES = 12_000


class Files(NamedTuple):
    folder: Path
    sizes: dict[str, int]  # by name


def files_of(entry: Entry) -> Files:
    """Links are left out: one in a run from elsewhere would put a local file on a page that gets published."""
    folder = entry.column.stored.folder / cell_folder(entry.cell.key)
    try:
        with os.scandir(folder) as found:
            return Files(folder, {f.name: f.stat().st_size for f in found if f.is_file(follow_symlinks=False)})
    except OSError:
        return Files(folder, {})


def log_rooms(entries: Sequence[Entry]) -> list[int]:
    """How many bytes of each entry's log to show."""
    calm = [entry.cell.status in SUCCESSES for entry in entries]
    rooms = {
        kind: min(most, _PAGE_BYTES // max(calm.count(kind), 1))
        for kind, most in ((True, _CALM_BYTES), (False, _TROUBLED_BYTES))
    }
    return [rooms[kind] for kind in calm]


def excerpt(log: Path, size: int, room: int) -> str:
    """The start and, at more length, the end, where a failure shows. The middle is never read."""

    def text(data: bytes) -> str:
        return wording.printable(data.decode("utf-8-sig", "replace"))

    with log.open("rb") as stream:
        if size <= room:
            return text(stream.read(room))
        head = stream.read(room // 4)
        stream.seek(size - room * 3 // 4)
        tail = stream.read(room)
    head, tail = head.rpartition(b"\n")[0] or head, tail.partition(b"\n")[2] or tail
    return f"{text(head)}\n\n[{wording.size(size - len(head) - len(tail))} left out of this page]\n\n{text(tail)}"
