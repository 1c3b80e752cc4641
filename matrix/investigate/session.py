"""Opens a bench. It imports little, so that the targets start before the rest is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from matrix.dispatch.progress import Progress
from matrix.dispatch.session import session
from matrix.investigate.subject import Subject

if TYPE_CHECKING:
    from matrix.investigate.bench import Bench


@contextmanager
def open_bench(subject: Subject, progress: Progress) -> Iterator["Bench"]:
    """Of an ordered list of targets, only those that a search comes to are started."""
    resolved = subject.resolved
    first = (*resolved.on, *filter(None, [subject.control])) if len(resolved.on) == 1 else ()
    with session(replace(resolved, on=first), progress, 1, latency=False, confirm=False, arrays=True) as engine:
        from matrix.investigate.bench import Bench

        yield Bench(subject, engine)
