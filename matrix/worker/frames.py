"""The framing of every stream: a JSON message, then raw bytes. The controller uses it too."""

import json
import struct
import threading
from typing import Any, Callable, Dict, Tuple

Message = Dict[str, Any]

CHUNK = 1 << 20  # the most raw bytes in a frame
MAX_MESSAGE = 16 << 20
_HEADER = struct.Struct(">II")


class BadFrame(Exception):
    """The other side does not speak this protocol."""


class Channel:
    """One thread may receive while several send."""

    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
        self._read, self._write = read, write
        self._sending = threading.Lock()

    def send(self, kind: str, data: bytes = b"", **fields: Any) -> None:
        text = json.dumps(dict(fields, kind=kind)).encode()
        with self._sending:
            self._write(_HEADER.pack(len(text), len(data)) + text + data)

    def send_file(self, path: str) -> None:
        """As `data` frames, of which the last is empty."""
        with open(path, "rb") as file:
            for chunk in iter(lambda: file.read(CHUNK), b""):
                self.send("data", chunk)
        self.send("data")

    def receive(self) -> Tuple[Message, bytes]:
        """Raises EOFError where the stream ends."""
        text_size, data_size = _HEADER.unpack(self._exactly(_HEADER.size))
        if text_size > MAX_MESSAGE or data_size > CHUNK:
            raise BadFrame("a frame of {:,} bytes is over the limit".format(text_size + data_size))
        try:
            message = json.loads(self._exactly(text_size).decode())
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict) or "kind" not in message:
            raise BadFrame("a frame holds no message")
        return message, self._exactly(data_size)

    def _exactly(self, size: int) -> bytes:
        parts = []
        while size:
            parts.append(self._read(size))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)


def over_files(reader: Any, writer: Any) -> Channel:
    def write(data: bytes) -> None:
        writer.write(data)
        writer.flush()

    return Channel(reader.read, write)
