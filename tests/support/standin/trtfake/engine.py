"""The runtime, engines and the inspector."""

import json

from . import PLUGINS, evidence, faults, gpu, plans
from .binding import Bound, Setting, link, publish
from .callbacks import ILogger, adopt, error, log, misuse
from .context import IExecutionContext
from .faults import Failure
from .settings import CAPABILITY, NUMBERS, RELEASE, RTX, SETTINGS, VERSION, record
from .types import (
    Dims,
    IHostMemory,
    InformationFormat,
    Specialization,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    data_type,
)

_WHERE = "runtime.cpp::deserializeCudaEngine::66"


def require_gpu():
    if gpu.status():
        log("ERROR", f"CUDA initialization failure with error: {gpu.status()}. Please check your CUDA installation:  "
            "http://docs.nvidia.com/cuda/cuda-installation-guide-linux/index.html")  # fmt: skip
        raise TypeError("pybind11::init(): factory function returned nullptr")
    gpu.current.device = getattr(gpu.current, "device", None) or 0  # the CUDA runtime takes the primary context


@publish
class Runtime(Bound):
    engine_host_code_allowed = Setting(bool, False)
    DLA_core = Setting(int, 0)
    num_DLA_cores = property(lambda self: SETTINGS["dla_cores"])

    def __init__(self, logger: ILogger):
        adopt(logger)
        if not RTX:
            require_gpu()

    def deserialize_cuda_engine(self, serialized_engine: bytes):
        try:
            if gpu.status():
                raise Failure(f"Error Code 1: Cuda Runtime (CUDA initialization failure with error: {gpu.status()})")
            plan = plans.deserialize(serialized_engine)
            self._check_release(plan)
            _check_device(plan)
            faults.happen("load", log, plan, plans.bound(plan, 2)[0])
        except Failure as failure:
            log("ERROR", str(failure))
            return None
        record("load", dla_core=self._DLA_core)
        return ICudaEngine(plan, self)

    def _check_release(self, plan):
        options = plan["options"]
        built = tuple(map(int, plan["version"].split(".")))
        later = not (RTX or plan["rtx"]) and built <= NUMBERS and (built[0], NUMBERS[0]) != (8, 11)
        if plan["version"] != VERSION and not ("VERSION_COMPATIBLE" in options and later):
            raise error(6, _WHERE, "The engine plan file is not compatible with this version of TensorRT, expecting "
                        f"library version {VERSION} got {plan['version']}, please rebuild.")  # fmt: skip
        embeds_code = "VERSION_COMPATIBLE" in options and "EXCLUDE_LEAN_RUNTIME" not in options and not RTX
        if embeds_code and not self._engine_host_code_allowed:
            raise error(4, _WHERE, "Cannot deserialize engine with lean runtime since "
                        "IRuntime::getEngineHostCodeAllowed() is false.")  # fmt: skip
        if any(node["plugin"] and node["op"] not in {**PLUGINS, **plan["embedded"]} for node in plan["nodes"]):
            raise error(1, "pluginV2Runner.cpp::load::290", "Serialization assertion creator failed.Cannot deserialize "
                        "plugin since corresponding IPluginCreator not found in Plugin Registry")  # fmt: skip


def _check_device(plan):
    here, there = (f"{major}.{minor}" for major, minor in (CAPABILITY, plan["capability"]))
    if RTX:
        if CAPABILITY < (7, 5) or (here == "9.0" and NUMBERS >= (1, 7)):
            raise error(1, _WHERE, f"The engine cannot run on this GPU, which has compute capability {here}")
    elif here != there and not ("AMPERE_PLUS" in plan["options"] and CAPABILITY >= (8, 0)):
        raise error(6, _WHERE, "The engine plan file is generated on an incompatible device, expecting compute "
                    f"{here} got compute {there}, please rebuild.")  # fmt: skip


@publish
class IRuntimeConfig(Bound):
    dynamic_shapes_kernel_specialization_strategy = Setting(Specialization, Specialization._all["LAZY"])


