"""INT8 calibration, for the releases that have it."""

from typing import Any, List, Optional

from ..device import Device
from ..job import Job
from ..outcomes import Failed
from .dtypes import to_engine
from .release import Release, member

# A cache is read only by the algorithm that wrote it.
_ALGORITHMS = {b"-MinMaxCalibration": "IInt8MinMaxCalibrator", b"-EntropyCalibration": "IInt8EntropyCalibrator"}


def make(release: Release, device: Device, job: Job, network: Any, cache: Optional[bytes]) -> Any:
    header = (cache or b"").partition(b"\n")[0].strip()
    algorithm = next((name for end, name in _ALGORITHMS.items() if header.endswith(end)), "IInt8EntropyCalibrator2")
    base: Any = getattr(release.trt, algorithm)
    dtypes = {tensor.name: member(tensor.dtype) for tensor in map(network.get_input, range(network.num_inputs))}
    batches = iter(job.spec["calibration"])
    addresses: List[int] = []

    class Calibrator(base):  # type: ignore[misc]
        def __init__(self) -> None:
            base.__init__(self)
            self.cache = cache
            self._error: Optional[Exception] = None

        def get_batch_size(self) -> int:
            return 1  # the batch is part of the shape

        def get_batch(self, names: List[str]) -> Optional[List[int]]:
            try:
                device.gpu.free(addresses)
                files = next(batches, None)
                if files is None:
                    return None
                arrays = job.arrays(files)
                addresses.extend(device.gpu.upload(to_engine(arrays[name], dtypes[name])) for name in names)
                return list(addresses)
            except Exception as error:  # TensorRT would take it for the end of the data, and carry on
                self._error = error
                return None

        def read_calibration_cache(self) -> Optional[bytes]:
            return self.cache

        def write_calibration_cache(self, view: Any) -> None:
            self.cache = bytes(view)

        def check(self) -> None:
            device.gpu.free(addresses)
            if self._error:
                raise Failed("INT8 calibration failed: the calibrator raised {!r}".format(self._error))
            if self.cache:
                job.write("calibration.cache", self.cache)

    return Calibrator()
