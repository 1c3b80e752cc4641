"""The default limits. benchmarks/verdict measures what they pass and catch."""

from typing import NamedTuple


class Limits(NamedTuple):
    row: float  # relative L2 of a batch row
    channel: float  # relative L2 of a slice along any other axis
    element: float  # one value's error, relative to its size plus its surroundings'
    gain: float  # a common factor's distance from 1
    step: float  # one rounding: closer values cannot be told apart
    tie: float  # the gap within which scores may change places, relative to their size
    underflow: float = 0.0  # the spacing of the smallest numbers
    fixed_point: bool = False  # noise does not shrink with the values


_HALF = 2.0**-24
LIMITS = {
    "fp32": Limits(2e-4, 1e-3, 2e-3, 1e-4, 2.0**-23, 1e-4),
    "tf32": Limits(0.01, 0.05, 0.1, 0.004, 2.0**-10, 0.005),
    "fp16": Limits(0.02, 0.08, 0.2, 0.007, 2.0**-10, 0.01, _HALF),
    "bf16": Limits(0.1, 0.3, 0.8, 0.025, 2.0**-7, 0.05),
    "int8": Limits(0.25, 0.45, 2.0, 0.04, 2.0**-7, 0.15, _HALF, fixed_point=True),
    "fp8": Limits(0.25, 0.45, 2.0, 0.04, 2.0**-4, 0.15, _HALF, fixed_point=True),
}
LIMITS["int8+fp16"] = LIMITS["int8"]

FEW = 8  # fewer values than this have no scale of their own


def limits_for(precision: str, written_in: str, loss: float | None) -> Limits:
    """`written_in` is the model's own float type, and `loss` what a Q/DQ reference loses to quantization."""
    limits = max(LIMITS[precision], LIMITS[written_in])
    if loss is None or not limits.fixed_point:
        return limits
    # A value that rounds the other way moves a whole step, and so do those after it. Two right runs of one
    # Q/DQ graph therefore drift apart by as much as quantization loses, but no further.
    share = min(1.0, max(1.5 * loss, 0.04) / limits.row)
    return limits._replace(row=limits.row * share, element=limits.element * share**0.5, tie=limits.tie * share)
