"""One target at work: its probe, its connections, and retries when they fail."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from matrix.dispatch import launch
from matrix.dispatch.cache import Files, digest
from matrix.dispatch.connection import Connection, Listener
from matrix.dispatch.progress import Progress
from matrix.dispatch.replies import Probe, checked
from matrix.errors import TargetError
from matrix.results.records import Target
from matrix.spec.inventory import TargetSpec
from matrix.spec.secrets import Secrets
from matrix.transport.routes import Routes
from matrix.worker.frames import Message

MAX_RUNNERS = 8
_PAUSES_S = (0.2, 1.0)  # between attempts
_IDENTITY = {"ssh", "image", "launcher", "python", "packages", "gpu", "env", "provider", "trtexec"}


class Station:
    def __init__(self, name: str, spec: TargetSpec, routes: Routes, progress: Progress) -> None:
        self.name, self.spec = name, spec
        self.secrets = Secrets(spec)
        self._routes, self._progress = routes, progress
        self._probe: Future[Probe] = Future()
        self._idle: queue.LifoQueue[Connection | None] = queue.LifoQueue()  # None is one to be opened again
        self._open: list[Connection] = []
        self._used: set[Connection] = set()
        self._closing = threading.Event()
        self._down: TargetError | None = None
        self._lost = "The connection was closed"  # how the last one ended
        self._facts: dict[str, str] = {}  # what the transport knows

    def start(self, neighbours: int, cells: int) -> None:
        """In the background. It shares its host's cores with `neighbours` targets, and expects that many cells."""

        def add_runners(found: Message) -> None:
            # Only TensorRT-RTX builds on the CPU; other builds need the GPU to themselves.
            cores = found.get("cores") if found.get("runtime") == "tensorrt-rtx" and not self.spec.launcher else 1
            share = min(MAX_RUNNERS, cores // (neighbours + 1)) if isinstance(cores, int) else 1
            for _ in range(min(cells, 1 if found.get("jetson") else self.spec.runners or share) - 1):
                threading.Thread(target=self._add_runner, daemon=True).start()

        threading.Thread(target=self._begin, args=[add_runners], daemon=True).start()

    @property
    def probe(self) -> Probe:
        """Waits for it."""
        return self._probe.result()

    def record(self, wait: bool = False) -> Target:
        probe = self.probe if wait or self._probe.done() else Probe(status="error", message="It had not answered yet.")
        facts = {name: getattr(probe, name) for name in ("runtime", "version", "device", "compute_capability")}
        return Target(
            name=self.name,
            **facts,
            jetson=probe.jetson,
            environment=probe.environment,
            definition=self.secrets.definition(),
            problem=probe.message if probe.status == "error" else None,
        )

    def fingerprint(self) -> str:
        """Changes with anything about the target that could change a result."""
        return digest(self.name, self.probe, self.spec.model_dump(include=_IDENTITY), launch.worker_code()[1])

    def ask(
        self, kind: str, listener: Listener, files: Files, folder: Callable[[], Path], fresh: bool, **fields: Any
    ) -> Message:
        """On the next free connection, or a `fresh` one in its place. `folder` is for each attempt's files."""
        with self._borrow() as slot:
            if fresh and slot[0] and slot[0] in self._used:
                slot[0].close()
                slot[0] = None

            def attempt() -> Message:
                connection, slot[0] = slot[0] or self._reconnect(), None
                try:
                    reply = connection.ask(kind, listener, files, folder(), **fields)
                except TargetError as error:
                    self._lost = str(error).rstrip(".")
                    raise
                slot[0] = connection
                self._used.add(connection)
                return reply

            reply: Message = self.secrets.hide(self._retrying(attempt))
            return reply

    def ask_alone(self, kind: str, **fields: Any) -> Message:
        """On a connection of its own, with no runtime loaded."""
        return self._retrying(lambda: self._dial().ask(kind, lambda _: None, **fields))

    def close(self) -> None:
        self._closing.set()
        self._settle(Probe(status="error", message="The run was interrupted before this target answered."))
        self._idle.put(None)
        closers = [threading.Thread(target=connection.close) for connection in self._open]
        for step in (threading.Thread.start, threading.Thread.join):
            for closer in closers:
                step(closer)

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[list[Connection | None]]:
        slot = [self._idle.get()]
        try:
            yield slot
        finally:
            self._idle.put(slot[0])

    def _retrying[T](self, attempt: Callable[[], T]) -> T:
        pauses = iter(_PAUSES_S)
        while True:
            try:
                return attempt()
            except TargetError as error:
                message = self.secrets.hide(str(error))
                if not error.retry or (pause := next(pauses, None)) is None or self._closing.wait(pause):
                    raise TargetError(message) from None
                self._progress.say(self.name, f"{message} Trying again.")

    def _begin(self, found: Listener) -> None:
        try:
            connection, probe = self._retrying(lambda: self._connect(found))
            self._idle.put(connection)
        except Exception as error:
            probe = Probe(status="error", message=str(error) if isinstance(error, TargetError) else repr(error))
        self._settle(probe)

    def _settle(self, probe: Probe) -> None:
        with contextlib.suppress(Exception):  # it is settled already
            self._probe.set_result(probe)

    def _add_runner(self) -> None:
        with contextlib.suppress(TargetError):  # the target then makes do with fewer
            self._idle.put(self._same_again())

    def _reconnect(self) -> Connection:
        """A host that stays away costs its retries once, not once for each cell."""
        try:
            if not self._down:
                return self._retrying(self._same_again)
        except TargetError as error:
            self._down = error
        raise TargetError(f"{self._lost}. Connecting again failed: {self._down}")

    def _same_again(self) -> Connection:
        connection, probe = self._connect(lambda _: None)
        if probe != self.probe:
            connection.close()
            raise TargetError(probe.message or "The target changed during the run. Run again.")
        return connection

    def _dial(self) -> Connection:
        transport = self._routes.to(self.spec)
        if not self._closing.is_set():
            self._open.append(connection := Connection(transport.start(launch.command(self.spec)), self.spec))
            self._facts = transport.facts()
            if not self._closing.is_set():
                if self.spec.launcher:  # which may take hours
                    self._progress.say(self.name, f"waiting for {self.spec.launcher[0]}")
                connection.open()
                return connection
            connection.close()
        raise TargetError("The run was interrupted.")

    def _connect(self, found: Listener) -> tuple[Connection, Probe]:
        listeners = [found]

        def listen(event: Message) -> None:
            if event["kind"] == "say":
                self._progress.say(self.name, self.secrets.hide(str(event.get("text"))))
            elif event["kind"] == "found" and listeners:
                listeners.pop()(event)

        connection = self._dial()
        probe = checked(Probe, self.secrets.hide(connection.ask("probe", listen)))
        return connection, replace(probe, environment=probe.environment | self._facts)
