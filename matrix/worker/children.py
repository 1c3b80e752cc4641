"""The supervisor's child processes. None outlives it."""

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from .frames import Message, over_files

_START = (
    "import site, sys; sys.path[0] = sys.argv[1]; packages = sys.argv[2]\n"
    "if packages: sys.path.insert(1, packages); site.addsitedir(packages)\n"
    "from trtmatrix_worker.runner import serve; serve(*map(int, sys.argv[3:]))"
)
_groups: Set[int] = set()


def _spawn(command: List[str], **options: Any) -> "subprocess.Popen[bytes]":
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, start_new_session=True, **options
    )
    _groups.add(child.pid)
    return child


def _kill(group: int) -> None:
    _groups.discard(group)
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def kill_all() -> None:
    for group in list(_groups):
        _kill(group)


def execute(command: List[str]) -> Tuple[int, str]:
    child = _spawn(command, stdout=subprocess.PIPE)
    output = child.communicate()[0]
    _groups.discard(child.pid)
    return child.returncode, output.decode(errors="replace")


def _environment() -> Dict[str, str]:
    defaults = {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # so that `gpu` counts as nvidia-smi does
        "OPENBLAS_NUM_THREADS": "1",  # the worker multiplies no matrices, and a thread pool takes time to start
        "LC_ALL": "C.UTF-8",  # Python 3.6 would otherwise have ASCII paths and stdio
    }
    if os.uname().machine == "aarch64":
        defaults["OPENBLAS_CORETYPE"] = "ARMV8"  # NumPy 1.19.5 would otherwise die of an illegal instruction
    return dict(defaults, **os.environ)


class Runner:
    """A process that imports the runtime once and serves many jobs."""

    def __init__(self, python: str, code: str, packages: Optional[str], log: str) -> None:
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        flags = ["-S"] if packages else []  # an environment must not see the interpreter's own packages
        command = [python] + flags + ["-c", _START, code, packages or "", str(their_in), str(their_out)]
        with open(log, "wb") as output:
            self._child = _spawn(command, stdout=output, pass_fds=(their_in, their_out), env=_environment())
        # When a build exhausts a board's memory, Linux is to kill the build, and not sshd or the owner's services.
        with contextlib.suppress(OSError), open("/proc/{}/oom_score_adj".format(self._child.pid), "w") as score:
            score.write("1000")
        os.close(their_in)
        os.close(their_out)
        self._pipes = (open(our_in, "rb", buffering=0), open(our_out, "wb"))  # noqa: SIM115 - closed by stop
        self._channel = over_files(*self._pipes)
        self.plugins: Optional[List[str]] = None  # those that its jobs loaded; None until it has served one

    def ask(self, kind: str, fields: Message, timeout: float, event: Callable[[Message], None]) -> Message:
        """The runner's last word: `done`, or `crashed` or `timeout` after which it is gone."""
        deadline: Optional[float] = time.monotonic() + timeout
        with contextlib.suppress(EOFError, BrokenPipeError):
            self._channel.send(kind, **fields)
            while select.select(self._pipes[:1], [], [], deadline and max(0, deadline - time.monotonic()))[0]:
                message = self._channel.receive()[0]
                if message["kind"] == "done":
                    return message
                if message["kind"] == "waiting" and deadline:  # for the GPU, which stops the clock
                    timeout, deadline = deadline - time.monotonic(), None
                elif deadline is None:
                    deadline = time.monotonic() + timeout
                event(message)
            self.stop()
            return {"status": "timeout"}
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(10)  # for its own exit status
        return {"status": "crashed", "message": "The runner " + ending(self.stop())}

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def stop(self) -> int:
        if self._child.pid in _groups:
            _kill(self._child.pid)
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.close()
        return self._child.wait()


def ending(status: int) -> str:
    if status >= 0:
        return "exited with status {}".format(status)
    meanings = {
        "SIGSEGV": " (Segmentation fault)",
        "SIGABRT": " (Aborted)",
        "SIGILL": " (Illegal instruction)",
        "SIGKILL": " (Killed), most likely for want of memory",
    }
    name = signal.Signals(-status).name
    return "was killed by " + name + meanings.get(name, "")
