"""Work that several threads may need, and that must be done once."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any


class Once:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}

    def __call__[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """The first caller does the work; the others wait for its result or its exception."""
        with self._lock:
            first = key not in self._results
            future: Future[T] = self._results.setdefault(key, Future())
        if first:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
        return future.result()
