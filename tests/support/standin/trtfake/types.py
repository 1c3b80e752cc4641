"""Enums, numbered as in each release's headers, and the small value classes."""

from functools import reduce
from operator import mul

from .binding import Bound, checked, enum, publish
from .settings import RELEASE

_FLAGS_8 = (
    "FP16 INT8 DEBUG GPU_FALLBACK STRICT_TYPES REFIT DISABLE_TIMING_CACHE TF32 SPARSE_WEIGHTS SAFETY_SCOPE "
    "OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS DIRECT_IO REJECT_EMPTY_ALGORITHMS "
    "ENABLE_TACTIC_HEURISTIC VERSION_COMPATIBLE EXCLUDE_LEAN_RUNTIME FP8"
)
_FLAGS_10 = _FLAGS_8.replace(" STRICT_TYPES", "").replace(" ENABLE_TACTIC_HEURISTIC", "")
_SOURCES = "EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS"

if RELEASE < (10, 0):
    BuilderFlag = enum("BuilderFlag", _FLAGS_8)
    CreationFlag = enum("NetworkDefinitionCreationFlag", "EXPLICIT_BATCH EXPLICIT_PRECISION")
else:
    BuilderFlag = enum("BuilderFlag", _FLAGS_10 + " ERROR_ON_TIMING_CACHE_MISS BF16")
    CreationFlag = enum(
        "NetworkDefinitionCreationFlag",
        "EXPLICIT_BATCH STRONGLY_TYPED" if RELEASE < (11, 0) else "STRONGLY_TYPED PREFER_JIT_PYTHON_PLUGINS",
    )
TacticSource = enum("TacticSource", f"CUBLAS CUBLAS_LT CUDNN {_SOURCES}" if RELEASE < (11, 0) else _SOURCES)
DataType = enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 FP8 BF16 INT64")
PreviewFeature = enum("PreviewFeature", "- DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805")
DeviceType = enum("DeviceType", "GPU DLA")
MemoryPoolType = enum("MemoryPoolType", "WORKSPACE")
ProfilingVerbosity = enum("ProfilingVerbosity", "LAYER_NAMES_ONLY NONE DETAILED", DEFAULT=0, VERBOSE=2)
Compatibility = enum("HardwareCompatibilityLevel", "NONE AMPERE_PLUS SAME_COMPUTE_CAPABILITY")
ComputeCapability = enum("ComputeCapability", "NONE CURRENT", SM75=75, SM80=80, SM86=86, SM89=89, SM120=120, SM121=121)
Specialization = enum("DynamicShapesKernelSpecializationStrategy", "LAZY EAGER NONE")
InformationFormat = enum("LayerInformationFormat", "ONELINE JSON")
TensorIOMode = enum("TensorIOMode", "NONE INPUT OUTPUT")
TensorLocation = enum("TensorLocation", "DEVICE HOST")
TensorFormat = enum("TensorFormat", "LINEAR CHW2 HWC8 CHW4 CHW16 CHW32")
OnnxParserFlag = enum("OnnxParserFlag", "NATIVE_INSTANCENORM")
Algorithm = enum(
    "CalibrationAlgoType", "LEGACY_CALIBRATION ENTROPY_CALIBRATION ENTROPY_CALIBRATION_2 MINMAX_CALIBRATION"
)
ErrorCode = enum(
    "ErrorCode",
    "SUCCESS INTERNAL_ERROR MEM_ALLOC_FAILED MODEL_DESERIALIZE_FAILED INVALID_VALUE INVALID_GRAPH INVALID_NODE "
    "UNSUPPORTED_GRAPH UNSUPPORTED_NODE",
)
LayerType = enum(
    "LayerType",
    "CONVOLUTION CAST ACTIVATION POOLING SCALE SOFTMAX CONCATENATION ELEMENTWISE UNARY SHUFFLE REDUCE TOPK GATHER "
    "MATRIX_MULTIPLY CONSTANT IDENTITY PLUGIN_V2 SLICE SHAPE RESIZE QUANTIZE DEQUANTIZE",
)

# NumPy's name: TensorRT's member, and the size of an element.
DTYPES = {
    "float32": ("FLOAT", 4),
    "float16": ("HALF", 2),
    "bfloat16": ("BF16", 2),
    "int8": ("INT8", 1),
    "int32": ("INT32", 4),
    "int64": ("INT64", 8),
    "bool": ("BOOL", 1),
    "uint8": ("UINT8", 1),
    "float8_e4m3fn": ("FP8", 1),
}
FLOATS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
PRECISIONS = {"FLOAT": "fp32", "HALF": "fp16", "BF16": "bf16", "INT8": "int8", "FP8": "fp8"}


def data_type(name):
    return DataType._all[DTYPES.get(name, DTYPES["float32"])[0]]


def volume(shape):
    return reduce(mul, shape, 1)


def byte_size(dtype, shape):
    return DTYPES[dtype][1] * volume(shape)


@publish
class Dims(Bound):
    """A sequence, but neither a tuple nor a list."""

    MAX_DIMS = 8

    @checked
    def __init__(self, shape: list = ()):
        self._sizes = tuple(shape)

    def __len__(self):
        return len(self._sizes)

    def __getitem__(self, index):
        return self._sizes[index]

    def __eq__(self, other):
        return self._sizes == tuple(other)

    def __repr__(self):
        return repr(self._sizes)


@publish
class IHostMemory(bytearray):
    """Like the real one, a buffer that is not `bytes`."""

    nbytes = property(len)
    dtype = DataType._all["INT8"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass
