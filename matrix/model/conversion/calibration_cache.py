"""TensorRT's calibration cache: a header, then each tensor's scale as the hex digits of a float."""

import re
import struct
from pathlib import Path

from matrix.errors import UsageError

_REMEDY = "Give the cache that TensorRT wrote for this model, or calibration data."


def read_cache(path: Path) -> dict[str, float]:
    """The largest magnitude of each tensor."""
    try:
        header, *lines = path.read_text(encoding="utf-8-sig", errors="replace").strip().split("\n")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. {_REMEDY}") from None
    if not header.startswith("TRT-"):
        raise UsageError(f"{path}: it is not a calibration cache, which starts like TRT-8601-Entropy. {_REMEDY}")
    ranges = {}
    for number, line in enumerate(lines, 2):
        if entry := re.fullmatch(r"(.+):\s*([0-7][0-9a-fA-F]{7}|0)", line.strip()):
            ranges[entry[1]] = 127 * struct.unpack(">f", bytes.fromhex(entry[2].zfill(8)))[0]
        elif line.strip():
            raise UsageError(f"{path}: line {number} is cut off or damaged: {line.strip()[:80]!r}. {_REMEDY}")
    return ranges
