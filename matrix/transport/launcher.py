"""Starts commands through another, such as srun."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from matrix.transport.base import Process, Transport


class Launcher(Transport):
    def __init__(self, inner: Transport, words: Sequence[str]) -> None:
        self._inner = inner
        self._words = list(words)
        if PurePosixPath(words[0]).name == "srun":
            # Otherwise srun holds output back until a newline, and a framed reply never arrives.
            self._words.insert(1, "--unbuffered")

    def start(self, command: Sequence[str]) -> Process:
        return self._inner.start([*self._words, *command])

    def facts(self) -> dict[str, str]:
        return self._inner.facts()
