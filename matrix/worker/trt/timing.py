"""An engine's latency: GPU time between two events, after a warm-up."""

import statistics
import time
from typing import Callable, List

from ..device import Device
from ..job import Job

_MAX_HEAD_START_US = 50000


def time_engine(job: Job, device: Device, enqueue: Callable[[], None]) -> None:
    host_ms: List[float] = []

    def clocked() -> None:
        started = time.monotonic()
        enqueue()
        host_ms.append((time.monotonic() - started) * 1000)

    def repeat(least: int, seconds: float, head_start_us: int) -> List[float]:
        """At least `least` runs and `seconds`, but fewer of an engine that takes long."""
        times: List[float] = []
        started = time.monotonic()
        while len(times) < 3 or time.monotonic() - started < (seconds if len(times) >= least else 2):
            times.append(device.gpu.milliseconds(clocked, head_start_us))
        return times

    with device.watch(job) as sample:
        warm_ms = statistics.median(repeat(3, 0.5 if device.board else 0.02, 0))  # a Jetson's clocks rise slowly
        sample()
        # Where the GPU would wait for the host's launches, the figure would follow the CPU's load, not the engine.
        launch_ms = statistics.median(host_ms)
        head_start_us = min(int(2000 * launch_ms) + 100, _MAX_HEAD_START_US) if launch_ms > warm_ms / 4 else 0
        times = sorted(repeat(30, 0.2 if device.board else 0.02, head_start_us))
        sample()
    low, median, high = (times[int(share * len(times))] for share in (0.1, 0.5, 0.9))
    job.report(latency_ms=median, timing={"samples": len(times), "low_ms": low, "high_ms": high})
