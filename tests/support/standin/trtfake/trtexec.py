"""The trtexec program, after samples/trtexec and samples/common, traps included."""

import ctypes
import json
import os
import re
import sys
import time
from pathlib import Path

from . import evidence, faults, gpu, load_plugin, plans
from . import trtexec_options as flags
from .callbacks import ILogger
from .engine import Runtime
from .faults import Failure
from .settings import RELEASE, VERSION_NUMBER, record
from .trtexec_build import build
from .types import FLOATS, InformationFormat, byte_size


def say(level, text):
    for line in text.split("\n") if level == "E" else [text]:
        os.write(2 if level in "EW" else 1, f"{time.strftime('[%m/%d/%Y-%H:%M:%S]')} [{level}] {line}\n".encode())


class Logger(ILogger):
    def __init__(self, verbose):
        self._constructed, self._verbose = True, verbose

    def log(self, severity, message):
        if self._verbose or severity.name != "VERBOSE":
            say("EEWIV"[int(severity)], f"[TRT] {message}")


def main():
    title = "TensorRT.trtexec" + (f" [TensorRT v{VERSION_NUMBER}]" if RELEASE >= (8, 0) else "")
    print(f"&&&& RUNNING {title} # {' '.join(sys.argv)}", flush=True)
    try:
        options = flags.parse(sys.argv[1:])
        if "help" in options:
            print(flags.help_text())
        else:
            record("command", arguments=sys.argv[1:])
            _run(options)
        verdict = "PASSED"
    except (Failure, ValueError) as error:
        say("E", str(error))
        verdict = "FAILED"
    print(f"&&&& {verdict} {title} # {' '.join(sys.argv)}")
    sys.exit(verdict == "FAILED")


def _run(options):
    say("I", "=== Model Options ===")
    gpu.current.device = int(options.get("device", 0))
    for path in (path for name in options if "lugins" in name for path in options[name]):
        if not load_plugin(path):
            say("E", f"Could not load plugin library: {path}, due to: {path}: invalid ELF header")
    logger = Logger("verbose" in options)
    data = Path(options["loadEngine"]).read_bytes() if "loadEngine" in options else build(options, logger, say)
    if "saveEngine" in options:
        Path(options["saveEngine"]).write_bytes(data)
    runtime = Runtime(logger)
    runtime.engine_host_code_allowed = "versionCompatible" in options
    runtime.DLA_core = int(options.get("useDLACore", 0))
    engine = runtime.deserialize_cuda_engine(data)
    if engine is None:
        raise Failure("Engine deserialization failed\nEngine set up failed")
    say("I", "Engine deserialized in 0.01 sec.")
    if {"buildOnly", "skipInference"} & set(options):
        _export_layers(options, engine, None)
    else:
        _infer(options, engine)


def _export_layers(options, engine, context):
    if "exportLayerInfo" in options:
        inspector = engine.create_engine_inspector()
        inspector.execution_context = context if RELEASE >= (8, 5) else None
        Path(options["exportLayerInfo"]).write_text(inspector.get_engine_information(InformationFormat.JSON))


