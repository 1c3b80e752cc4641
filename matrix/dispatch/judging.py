"""From a measurement to a cell: its status, its cause, its layers and what is worth knowing about it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matrix.analysis.layers import computes, precisions_used, read_layers
from matrix.dispatch.jobs import Job
from matrix.dispatch.measured import Measured
from matrix.dispatch.plan import Task
from matrix.dispatch.replies import Probe
from matrix.results.records import FAILURES, Cell, Layer, Notice
from matrix.spec.fields import PRECISIONS

if TYPE_CHECKING:
    from matrix.analysis.accuracy import Observed
    from matrix.model.reference import Expected

_KEPT_FILES = ("log.txt", "log.first-try.txt", "calibration.cache")
_COPIED = ("latency_ms", "build_s", "engine_bytes", "memory_bytes", "workspace_bytes", "replayed_tactics", "flaky")
_MAX_KEPT_CASES = 3


@dataclass(frozen=True)
class Reference:
    """What a model's outputs are compared with."""

    name: str
    read: "Callable[[int], Expected]"  # by case; raises NoReference
    tf32: bool = False  # it rounds like TF32 itself
    quantized: bool = False  # it ran Q/DQ nodes that the user's model does not have


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    layers: Sequence[Layer] = ()
    files: dict[str, Path] = field(default_factory=dict)  # for the cell's folder; they last while the engine is open
    observed: "Sequence[Observed]" = ()  # the arrays behind the verdict; not those of a cached pass


def judge(measured: Measured, job: Job, probe: Probe, reference: Reference | str) -> Outcome:
    """`reference` is text where there is none, and says why."""
    task, facts, explanation = measured.task, measured.facts, measured.explanation
    times: Any = measured.document("times.json")
    layers = read_layers(
        inspector=measured.document("inspector.json"),
        selector=measured.document("selector.json"),
        log=measured.path("log.txt"),
        times=times,
        graph=task.model.facts.nodes,
    )
    cases = task.model.plan.cases
    cell = replace(
        task.cell("built" if facts.status == "ok" else facts.status, facts.message),
        **{name: getattr(facts, name) for name in _COPIED},
        cached=measured.cached,
        layer_count=len(layers) or None,
        precisions_used=precisions_used(layers),
        converted=job.wire["converted"],
        calibration=job.calibration,
        inputs_sha256=task.model.inputs_sha256() if job.wire["cases"] else None,
        timing=facts.timing and replace(facts.timing, case=cases[task.model.plan.timed].label),
        telemetry=facts.telemetry,
        measured_at=facts.measured_at,
    )
    cell = replace(cell, notices=(*facts.notices, *explanation.notices, *_notices(cell, task), *_unpinned(job, layers)))
    files = {name: path for name in _KEPT_FILES if (path := measured.path(name))}
    if facts.status in FAILURES:
        running = "".join(f" (at {case.label})" for index, case in enumerate(cases) if index == facts.case)
        return Outcome(_explained(cell, measured, running), layers, files)
    if facts.status != "ok":
        return Outcome(cell, layers, files)
    if isinstance(reference, str):
        return Outcome(replace(cell, message=f"Accuracy was not checked: {reference}"), layers, files)
    return replace(_compared(cell, measured, probe, reference), layers=layers, files=files)


def _explained(cell: Cell, measured: Measured, where: str) -> Cell:
    found = measured.explanation
    if cell.status == "timeout":
        step = "Raise --timeout if it is only slow. If it hangs, `trtmatrix reduce` finds the nodes."
        return replace(cell, stage=measured.facts.stage, cause="unknown", message=cell.message + where, next_step=step)
    known = found.message and (cell.status == "failed" or found.cause != "unknown")
    return replace(
        cell,
        stage=measured.facts.stage,
        cause=found.cause,
        nodes=found.nodes,
        message=(found.message if known else cell.message) + where,
        evidence=found.evidence,
        next_step=found.next_step,
    )


