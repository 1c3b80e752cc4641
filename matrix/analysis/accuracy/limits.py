"""The default limits. benchmarks/verdict measures what they pass and catch."""

from typing import NamedTuple


class Limits(NamedTuple):
    row: float  # relative L2 of a batch row
    channel: float  # relative L2 of a slice along any other axis
    element: float  # one value's error, relative to its size plus its surroundings'
    gain: float  # a common factor's distance from 1, or a common offset relative to the RMS
    alone: float  # replaces `element` for an error that is far above all others
    step: float  # one rounding: closer values cannot be told apart
    tie: float  # the gap within which scores may change places, relative to their size
    underflow: float = 0.0  # the spacing of the smallest numbers
    fixed_point: bool = False  # noise does not shrink with the values

    def for_scores(self) -> "Limits":
        """An exponential turns a logit's absolute error into a relative one, several times the logit's own."""
        gain = self.gain if self.fixed_point else 2 * self.gain
        return self._replace(row=min(3 * self.row, max(self.row, 0.55)), channel=min(2 * self.channel, 0.95), gain=gain)


_HALF = 2.0**-24
LIMITS = {
    # Some releases round FP32 products as TF32 does, whatever their flags say. That passes, with a notice.
    "fp32": Limits(0.002, 0.01, 0.02, 5e-4, 1e-3, 2.0**-23, 0.001),
    "tf32": Limits(0.02, 0.14, 0.3, 0.003, 0.02, 2.0**-10, 0.005),
    "fp16": Limits(0.03, 0.14, 0.4, 0.004, 0.03, 2.0**-10, 0.01, _HALF),
    "bf16": Limits(0.15, 0.6, 3.0, 0.02, 0.12, 2.0**-7, 0.05),
    "int8": Limits(0.3, 0.9, 5.0, 0.04, 0.25, 2.0**-7, 0.15, _HALF, fixed_point=True),
}
LIMITS |= {"int8+fp16": LIMITS["int8"], "fp8": LIMITS["int8"]._replace(step=2.0**-4)}

FEW = 8  # fewer values than this have no scale of their own
CLIFF = 4.0  # rounding errors thin out gradually: none is this many times the next
ALONE = 0.25  # the share of its limit that is left to a row or channel whose error is far above its neighbours'


def limits_for(precision: str, written_in: str, *, quantized: bool, loss: float | None) -> Limits:
    """`written_in` is the model's own float type, and `loss` what a Q/DQ reference loses to quantization."""
    limits = max(LIMITS[precision], LIMITS[written_in], LIMITS["int8" if quantized else precision])
    if loss is None:
        return limits
    # A value that rounds the other way moves a whole step, and so do those after it. Two right runs of one
    # Q/DQ graph therefore drift apart by as much as quantization loses, but no further.
    row = min(max(1.5 * loss, 0.04), max(limits.row, 0.6 * min(loss, 1.0)))
    share = row / limits.row
    return limits._replace(
        row=row, element=limits.element * share**0.5, gain=limits.gain * max(share, 1), tie=limits.tie * min(share, 1)
    )
