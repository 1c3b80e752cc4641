"""The targets of a command, each started when it is first needed."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import Self

from matrix.dispatch.progress import Progress
from matrix.dispatch.station import Station
from matrix.results.records import Target
from matrix.spec.inventory import TargetSpec
from matrix.transport.routes import Routes


class Fleet:
    """A context manager: leaving it ends everything on the targets."""

    def __init__(self, targets: Mapping[str, TargetSpec], progress: Progress) -> None:
        self.progress = progress
        self._routes = Routes(lambda text: progress.say("", text))
        self.stations = {name: Station(name, spec, self._routes, progress) for name, spec in targets.items()}
        self._started: set[str] = set()
        self._lock = threading.Lock()

    def start(self, names: Sequence[str], cells: int = 1) -> None:
        """Connects and probes in the background. Each target expects that many cells."""
        builders = [spec.ssh for name in names if (spec := self.stations[name].spec).runtime != "onnxruntime"]
        with self._lock:
            for name in names:
                if name not in self._started:
                    self._started.add(name)
                    self.stations[name].start(max(0, builders.count(self.stations[name].spec.ssh) - 1), cells)

    def __getitem__(self, name: str) -> Station:
        self.start([name])
        return self.stations[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        with ThreadPoolExecutor(len(self.stations)) as pool:
            list(pool.map(Station.close, self.stations.values()))
        self._routes.close()


def probe_targets(targets: Mapping[str, TargetSpec], names: Sequence[str], progress: Progress) -> list[Target]:
    with Fleet(targets, progress) as fleet:
        fleet.start(names)
        return [fleet[name].record(wait=True) for name in names]
