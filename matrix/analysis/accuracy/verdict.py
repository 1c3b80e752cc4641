"""Judges every output of every case, and sums it up in a sentence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from matrix.analysis.accuracy.blocks import walk
from matrix.analysis.accuracy.limits import LIMITS
from matrix.analysis.accuracy.metrics import measure
from matrix.analysis.accuracy.output import check_output
from matrix.analysis.accuracy.records import Array, Observed, Verdict, is_exact
from matrix.results.records import Check, MetricResult, Notice

if TYPE_CHECKING:
    from matrix.spec.sweep import Metric, Tolerance

FP32_ROUNDING = 1e-4


def judge(
    observed: Sequence[Observed],
    *,
    precision: str,
    quantized: bool,
    tolerances: "Mapping[str, Tolerance]",
    metric: "Metric | None",
) -> Verdict:
    """`precision` is the arithmetic to allow for. `quantized` says that the reference ran the Q/DQ graph itself."""
    checks, void = [], []
    with np.errstate(all="ignore"):  # NaN and Inf are findings here, not accidents
        for case in observed:
            for name, ref in case.expected.outputs.items():
                tolerance = _tolerance(name, tolerances)
                if tolerance and tolerance.ignore:
                    continue
                check = _check_both_runs(case, name, precision, quantized, tolerance)
                if check.passed and _all_nan(ref):
                    void.append(name)
                else:
                    checks.append(check)
        result = measure(metric, observed) if metric and observed else None
    return Verdict(
        passed=all(check.passed for check in checks) and (result is None or result.passed),
        compared=bool(checks or result),
        message=_sentence(checks, result, void),
        checks=tuple(checks),
        metric=result,
        notices=tuple(_notices(observed, checks, tolerances, void, exact=precision == "fp32" and not quantized)),
    )


def _tolerance(name: str, tolerances: "Mapping[str, Tolerance]") -> "Tolerance | None":
    """The output's own entry, or else the longest pattern that matches it. An empty entry means the defaults."""
    patterns = [name] if name in tolerances else [pattern for pattern in tolerances if _matches(name, pattern)]
    found = tolerances[max(patterns, key=len)] if patterns else None
    return found if found and found.model_dump(exclude_defaults=True) else None


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _check_both_runs(case: Observed, name: str, precision: str, quantized: bool, limit: "Tolerance | None") -> Check:
    check = check_output(case, name, precision, quantized, limit)
    if name not in case.repeat:
        return check
    if check.passed:
        second = check_output(replace(case, outputs=case.outputs | case.repeat), name, precision, quantized, limit)
        if not second.passed:
            check = replace(second, message=f"right once, but on a second run {second.message}")
    return replace(check, unstable=True)


def _all_nan(ref: Array) -> bool:
    if is_exact(ref) or not ref.size:
        return False
    return all(np.isnan(block).all() for _, block, _ in walk(ref[None], ref[None]))


def _sentence(checks: list[Check], metric: MetricResult | None, void: list[str]) -> str:
    wrong = list(dict.fromkeys(check.output for check in checks if not check.passed))
    parts = []
    if wrong:
        others = f" (also wrong: {_some(wrong[1:])})" if wrong[1:] else ""
        parts.append(_wrong([check for check in checks if check.output == wrong[0]]) + others)
    elif checks:
        errors = [check.relative_l2 for check in checks if check.relative_l2]
        parts.append("matches the reference" + (f" to relative L2 {max(errors):.2g}" if errors else ""))
        if losses := [check.quantization_loss for check in checks if check.quantization_loss]:
            parts.append(f"quantization itself loses {max(losses):.2g}")
    if metric:
        value = "has no value" if metric.value is None else f"is {metric.value:.4g}"
        parts.insert(len(parts) if wrong or metric.passed else 0, f"{metric.name} {value} (minimum {metric.minimum:g})")
    nothing = "the reference is all NaN" if void else "there is no output to judge"
    return "; ".join(parts) or f"nothing was compared: {nothing}"


def _wrong(checks: list[Check]) -> str:
    """One output's story over all cases."""
    first = next(check for check in checks if not check.passed)
    right = [check for check in checks if check.passed]
    batches = {check.batch for check in right}
    by_batch = first.batch and None not in batches and not batches & {c.batch for c in checks if not c.passed}
    where = f" in {_rows(first.wrong_rows)}" if first.wrong_rows and first.batch != 1 else ""
    if by_batch and (right or where):
        good = "batch " + _some([str(batch) for batch in sorted(filter(None, batches))])
        where += f" at batch {first.batch}"
    else:
        good = _some([check.case for check in right])
        where += f" at {first.case}" if len(checks) > 1 else ""
    return f"{first.output}: {f'right at {good}, ' if right else ''}wrong{where}: {first.message}"


def _rows(rows: tuple[int, ...]) -> str:
    spans = []
    for _, pairs in groupby(enumerate(rows), key=lambda pair: pair[1] - pair[0]):
        run = [str(row) for _, row in pairs]
        spans += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return f"row{'s' * (len(rows) > 1)} {_some(spans)}"


def _some(names: list[str]) -> str:
    shown = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _notices(
    observed: Sequence[Observed],
    checks: list[Check],
    tolerances: "Mapping[str, Tolerance]",
    void: list[str],
    *,
    exact: bool,
) -> Iterator[Notice]:
    def named(names: list[str]) -> str:
        return _some(list(dict.fromkeys(names)))

    if unstable := [check.output for check in checks if check.unstable]:
        yield Notice(kind="unstable", message=f"{named(unstable)} changed when the inference was repeated.")
    if tied := [check.output for check in checks if check.ties]:
        count = sum(check.ties for check in checks)
        yield Notice(kind="near-ties", message=f"Near-ties in the reference explain {count} changes in {named(tied)}.")
    error = max((check.relative_l2 or 0 for check in checks if check.passed), default=0)
    if exact and FP32_ROUNDING < error <= LIMITS["fp32"].row and observed[0].expected.precision == "fp32":
        message = f"Relative L2 {error:.2g} is more than FP32 rounds away: it is the size of TF32's or FP16's rounding."
        yield Notice(kind="coarser-than-fp32", message=message)
    loss = max((check.quantization_loss or 0 for check in checks), default=0)
    if loss > LIMITS["int8"].row:
        message = f"Quantization itself loses relative L2 {loss:.2g} on these inputs, before TensorRT adds anything."
        yield Notice(kind="quantization-loss", message=message)
    if void:
        message = f"The reference for {named(void)} is all NaN, which proves nothing: give real inputs or ranges."
        yield Notice(kind="nan-reference", message=message)
    outputs = [name for case in observed for name in case.expected.outputs]
    for pattern in tolerances:
        if outputs and not any(_matches(name, pattern) for name in outputs):
            message = f"The tolerance for {pattern!r} matches no output: the outputs are {named(outputs)}."
            yield Notice(kind="unused-tolerance", message=message)
