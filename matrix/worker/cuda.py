"""The CUDA driver, through ctypes."""

import ctypes
import glob
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint64, c_void_p
from typing import Any, Callable, List, Optional

from .outcomes import Failed, Problem

_INTEGRATED, _MAJOR, _MINOR = 18, 75, 76
_SLEEP = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)  # as a callback, it needs no Python in the driver's thread
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "Check nvidia-smi, CUDA_VISIBLE_DEVICES and, on a Jetson, that the user is in group video.",
    "CUDA_ERROR_INVALID_DEVICE": "There is no GPU with that index: check `gpu` against nvidia-smi -L.",
    "CUDA_ERROR_OUT_OF_MEMORY": "Other programs fill the GPU's memory: stop them, or choose another `gpu`.",
}


class CudaError(Failed):
    """Some errors stick to a process, so the runner is replaced after any."""

    def __init__(self, call: str, name: str) -> None:
        super().__init__("{} failed: {}".format(call, name))
        self.name = name


class Gpu:
    """A device whose primary context, which TensorRT shares, is current."""

    def __init__(self, index: int) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._call("cuInit", c_int(0))
        self._device = c_int(self._get(c_int, "cuDeviceGet", c_int(index)))
        self._call("cuCtxSetCurrent", c_void_p(self._get(c_void_p, "cuDevicePrimaryCtxRetain", self._device)))
        text = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", text, c_int(256), self._device)
        self.name = text.value.decode(errors="replace")
        self._call("cuDeviceGetUuid", text, self._device)
        self.uuid = text.raw[:16].hex()
        self.capability = (self._attribute(_MAJOR), self._attribute(_MINOR))
        self.integrated = bool(self._attribute(_INTEGRATED))
        self.memory: int = self._get(c_size_t, "cuDeviceTotalMem_v2", self._device)
        version = self._get(c_int, "cuDriverGetVersion")
        self.cuda = "{}.{}".format(version // 1000, version % 1000 // 10)
        self.stream: int = self._get(c_void_p, "cuStreamCreate", c_int(0))
        self._events = [c_void_p(self._get(c_void_p, "cuEventCreate", c_int(0))) for _ in range(2)]

    def allocate(self, size: int) -> int:
        """Filled with ones, so that an output that is never written reads as NaN rather than as the last run's."""
        size = max(size, 1)  # even an empty tensor needs an address
        address: int = self._get(c_uint64, "cuMemAlloc_v2", c_size_t(size))
        self._call("cuMemsetD8_v2", c_uint64(address), c_ubyte(0xFF), c_size_t(size))
        return address

    def upload(self, array: Any) -> int:
        address = self.allocate(array.nbytes)
        if array.nbytes:
            self._call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        return address

    def download(self, address: int, array: Any) -> None:
        if array.nbytes:
            self._call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))

    def free(self, addresses: List[int]) -> None:
        while addresses:
            self._call("cuMemFree_v2", c_uint64(addresses.pop()))

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def milliseconds(self, enqueue: Callable[[], None], head_start_us: int) -> float:
        """The stream first sleeps for the head start, in which the host can queue all of the work."""
        start, end = self._events
        if head_start_us:
            self._call("cuLaunchHostFunc", c_void_p(self.stream), _SLEEP, c_void_p(head_start_us))
        self._call("cuEventRecord", start, c_void_p(self.stream))
        enqueue()
        self._call("cuEventRecord", end, c_void_p(self.stream))
        self._call("cuEventSynchronize", end)
        return float(self._get(c_float, "cuEventElapsedTime", start, end))

    def _attribute(self, attribute: int) -> int:
        return int(self._get(c_int, "cuDeviceGetAttribute", c_int(attribute), self._device))

    def _get(self, kind: Any, name: str, *arguments: Any) -> Any:
        result = kind()
        self._call(name, byref(result), *arguments)
        return result.value

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._driver, name)(*arguments)
        if status:
            text = c_char_p()
            self._driver.cuGetErrorName(c_int(status), byref(text))
            raise CudaError(name.replace("_v2", ""), (text.value or b"").decode() or "CUDA error {}".format(status))


def open_gpu(index: int, optional: bool) -> Optional[Gpu]:
    """None only where it is `optional` and the machine has no NVIDIA device: a broken GPU must not look like none."""
    try:
        return Gpu(index)
    except (OSError, CudaError) as error:
        if optional and not _has_device():
            return None
        remedy = _REMEDIES.get(getattr(error, "name", ""), "Install or repair the NVIDIA driver, and check nvidia-smi.")
        raise Problem(
            'GPU {} does not work: {}. {} To build without verifying, set gpu = "none".'.format(index, error, remedy)
        ) from None


def _has_device() -> bool:
    if any(map(glob.glob, ("/dev/nvidia[0-9]*", "/dev/nvhost-gpu", "/dev/nvgpu", "/etc/nv_tegra_release"))):
        return True
    for path in glob.glob("/sys/bus/pci/devices/*/modalias"):  # a card without a driver has no device file
        with open(path) as file:
            alias = file.read()
        if alias.startswith("pci:v000010DE") and "bc03" in alias:
            return True
    return False