def _infer(options, engine):
    plan, context = engine._plan, engine.create_execution_context()
    shapes, files, kept = flags.shapes(options.get("shapes")), flags.pairs(options.get("loadInputs")), []
    for name in plan["inputs"]:
        dims = plan["tensors"][name][1]
        if engine.is_shape_inference_io(name):
            values = shapes.get(name, [1] * dims[0])
            packed = plans.pack(plan, name, values)
            if RELEASE < (10, 12):  # its vector has 32-bit elements, whatever the tensor's type
                packed = bytes((ctypes.c_int32 * (2 * len(values)))(*values))
            kept.append(ctypes.create_string_buffer(packed))
            context.set_tensor_address(name, ctypes.addressof(kept[-1]))
        elif not context.set_input_shape(name, shapes.get(name) or [abs(size) for size in dims]):
            raise Failure("Inference set up failed")
    buffers = {}
    for name in engine._names:
        dims = list(context.get_tensor_shape(name))
        if not engine.is_shape_inference_io(name):
            size = byte_size(plan["tensors"][name][0], context._all_shapes()[name])
            buffers[name] = gpu.allocate(1 << 16 if -1 in dims else size or 1), 0 if -1 in dims else size
            context.set_tensor_address(name, buffers[name][0])
            context._allocators.update({name: _Allocator(buffers[name][0])} if -1 in dims else {})
        if name in plan["inputs"] and name in buffers:
            gpu.view(*buffers[name])[:] = _load(name, files.get(name), buffers[name][1])
    _export_layers(options, engine, context)
    say("I", "Starting inference")
    if not context.execute_async_v3(0) and RELEASE >= (8, 0):  # TensorRT 7 ignores the result
        raise Failure("Error occurred during inference")
    if RELEASE < (11, 0) or "includeDataTransfers" in options:
        gpu.finish_blocking()
    _report(options, plan)
    for name in buffers if "dumpRawBindingsToFile" in options else ():
        _dump(plan, name, context._last[1]["shapes"][name], gpu.view(*buffers[name]))


class _Allocator:
    def __init__(self, address):
        self.reallocate_output = self.reallocate_output_async = lambda *_: address
        self.notify_shape = lambda *_: None


def _load(name, path, size):
    if path is None:
        record("misuse", message=f"trtexec used random values for {name}")
        return bytes(size)
    data = Path(path).read_bytes()
    if RELEASE >= (8, 5) and (len(data) < size or (RELEASE >= (10, 0) and len(data) not in (size, 2 * size))):
        raise Failure(f"Uncaught exception detected: Unexpected file size for input file: {path}.")
    record("input", name=name, exact=len(data) == size)
    return data[:size].ljust(size, b"\0")


def _dump(plan, name, shape, data):
    """An output whose shape depends on the data has no volume, so its file is empty."""
    side, dims = "input" if name in plan["inputs"] else "output", ".".join(map(str, shape))
    dtype = FLOATS.get(plan["tensors"][name][0], plan["tensors"][name][0])
    file = re.sub(r"[^A-Za-z0-9._,-]", "_", name) + f".{side}.{dims}.{dtype}.raw"
    say("I", f"Writing file for {side} binding {name} (with datatype {dtype} and dimensions {dims}) to {file}")
    Path(file).write_bytes(data)


def _report(options, plan):
    profiled = "dumpProfile" in options or ("exportTimes" if RELEASE < (7, 1) else "exportProfile") in options
    disturbed = profiled and "separateProfileRun" not in options and RELEASE < (11, 0)
    graphed = RELEASE >= (11, 0) and "noCudaGraph" not in options
    median = sum(layer["ms"] for layer in plan["layers"]) * (3 if disturbed else 0.5 if graphed else 1)
    figures = {"min": median * 0.99, "max": median * 1.1, "mean": median, "median": median}
    if RELEASE < (8, 0):
        say("I", "Timing trace has 120 queries over 1.0 s")
        for line in ["GPU Compute", *(f"{name}: {value:g} ms" for name, value in figures.items())]:
            say("I", line)
        say("I", f"percentile: {median * 1.05:g} ms at 99%")
    elif not disturbed or RELEASE < (8, 4):
        say("I", "Timing trace has 120 queries over 1.0 s")
        listed = ", ".join(f"{name} = {value:g} ms" for name, value in figures.items())
        say("I", f"GPU Compute Time: {listed}, percentile(99%) = {median * 1.05:g} ms")
    if "exportProfile" in options:
        if not profiled:
            faults.die("segfault")
        rows = [{"name": evidence.layer_name(plan, layer), "averageMs": layer["ms"]} for layer in plan["layers"]]
        Path(options["exportProfile"]).write_text(json.dumps([{"count": 10}, *rows]))
