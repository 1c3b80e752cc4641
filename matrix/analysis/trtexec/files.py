"""The files that trtexec exports. Their names are the user's choice, so they are told apart by what they hold."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from matrix.analysis import logtext
from matrix.errors import UsageError

LARGEST_EXPORT = 256 << 20

type Kind = Literal["log", "json", "calibration"]


class Calibration(NamedTuple):
    header: str  # such as TRT-8601-EntropyCalibration2
    tensors: int


def kind_of(path: Path) -> Kind:
    try:
        if path.is_fifo():
            raise UsageError(f"{path} is a pipe, and import reads a file twice. Save it to a file first.")
        start = logtext.head(path, path)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Name trtexec's logs, layer files and profiles.") from error
    if re.match(r'\{\s*["}]|\[\s*[{"\]]', start):
        return "json"
    return "calibration" if re.match(r"TRT-\d+-\w+\s", start) else "log"


def read_json(path: Path) -> Any:
    # trtexec prints C++'s nan and inf, and control characters inside strings.
    text = re.sub(r'(?<=" :) -?(?:nan|inf)\b|(?<=":) -?(?:nan|inf)\b', " null", _text(path))
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is cut off or is not one JSON document ({error}). Export it again.") from error


def read_profile(path: Path) -> dict[str, float]:
    """Milliseconds for each layer in one inference, from --exportProfile."""
    if (times := profile_times(read_json(path))) is None:
        raise UsageError(f"{path} is not a layer profile. Write one with trtexec's --exportProfile.")
    return summed(times)


def profile_times(document: object) -> list[tuple[str, float]] | None:
    """Each layer's median, or its mean where the release gives none. None if this is no profile."""
    entries = [entry for entry in document if isinstance(entry, dict)] if isinstance(document, list) else []
    if not any("count" in entry or "averageMs" in entry for entry in entries):
        return None
    pairs = [(entry.get("name"), entry.get("medianMs", entry.get("averageMs"))) for entry in entries]
    return [(name, time) for name, time in pairs if isinstance(name, str) and isinstance(time, int | float)]


def summed(times: list[tuple[str, float]]) -> dict[str, float]:
    """Layers may share a name."""
    totals: dict[str, float] = {}
    for name, time in times:
        totals[name] = totals.get(name, 0) + time
    return totals


def read_calibration(path: Path) -> Calibration:
    header, _, scales = _text(path).strip().partition("\n")
    return Calibration(header.strip(), len(re.findall(r"(?m): [0-9a-fA-F]{1,8}\s*?$", scales)))


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_EXPORT:
            raise UsageError(
                f"{path} is over {LARGEST_EXPORT >> 20} MiB, which no layer file or profile is. Leave it out."
            )
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from error
