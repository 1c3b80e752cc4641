"""One stream to one worker. Nothing that arrives on it is trusted."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from matrix.dispatch import launch
from matrix.dispatch.cache import Blob
from matrix.errors import TargetError
from matrix.spec.inventory import TargetSpec
from matrix.transport.base import Process
from matrix.worker.frames import BadFrame, Channel, Message

MAX_REPLY_BYTES = 32 << 30  # all the files of one cell
MAX_REPLY_FILES = 100_000
_FILE_NAME = re.compile(r"[a-z][a-z0-9.-]{0,60}")

type Listener = Callable[[Message], None]


class Connection:
    """One request at a time. After a TargetError it is closed."""

    def __init__(self, process: Process, target: TargetSpec) -> None:
        self._process, self._target = process, target
        self._channel = Channel(self._read, self._write)
        self._heard: float | None = None  # None while no answer is due
        self._silent = False
        self._closed = threading.Event()

    def open(self) -> None:
        target = self._target
        threading.Thread(target=self._watch, daemon=True).start()
        # A cluster may queue a job for hours.
        with self._guard("The worker did not start", patient=bool(target.launcher)):
            launch.handshake(target, self._read, self._write)
            settings = target.model_dump(include={"runtime", "python", "packages", "gpu", "provider", "trtexec"})
            self._channel.send("settings", **settings, silence=target.silence, local=target.is_this_machine)
        threading.Thread(target=self._beat, daemon=True).start()

    def ask(
        self,
        kind: str,
        listener: Listener,
        files: Mapping[str, Blob] | None = None,
        folder: Path | None = None,
        **fields: Any,
    ) -> Message:
        """Sends the `files` that the worker lacks, and puts those of its reply in `folder`."""
        files = files or {}
        room, count = MAX_REPLY_BYTES, 0
        with self._guard("The connection was lost"):
            self._channel.send(kind, files={name: [f.sha256, f.size] for name, f in files.items()}, **fields)
            while (message := self._channel.receive()[0])["kind"] != "done":
                name = str(message.get("name"))
                if message["kind"] == "need" and name in files:
                    listener({"kind": "stage", "stage": "upload"})
                    self._channel.send_file(str(files[name].path))
                elif message["kind"] == "file" and folder and _FILE_NAME.fullmatch(name) and count < MAX_REPLY_FILES:
                    room, count = room - self._download(folder / name, room), count + 1
                elif message["kind"] in ("need", "file", "data"):
                    raise BadFrame(f"it sent or asked for a file that it may not, {name[:80]!r}")
                else:
                    listener(message)
            if not isinstance(reply := message.get("reply"), dict):
                raise BadFrame("its reply is empty")
            return reply

    def close(self) -> None:
        self._closed.set()
        self._process.close()

    def _download(self, path: Path, room: int) -> int:
        with path.open("wb") as file:
            while (frame := self._channel.receive())[1] or frame[0]["kind"] != "data":
                if file.write(frame[1]) and file.tell() > room:
                    raise BadFrame(f"its files are over {MAX_REPLY_BYTES >> 30} GiB, the limit for a cell")
            return file.tell()

    @contextlib.contextmanager
    def _guard(self, trouble: str, patient: bool = False) -> Iterator[None]:
        self._heard = None if patient else time.monotonic()
        try:
            yield
        except BadFrame as error:
            self.close()
            raise TargetError(f"The target's reply was refused: {error}. Check what writes to its stdout.") from None
        except EOFError:
            self.close()
            if self._silent:
                message = f"The target was silent for {self._target.silence:g} s. Check the host and the network."
            else:
                message = f"{trouble}: {' '.join(self._process.last_words().split())[-800:] or 'no reason was given'}"
            raise TargetError(message, retry=True) from None
        except BaseException:
            self.close()
            raise
        finally:
            self._heard = None

    def _read(self, size: int) -> bytes:
        try:
            data = self._process.read(size)
        except OSError:
            raise EOFError from None
        self._alive()
        return data

    def _write(self, data: bytes) -> None:
        try:
            self._process.write(data)
        except OSError:
            raise EOFError from None
        if len(data) > 1 << 16:  # a small write only fills a buffer
            self._alive()

    def _alive(self) -> None:
        self._heard = self._heard and time.monotonic()

    def _watch(self) -> None:
        while not self._closed.wait(min(self._target.silence / 4, 1)):
            if (heard := self._heard) and time.monotonic() - heard > self._target.silence:
                self._silent = True
                self.close()

    def _beat(self) -> None:
        with contextlib.suppress(EOFError):
            while not self._closed.wait(min(self._target.silence / 4, 5)):
                self._channel.send("beat")
