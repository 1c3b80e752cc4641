"""The lock by which timing has a GPU to itself. It holds across users, containers and controllers on a host."""

import contextlib
import fcntl
import itertools
import os
from typing import Callable, Iterator

from .outcomes import Problem

FOLDER = "/tmp/trtmatrix-locks"


class GpuLock:
    def __init__(self, uuid: str) -> None:
        self._stem = os.path.join(FOLDER, uuid)
        try:
            with contextlib.suppress(FileExistsError):
                os.mkdir(FOLDER)
                os.chmod(FOLDER, 0o1777)
            self._lock, self._turnstile = _open(self._stem), _open(self._stem + ".turnstile")
            # Each runner holds a seat for life, by which our idle processes are told from other people's.
            for number in itertools.count():
                seat = _open(self._seat(number))
                if _try(seat, fcntl.LOCK_EX):
                    break
                os.close(seat)
        except OSError as error:
            raise Problem("Cannot lock the GPU: {}. Run `chmod 1777 {}` on the host.".format(error, FOLDER)) from None
        self._held = False

    @contextlib.contextmanager
    def hold(self, exclusive: bool, waiting: Callable[[bool], None]) -> Iterator[None]:
        """Within an exclusive hold, further holds do nothing."""
        if self._held:
            yield
            return
        # Whoever waits keeps the turnstile, so that a stream of shared holders cannot starve a timing.
        for descriptor, alone in ((self._turnstile, True), (self._lock, exclusive)):
            mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
            if not _try(descriptor, mode):
                waiting(True)
                fcntl.flock(descriptor, mode)
                waiting(False)
        fcntl.flock(self._turnstile, fcntl.LOCK_UN)
        self._held = True
        try:
            yield
        finally:
            self._held = False
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def runners(self) -> int:
        """How many of trtmatrix's runners have this GPU open."""
        count = 0
        for path in itertools.takewhile(os.path.exists, map(self._seat, itertools.count())):
            seat = _open(path)
            count += not _try(seat, fcntl.LOCK_SH)
            os.close(seat)
        return count

    def _seat(self, number: int) -> str:
        return "{}.seat-{}".format(self._stem, number)


def _open(path: str) -> int:
    """Read-only, which is enough for flock and works on another user's file."""
    with contextlib.suppress(FileExistsError):
        created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o644)
        return created
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
