"""Small shell scripts on a container's host."""

from collections.abc import Mapping

from matrix.errors import TargetError
from matrix.transport.base import Process, Transport, watchdog

_MARK = "--trtmatrix-starts-here--"
_LIMIT = 1 << 20

# Those of a target's variables that say where things are on its host. None is a secret.
_PLACES = ("TRTMATRIX_CACHE", "XDG_CACHE_HOME", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG")


class Shell:
    def __init__(self, transport: Transport, name: str, env: Mapping[str, str], patience: float) -> None:
        self.name = name  # the host, in a message
        self.patience = patience
        self._transport = transport
        self._places = [f"{key}={env[key]}" for key in _PLACES if key in env]

    def start(self, script: str, *arguments: str) -> Process:
        """What login scripts print is skipped."""
        script = f"printf '%s\\0' {_MARK}; PATH=$PATH:/usr/local/bin:/snap/bin\n{script}"
        process = self._transport.start(["env", *self._places, "sh", "-c", script, "sh", *arguments])
        self.read_until(process, f"{_MARK}\0".encode(), exactly=True)
        return process

    def read_until(self, process: Process, end: bytes, *, exactly: bool = False) -> bytes:
        """What comes before `end`. `exactly` reads nothing beyond it, and is slower."""
        text = bytearray()
        with watchdog(self.patience, process.close):
            while not text.endswith(end):
                data = process.read(1 if exactly else _LIMIT)
                if not data or len(text) > _LIMIT:
                    process.close()
                    raise TargetError(f"Cannot prepare a container on {self.name}: {process.last_words()}", retry=True)
                text += data
        return bytes(text[: -len(end)])
