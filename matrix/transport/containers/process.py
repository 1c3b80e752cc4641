"""A running container's streams."""

import contextlib
import socket
import struct
import threading

from docker.errors import NotFound

from matrix.errors import TargetError
from matrix.transport.base import Process
from matrix.transport.containers.engine import FAULTS, Engine
from matrix.transport.containers.guard import Guard

_GRACE_S = 3
_HEADER = struct.Struct(">BxxxL")  # which stream, and how many bytes
_STDOUT = 1


class ContainerProcess(Process):
    """Attaches to a created container, and starts it."""

    def __init__(self, engine: Engine, guard: Guard, container: str, entrypoint: str) -> None:
        self._engine, self._guard, self._container, self._entrypoint = engine, guard, container, entrypoint
        self._stderr = b""
        self._left = 0  # of the current stdout frame
        self._status: int | None = None
        self._closing = threading.Lock()
        self._closed = self._gone = False
        self._attached = engine.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket: socket.socket = self._attached._sock
        self._socket.settimeout(None)
        self._output = self._socket.makefile("rb")
        try:
            engine.start(container)
        except BaseException:
            self._detach()
            raise
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def read(self, size: int) -> bytes:
        try:
            while not self._left:
                stream, length = _HEADER.unpack(self._output.read(_HEADER.size))
                if stream == _STDOUT:
                    self._left = length
                else:
                    self._stderr = (self._stderr + self._output.read(min(length, 1 << 20)))[-4000:]
            data: bytes = self._output.read1(min(size, self._left))
        except (OSError, struct.error):
            return b""
        self._left -= len(data)
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._closed = True
            self._hang_up(socket.SHUT_WR)
            self._watcher.join(_GRACE_S)
            self._detach()
            self._engine.close()
            self._guard.close(container_gone=self._gone)

    def last_words(self) -> str:
        ending = "the container ended" if self._gone else "the container was stopped, or its host was lost"
        if self._status is not None:
            ending = f"the container's exit status was {self._status}"
        if self._status and self._status < 127 and self._entrypoint:  # higher ones mean a missing program or a signal
            ending += f"; the image's entrypoint, {self._entrypoint}, must run the command that it is given"
        return f"{self._stderr.decode(errors='replace').strip()} ({ending})".strip()

    def _watch(self) -> None:
        try:
            status = self._engine.wait(self._container, condition="removed")["StatusCode"]
            if status >= 0:  # otherwise the wait was called off
                self._status, self._gone = status, True
        except (*FAULTS, TargetError) as error:
            self._gone = isinstance(error, NotFound)

    def _detach(self) -> None:
        self._hang_up(socket.SHUT_RDWR)
        self._attached._response.close()  # left to the collector, it prints a traceback

    def _hang_up(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(how)
