"""The runtimes that a target can have. A new one is a class, and a line in RUNTIMES."""

import importlib
import importlib.util
import sys
from typing import Optional

from .frames import Message
from .job import Job
from .outcomes import Problem

# name: (the module that must be installed, our module, its class)
RUNTIMES = {
    "tensorrt": ("tensorrt", ".trt.runtime", "TensorRT"),
    "tensorrt-rtx": ("tensorrt_rtx", ".trt.runtime", "TensorRT"),
    "onnxruntime": ("onnxruntime", ".ort", "OnnxRuntime"),
    "trtexec": ("", ".trtexec", "Trtexec"),
}
_DEFAULTS = ("tensorrt", "tensorrt-rtx")
_ON_A_BOARD = "Run `sudo apt install python3-libnvinfer python3-numpy` on the board, or give the target an `image`."


class Missing(Problem):
    """This Python lacks a module, which another Python on the host may have."""


class Runtime:
    def __init__(self, name: str, settings: Message, facts: Message) -> None:
        """Loads the runtime, or raises Problem. It fills in `facts` as it goes, so that a broken target shows some.

        The facts are those of the controller's `Probe`.
        """

    def run(self, job: Job) -> None:
        """Does one job, or raises one of the outcomes."""
        raise NotImplementedError


def choose(wanted: Optional[str], board: bool) -> str:
    for name in [wanted] if wanted else _DEFAULTS:
        module = RUNTIMES[name][0]
        if not module or importlib.util.find_spec(module):
            return name
    remedy = "Give the target `packages` (--on pip:{}), an `image`, or a `python` that has it."
    remedy = _ON_A_BOARD if board and wanted in (None, "tensorrt") else remedy.format(wanted or "tensorrt-rtx")
    module = RUNTIMES[wanted][0] if wanted else "tensorrt or tensorrt_rtx"
    raise Missing("{} has no module {}. {}".format(sys.executable, module, remedy))


def load(name: str, settings: Message, facts: Message) -> Runtime:
    _, module, class_name = RUNTIMES[name]
    try:
        runtime: Runtime = getattr(importlib.import_module(module, __package__), class_name)(name, settings, facts)
    except ImportError as error:
        remedy = "Install it for {}, or give the target `packages`.".format(sys.executable)
        if "nvdla" in str(error):
            remedy = "Install nvidia-l4t-dla-compiler on the board, and use an image made for its JetPack."
        elif facts["jetson"] and "'numpy'" in str(error):
            remedy = _ON_A_BOARD
        elif ".so" in str(error):
            remedy = "Install that library, or add its folder to LD_LIBRARY_PATH in the target's env."
        raise Problem("{} cannot be loaded: {}. {}".format(name, error, remedy)) from None
    return runtime