def _compared(cell: Cell, measured: Measured, probe: Probe, reference: Reference) -> Outcome:
    from matrix.analysis import accuracy
    from matrix.model.reference import NoReference

    model, facts = measured.task.model, measured.facts
    observed, gaps = [], []
    for index, (case, outputs) in enumerate(zip(model.plan.cases, facts.outputs, strict=True)):
        try:
            observed.append(
                accuracy.Observed(
                    label=case.label,
                    expected=reference.read(index),
                    inputs=model.arrays(model.inputs()[index]),
                    outputs=measured.tensors(outputs),
                    repeat=measured.tensors(facts.repeats[index]) if index < len(facts.repeats) else {},
                )
            )
        except NoReference as reason:
            gaps.append(f"{reason}" if not observed else f"at {case.label}, {reason}")
    precision, notices = _arithmetic(measured.task, probe, reference)
    verdict = accuracy.judge(
        observed,
        precision=precision,
        quantized=bool(model.quantized) or reference.quantized,
        tolerances=model.spec.tolerances,
        metric=model.spec.metric,
    )
    if verdict.passed and (gaps or not verdict.compared):  # a pass needs every shape
        cell = replace(cell, message=f"Accuracy was not checked: {gaps[0] if gaps else verdict.message}")
        if gaps:
            cell = replace(cell, next_step="Give real inputs, or name a target as the model's `reference`.")
    elif verdict.passed:
        cell = replace(cell, status="pass", message=verdict.message)
    else:
        step = "`trtmatrix locate` finds the node where it begins."
        cell = replace(cell, status="mismatch", stage="run", message=verdict.message, next_step=step)
    cell = replace(cell, checks=verdict.checks, metric=verdict.metric, reference=reference.name if observed else None)
    return Outcome(replace(cell, notices=(*cell.notices, *notices, *verdict.notices)), observed=observed)


def _arithmetic(task: Task, probe: Probe, reference: Reference) -> tuple[str, list[Notice]]:
    """The precision whose rounding the verdict allows for."""
    precision = task.model.quantized or task.precision
    if precision == "fp32" and (reference.tf32 or rounds_like_tf32(probe)):
        message = "TensorRT-RTX rounds like TF32 even with TF32 off, so this cell has TF32's limits."
        return "tf32", [Notice(kind="tf32-rounding", message=message)]
    return precision, []


def rounds_like_tf32(probe: Probe) -> bool:
    return probe.runtime == "tensorrt-rtx"


def _notices(cell: Cell, task: Task) -> Iterator[Notice]:
    asked = [name for name in task.precision.replace("tf32", "fp32").split("+") if name != "fp32"][:1]
    used = [name for name in cell.precisions_used if name in PRECISIONS]
    if asked and used and asked[0] not in used:
        message = f"{asked[0]} was asked for, but no layer of known precision uses it: they use {', '.join(used)}."
        yield Notice(kind="precision-not-used", message=message)
    elif asked and cell.layer_count and not used:
        message = f"{asked[0]} was allowed, but this release does not say whether the engine uses it."
        yield Notice(kind="precision-unknown", message=message)
    if task.model.quantized and not task.precision.startswith(task.model.quantized):
        message = f"The model's Q/DQ nodes keep their layers in {task.model.quantized}, whatever the cell's precision."
        yield Notice(kind="quantized-model", message=message)
    if cell.calibration == "generated":
        message = "INT8 was calibrated on generated inputs, which says little about real data. Give `calibration`."
        yield Notice(kind="generated-calibration", message=message)
    for note in task.model.plan.notes:
        yield Notice(kind="guessed-shapes", message=note)


def _unpinned(job: Job, layers: Sequence[Layer]) -> Iterator[Notice]:
    """A release may drop a layer's precision without a word, as TensorRT-RTX 1.7 does."""
    used = defaultdict(set)
    for layer in filter(computes, layers):
        for node in layer.nodes:
            used[node].add(layer.precision)
    if lost := [node for node, precision in job.pins.items() if used[node] and not used[node] & {precision, None}]:
        message = f"The engine does not give {len(lost)} of the nodes in layer_precisions theirs, such as {lost[0]}."
        yield Notice(kind="precision-not-used", message=message)


def save_mismatch(outcome: Outcome, folder: Path) -> dict[str, Path]:
    """The arrays of the first cases that are wrong, as `trtmatrix compare` reads them."""
    from matrix.model.archive import save_npz

    wrong = {check.case for check in outcome.cell.checks if not check.passed}
    files = {}
    for index, case in [pair for pair in enumerate(outcome.observed) if pair[1].label in wrong][:_MAX_KEPT_CASES]:
        for kind, arrays in (("inputs", case.inputs), ("expected", case.expected.outputs), ("outputs", case.outputs)):
            files[f"{kind}-{index}.npz"] = save_npz(folder / f"{kind}-{index}.npz", arrays)
    return files
