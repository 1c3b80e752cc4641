"""Starts the worker at the far end of a transport, with nothing installed there but Python."""

import hashlib
import io
import os
import sys
import zipfile
from collections.abc import Callable
from functools import cache

from matrix.errors import TargetError
from matrix.resources import PACKAGE
from matrix.spec.inventory import TargetSpec

_WORKER = PACKAGE / "worker"
_MAX_BANNER_BYTES = 1 << 20
# The environment and the code come through stdin: a command line is visible to all users, and a login shell may
# mangle it. `read` takes one byte at a time, so it leaves the rest of the stream to Python.
_SCRIPT = (
    'while IFS= read -r line && [ -n "$line" ]; do export "$line"; done; IFS= read -r code; IFS= read -r words; '
    'for python; do case $python in "~/"*) python=$HOME/${python#??};; esac; '
    'command -v "$python" >/dev/null && exec "$python" -c "$code" trtmatrix-worker $words; done; '
    'echo "There is no $python on the target. Install Python 3.6 or later, or set the key python." >&2; exit 127'
)


@cache
def worker_code() -> tuple[bytes, str]:
    """A zip archive that Python imports as it is, and its hash."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(_WORKER.rglob("*.py")):
            archive.writestr(zipfile.ZipInfo(f"trtmatrix_worker/{path.relative_to(_WORKER)}"), path.read_bytes())
    return buffer.getvalue(), hashlib.sha256(buffer.getvalue()).hexdigest()


def command(target: TargetSpec) -> list[str]:
    here = [] if target.ssh or target.image else [sys.executable]
    return ["sh", "-c", _SCRIPT, "trtmatrix", *([target.python] if target.python else [*here, "python3"])]


def handshake(target: TargetSpec, read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
    """Skips whatever a login shell or an entrypoint prints. Raises EOFError if the worker never starts."""
    code, digest = worker_code()
    nonce = os.urandom(8).hex()
    bootstrap = f"exec({(_WORKER / 'bootstrap.py').read_text(encoding='utf-8')!a})"
    # A container's cache has been found on its host, where ~ means something else, and is set already.
    env = {name: value for name, value in target.env.items() if not (target.image and name == "TRTMATRIX_CACHE")}
    lines = [*(f"{name}={value}" for name, value in env.items()), "", bootstrap, f"{nonce} {digest} {len(code)}"]
    write("".join(f"{line}\n" for line in lines).encode())
    heard = b""
    while f"\n{nonce} have\n".encode() not in heard:
        if f"\n{nonce} need\n".encode() in heard:
            return write(code)
        if len(heard) > _MAX_BANNER_BYTES:
            raise TargetError("The target prints without end before the worker starts. Check its shell start-up files.")
        if not (chunk := read(1 << 16)):
            raise EOFError
        heard += chunk
    return None
