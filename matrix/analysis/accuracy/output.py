"""The verdict on one output for one case."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from matrix.analysis.accuracy import floats, ties
from matrix.analysis.accuracy.layout import Layout, layout_of
from matrix.analysis.accuracy.limits import limits_for
from matrix.analysis.accuracy.records import Array, Observed, Reading, broken
from matrix.analysis.accuracy.sums import Sums, blocks, gather, histogram, position
from matrix.results.records import Check

if TYPE_CHECKING:
    from matrix.spec.sweep import Tolerance


def check_output(
    case: Observed, name: str, got: Array | None, precision: str, quantized: bool, tolerance: "Tolerance | None"
) -> Check:
    ref = case.expected.outputs[name]
    if got is None:
        return _check(case, name, [broken("missing", "the output is missing")])
    losses = _quantization_losses(case) if quantized else {}
    # Integer outputs have no loss of their own: their ties go by the float outputs'.
    loss = losses.get(name, max(losses.values(), default=None))
    limits = limits_for(precision, case.expected.precision, loss)
    ref, got, tied = ties.settle(case.expected, name, got, limits)
    if ref.shape != got.shape:
        return _check(case, name, [broken("shape", f"the shape is {list(got.shape)}, expected {list(ref.shape)}")])
    if not ref.size:
        return _check(case, name, [Reading("shape", "wrong values", 0, 0)], ties=tied)

    layout = layout_of(ref.shape, case.inputs)
    ref, got = layout.view(ref), layout.view(got)
    if is_exact(ref) and not tolerance:
        found = _count(ref, got, layout, np.not_equal, "integers", "differ")
        return _check(case, name, [found], batch=layout.batch, ties=tied)

    sums = gather(ref, got)
    readings = []
    if not sums.all_finite:
        readings.append(_count(ref, got, layout, _nonfinite, "nonfinite", "are NaN or Inf on one side only"))
    if tolerance:
        readings += _against(tolerance, ref, got, sums, layout)
    else:
        readings += floats.readings(ref, got, sums, limits, layout)
    return _check(
        case,
        name,
        readings,
        batch=layout.batch,
        ties=tied,
        sums=sums,
        loss=losses.get(name),
        counts=histogram(ref, got, sums.rms),
    )


def is_exact(array: Array) -> bool:
    return array.dtype.kind in "biu"


def _quantization_losses(case: Observed) -> dict[str, float]:
    losses = {}
    for name, exact in case.expected.float_outputs.items():
        ref = case.expected.outputs.get(name)
        if ref is not None and ref.shape == exact.shape and ref.size and not is_exact(ref):
            loss = gather(np.asarray(exact)[None], np.asarray(ref)[None]).relative_l2
            if loss is not None:
                losses[name] = loss
    return losses


def _nonfinite(ref: Array, got: Array) -> Array:
    wrong: Array = ~(np.isfinite(ref) & np.isfinite(got)) & (ref != got) & ~(np.isnan(ref) & np.isnan(got))
    return wrong


def _count(
    ref: Array, got: Array, layout: Layout, test: Callable[[Array, Array], Array], fault: str, verb: str
) -> Reading:
    """Counts the elements that `test` finds wrong. None may be."""
    count, first, rows = 0, None, np.zeros(len(ref), bool)
    for index in blocks(ref.shape):
        wrong = test(ref[index], got[index])
        if wrong.any():
            count += int(np.count_nonzero(wrong))
            first = first or position(index, wrong.shape, wrong.argmax())
            rows[index[0]] |= wrong.reshape(len(wrong), -1).any(axis=1)
    message = f"{count} of {ref.size} values {verb} (limit 0); {layout.describe(ref, got, first)}" if first else ""
    return broken(fault, message, count, tuple(np.flatnonzero(rows).tolist()))


def _against(tolerance: "Tolerance", ref: Array, got: Array, sums: Sums, layout: Layout) -> list[Reading]:
    readings = []
    if tolerance.relative_l2 is not None:
        ratio = sums.error / np.maximum(sums.ref, 1e-300)
        readings.append(floats.by_row(ratio, tolerance.relative_l2, layout.describe(ref, got, sums.worst)))
    if tolerance.atol is not None or tolerance.rtol is not None:
        atol, rtol = tolerance.atol or 0.0, tolerance.rtol or 0.0

        def outside(r: Array, g: Array) -> Array:
            if not atol and not rtol:  # float64 cannot hold every int64
                return np.asarray((r != g) & np.isfinite(r))
            r = r.astype(np.float64)
            return np.asarray(np.abs(g - r) > atol + rtol * np.abs(r))

        readings.append(_count(ref, got, layout, outside, "tolerance", f"are outside atol {atol:g} + rtol {rtol:g}"))
    return readings


def _check(
    case: Observed,
    name: str,
    readings: list[Reading],
    *,
    batch: int | None = None,
    ties: int = 0,
    sums: Sums | None = None,
    loss: float | None = None,
    counts: tuple[int, ...] = (),
) -> Check:
    failed = [reading for reading in readings if reading.failed]
    shown = failed[0] if failed else max(reversed(readings), key=lambda reading: reading.share)
    return Check(
        case=case.label,
        output=name,
        passed=not failed,
        error=_plain(shown.error),
        limit=shown.limit,
        measure=shown.measure,
        message=shown.message if failed else "",
        fault=shown.fault if failed else None,
        batch=batch,
        wrong_rows=tuple(sorted({row for reading in failed for row in reading.rows})) if batch else (),
        relative_l2=_plain(sums.relative_l2) if sums else None,
        max_abs=_plain(sums.max_abs) if sums else None,
        quantization_loss=_plain(loss),
        ties=ties,
        histogram=counts,
    )


def _plain(value: float | None) -> float | None:
    return float(value) if value is not None and abs(value) < 1e100 and math.isfinite(value) else None
