"""The builder: checks a network against its configuration, and turns it into a plan."""

import copy
import time

from . import PLUGINS, evidence, faults, gpu, layers, plans, precisions, tactics
from .binding import Bound, Setting, link, publish
from .calibration import calibrate
from .callbacks import ILogger, adopt, call, error, log, misuse
from .config import IBuilderConfig, IOptimizationProfile
from .engine import ICudaEngine, require_gpu
from .faults import Failure
from .network import INetworkDefinition
from .parser import DATA_DEPENDENT
from .settings import CAPABILITY, DEVICE, RELEASE, RTX, SETTINGS, VERSION, record
from .types import CreationFlag, IHostMemory

_VALIDATE = "network.cpp::validate::3062"


@publish
class Builder(Bound):
    # These belong to build_cuda_engine: build_engine ignores them.
    max_workspace_size = Setting(int, 0)
    max_batch_size = Setting(int, 1)
    fp16_mode = Setting(bool, False)
    int8_mode = Setting(bool, False)
    max_threads = Setting(int, 1)

    platform_has_fast_fp16 = property(lambda self: precisions.FAST["fp16"])
    platform_has_fast_int8 = property(lambda self: precisions.FAST["int8"])
    platform_has_tf32 = property(lambda self: CAPABILITY >= (8, 0))
    num_DLA_cores = property(lambda self: SETTINGS["dla_cores"])

    def __init__(self, logger: ILogger):
        adopt(logger)
        self._logger = link(logger)
        if not RTX:
            require_gpu()

    def create_network(self, flags: int = 0):
        if flags >> len(CreationFlag._all):
            return misuse("IBuilder::createNetworkV2", "every bit is a NetworkDefinitionCreationFlag") or None
        return INetworkDefinition(self, flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig):
        plan = _build(network, config)
        return plan and IHostMemory(plans.serialize(plan))

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig):
        plan = _build(network, config)
        return plan and ICudaEngine(plan, self)

    build_engine_with_config = build_engine


def _build(network, config):
    start, ok = time.time(), False
    plan = copy.deepcopy(network._graph)
    plan.update(options=sorted(config._options()), workspace=config._max_workspace_size, dla_core=config._dla_core)
    try:
        _compile(plan, network, config)
        ok = True
    except Failure as failure:
        log("ERROR", str(failure))
        if (8, 0) <= RELEASE < (10, 0):
            log(
                "ERROR",
                str(error(2, "builder.cpp::buildSerializedNetwork::751", "Assertion engine != nullptr failed. ")),
            )
    faults.builds_done += 1
    facts = {key: plan.get(key) for key in ("options", "workspace", "profile", "calibration", "dla_core", "replayed")}
    nodes = {node["name"]: node.get("precision") for node in plan["nodes"]}
    record("build", start=start, ok=ok, nodes=nodes, gpu=getattr(gpu.current, "device", None), **facts)
    return plan if ok else None


def _compile(plan, network, config):
    if not plan["outputs"]:
        raise error(4, _VALIDATE, "Network must have at least one output")
    network._builder()._logger()
    network._parser()
    if gpu.sticky:
        raise Failure(faults.ILLEGAL_ACCESS)
    _check_options(plan, config)
    _take_profile(plan, config)
    precisions.check(plan, network._layers)
    _resolve_shapes(plan)
    plan["scales"] = calibrate(plan, config)
    precisions.assign(plan, network._layers)
    layers.fuse(plan)
    _report_progress(config._progress_monitor, len(plan["layers"]))
    tactics.choose(plan, config)
    faults.happen("build", log, plan, plans.bound(plan, 2)[0])
    plan.update(version=VERSION, release=RELEASE, rtx=RTX, capability=CAPABILITY)
    plan.update(verbosity=int(config._profiling_verbosity), embedded=PLUGINS if config._plugins_to_serialize else {})
    evidence.log_engine(plan)


