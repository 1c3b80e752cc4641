"""A job as trtexec's and Polygraphy's commands, for one release."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matrix.results.records import Target

_LEVELS = ("min", "opt", "max")
_HARDWARE = {"ampere_plus": "ampere+", "same_compute_capability": "sameComputeCapability"}
_SOURCES = ("CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS")
_NEWEST = (99,)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What was asked of the release, with the files by their names in the bundle."""

    target: Target
    precisions: list[str]  # that need a builder flag
    options: dict[str, Any]
    workspace: int
    shapes: Mapping[str, Sequence[Sequence[int]]]  # min, opt and max
    values: Mapping[str, Sequence[Sequence[int]]]  # likewise, of shape tensors
    case: Mapping[str, Sequence[int]]  # the failing shapes and values
    raw_inputs: dict[str, str]  # files by input; none for a failure to build
    runs: bool
    plugins: list[str]
    calibration_cache: bool
    batches: int  # of calibration data

    @property
    def rtx(self) -> bool:
        return self.target.runtime == "tensorrt-rtx"

    @property
    def release(self) -> tuple[int, ...]:
        return release_of(self.target)


def release_of(target: Target) -> tuple[int, ...]:
    """TensorRT-RTX has numbers of its own, and is like the newest TensorRT."""
    numbers = tuple(map(int, re.findall(r"\d+", target.version or "")[:2]))
    return _NEWEST if target.runtime == "tensorrt-rtx" or not numbers else numbers


def trtexec(recipe: Recipe) -> str:
    return shlex.join(_trtexec(recipe))


def _trtexec(recipe: Recipe) -> Iterator[str]:
    release, options, mebibytes = recipe.release, recipe.options, max(recipe.workspace >> 20, 1)

    def pairs(flag: str, values: Mapping[str, Any]) -> list[str]:
        quote = "'" if release < (7, 1) else ""  # 7.0 splits at the first colon
        texts = {name: v if isinstance(v, str) else "x".join(map(str, v)) for name, v in values.items()}
        return [f"--{flag}=" + ",".join(f"{quote}{name}{quote}:{text}" for name, text in texts.items())] * bool(texts)

    yield from ("tensorrt_rtx" if recipe.rtx else "trtexec", "--onnx=model.onnx")
    yield from ["--explicitBatch"] * (release < (8, 0))
    yield from ["--noTF32"] * ("tf32" not in recipe.precisions and release >= (7, 1) and not recipe.rtx)
    yield from (f"--{name}" for name in recipe.precisions if name != "tf32")
    yield f"--memPoolSize=workspace:{mebibytes}" if release >= (8, 4) else f"--workspace={mebibytes}"
    for at, level in enumerate(_LEVELS):
        yield from pairs(f"{level}Shapes", {name: v[at] for name, v in {**recipe.shapes, **recipe.values}.items()})
    yield from ["--calib=calibration.cache"] * recipe.calibration_cache
    yield from (f"--{'staticPlugins' if release >= (8, 6) else 'plugins'}=./{name}" for name in recipe.plugins)
    pins = options.get("layer_precisions", {})
    yield from pairs("layerPrecisions", pins) + pairs("layerOutputTypes", pins)
    sources = options.get("tactic_sources", [])
    if any(name[0] not in "+-" for name in sources):
        sources = [f"{'+' if name in _enabled(sources, ()) else '-'}{name}" for name in _known_sources(release)]
    flags = {
        "precisionConstraints": _constraint(options),
        "tacticSources": ",".join(sources) or None,
        "builderOptimizationLevel": options.get("optimization_level"),
        "sparsity": "enable" if options.get("sparsity") else None,
        "useDLACore": options.get("dla_core"),
        "hardwareCompatibilityLevel": _HARDWARE.get(options.get("hardware_compatibility", "")),
    }
    yield from (f"--{flag}={value}" for flag, value in flags.items() if value is not None)
    yield from ["--allowGPUFallback"] * bool(options.get("gpu_fallback"))
    yield from ["--versionCompatible"] * bool(options.get("version_compatible"))
    if recipe.runs:
        yield from (*pairs("shapes", recipe.case), *pairs("loadInputs", recipe.raw_inputs))
    else:
        yield "--skipInference" if release >= (8, 6) else "--buildOnly"


def polygraphy(recipe: Recipe) -> str:
    return "POLYGRAPHY_USE_TENSORRT_RTX=1 " * recipe.rtx + shlex.join(_polygraphy(recipe))


def _polygraphy(recipe: Recipe) -> Iterator[str]:
    options = recipe.options
    if recipe.runs:
        yield from ("polygraphy", "run", "model.onnx", "--trt", "--onnxrt")
    else:
        yield from ("polygraphy", "convert", "model.onnx", "--convert-to", "trt", "-o", "model.engine")
    yield from ("--data-loader-script", "repro.py") * recipe.runs
    yield from ("--data-loader-script", "repro.py:calibration_data") * bool(recipe.batches and not recipe.runs)
    yield from (f"--{name}" for name in recipe.precisions)
    bounds = {**recipe.shapes, **recipe.values}
    lists = {
        f"trt-{level}-shapes": [f"{name}:[{','.join(map(str, each[at]))}]" for name, each in bounds.items()]
        for at, level in enumerate(_LEVELS)
    }
    names = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "int8": "int8"}
    lists["layer-precisions"] = [f"{name}:{names[to]}" for name, to in options.get("layer_precisions", {}).items()]
    lists["plugins"] = [f"./{name}" for name in recipe.plugins]
    yield from (word for flag, words in lists.items() if words for word in (f"--{flag}", *words))
    if sources := options.get("tactic_sources"):
        usual = [name for name in _known_sources(recipe.release) if recipe.release < (10, 0) or name[:2] != "CU"]
        yield from ("--tactic-sources", *_enabled(sources, usual))
    flags = {
        "pool-limit": f"workspace:{recipe.workspace}",
        "calibration-cache": "calibration.cache" if recipe.calibration_cache else None,
        "precision-constraints": _constraint(options),
        "builder-optimization-level": options.get("optimization_level"),
        "hardware-compatibility-level": options.get("hardware_compatibility"),
    }
    yield from (word for flag, value in flags.items() if value is not None for word in (f"--{flag}", str(value)))
    switches = {"sparsity": "sparse-weights", "version_compatible": "version-compatible"}
    yield from (f"--{flag}" for name, flag in switches.items() if options.get(name))
    yield from ["--use-dla", *["--allow-gpu-fallback"] * bool(options.get("gpu_fallback"))] * ("dla_core" in options)


def _constraint(options: Mapping[str, Any]) -> str | None:
    return options.get("precision_constraints") or ("obey" if options.get("layer_precisions") else None)


def _known_sources(release: tuple[int, ...]) -> Sequence[str]:
    return _SOURCES[3:] if release >= (11, 0) else _SOURCES[: 3 + (release >= (8, 4)) + (release >= (8, 5))]


def _enabled(changes: Sequence[str], usual: Sequence[str]) -> list[str]:
    """Bare names replace the usual set, and names with a sign change it."""
    on = [name for name in changes if name[0] not in "+-"] or list(usual)
    on += [name[1:] for name in changes if name[0] == "+"]
    return [name for name in dict.fromkeys(on) if f"-{name}" not in changes]
