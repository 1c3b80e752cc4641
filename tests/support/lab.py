"""What the lab's servers share. Each listens on loopback only, and dies with the process that started it."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


def program(name, package):
    """Its path; or the test is skipped."""
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is missing: install {package}")


def need_root(purpose):
    if os.geteuid():
        pytest.skip(f"only root can {purpose}")


def sh(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what() if callable(what) else what}"
        time.sleep(0.03)
    return result


def processes_with(text):
    """The command lines, by id, of the processes that have `text` in theirs or in their environment."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            line = (folder / "cmdline").read_bytes()
            if int(folder.name) != os.getpid() and text.encode() in line + (folder / "environ").read_bytes():
                found[int(folder.name)] = line.replace(b"\0", b" ").decode(errors="replace")
    return found


class Service(contextlib.ExitStack):
    """Daemons and their folder, which has a short path because it holds sockets."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab", ignore_cleanup_errors=True)))
        self.folder.chmod(0o755)
        self.log = self.folder / "log"

    def spawn(self, *command, ready, env=None):
        with self.log.open("a") as log:
            daemon = subprocess.Popen(
                [program("setpriv", "util-linux"), "--pdeathsig", "TERM", *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PATH": PATH} | (env or {}),
            )
        self.callback(daemon.wait)
        self.callback(daemon.terminate)
        wait_until(lambda: daemon.poll() is not None or ready(), self.log.read_text)
        if daemon.poll() is not None:
            self.close_and_skip(f"{command[0]} cannot run here: {self.log.read_text()[-300:]}")
        return daemon

    def close_and_skip(self, reason):
        self.close()
        pytest.skip(reason)