def _check_options(plan, config):
    options, ops = set(plan["options"]), {node["op"] for node in plan["nodes"]}
    portable = options & {"AMPERE_PLUS", "SAME_COMPUTE_CAPABILITY"}
    if portable and (CAPABILITY < (8, 0) or DEVICE["integrated"]):
        raise error(4, _VALIDATE, "Hardware compatibility is not supported on this platform.")
    plugin_norm = "InstanceNormalization" in ops and "NATIVE_INSTANCENORM" not in plan["parser_flags"]
    if plugin_norm and (portable or "VERSION_COMPATIBLE" in options):
        raise error(4, _VALIDATE, "The InstanceNormalization plugin cannot be part of a compatible engine.")
    if RTX and "VERSION_COMPATIBLE" in options and "EXCLUDE_LEAN_RUNTIME" not in options:
        raise error(6, "libLoader.cpp::DynamicLibrary::71", "Unable to load library: libnvinfer_lean.so.1")
    if RTX and ops & set(DATA_DEPENDENT):
        raise Failure("Error Code 1: Myelin (Data-dependent shapes are not supported)")
    if gpu.status() and any(member.name == "CURRENT" for member in config._capabilities.values()):
        raise error(3, _VALIDATE, "ComputeCapability::kCURRENT needs a GPU.")


def _take_profile(plan, config):
    """Sets plan["profile"]: the minimum, optimum and maximum of each input's shape, and of shape tensors' values."""
    dims = {name: plan["tensors"][name][1] or [] for name in plan["inputs"]}
    valued = [name for name in dims if name in plan["shape_tensors"]]
    dynamic = valued or any(-1 in shape for shape in dims.values())
    if dynamic and not config._profiles:
        raise error(4, _VALIDATE, "Network has dynamic or shape inputs, but no optimization profile has been defined.")
    plan["lacks_profile"] = bool(plan["data_dependent"]) and not config._profiles and RELEASE < (10, 0)
    if plan["lacks_profile"] and RELEASE < (8, 6):  # 8.6 builds, but then gives no context
        message = "Profile kOPT values are not self-consistent. Assertion profile != nullptr failed. need profile"
        raise error(2, "graphShapeAnalyzer.cpp::analyzeShapes::1872", message)
    given = config._profiles[0] if config._profiles else IOptimizationProfile()
    for name, shape in dims.items():
        if -1 in shape and name not in given._shapes:
            raise error(4, _VALIDATE, f"{name}: dynamic input is missing dimensions in profile 0.")
        if name in valued and name not in given._values:
            raise error(4, _VALIDATE, f"{name}: optimization profile is missing values for shape input")
        for bound in given._shapes.get(name, ()):
            if len(bound) != len(shape) or any(size not in (-1, other) for size, other in zip(shape, bound)):
                raise error(4, _VALIDATE, f"{name}: profile 0 has dimensions {bound}, but the input has {shape}.")
    plan["options"] += ["DYNAMIC"] if dynamic else []
    plan["profile"] = {
        "shapes": {name: given._shapes.get(name, [shape] * 3) for name, shape in dims.items()},
        "values": {name: given._values[name] for name in valued},
    }


def _resolve_shapes(plan):
    """The network has to make sense all over its profile."""
    tried = []
    for index in (1, 0, 2):
        shapes, values = plans.bound(plan, index)
        if (shapes, values) not in tried:
            tried.append((shapes, values))
            for name, shape in plans.shapes_for(plan, shapes, values).items():
                known = plan["tensors"][name]
                if known[1] is None or ("DYNAMIC" not in plan["options"] and name not in plan["data_dependent"]):
                    known[1] = [-1] * len(shape) if "DYNAMIC" in plan["options"] else shape


def _report_progress(monitor, steps):
    if monitor is not None:
        call(monitor, "phase_start", "Building engine", None, steps)
        going = all(call(monitor, "step_complete", "Building engine", step) is True for step in range(steps))
        call(monitor, "phase_finish", "Building engine")
        if not going:
            raise error(1, "progressMonitor.cpp::stepComplete::46", "The build was cancelled by the user.")
