"""A cell's figures, each with its noise and with what it may be compared to."""

from dataclasses import dataclass
from typing import NamedTuple

from matrix.results.records import Cell, Check, Target

_LEAST_MS = 0.01  # below this, launch overhead and the event timer's resolution decide
_LEAST_BYTES = 1 << 20
_LEAST_SHARE_OF_LIMIT = 0.25  # error that is further below its limit comes and goes with the tactics


@dataclass(frozen=True, kw_only=True)
class Margins:
    """By how much a figure may grow, in percent, before that is a change."""

    latency: float = 5
    size: float = 10
    error: float = 100


class Measure(NamedTuple):
    """A figure of which less is better."""

    value: float
    ceiling: float  # anything up to this is the same figure
    low: float  # the measured spread
    high: float
    basis: dict[str, str | None]  # two figures compare only where all of this is equal
    doubt: str | None = None  # why it compares with nothing

    def exceeds(self, other: "Measure") -> bool:
        return self.value > other.ceiling and self.low > other.high

    def obstacle(self, new: "Measure") -> str | None:
        """Why the two cannot be compared."""
        for name, value in self.basis.items():
            if value != new.basis[name]:
                return f"the {name} differs: {value or 'unknown'}, then {new.basis[name] or 'unknown'}"
        return self.doubt or new.doubt


def latency(cell: Cell, target: Target, margins: Margins) -> Measure | None:
    if (value := cell.latency_ms) is None:
        return None
    low, high = (cell.timing.low_ms, cell.timing.high_ms) if cell.timing else (None, None)
    margin = margins.latency if low is not None and high is not None else 2 * margins.latency
    basis = {
        "device": _device(target),
        "power mode": target.environment.get("power_mode"),
        # Both TensorRT products are timed by the same worker code.
        "timing method": "API" if target.runtime in ("tensorrt", "tensorrt-rtx") else target.runtime,
        "timed shape": cell.timing.case if cell.timing else None,
    }
    ceiling = max(value * (1 + margin / 100), value + _LEAST_MS)
    return Measure(value, ceiling, value if low is None else low, high or value, basis, _doubt(cell, target))


def size(value: int | None, target: Target, margins: Margins) -> Measure | None:
    if value is None:
        return None
    ceiling = max(value * (1 + margins.size / 100), value + _LEAST_BYTES)
    return Measure(value, ceiling, value, value, {"device": _device(target)})


def error(check: Check | None, margins: Margins) -> Measure | None:
    if check is None or (value := check.relative_l2) is None:
        return None
    matters = not check.passed or share_of_limit(check) >= _LEAST_SHARE_OF_LIMIT
    return Measure(value, value * (1 + margins.error / 100), value if matters else 0, 0, {})


def share_of_limit(check: Check) -> float:
    return check.error / check.limit if check.error and check.limit else 0


def urgency(check: Check) -> tuple[bool, float, float]:
    return not check.passed, share_of_limit(check), check.relative_l2 or 0


def worst_check(cell: Cell) -> Check | None:
    return max(cell.checks, key=urgency, default=None)


def _device(target: Target) -> str | None:
    """Every Orin reports the same GPU name, so a Jetson goes by its module."""
    return target.environment.get("module") or target.device


def _doubt(cell: Cell, target: Target) -> str | None:
    if cell.telemetry and cell.telemetry.throttled:
        return "the GPU was throttled"
    if cell.telemetry and cell.telemetry.other_load:
        return "the GPU was shared"
    return None if _device(target) else "the device is unknown"
