"""What a GPU cannot do, whichever release drives it and however."""

from typing import Optional, Set

from ..device import Device
from ..job import Job
from ..outcomes import Skipped

_LOWEST_CAPABILITY = {"tf32": (8, 0), "bf16": (8, 0), "fp8": (8, 9), "int8": (6, 1)}


def precisions(job: Job) -> Set[str]:
    """Those of the cell, and that of the model's Q/DQ nodes."""
    return {*job.spec["precision"].split("+"), job.spec["quantized"] or "fp32"}


def wants_external_tactics(job: Job) -> bool:
    """8.6 keeps cuDNN and cuBLAS for plugins alone, until a preview feature is turned off."""
    return any(change.lstrip("+").startswith("CU") for change in job.options.get("tactic_sources", ()))


def check(job: Job, device: Optional[Device]) -> None:
    if "dla_core" in job.options and not precisions(job) & {"fp16", "int8"}:
        raise Skipped("the DLA computes in fp16 or int8 only")
    if not device:
        return
    gpu = device.gpu
    for precision in sorted(precisions(job)):
        tx2 = precision == "int8" and gpu.capability == (6, 2)
        if tx2 or gpu.capability < _LOWEST_CAPABILITY.get(precision, (0, 0)):
            raise Skipped("{} has no {} arithmetic".format(gpu.name, precision.upper()))
    if job.options.get("hardware_compatibility") and (gpu.integrated or gpu.capability < (8, 0)):
        raise Skipped("hardware compatibility needs a discrete GPU from Ampere on")
