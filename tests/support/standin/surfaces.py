"""Which names each release has."""

import json
from pathlib import Path

API = Path(__file__).parents[4] / "shared" / "tensorrt" / "api"
VERSIONS = {
    "7.0": "7.0.0.11",
    "7.1": "7.1.3.0",
    "7.2": "7.2.3.4",
    "8.0": "8.0.1",
    "8.2": "8.2.3",
    "8.4": "8.4.1.5",
    "8.5": "8.5.3.1",
    "8.6": "8.6.1",
    "10.0": "10.0.1",
    "10.3": "10.3.0",
    "10.7": "10.7.0",
    "10.13": "10.13.3.9",
    "10.16": "10.16.1.11",
    "11.0": "11.0.0.114",
    "11.4": "11.4.0.106",
    "rtx-1.4": "1.4.0.76",
    "rtx-1.7": "1.7.1.116",
}
RELEASES = tuple(VERSIONS)

# The names that tell releases apart, by the first and last of RELEASES that has them. 7.0 and 7.1 have no list of
# their own and are 7.2 less these; without the lists, these are all that is withheld.
_SPANS = {
    ("7.1", "rtx-1.7"): "parse_from_file TF32 DISABLE_TIMING_CACHE ProfilingVerbosity profiling_verbosity",
    ("7.1", "10.16"): "set_calibration_profile get_calibration_profile platform_has_tf32 QuantizationFlag",
    ("7.2", "rtx-1.7"): "TacticSource set_tactic_sources get_tactic_sources set_optimization_profile_async",
    ("7.2", "10.16"): "IAlgorithmSelector algorithm_selector CUBLAS CUBLAS_LT",
    ("8.0", "10.16"): "CUDNN",
    ("8.0", "rtx-1.7"): "build_serialized_network create_timing_cache set_timing_cache get_timing_cache ITimingCache "
    "SPARSE_WEIGHTS num_DLA_cores Runtime.DLA_core",
    ("8.2", "rtx-1.7"): "create_engine_inspector EngineInspector DETAILED LAYER_NAMES_ONLY DIRECT_IO",
    ("8.2", "10.16"): "OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS",
    ("8.4", "rtx-1.7"): "set_memory_pool_limit get_memory_pool_limit MemoryPoolType EDGE_MASK_CONVOLUTIONS",
    ("8.5", "rtx-1.7"): "num_io_tensors execute_async_v3 IOutputAllocator UINT8 uint8 JIT_CONVOLUTIONS",
    ("8.6", "rtx-1.7"): "builder_optimization_level VERSION_COMPATIBLE hardware_compatibility_level OnnxParserFlag "
    "HardwareCompatibilityLevel engine_host_code_allowed DataType.FP8 fp8 load_library",
    ("8.5", "8.6"): "PreviewFeature",
    ("8.6", "10.16"): "BuilderFlag.FP8",
    ("10.0", "rtx-1.7"): "STRONGLY_TYPED INetworkDefinition.get_flag INT64 int64 DataType.BF16 bfloat16 node_name "
    "node_operator IProgressMonitor progress_monitor ERROR_ON_TIMING_CACHE_MISS",
    ("10.0", "10.16"): "BuilderFlag.BF16",
    ("10.3", "rtx-1.7"): "device_memory_size_v2",
    ("10.13", "rtx-1.7"): "SAME_COMPUTE_CAPABILITY",
    ("7.0", "8.6"): "build_engine max_workspace_size STRICT_TYPES num_bindings execute_async_v2 set_binding_shape",
    ("7.0", "10.16"): "EXPLICIT_BATCH BuilderFlag.FP16 BuilderFlag.INT8 int8_calibrator ILayer.precision "
    "set_output_type platform_has_fast_fp16 platform_has_fast_int8 device_memory_size",
    ("rtx-1.4", "rtx-1.7"): "ComputeCapability num_compute_capabilities set_compute_capability "
    "DynamicShapesKernelSpecializationStrategy",
}


def surface(release):
    """`api`, the release's list or None, and `lacks`, further names to withhold, bare or as Class.name."""
    position = RELEASES.index
    lacks = [
        name
        for (first, last), names in _SPANS.items()
        if not position(first) <= position(release) <= position(last)
        for name in names.split()
    ]
    derived = release in ("7.0", "7.1")
    path = API / f"{'7.2' if derived else release}.json"
    if not path.exists():
        return {"api": None, "lacks": lacks}
    api = json.loads(path.read_text())
    del api["__signatures__"]
    return {"api": api, "lacks": lacks if derived else []}
