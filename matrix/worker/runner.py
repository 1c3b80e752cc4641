"""The warm process: loads one runtime, then does job after job with descriptors 1 and 2 in the job's log."""

import contextlib
import ctypes
import errno
import os
import signal
import sys
import traceback
import warnings
from typing import Callable, Optional

from . import jetson, runtimes
from .cuda import CudaError
from .frames import Channel, Message, over_files
from .job import Job, log_error
from .outcomes import Ended, Failed

_PR_SET_PDEATHSIG = 1
_VARIABLES = ("TRT_", "TENSORRT_", "NVIDIA_TF32", "CUDA_", "CUDNN_", "CUBLAS", "__LUNOWUD", "LD_PRELOAD")
_PLACEMENT = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")  # these choose a GPU, which is probed by itself
_libc = ctypes.CDLL(None)


def serve(reader: int, writer: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # even a hung runner dies with its supervisor
    warnings.simplefilter("ignore", DeprecationWarning)
    for descriptor in (reader, writer):
        os.set_inheritable(descriptor, False)
    channel = over_files(open(reader, "rb"), open(writer, "wb"))  # noqa: SIM115 - last as long as the process
    with contextlib.suppress(EOFError):
        runtime = _probe(channel, channel.receive()[0]["settings"])
        while runtime:
            request = channel.receive()[0]
            _run(runtime, Job(request["job"], request["folder"], channel), channel)
    os._exit(0)


def _probe(channel: Channel, settings: Message) -> Optional[runtimes.Runtime]:
    board = jetson.describe()
    facts = {
        "arch": os.uname().machine,
        "os": _os_name(),
        "python": sys.version.split()[0],
        "interpreter": sys.executable,
    }
    facts.update(board)
    facts.update((k, v) for k, v in os.environ.items() if k.startswith(_VARIABLES) and k not in _PLACEMENT)
    reply: Message = {"environment": facts, "jetson": bool(board)}
    runtime = None

    def load() -> None:
        nonlocal runtime
        name = reply["runtime"] = runtimes.choose(settings["runtime"], bool(board))
        # Said before the slow import, so that the controller can start further runners meanwhile.
        channel.send("found", runtime=name, cores=len(os.sched_getaffinity(0)), jetson=bool(board))
        runtime = runtimes.load(name, settings, reply)

    reply.update(_outcome(load))
    channel.send("done", **reply)
    return runtime


def _os_name() -> str:
    with contextlib.suppress(OSError), open("/etc/os-release", errors="replace") as lines:
        for line in lines:
            if line.startswith("PRETTY_NAME="):
                return line.partition("=")[2].strip().strip('"')
    return os.uname().sysname


def _run(runtime: runtimes.Runtime, job: Job, channel: Channel) -> None:
    log = os.open(job.output("log.txt"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    os.close(log)
    reply = _outcome(lambda: runtime.run(job))
    sys.stdout.flush()
    _libc.fflush(None)
    channel.send("done", **reply)


def _outcome(work: Callable[[], None]) -> Message:
    """`spent` says that this process is not fit for another job."""
    try:
        work()
    except runtimes.Missing as error:
        return {"status": "error", "message": str(error), "missing": True}
    except Ended as error:
        if isinstance(error, Failed):
            log_error(str(error))
        return {"status": error.status, "message": str(error), "spent": isinstance(error, CudaError)}
    except MemoryError:
        log_error("The runner ran out of memory (MemoryError)")
        return {"status": "crashed", "message": "The runner ran out of memory", "spent": True}
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return {"status": "error", "message": "The target's disk is full. Free some space.", "spent": True}
        traceback.print_exc()
        message = "The worker broke on {!r}. This is a bug in trtmatrix: please report it.".format(error)
        return {"status": "error", "message": message, "spent": True}
    return {"status": "ok"}
