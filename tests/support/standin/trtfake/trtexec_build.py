"""How trtexec sets up a network and builds it, after samples/common/sampleEngines.cpp."""

import random
from pathlib import Path

from . import trtexec_options as flags
from .builder import Builder
from .callbacks import IInt8Calibrator
from .faults import Failure
from .parser import OnnxParser
from .settings import RELEASE, SETTINGS, record
from .types import PRECISIONS, BuilderFlag, Compatibility, DataType, DeviceType, ProfilingVerbosity, TacticSource

_SWITCHES = {"fp16": "FP16", "int8": "INT8", "bf16": "BF16", "fp8": "FP8", "sparsity": "SPARSE_WEIGHTS"}
_SWITCHES.update(allowGPUFallback="GPU_FALLBACK", versionCompatible="VERSION_COMPATIBLE")


class Calibrator(IInt8Calibrator):
    """Reads a cache, and otherwise makes its scales up."""

    def __init__(self, path, names):
        super().__init__()
        self._cache = Path(path).read_bytes() if path and Path(path).exists() else b""
        if b"-EntropyCalibration2\n" not in self._cache:
            record("misuse", message="trtexec made its INT8 scales up")
            lines = "".join(f"{name}: 3{random.choice('89ab')}000000\n" for name in names)
            self._cache = f"TRT-0-EntropyCalibration2\n{lines}".encode()

    def read_calibration_cache(self):
        return self._cache


def build(options, logger, say):
    builder = Builder(logger)
    network = builder.create_network(int(RELEASE < (10, 0) and (RELEASE >= (7, 1) or "explicitBatch" in options)))
    parser = OnnxParser(network, logger)
    if {"versionCompatible", "hardwareCompatibilityLevel"} & set(options):
        parser._flags.add("NATIVE_INSTANCENORM")
    say("I", "Start parsing network model.")
    if not parser.parse_from_file(options["onnx"]):
        for index in range(parser.num_errors):
            say("E", f"[TRT] ModelImporter.cpp:729: ERROR: {parser.get_error(index)}")
        raise Failure("Failed to parse onnx file\nParsing model failed")
    say("I", "Finished parsing network model. Parse time: 0.01")
    config = builder.create_builder_config()
    _set_inputs(options, builder, network, config)
    _set_precisions(options, network, config)
    _set_options(options, config)
    cache = options.get("timingCacheFile")
    if cache:
        config.set_timing_cache(
            config.create_timing_cache(Path(cache).read_bytes() if Path(cache).exists() else b""), 0
        )
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise Failure("Engine could not be created from network\nBuilding engine failed")
    if cache:
        Path(cache).write_bytes(config.get_timing_cache().serialize())
        Path(cache + ".lock").touch()
    say("I", "Engine built in 1.5 sec.")
    return bytes(plan)


def _set_inputs(options, builder, network, config):
    bounds = [flags.shapes(options.get(name)) for name in ("minShapes", "optShapes", "maxShapes")]
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        declared = network._graph["tensors"][tensor.name]
        if (declared[0] == "int8" and RELEASE < (10, 1)) or (declared[0] == "float16" and RELEASE < (7, 1)):
            declared[0] = "float32"
        if tensor.is_shape_tensor or -1 in tensor.shape:
            ones = [1] * tensor.shape[0] if tensor.is_shape_tensor else [abs(size) for size in tensor.shape]
            setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
            setter(tensor.name, *(bound.get(tensor.name, ones) for bound in bounds))
    if profile._shapes or profile._values or network._graph["data_dependent"]:
        config.add_optimization_profile(profile)
    elif bounds[1] and RELEASE >= (8, 0):
        raise Failure("Static model does not take explicit shapes since the shape of inference tensors will be set")


def _set_precisions(options, network, config):
    config.flags = 0 if "noTF32" in options or RELEASE < (7, 1) else config.flags
    for flag in set(options) & set(_SWITCHES):
        config.set_flag(BuilderFlag._all[_SWITCHES[flag]])
    if "int8" in options and not any(node["op"] == "DequantizeLinear" for node in network._graph["nodes"]):
        config.int8_calibrator = Calibrator(options.get("calib"), network._graph["tensors"])
    if "precisionConstraints" in options:
        config.set_flag(BuilderFlag._all[options["precisionConstraints"].upper() + "_PRECISION_CONSTRAINTS"])
        members = {precision: DataType._all[member] for member, precision in PRECISIONS.items()}
        precisions, types = (flags.pairs(options.get(flag)) for flag in ("layerPrecisions", "layerOutputTypes"))
        for layer in network._layers:
            if layer.name in precisions:
                layer.precision = members[precisions[layer.name]]
            for index in range(layer.num_outputs) if layer.name in types else ():
                layer.set_output_type(index, members[types[layer.name]])


def _set_options(options, config):
    config.max_workspace_size = flags.workspace(options) or config.max_workspace_size
    config.builder_optimization_level = int(options.get("builderOptimizationLevel", 3))
    if options.get("profilingVerbosity") == "detailed":
        config.profiling_verbosity = ProfilingVerbosity._all["DETAILED"]
    if "hardwareCompatibilityLevel" in options:
        config.hardware_compatibility_level = Compatibility._all[flags.LEVELS[options["hardwareCompatibilityLevel"]]]
    config._sources &= sum(1 << int(TacticSource._all[name]) for name in flags.SOURCES.values())
    for change in filter(None, options.get("tacticSources", "").split(",")):
        bit = 1 << int(TacticSource._all[flags.SOURCES[change[1:]]])
        config._sources = {"+": config._sources | bit, "-": config._sources & ~bit}[change[0]]
    if options.get("preview") == "-" + flags.NO_EXTERNAL_TACTICS:
        config._external_barred = False
    if "useDLACore" in options:
        if int(options["useDLACore"]) >= SETTINGS["dla_cores"]:
            raise Failure(f"Cannot create DLA engine, {options['useDLACore']} not available")
        config.default_device_type, config.DLA_core = DeviceType._all["DLA"], int(options["useDLACore"])
