"""A discrete GPU's clocks, temperature and users, from the library behind nvidia-smi. Unknown is None."""

import contextlib
import ctypes
from ctypes import byref, c_int, c_uint, c_ulonglong, c_void_p
from typing import Any, Dict, Optional

_SM_CLOCK, _GPU_SENSOR = c_int(1), c_int(0)
_INSUFFICIENT_SIZE = 7
_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x60: "thermal", 0x80: "power brake"}


class Nvml:
    def __init__(self, uuid: str) -> None:
        self._library: Any = None
        self._device = c_void_p()
        name = "GPU-" + "-".join(uuid[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
        with contextlib.suppress(OSError):
            library = ctypes.CDLL("libnvidia-ml.so.1")
            if not library.nvmlInit_v2() and not library.nvmlDeviceGetHandleByUUID(name.encode(), byref(self._device)):
                self._library = library

    def driver(self) -> Optional[str]:
        text = ctypes.create_string_buffer(80)
        known = self._library and not self._library.nvmlSystemGetDriverVersion(text, c_uint(80))
        return text.value.decode() if known else None

    def sample(self) -> Dict[str, Any]:
        mask = self._get(c_ulonglong, "GetCurrentClocksThrottleReasons") or 0
        return {
            "clock_mhz": self._get(c_uint, "GetClockInfo", _SM_CLOCK),
            "max_clock_mhz": self._get(c_uint, "GetMaxClockInfo", _SM_CLOCK),
            "temperature_c": self._get(c_uint, "GetTemperature", _GPU_SENSOR),
            "reasons": [reason for bits, reason in _REASONS.items() if mask & bits],
        }

    def processes(self) -> int:
        count = c_uint(0)
        for version in ("_v3", "_v2", ""):
            call = getattr(self._library, "nvmlDeviceGetComputeRunningProcesses" + version, None)
            if call:
                return count.value if call(self._device, byref(count), None) == _INSUFFICIENT_SIZE else 0
        return 0

    def _get(self, kind: Any, name: str, *arguments: Any) -> Optional[int]:
        call, result = getattr(self._library, "nvmlDevice" + name, None), kind()
        return result.value if call and not call(self._device, *arguments, byref(result)) else None
