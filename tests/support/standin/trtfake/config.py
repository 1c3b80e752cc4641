"""The builder's configuration, optimization profiles and timing caches."""

import json
import warnings

from .binding import Bound, Setting, has, publish
from .callbacks import IAlgorithmSelector, IInt8Calibrator, IProgressMonitor, log, misuse
from .network import ILayer
from .settings import CAPABILITY, DEVICE, RELEASE, RTX, SETTINGS, VERSION
from .types import (
    BuilderFlag,
    Compatibility,
    ComputeCapability,
    DeviceType,
    Dims,
    IHostMemory,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    TacticSource,
)

DLA_OPS = {"Conv", "Relu", "Sigmoid", "MaxPool", "AveragePool", "Add", "Mul", "Concat", "BatchNormalization"}
_OFF_BY_DEFAULT = ("CUBLAS", "CUBLAS_LT", "CUDNN") if RELEASE >= (10, 0) else ()


def _mask(members):
    return sum(1 << int(member) for member in members)


@publish
class IOptimizationProfile(Bound):
    def __init__(self):
        self._shapes, self._values, self._valid = {}, {}, True

    def __bool__(self):
        return self._valid

    def set_shape(self, input: str, min: list, opt: list, max: list):
        self._set(self._shapes, input, min, opt, max)

    def set_shape_input(self, input: str, min: list, opt: list, max: list):
        self._set(self._values, input, min, opt, max)

    def get_shape(self, input: str):
        return [Dims(shape) for shape in self._shapes.get(input, ())]

    def _set(self, table, name, *bounds):
        table[name] = bounds
        if len(set(map(len, bounds))) > 1 or not all(low <= opt <= high for low, opt, high in zip(*bounds)):
            self._valid = False
            if not RTX:
                raise RuntimeError("Shape provided for max is inconsistent with other shapes.")


@publish
class ITimingCache(Bound):
    def __init__(self, data):
        self._content = json.loads(data.decode()) if data else {"made_by": [VERSION, CAPABILITY], "tactics": {}}

    def serialize(self):
        return IHostMemory(json.dumps(self._content).encode())

    def combine(self, input_cache, ignore_mismatch: bool):
        accepted = input_cache._fits(ignore_mismatch)
        self._content["tactics"].update(input_cache._content["tactics"] if accepted else {})
        return accepted

    def _fits(self, ignore_mismatch):
        version, capability = self._content["made_by"]
        if version == VERSION and (ignore_mismatch or tuple(capability) == CAPABILITY):
            return True
        log("ERROR", "4: [timingCache.cpp::validate::905] Error Code 4: Internal Error (Timing cache header mismatch)")
        return False


@publish
class IBuilderConfig(Bound):
    max_workspace_size = Setting(int, 0 if RELEASE < (8, 4) else DEVICE["memory"])
    avg_timing_iterations = Setting(int, 1)
    builder_optimization_level = Setting(int, 3)
    profiling_verbosity = Setting(ProfilingVerbosity, ProfilingVerbosity._all["LAYER_NAMES_ONLY"])
    hardware_compatibility_level = Setting(Compatibility, Compatibility._all["NONE"])
    default_device_type = Setting(DeviceType, DeviceType._all["GPU"])
    int8_calibrator = Setting(IInt8Calibrator)
    algorithm_selector = Setting(IAlgorithmSelector)
    progress_monitor = Setting(IProgressMonitor)
    plugins_to_serialize = Setting(object, ())
    num_compute_capabilities = Setting(int, 0)
    flags = Setting(int, _mask([BuilderFlag._all["TF32"]] if has("BuilderFlag", "TF32") else []))

    def __init__(self):
        self._profiles, self._calibration_profile, self._timing_cache = [], None, None
        self._dla_core, self._capabilities, self._external_barred = -1, {}, RELEASE == (8, 6)
        self._sources = _mask(item for item in TacticSource.__members__.values() if item.name not in _OFF_BY_DEFAULT)

    num_optimization_profiles = property(lambda self: len(self._profiles))

    def _set_dla_core(self, core):
        if core < SETTINGS["dla_cores"]:
            self._dla_core = core

    DLA_core = property(lambda self: self._dla_core, _set_dla_core)

    def set_flag(self, flag: BuilderFlag):
        self._flags |= 1 << int(flag)

    def clear_flag(self, flag: BuilderFlag):
        self._flags &= ~(1 << int(flag))

    def get_flag(self, flag: BuilderFlag):
        return bool(self._flags >> int(flag) & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int):
        if pool.name == "WORKSPACE":
            self._max_workspace_size = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType):
        return self._max_workspace_size

    def get_tactic_sources(self):
        return self._sources

    def set_tactic_sources(self, tactic_sources: int):
        if tactic_sources & ~_mask(TacticSource.__members__.values()):
            return misuse("IBuilderConfig::setTacticSources", "every bit is a TacticSource")
        self._sources = tactic_sources
        return True

    def set_preview_feature(self, feature: PreviewFeature, enable: bool):
        if feature.name == "DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805":
            self._external_barred = enable

    def add_optimization_profile(self, profile: IOptimizationProfile):
        if not profile:
            misuse("IBuilderConfig::addOptimizationProfile", "profile->isValid()")
            return -1
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile):
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self):
        return self._calibration_profile

    def can_run_on_DLA(self, layer: ILayer):
        return layer._node["op"] in DLA_OPS and bool({"FP16", "INT8"} & self._options())

    def set_compute_capability(self, compute_capability: ComputeCapability, index: int):
        if not 0 <= index < self._num_compute_capabilities:
            return misuse("IBuilderConfig::setComputeCapability", "index < getNbComputeCapabilities()")
        self._capabilities[index] = compute_capability
        return True

    def create_timing_cache(self, serialized_timing_cache: bytes):
        if RTX:
            warnings.warn("Timing caches have no effect in TensorRT-RTX.", DeprecationWarning, stacklevel=3)
        try:
            return ITimingCache(serialized_timing_cache)
        except ValueError:
            log("ERROR", "1: Error Code 1: Serialization (Serialization assertion failed. Timing cache magic tag)")
            return None

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool):
        if not cache._fits(ignore_mismatch):
            return False
        self._timing_cache = cache
        return True

    def get_timing_cache(self):
        return self._timing_cache

    def _options(self):
        """Everything that is switched on, in the words that faults use."""
        options = {name for name, flag in BuilderFlag._all.items() if self._flags >> int(flag) & 1}
        options |= {name for name, source in TacticSource._all.items() if self._sources >> int(source) & 1}
        options |= {f"LEVEL_{self._builder_optimization_level}", self._hardware_compatibility_level.name} - {"NONE"}
        options -= {"CUBLAS", "CUBLAS_LT", "CUDNN"} if self._external_barred else set()
        # With no cores, the request is lost without a word.
        options |= {"DLA"} if self._default_device_type.name == "DLA" and SETTINGS["dla_cores"] else set()
        return options | ({"CALIBRATOR"} if self._int8_calibrator is not None else set())
