"""What every transport provides."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

type Say = Callable[[str], None]  # reports progress to the user


class Process(ABC):
    """A running command's byte streams. One thread reads while others write and close."""

    @abstractmethod
    def read(self, size: int) -> bytes:
        """Up to `size` bytes of stdout, as soon as there are any; empty at its end."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Sends all of `data` to stdin, or raises OSError."""

    @abstractmethod
    def close(self) -> None:
        """Ends stdin, on which a worker exits, and unblocks read and write. Never raises; may be repeated."""

    @abstractmethod
    def last_words(self) -> str:
        """After close: the end of stderr, and how the command ended where that is known."""


class Transport(ABC):
    @abstractmethod
    def start(self, command: Sequence[str]) -> Process:
        """Starts a command whose words reach it unchanged, or raises TargetError. Several may run at once."""

    def facts(self) -> dict[str, str]:
        """After a start: what the transport knows of the place, such as an image's digest."""
        return {}


@contextlib.contextmanager
def watchdog(seconds: float, interrupt: Callable[[], None]) -> Iterator[None]:
    """Limits a wait that has no timeout of its own."""
    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
