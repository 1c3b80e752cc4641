"""ONNX Runtime, as a control column."""

import contextlib
import os
from typing import Any

import numpy
import onnxruntime

from .device import open_device
from .frames import Message
from .job import Arrays, Job
from .outcomes import Failed, Problem, Skipped
from .runtimes import Runtime

_CPU = "CPUExecutionProvider"
_ON_NVIDIA = ("CUDAExecutionProvider", "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")


class OnnxRuntime(Runtime):
    def __init__(self, name: str, settings: Message, facts: Message) -> None:
        facts.update(version=onnxruntime.__version__, strongly_typed=True, runs=True, device="CPU")
        available = onnxruntime.get_available_providers()
        wanted = (settings["provider"] or _CPU).lower()
        self._provider = next((p for p in available if p.lower() in (wanted, wanted + "executionprovider")), "")
        if not self._provider:
            raise Problem(
                "ONNX Runtime has no provider {}. Choose one of {}, or install the build that has it.".format(
                    settings["provider"], ", ".join(available)
                )
            )
        facts["environment"].update(provider=self._provider, numpy=numpy.__version__)
        self._device = open_device(dict(settings, local=False), facts) if self._provider in _ON_NVIDIA else None
        self._options = {"device_id": settings["gpu"]} if self._device else {}

    def run(self, job: Job) -> None:
        unknown = sorted(set(job.options) - {"verbose"}) + (["a stored engine"] if job.spec["plan"] else [])
        if unknown or job.spec["precision"] == "tf32":
            raise Skipped("ONNX Runtime has no use for {}".format(", ".join(unknown) or "tf32"))
        with contextlib.ExitStack() as stack:
            if self._device:
                stack.enter_context(self._device.hold(job, exclusive=False))
            job.stage("load")
            session = self._session(job)
            job.stage("run")
            job.run_cases(lambda inputs: _infer(session, inputs))

    def _session(self, job: Job) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 0 if job.options.get("verbose") else 2
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0])
        with contextlib.suppress(AttributeError):  # before 1.5
            options.add_session_config_entry("session.x64quantprecision", "1")  # or INT8 saturates on some CPUs
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = job.path(job.spec["model"])
        try:
            session = onnxruntime.InferenceSession(path, options, [self._provider], [self._options])
        except Exception as error:  # its exceptions share no base class
            if job.spec["converted"] and ("NOT_IMPLEMENTED" in str(error) or "Type Error" in str(error)):
                raise Skipped("{} lacks kernels for {}".format(self._provider, job.spec["precision"])) from None
            raise Failed(_reason(error).replace(path, "the model")) from None
        if session.get_providers()[0] != self._provider:
            raise Problem("ONNX Runtime could not start {}. The cell's log says why.".format(self._provider))
        session.disable_fallback()
        return session


def _infer(session: Any, inputs: Arrays) -> Arrays:
    names = [output.name for output in session.get_outputs()]
    if any("bfloat16" in item.type or "tensor(" not in item.type for item in session.get_inputs()):
        raise Skipped("NumPy cannot hold this model's inputs")
    try:
        values = session.run(names, inputs)
    except Exception as error:
        raise Failed(_reason(error)) from None
    if not all(isinstance(value, numpy.ndarray) and value.dtype.kind in "biuf" for value in values):
        raise Skipped("the model has an output that is not a tensor of numbers")
    return dict(zip(names, values))


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())
