"""A job on TensorRT: parse, build, load, run and time."""

import contextlib
import ctypes
import importlib
import importlib.util
from typing import Any, ContextManager, List, Optional

from ..cuda import CudaError
from ..device import Device, open_device
from ..frames import Message
from ..job import Job
from ..outcomes import Failed, Problem, Skipped
from ..runtimes import RUNTIMES, Runtime
from . import contexts, evidence
from .build import Build
from .release import Release
from .timing import time_engine

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _keep_freed_memory() -> None:
    """Every TensorRT-RTX build fills a 64 MiB buffer. Faulting those pages in anew takes half of a small build."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 80 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


class TensorRT(Runtime):
    def __init__(self, name: str, settings: Message, facts: Message) -> None:
        trt = importlib.import_module(RUNTIMES[name][0])
        facts["version"] = trt.__version__
        self._rtx = name == "tensorrt-rtx"
        if self._rtx:
            _keep_freed_memory()
        self._device = open_device(settings, facts)
        if self._device and not importlib.util.find_spec("numpy"):
            raise ImportError("No module named 'numpy'")
        self._release = release = Release(trt, "TensorRT-RTX" if self._rtx else "TensorRT")
        facts.update(strongly_typed=release.strongly_typed, runs=bool(self._device))
        if self._device and self._device.board and release.dla_cores() is not None:
            facts["environment"]["dla_cores"] = str(release.dla_cores())
        self._plugins: List[Any] = []

    def run(self, job: Job) -> None:
        release, device = self._release, self._device
        # The verbose log is the only record of tactics where the inspector cannot be asked.
        verbose = job.options.get("verbose") or not (device and release.has_inspector)
        release.set_verbose(bool(verbose))
        self._load_plugins(job)
        with self._hold(job, True if device and device.board else None):  # a Jetson does one cell at a time
            plan = job.read(job.spec["plan"]) if job.spec["plan"] else self._build(job)
            if job.spec["keep_plan"]:
                job.write("engine.plan", plan)
            if device:
                self._verify(job, device, plan)
            elif job.spec["plan"]:
                raise Skipped("this target has no GPU on which to load the engine")

    def _hold(self, job: Job, exclusive: Optional[bool]) -> ContextManager[object]:
        return self._device.hold(job, exclusive) if self._device and exclusive is not None else contextlib.ExitStack()

    def _load_plugins(self, job: Job) -> None:
        """Once: the supervisor starts another runner for another set."""
        for name in job.spec["plugins"][len(self._plugins) :]:
            try:
                library = ctypes.CDLL(job.path(name))
            except OSError as error:
                reason = str(error).replace(job.path(name) + ": ", "")
                raise Skipped("the plugin {} does not load here: {}".format(name.split("/")[-1], reason)) from None
            self._plugins.append(library)
            if hasattr(library, "setLoggerFinder") and not self._release.register_library(job.path(name)):
                raise Problem("TensorRT refused the plugin {}. Build it for this release.".format(name.split("/")[-1]))

    def _build(self, job: Job) -> Any:
        build = Build(self._release, self._device, job)
        with self._hold(job, None if self._rtx else True):  # TensorRT-RTX times no tactics, and builds on the CPU
            return build.plan(timing_cache=not self._rtx)

    def _verify(self, job: Job, device: Device, plan: Any) -> None:
        release = self._release
        engine = context = None
        try:
            with device.hold(job, exclusive=False):
                job.stage("load")
                engine = release.load(plan, job.options.get("dla_core"), bool(job.options.get("version_compatible")))
                if engine is None:
                    raise Failed("The runtime could not deserialize the engine")
                job.report(memory_bytes=release.memory_bytes(engine))
                evidence.inspect(release, job, engine)
                context = contexts.create(release, device.gpu, engine)
                if not job.spec["cases"]:
                    return
                job.stage("run")
                job.run_cases(context.infer)
                context.bind(job.arrays(job.spec["cases"][job.spec["timed"]]))
            if job.spec["latency"]:
                with device.hold(job, exclusive=True):
                    time_engine(job, device, context.enqueue)
                    evidence.time_layers(release, job, context)
            # Last: on 8.5 this moves the context to the profile's largest shapes, beyond its buffers.
            evidence.inspect(release, job, engine, context.native)
        finally:
            if context:
                with contextlib.suppress(CudaError):  # it would only echo, and hide, the error that ended the job
                    context.close()  # before its engine, as TensorRT demands
