"""The verdict on one output for one case."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from matrix.analysis.accuracy import floats
from matrix.analysis.accuracy.exact import count_wrong, labels, not_finite
from matrix.analysis.accuracy.layout import layout_of
from matrix.analysis.accuracy.limits import Limits, limits_for
from matrix.analysis.accuracy.records import Array, Observed, Reading, broken, is_exact
from matrix.analysis.accuracy.slices import l2_reading
from matrix.analysis.accuracy.sums import gather, histogram
from matrix.analysis.accuracy.ties import settle
from matrix.analysis.accuracy.view import View
from matrix.model.reference import Expected
from matrix.results.records import Check

if TYPE_CHECKING:
    from matrix.spec.sweep import Tolerance


def check_output(case: Observed, name: str, precision: str, quantized: bool, tolerance: "Tolerance | None") -> Check:
    if name not in case.outputs:
        present = ", ".join(list(case.outputs)[:4]) or "none"
        return _check(case, name, [broken("missing", f"the output is missing (present: {present})")])
    expected = case.expected
    loss = _loss(expected, name) if quantized else None
    allowance = loss
    if quantized and loss is None:  # integers have no loss of their own: their ties go by the floats'
        allowance = max(filter(None, (_loss(expected, other) for other in expected.outputs)), default=None)
    limits = limits_for(precision, expected.precision, quantized=quantized, loss=allowance)
    check = _compare(case, name, expected.outputs[name], limits, tolerance)
    if not check.passed and (settled := settle(expected, case.outputs, name, limits)):
        check = replace(_compare(case, name, settled.ref, limits, tolerance), ties=settled.ties)
    return replace(check, quantization_loss=loss)


def _loss(expected: Expected, name: str) -> float | None:
    """What the Q/DQ reference loses against the float model."""
    ref, exact = expected.outputs[name], expected.float_outputs.get(name)
    if exact is None or ref.shape != exact.shape or not ref.size or is_exact(ref):
        return None
    return _plain(gather(exact[None], ref[None]).relative_l2)


def _compare(case: Observed, name: str, ref: Array, limits: Limits, tolerance: "Tolerance | None") -> Check:
    got = case.outputs[name]
    if ref.shape != got.shape:
        return _check(case, name, [broken("shape", f"the shape is {list(got.shape)}, expected {list(ref.shape)}")])
    if not ref.size:
        return _check(case, name, [broken("shape", "", 0)])
    layout = layout_of(ref.shape, case.inputs)
    ref, got = layout.view(ref), layout.view(got)
    if is_exact(ref) and not tolerance:
        return _check(case, name, [count_wrong(ref, got, layout, np.not_equal, "integers", "differ")], layout.batch)

    view = View(ref, got, layout, limits)
    measured = _against(tolerance, view) if tolerance else [*floats.readings(view), *labels(view)]
    readings = [*not_finite(view), *measured]
    return replace(
        _check(case, name, readings, layout.batch),
        relative_l2=_plain(view.sums.relative_l2),
        max_abs=_plain(view.sums.max_abs),
        histogram=histogram(ref, got, view.sums),
    )


def _against(tolerance: "Tolerance", view: View) -> Iterator[Reading]:
    if tolerance.relative_l2 is not None:
        ratio = view.sums.error / np.maximum(view.sums.ref, 1e-300)
        yield l2_reading(view, float(ratio.max()), tolerance.relative_l2, ratio > tolerance.relative_l2)
    if tolerance.atol is not None or tolerance.rtol is not None:
        atol, rtol = tolerance.atol or 0.0, tolerance.rtol or 0.0

        def outside(ref: Array, got: Array) -> Array:
            if not atol and not rtol:  # float64 cannot hold every int64
                return np.asarray((ref != got) & np.isfinite(ref))
            ref = ref.astype(np.float64)
            return np.asarray(np.abs(got - ref) > atol + rtol * np.abs(ref))

        yield count_wrong(
            view.ref, view.got, view.layout, outside, "tolerance", f"are outside atol {atol:g} + rtol {rtol:g}"
        )


def _check(case: Observed, name: str, readings: list[Reading], batch: int | None = None) -> Check:
    failed = [reading for reading in readings if reading.failed]
    shown = failed[0] if failed else max(readings, key=lambda reading: (reading.share, reading.limit))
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
    )


def _plain(value: float | None) -> float | None:
    return float(value) if value is not None and abs(value) < 1e100 else None
