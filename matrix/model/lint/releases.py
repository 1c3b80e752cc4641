"""TensorRT's and TensorRT-RTX's releases, whose numbers never compare with each other's."""

import re
from dataclasses import dataclass

from matrix.errors import UsageError
from matrix.results.records import Target

type Version = tuple[int, int]
type Release = tuple[bool, Version]  # whether it is TensorRT-RTX

NONE: Version = (0, 0)
ALL: Version = (1000, 0)
_NUMBER = r"(\d{1,3})(?:\.(\d{1,3}))?(?:\.\w+)*"


@dataclass(frozen=True)
class Releases:
    """All that came before these."""

    tensorrt: Version = NONE
    rtx: Version = NONE

    def include(self, release: Release | None) -> bool:
        return release is not None and release[1] < (self.rtx if release[0] else self.tensorrt)

    @property
    def current(self) -> bool:
        return ALL in (self.tensorrt, self.rtx)

    def __str__(self) -> str:
        if self.tensorrt == self.rtx == ALL:
            return "all known releases of TensorRT and TensorRT-RTX"
        limits = {"TensorRT": self.tensorrt, "TensorRT-RTX": self.rtx}
        return " and ".join(
            f"all known releases of {name}" if limit == ALL else f"{name} before {limit[0]}.{limit[1]}"
            for name, limit in limits.items()
            if limit != NONE
        )


EVERY = Releases(ALL, ALL)


def release_of(target: Target) -> Release | None:
    """None for ONNX Runtime, and for a target that did not answer."""
    number = re.match(_NUMBER, target.version or "")
    if not number or target.runtime == "onnxruntime":
        return None
    version = int(number[1]), int(number[2] or 0)
    # trtexec's twin for TensorRT-RTX shows only in its version.
    return target.runtime == "tensorrt-rtx" or (target.runtime == "trtexec" and version < (5, 0)), version


def release_target(text: str) -> Target:
    """A target that stands for a release, spelled like 8.5, trt-8.5.3 or rtx-1.6."""
    spelled = re.fullmatch(rf"(?:tensorrt|trt)?[-_ ]?(?P<rtx>rtx)?[-_ ]?(?P<number>{_NUMBER})", text.strip().lower())
    if not spelled or "." not in spelled["number"] or bool(spelled["rtx"]) != (int(spelled[3]) < 7):
        raise UsageError(f"{text!r} is not a release. Write TensorRT's, from 7.0 on, like 8.5, and RTX's like rtx-1.6.")
    return Target(name=text, runtime="tensorrt-rtx" if spelled["rtx"] else "tensorrt", version=spelled["number"])
