"""Starts commands through another, such as srun."""

from collections.abc import Sequence

from matrix.transport.base import Process, Transport

# A launcher that waits in a queue does not read stdin, so it would miss its end and keep its place. This passes stdin
# on, and ends the launcher soon after stdin ends. Without the variable, srun would hold replies back until a newline.
_SCRIPT = r"""
folder=$(mktemp -d) && mkfifo "$folder/stdin" || exit
exec 3<&0
{ cat <&3 >"$folder/stdin"; sleep 2; kill $$; } >/dev/null 2>&1 &
exec <"$folder/stdin" 3<&-
rm -r "$folder"
export SLURM_UNBUFFEREDIO=1
exec "$@"
"""


class Launcher(Transport):
    def __init__(self, inner: Transport, words: Sequence[str]) -> None:
        self._inner = inner
        self._words = words

    def start(self, command: Sequence[str]) -> Process:
        return self._inner.start(["sh", "-c", _SCRIPT, "launcher", *self._words, *command])

    def facts(self) -> dict[str, str]:
        return self._inner.facts()
