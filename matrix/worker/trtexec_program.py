"""The trtexec program: where it is, which flags it has, and running it."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
from typing import Callable, List, Optional

from .children import ending
from .job import Job
from .outcomes import Ended, Failed, Problem, Skipped

_FOLDERS = ("/usr/src/tensorrt/bin", "/opt/tensorrt/bin", "/usr/local/tensorrt/bin")
_PR_SET_PDEATHSIG = 1
_LONGEST_ARGUMENT = 100_000  # Linux allows 128 KiB
_TAIL_BYTES = 16 << 20
_CANNOT = re.compile(r"Cannot create DLA engine.*|(?:Could not load plugin|Unable to open) library: .*/plugins/.*")


class Crashed(Ended):
    status = "crashed"


class Program:
    def __init__(self, given: Optional[str]) -> None:
        path = shutil.which(given or "trtexec", path=os.pathsep.join([*os.get_exec_path(), *_FOLDERS]))
        if not path:
            raise Problem(
                "There is no program {} on PATH or in {}. Set `trtexec` to its path; pip's TensorRT has none.".format(
                    given or "trtexec", ", ".join(_FOLDERS)
                )
            )
        self.path = os.path.abspath(path)
        try:
            done = subprocess.run([self.path, "--help"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except OSError as error:
            raise Problem("{} does not start: {}. Is it built for this machine?".format(path, error.strerror)) from None
        self.help = done.stdout.decode(errors="replace")
        self._flags = set(re.findall(r"(?m)^\s+--(\w+)", self.help))
        if not self.has("onnx"):
            raise Problem(
                "{} --help lists no --onnx. Check that it is trtexec, and that LD_LIBRARY_PATH in the target's env "
                "leads to its libraries. It said: {}".format(path, " ".join(self.help.split())[-300:] or "nothing")
            )
        self.version = _version(self.help)
        self.release = tuple(map(int, self.version.split(".")[:2]))
        self.title = "trtexec " + self.version

    def has(self, flag: str) -> bool:
        return flag in self._flags

    def run(
        self,
        job: Job,
        arguments: List[str],
        failure: str,
        keep: bool = False,
        watch: Optional[Callable[[], None]] = None,
    ) -> str:
        """Gives what it wrote. Of a run that succeeds, the job's log keeps only the complaints, unless `keep`."""
        if max(map(len, arguments)) > _LONGEST_ARGUMENT:
            raise Skipped("there are too many names for trtexec's command line")
        start = os.path.getsize(job.output("log.txt"))
        child = subprocess.Popen([self.path] + arguments, cwd=job.path("trtexec"), preexec_fn=_die_with_parent)
        while watch and child.poll() is None:
            watch()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.05)
        status = child.wait()
        with open(job.output("log.txt"), "rb") as log:
            log.seek(max(start, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            text = log.read().decode(errors="replace")
        refusal = _CANNOT.search(text)
        if refusal:
            raise Skipped("{} says: {}".format(self.title, refusal.group(0).replace(job.path(""), "")))
        if status < 0:
            raise Crashed("trtexec " + ending(status))
        if status and "Unknown option" in text:
            raise Problem("{} refused a flag that its --help lists. The cell's log says which.".format(self.title))
        # Early releases pass even when the engine refuses to run.
        if status or (not keep and self.release < (8, 2) and "[E] [TRT]" in text):
            raise Failed(failure)
        if not keep:
            os.truncate(job.output("log.txt"), start)
            os.write(2, "".join(re.findall(r"(?m)^\S* \[[EW]\] \[TRT\] .*\n", text)).encode())
        return text


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _version(help_text: str) -> str:
    """8601 is 8.6.1 and 101601 is 10.16.1. TensorRT 7 has no banner, so its library is asked."""
    banner = re.search(r"\[TensorRT v(\d+)\]", help_text)
    try:
        number = int(banner.group(1)) if banner else ctypes.CDLL("libnvinfer.so.7").getInferLibVersion()
    except (OSError, AttributeError):
        return "7"
    major, rest = divmod(number, 10000 if number >= 100000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))
