"""What a trtexec command line asks for."""

import re
from collections.abc import Mapping

PRECISIONS = ("fp4", "int4", "fp8", "int8", "bf16", "fp16")  # the lowest first

# Flags that make it another build or another measurement, whatever the release.
_DEFINING = (
    "batch", "useDLACore", "sparsity", "precisionConstraints", "builderOptimizationLevel", "streams", "infStreams",
    "versionCompatible", "hardwareCompatibilityLevel",
)  # fmt: skip


def read_flags(command: str) -> dict[str, str]:
    """trtexec prints its arguments unquoted, so a value runs up to the next flag. A switch has an empty value."""
    return {name: value.strip() for name, value in re.findall(r" --(\w+)(?:=(.*?))?(?= --\w|\s*$)", command)}


def precision(flags: Mapping[str, str], stated: str) -> str:
    """As a cell names it, from the flags and from the log's own "FP32+FP16"."""
    asked = {*flags, *re.findall(r"\w+", stated.lower()), *(("int8", "fp16") if "best" in flags else ())}
    return "+".join(name for name in PRECISIONS if name in asked) or "fp32"


def shapes(flags: Mapping[str, str]) -> str | None:
    """The shapes that were timed, where the command gives them."""
    given = flags.get("shapes") or flags.get("optShapes")
    return ",".join(sorted(given.replace("'", "").split(","))) if given else None


def variant(flags: Mapping[str, str]) -> str:
    parts = [f"{name}={flags[name]}".rstrip("=") for name in _DEFINING if name in flags]
    return " ".join(filter(None, [shapes(flags), *parts])) or "default"


def file_name(path: str) -> str:
    """The log may come from Windows."""
    return re.split(r"[/\\]", path.strip("\"'"))[-1]
