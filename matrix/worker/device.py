"""The GPU as every runtime uses it: its facts, its lock and its telemetry."""

import contextlib
from typing import Callable, ContextManager, Iterator, Optional

from . import jetson
from .cuda import Gpu, open_gpu
from .frames import Message
from .gpu_lock import GpuLock
from .job import Job
from .nvml import Nvml


class Device:
    def __init__(self, gpu: Gpu, facts: Message) -> None:
        self.gpu = gpu
        self.board: bool = facts["jetson"]
        self._lock = GpuLock(gpu.uuid)
        self._nvml = None if self.board else Nvml(gpu.uuid)
        facts.update(device=gpu.name, compute_capability="{}.{}".format(*gpu.capability))
        environment = facts["environment"]
        environment.setdefault("cuda", gpu.cuda)
        environment["gpu_memory"] = "{:.1f} GiB".format(gpu.memory / 2**30)
        driver = self._nvml and self._nvml.driver()
        if driver:
            environment["driver"] = driver

    def hold(self, job: Job, exclusive: bool) -> ContextManager[None]:
        return self._lock.hold(exclusive, job.waiting)

    @contextlib.contextmanager
    def watch(self, job: Job) -> Iterator[Callable[[], None]]:
        """Reports telemetry, as sampled by calls to what it gives while the GPU is busy."""
        read = self._nvml.sample if self._nvml else jetson.sample
        before = read()
        samples = []
        yield lambda: samples.append(read())
        last = samples[-1]
        reasons = {reason for sample in samples for reason in sample["reasons"]}
        if last.pop("overcurrent", None) != before.get("overcurrent"):
            reasons.add("over-current")
        others = self._nvml.processes() - self._lock.runners() if self._nvml else 0
        load = "{} other process{}".format(others, "es" * (others > 1)) if others > 0 else None
        job.report(telemetry=dict(last, reasons=sorted(reasons), throttled=bool(reasons), other_load=load))


def open_device(settings: Message, facts: Message) -> Optional[Device]:
    """None for a target that only builds."""
    gpu = None if settings["gpu"] == "none" else open_gpu(settings["gpu"], optional=settings["local"])
    return Device(gpu, facts) if gpu else None


def workspace_bytes(job: Job, device: Optional[Device]) -> int:
    """Always set, since TensorRT's default is nothing up to 8.2 and all memory after. A Jetson shares its memory."""
    size: int = job.options.get("workspace") or 4 << 30
    if device and not job.options.get("workspace"):
        size = min(size, device.gpu.memory // (4 if device.gpu.integrated else 2) >> 20 << 20)
    job.report(workspace_bytes=size)
    return size
