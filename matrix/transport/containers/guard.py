"""A shell on the host that prepares for a container, and removes it should the controller not live to."""

import contextlib
import secrets

from matrix.errors import TargetError
from matrix.transport.containers.shell import Shell
from matrix.worker import jetson

LOCKS = "/tmp/trtmatrix-locks"
LABEL = "trtmatrix"

# The folders are made here, because Docker would make them as root. The script then waits on stdin: a line means
# that the container is gone, and the end of the stream that it may not be.
_SCRIPT = r"""
trap '' HUP PIPE TERM
label=$1 locks=$2; shift 2
cache=${TRTMATRIX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trtmatrix}
case $cache in "~/"*) cache=$HOME/${cache#??};; /*) ;; *) cache=$PWD/$cache;; esac
mkdir -m 1777 "$locks" 2>/dev/null
printf '%s\0' "$cache" "$(mkdir -p -m 700 "$cache" 2>&1)" "$(id -u):$(id -G | tr ' ' :)"
for file; do printf '%s\0' "$(cat "/$file" 2>/dev/null | head -c 40000 | tr -d '\0')"; done
printf 'end\0\0\n'
read -r gone && exit
exec >/dev/null 2>&1
sleep 1
docker rm -fv $(docker ps -aq --filter "label=$label")
"""


class Guard:
    def __init__(self, shell: Shell) -> None:
        self.token = secrets.token_hex(8)
        self._process = shell.start(_SCRIPT, f"{LABEL}={self.token}", LOCKS, *jetson.IDENTITY_FILES)
        fields = shell.read_until(self._process, b"\0end\0\0\n").decode(errors="replace").split("\0")
        self.cache, trouble, self.owner, *texts = [*fields, "", ""]
        self.identity = {path: text.strip() for path, text in zip(jetson.IDENTITY_FILES, texts, strict=False)}
        if trouble:
            self.close(container_gone=True)
            raise TargetError(
                f"Cannot make the cache on {shell.name}: {trouble}. Set TRTMATRIX_CACHE in the target's `env`."
            )

    def close(self, *, container_gone: bool) -> None:
        if container_gone:
            with contextlib.suppress(OSError):
                self._process.write(b"\n")
        self._process.close()
