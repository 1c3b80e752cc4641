"""Processes on this machine."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence

from matrix.errors import TargetError
from matrix.transport.base import Process, Transport

_GRACE_S = 5


class LocalProcess(Process):
    def __init__(self, command: Sequence[str]) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        pipe = subprocess.PIPE
        # Its own session keeps Ctrl-C from reaching it before the controller has saved the run.
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._stderr, bufsize=0, start_new_session=True
        )
        assert self._child.stdin and self._child.stdout
        self._stdin, self._stdout = self._child.stdin, self._child.stdout

    def read(self, size: int) -> bytes:
        return self._stdout.read(size)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._stdin.write(rest) :]
        except ValueError as error:
            raise BrokenPipeError("the stream is closed") from error

    def close(self) -> None:
        self._stdin.close()
        for ending in (signal.SIGTERM, signal.SIGKILL):
            try:
                self._child.wait(_GRACE_S)
                return
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(self._child.pid, ending)

    def last_words(self) -> str:
        self._stderr.seek(max(0, os.fstat(self._stderr.fileno()).st_size - 4000))
        return f"{self._stderr.read().decode(errors='replace').strip()} (exit status {self._child.poll()})".strip()


class Local(Transport):
    def start(self, command: Sequence[str]) -> Process:
        try:
            return LocalProcess(command)
        except OSError as error:
            raise TargetError(f"Cannot start {command[0]}: {error.strerror}. Install it, or fix its path.") from error
