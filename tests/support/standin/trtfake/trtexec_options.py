"""trtexec's command line, as samples/common/sampleOptions.cpp reads it in each release."""

from .settings import RELEASE

# (first release, first release without): flags. One with a leading ~ works, but --help does not list it.
_SPANS = {
    ((7, 0), (99, 0)): "onnx saveEngine loadEngine minShapes optShapes maxShapes shapes loadInputs device useDLACore "
    "allowGPUFallback verbose warmUp duration iterations dumpProfile exportProfile exportTimes help",
    ((7, 0), (8, 2)): "explicitBatch",
    ((8, 2), (10, 0)): "~explicitBatch",
    ((7, 0), (8, 6)): "buildOnly plugins",
    ((8, 6), (10, 0)): "~buildOnly",
    ((7, 0), (10, 0)): "workspace",
    ((7, 0), (11, 0)): "fp16 int8 calib",
    ((7, 1), (99, 0)): "noTF32",
    ((7, 2), (99, 0)): "tacticSources separateProfileRun",
    ((8, 0), (99, 0)): "sparsity timingCacheFile",
    ((8, 2), (99, 0)): "exportLayerInfo profilingVerbosity",
    ((8, 2), (11, 0)): "precisionConstraints",
    ((8, 4), (99, 0)): "memPoolSize",
    ((8, 4), (11, 0)): "layerPrecisions layerOutputTypes",
    ((8, 6), (99, 0)): "skipInference staticPlugins dynamicPlugins ~plugins builderOptimizationLevel "
    "versionCompatible hardwareCompatibilityLevel dumpRawBindingsToFile",
    ((8, 5), (99, 0)): "preview",
    ((8, 6), (11, 0)): "fp8",
    ((10, 0), (99, 0)): "stronglyTyped",
    ((10, 0), (11, 0)): "bf16",
    ((11, 0), (99, 0)): "includeDataTransfers noCudaGraph",
}
FLAGS = [flag for (first, end), flags in _SPANS.items() if first <= RELEASE < end for flag in flags.split()]
_SOURCES = {
    "CUBLAS": ((7, 2), (11, 0)),
    "CUBLAS_LT": ((7, 2), (11, 0)),
    "CUDNN": ((8, 0), (11, 0)),
    "EDGE_MASK_CONVOLUTIONS": ((8, 4), (99, 0)),
    "JIT_CONVOLUTIONS": ((8, 5), (99, 0)),
}
_SPELT = {"CUBLAS": "cublas", "CUBLAS_LT": "cublasLt"} if RELEASE < (8, 0) else {}
SOURCES = {_SPELT.get(name, name): name for name, (first, end) in _SOURCES.items() if first <= RELEASE < end}
NO_EXTERNAL_TACTICS = "disableExternalTacticSourcesForCore0805"
LEVELS = {"ampere+": "AMPERE_PLUS"} if RELEASE >= (8, 6) else {}
LEVELS.update({"sameComputeCapability": "SAME_COMPUTE_CAPABILITY"} if RELEASE >= (10, 9) else {})


def help_text():
    lines = [f"  --{flag}=spec    What it does" for flag in FLAGS if flag[0] != "~"]
    lines += [" " * 46 + "lib     ::= " + ("\n" + " " * 58 + "|").join(map('"{}"'.format, SOURCES))] if SOURCES else []
    lines += [" " * 46 + f'|"{NO_EXTERNAL_TACTICS}"'] if (8, 5) <= RELEASE < (10, 0) else []
    return "\n".join(["=== Model Options ===", *lines, " " * 30 + "mode ::= " + " | ".join(map('"{}"'.format, LEVELS))])


def parse(arguments):
    """Each flag's values. A switch ignores its value."""
    options = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        repeats = name[2:] in options and "lugins" not in name
        if not name.startswith("--") or repeats or not {name[2:], "~" + name[2:]} & set(FLAGS):
            raise ValueError(f"Unknown option: {name} {value}")
        options.setdefault(name[2:], []).append(value)
    if "saveEngine" in options and "loadEngine" in options:
        raise ValueError("Incompatible load and save engine options selected")
    return {name: values if "lugins" in name else values[0] for name, values in options.items()}


def pairs(text):
    found = {}
    for item in filter(None, (text or "").split(",")):
        if "'" in item and not (7, 1) <= RELEASE < (8, 6):
            _, name, value = item.split("'")
            found[name] = value[1:]
        else:
            name, value = item.split(":")[:2] if RELEASE < (7, 1) else item.rsplit(":", 1)
            found[name] = value
    return found


def shapes(text):
    return {name: [int(size) for size in value.split("x")] for name, value in pairs(text).items()}


def workspace(options):
    """In bytes. Only the last character counts as a unit, and only from 10.0."""
    text = options.get("workspace") or pairs(options.get("memPoolSize")).get("workspace")
    if text is None:
        return 16 << 20 if RELEASE < (8, 4) else None
    number = float(text.rstrip("BKMGi"))
    unit = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}.get(text[-1])
    if unit is None or RELEASE < (10, 0):
        return int(number * (1 << 20))
    return int(number * unit * (1 << 20 if RELEASE < (10, 1) else 1))