@publish
class ICudaEngine(Bound):
    def __init__(self, plan, owner):
        self._plan, self._owner = plan, link(owner)
        self._names = plan["inputs"] + plan["outputs"]

    num_bindings = num_io_tensors = property(lambda self: len(self._names))
    num_layers = property(lambda self: len(self._plan["layers"]))
    num_optimization_profiles = property(lambda self: 1)
    has_implicit_batch_dimension = property(lambda self: False)
    device_memory_size = device_memory_size_v2 = property(lambda self: 4096 * len(self._plan["layers"]))

    def __getitem__(self, index):
        return self._names[index]

    def serialize(self):
        return IHostMemory(plans.serialize(self._plan))

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, runtime_config=None):
        if runtime_config is not None and not isinstance(runtime_config, IRuntimeConfig):
            raise TypeError("create_execution_context(): incompatible function arguments")
        return None if self._plan["lacks_profile"] else IExecutionContext(self)

    def create_engine_inspector(self):
        return EngineInspector(self)

    def get_tensor_name(self, index: int):
        return self._names[index]

    def get_tensor_mode(self, name: str):
        mode = "INPUT" if name in self._plan["inputs"] else "OUTPUT" if name in self._names else "NONE"
        return TensorIOMode._all[mode]

    def get_tensor_dtype(self, name: str):
        return data_type(self._plan["tensors"][name][0])

    def get_tensor_shape(self, name: str):
        return Dims(self._plan["tensors"][name][1])

    def get_tensor_format(self, name: str):
        return TensorFormat._all["LINEAR"]

    def get_tensor_location(self, name: str):
        return TensorLocation._all["HOST" if name in self._plan["profile"]["values"] else "DEVICE"]

    def is_shape_inference_io(self, name: str):
        return name in self._plan["profile"]["values"]

    def get_tensor_profile_shape(self, name: str, profile_index: int):
        return [Dims(shape) for shape in self._plan["profile"]["shapes"][name]]

    def get_binding_name(self, index: int):
        return self._names[index]

    def get_binding_index(self, name: str):
        return self._names.index(name) if name in self._names else -1

    def binding_is_input(self, index):
        return self._name(index) in self._plan["inputs"]

    def get_binding_dtype(self, index):
        return data_type(self._plan["tensors"][self._name(index)][0])

    def get_binding_shape(self, index):
        return Dims(self._plan["tensors"][self._name(index)][1])

    def is_shape_binding(self, binding: int):
        return self._names[binding] in self._plan["profile"]["values"]

    def is_execution_binding(self, binding: int):
        return self._names[binding] not in self._plan["profile"]["values"]

    def get_location(self, index):
        return TensorLocation._all["HOST" if self._name(index) in self._plan["profile"]["values"] else "DEVICE"]

    def _name(self, binding):
        return binding if isinstance(binding, str) else self._names[binding]


@publish
class EngineInspector(Bound):
    execution_context = Setting(IExecutionContext)

    def __init__(self, engine):
        self._engine = link(engine, kept_from=(8, 4))

    def get_engine_information(self, format: InformationFormat):
        if format.name == "JSON":
            return evidence.document(self._engine()._plan, self._shapes())
        return "\n".join(map(evidence.one_line, evidence.entries(self._engine()._plan, self._shapes())))

    def get_layer_information(self, layer_index: int, format: InformationFormat):
        entry = evidence.entries(self._engine()._plan, self._shapes())[layer_index]
        return json.dumps(entry) if format.name == "JSON" else evidence.one_line(entry)

    def _shapes(self):
        context = self._execution_context
        if context is not None and context._missing():
            misuse("IEngineInspector::setExecutionContext", "allInputDimensionsSpecified()")
        if context is None or context._missing():
            return None
        if RELEASE < (10, 0):  # seen on 8.5: asking moves the context to the profile's largest shapes
            context._shapes = plans.bound(context._plan, 2)[0]
        return context._all_shapes()
