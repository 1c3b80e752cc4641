"""Starts commands through another, such as srun."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from matrix.transport.base import Process, Transport

# A launcher that waits in a queue does not read stdin, so it would miss its end and keep its place. This passes stdin
# on, and ends the launcher soon after stdin ends.
_SCRIPT = r"""
folder=$(mktemp -d) && mkfifo "$folder/stdin" || exit
exec 3<&0
{ cat <&3 >"$folder/stdin"; sleep 2; kill $$; } >/dev/null 2>&1 &
exec <"$folder/stdin" 3<&-
rm -r "$folder"
exec "$@"
"""


class Launcher(Transport):
    def __init__(self, inner: Transport, words: Sequence[str]) -> None:
        self._inner = inner
        self._words = list(words)
        if PurePosixPath(words[0]).name == "srun":
            # Otherwise srun holds output back until a newline, and a framed reply never arrives.
            self._words.insert(1, "--unbuffered")

    def start(self, command: Sequence[str]) -> Process:
        return self._inner.start(["sh", "-c", _SCRIPT, "launcher", *self._words, *command])

    def facts(self) -> dict[str, str]:
        return self._inner.facts()
