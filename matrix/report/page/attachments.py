"""A cell's files: which there are, and as much of its log as the page has room for."""

import os
from collections.abc import Sequence
from pathlib import Path

from matrix.report import wording
from matrix.report.page.grid import Entry
from matrix.results.records import SUCCESSES

LOG = "log.txt"
LAYERS = "layers.json"
_PAGE_BYTES = 3 << 20  # for the logs of cells in trouble, and as much again for the others
_TROUBLED_BYTES = 48_000
_CALM_BYTES = 12_000


def folder_of(entry: Entry) -> Path:
    return entry.column.stored.log_file(entry.cell).parent


def file_sizes(folder: Path) -> dict[str, int]:
    """Links are left out: one in a run from elsewhere would put a local file on a page that gets published."""
    try:
        with os.scandir(folder) as found:
            return {file.name: file.stat().st_size for file in found if file.is_file(follow_symlinks=False)}
    except OSError:
        return {}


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
