"""INT8 calibration. Whatever the algorithm, a tensor's range is the largest value that it was seen to hold."""

import struct

from . import faults, gpu, plans
from .callbacks import call, error, log
from .settings import RELEASE, VERSION_NUMBER, record
from .types import byte_size

_NO_SCALES = (
    "Calibration failure occurred with no scaling factors detected. This could be due to no int8 calibrator or "
    "insufficient custom scales for network layers. Please see int8 sample to setup calibration correctly."
)


def calibrate(plan, config):
    """The scale of each tensor; none where the build is not implicitly quantized."""
    calibrator = config._int8_calibrator
    if "INT8" not in plan["options"]:
        return {}
    if any(node["op"] == "DequantizeLinear" for node in plan["nodes"]):
        if calibrator is not None:
            log("WARNING", "Calibrator won't be used in explicit precision mode. Use quantization aware training.")
        return {}
    scales = {} if calibrator is None else _from_cache(plan, calibrator) or _from_batches(plan, config)
    if not scales:
        raise error(4, "standardEngineBuilder.cpp::initCalibrationParams::1402", _NO_SCALES)
    return scales


def _from_cache(plan, calibrator):
    cache = call(calibrator, "read_calibration_cache")
    if cache is None:
        return {}
    header, *lines = bytes(memoryview(cache)).decode().split("\n")
    if not header.startswith("TRT-") or header.split("-")[-1] != calibrator._header:
        log("WARNING", f"Calibration table does not match calibrator algorithm type: {header}")
        return {}
    log("INFO", f"Reading Calibration Cache for calibrator: {calibrator._header}")
    plan["calibration"] = {"from": "cache"}
    pairs = (line.rsplit(":", 1) for line in lines if ":" in line)
    return {name: struct.unpack(">f", struct.pack(">I", int(bits, 16)))[0] for name, bits in pairs}


def _from_batches(plan, config):
    calibrator, profile = config._int8_calibrator, config._calibration_profile
    shapes, values = plans.bound(plan, 1)
    if "DYNAMIC" in plan["options"]:
        if RELEASE < (7, 1):
            faults.die("segfault")
        if profile is None:
            record("misuse", message="dynamic shapes were calibrated with no calibration profile")
            log("WARNING", "Calibration Profile is not defined. Running calibration with Profile 0")
        else:
            shapes.update((name, bounds[1]) for name, bounds in profile._shapes.items())
            values.update((name, bounds[1]) for name, bounds in profile._values.items())
    if call(calibrator, "get_batch_size") != 1:
        record("misuse", message="get_batch_size is not 1, with an explicit batch")
    ranges, batches = {}, 0
    plan["calibration"] = {"from": "batches", "shapes": shapes, "batches": 0}
    # An exception in get_batch is printed, and then looks like the end of the data.
    for addresses in iter(lambda: call(calibrator, "get_batch", list(plan["inputs"])) or None, None):
        if len(addresses) != len(plan["inputs"]):
            faults.die("segfault")
        data = {name: plans.pack(plan, name, value) for name, value in values.items()}
        for name, address in zip(plan["inputs"], addresses):
            if name not in data:
                data[name] = _read(address, byte_size(plan["tensors"][name][0], shapes[name]))
        for name, largest in plans.compute(plan, shapes, data)["ranges"].items():
            ranges[name] = max(largest, ranges.get(name, 0))
        log("INFO", f"  Calibrated batch {batches} in 0.01 seconds.")
        plan["calibration"]["batches"] = batches = batches + 1
        gpu.exhausted = any(fault.get("stage") == "calibrate" for fault in faults.FAULTS)
    gpu.exhausted = False
    scales = {name: largest / 127 for name, largest in ranges.items() if largest}
    if scales:
        _write_cache(calibrator, scales)
    return scales


def _read(address, size):
    try:
        return bytes(gpu.view(address, size))
    except (gpu.CudaError, TypeError):
        record("misuse", message=f"a calibration batch does not hold {size} bytes of device memory")
        gpu.poison()
        raise faults.Failure(faults.ILLEGAL_ACCESS) from None


def _write_cache(calibrator, scales):
    lines = [
        f"TRT-{VERSION_NUMBER}-{calibrator._header}",
        *(f"{k}: {struct.pack('>f', v).hex()}" for k, v in scales.items()),
    ]
    buffer = bytearray("\n".join([*lines, ""]).encode())
    call(calibrator, "write_calibration_cache", memoryview(buffer))
    buffer[:] = bytes(len(buffer))  # the view is valid only during the call
