"""What has no allowance for rounding: integers, labels that are stored as floats, NaN and Inf."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from matrix.analysis.accuracy.blocks import position, walk
from matrix.analysis.accuracy.layout import Layout
from matrix.analysis.accuracy.limits import FEW
from matrix.analysis.accuracy.records import Array, Reading, broken, is_exact
from matrix.analysis.accuracy.view import View

FP16_MAX = 65504.0


def labels(view: View) -> Iterator[Reading]:
    """A field of whole numbers on both sides, such as the class beside a box: class 78 is not nearly class 79."""
    fields = view.ref.shape[-1]
    if not view.sums.max_abs or not 4 < fields <= FEW:
        return
    whole, exact = np.ones(fields, bool), max(1 / view.limits.step, 256)
    for _, ref, got in walk(view.ref, view.got):
        whole &= ((ref % 1 == 0) & (got % 1 == 0) & (np.abs(ref) <= exact)).reshape(-1, fields).all(axis=0)
    whole[:4] = False  # a box in whole pixels may round either way
    if whole.any() and not whole[4:].all():
        yield count_wrong(view.ref, view.got, view.layout, lambda r, g: (r != g) & whole, "integers", "differ")


def not_finite(view: View) -> Iterator[Reading]:
    def changed(ref: Array, got: Array) -> Array:
        return np.asarray(~(np.isfinite(ref) & np.isfinite(got)) & (ref != got) & ~(np.isnan(ref) & np.isnan(got)))

    if not view.sums.all_finite:
        yield count_wrong(view.ref, view.got, view.layout, changed, "nonfinite", "are NaN or Inf on one side only")


def count_wrong(
    ref: Array, got: Array, layout: Layout, test: Callable[[Array, Array], Array], fault: str, verb: str
) -> Reading:
    """Counts the elements that `test` finds wrong. None may be."""
    count, first, rows = 0, None, np.zeros(len(ref), bool)
    for index, r, g in walk(ref, got):
        wrong = test(r, g)
        if wrong.any():
            count += int(np.count_nonzero(wrong))
            first = first or position(index, wrong.shape, wrong.argmax())
            rows[index[0]] |= wrong.reshape(len(wrong), -1).any(axis=1)
    if not first:
        return broken(fault, "", 0)
    message = f"{count} of {ref.size} values {verb} (limit 0); {layout.describe(ref, got, first)}"
    if np.isinf(got[first]) and FP16_MAX < abs(float(ref[first])) < math.inf:
        message += f", which is beyond FP16's {FP16_MAX:.0f}"
    elif got.dtype == np.int32 and is_exact(ref) and not -(2**31) <= int(ref[first]) < 2**31:
        message += ", which does not fit in the output's 32 bits"
    return broken(fault, message, count, layout.rows(rows))
