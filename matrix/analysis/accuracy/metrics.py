"""Task metrics against the reference: top-k agreement, detection agreement, or the user's own function."""

import math
import runpy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from matrix.analysis.accuracy.detection import agreement
from matrix.analysis.accuracy.records import Array, Observed
from matrix.errors import UsageError
from matrix.results.records import MetricResult

if TYPE_CHECKING:
    from matrix.spec.sweep import Metric


def check_metric(metric: "Metric") -> None:
    """Raises UsageError if the user's function cannot be loaded."""
    if metric.kind == "function":
        _load(metric)


def measure(metric: "Metric", observed: Sequence[Observed]) -> MetricResult:
    name = {"topk": f"top-{metric.k} agreement", "detection": "detection agreement"}.get(metric.kind, metric.function)
    value = None
    if all(case.expected.outputs.keys() <= case.outputs.keys() for case in observed):
        value = {"topk": _top_k, "detection": _detection, "function": _function}[metric.kind](metric, observed)
        value = value if math.isfinite(value) else None
    return MetricResult(name=name, value=value, minimum=metric.min, passed=value is not None and value >= metric.min)


def _load(metric: "Metric") -> Callable[..., Any]:
    if metric.file is None:
        raise UsageError('a metric of kind "function" needs a file: add file = "metric.py"')
    try:
        function = runpy.run_path(str(metric.file)).get(metric.function)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{metric.file}: the metric cannot be loaded: {error!r}. Fix the file or its path.") from error
    if not callable(function):
        raise UsageError(f"{metric.file} has no function {metric.function}: define {metric.function}(reference, got)")
    return function  # type: ignore[no-any-return]


def _function(metric: "Metric", observed: Sequence[Observed]) -> float:
    function = _load(metric)
    try:
        return float(np.mean([float(function(case.expected.outputs, case.outputs)) for case in observed]))
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{metric.file}: {metric.function} failed with {error!r}. "
            "It is called with two dicts of arrays, the reference's outputs and the engine's, and returns a number."
        ) from error


def _pair(metric: "Metric", case: Observed) -> tuple[Array, Array]:
    names = list(case.expected.outputs)
    name = metric.output or (names[0] if len(names) == 1 else None)
    if name is None or name not in names:
        raise UsageError(f"the {metric.kind} metric needs an output to read: set output to one of {', '.join(names)}")
    return case.expected.outputs[name], case.outputs[name]


def _top_k(metric: "Metric", observed: Sequence[Observed]) -> float:
    """The share of rows whose best class in the reference is among the engine's best k."""
    hits = total = 0
    for case in observed:
        ref, got = _pair(metric, case)
        if ref.shape != got.shape:
            return math.nan
        classes = next((size for size in reversed(ref.shape) if size > 1), 1)
        for r, g in zip(ref.reshape(-1, classes), got.reshape(-1, classes), strict=True):
            best = r.argmax()
            # Equal scores rank by index, as in ArgMax, so a constant output does not agree with everything.
            ahead = np.count_nonzero(~(g[:best] < g[best])) + np.count_nonzero(~(g[best:] <= g[best]))
            hits += bool(ahead < metric.k and not np.isnan(g[best]))
            total += 1
    return hits / total if total else math.nan


def _detection(metric: "Metric", observed: Sequence[Observed]) -> float:
    if metric.output:
        _pair(metric, observed[0])
    return agreement(observed, metric.output)
