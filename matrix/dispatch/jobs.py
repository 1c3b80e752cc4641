"""Turns a task into what one target is sent, so that it means the same on every release."""

from dataclasses import dataclass, field
from typing import Any, Literal

from matrix.dispatch.cache import Blob, Cache, Files, digest, hashes
from matrix.dispatch.plan import Task
from matrix.dispatch.prepared import MODEL_FILE
from matrix.dispatch.replies import Probe
from matrix.model.facts import Unconvertible
from matrix.spec.fields import Precision, size_in_bytes
from matrix.spec.patterns import matches


class NotPossible(Exception):
    """The cell is skipped. The message is the reason."""


@dataclass
class Job:
    wire: dict[str, Any] = field(default_factory=dict)  # it refers to the files by name
    files: Files = field(default_factory=dict)
    calibration: Literal["data", "generated", "cache"] | None = None
    quantized_graph: Files | None = None  # the model with the Q/DQ nodes that conversion gave it
    pins: dict[str, str] = field(default_factory=dict)  # layer precisions by node

    def attach(self, name: str, blob: Blob) -> str:
        self.files[name] = blob
        return name

    def attach_sets(self, folder: str, sets: list[Files]) -> list[dict[str, str]]:
        return [{name: self.attach(f"{folder}/{b.path.name}", b) for name, b in files.items()} for files in sets]

    def inherit(self, builder: "Job") -> None:
        """An engine that another job built is judged and labelled as it is there."""
        self.calibration, self.quantized_graph = builder.calibration, builder.quantized_graph
        self.wire["converted"] = builder.wire["converted"]

    def digest(self) -> str:
        return digest(self.wire, hashes(self.files))


def make_job(task: Task, probe: Probe, cache: Cache, *, latency: bool, engine: Blob | None = None) -> Job:
    """With `engine`, the target loads that instead of building."""
    model, job = task.model, Job(pins=_pins(task))
    options = {name: value for name, value in task.options.given().items() if name not in ("plugins", "run_on")}
    if "workspace" in options:
        options["workspace"] = size_in_bytes(options["workspace"])
    if job.pins:
        options["layer_precisions"] = job.pins
    job.wire = {
        "precision": task.precision,
        "quantized": model.quantized,
        "options": options,
        "plugins": [
            job.attach(f"plugins/{blob.sha256[:16]}/{blob.path.name}", blob)
            for blob in map(cache.blob, task.options.plugins or ())
        ],
        "shapes": model.plan.shapes,
        "values": model.plan.values,
        "cases": job.attach_sets("inputs", model.inputs()) if probe.runs else [],
        "timed": model.plan.timed,
        "latency": latency,
        "plan": engine and job.attach("engine.plan", engine),
        "keep_plan": bool(task.options.run_on) and not engine,
        "model": f"model/{MODEL_FILE}",
        "converted": False,
        "calibration": [],
        "calibration_cache": None,
    }
    if not engine:
        _add_model(job, task, probe, cache)
    return job


def _pins(task: Task) -> dict[str, str]:
    """Layer precisions by node name. Of several patterns that match a node, the last counts."""
    patterns = task.options.layer_precisions or {}
    names = [node.name for node in task.model.facts.nodes] if patterns else []
    known = set(names)
    pins: dict[str, str] = {}
    for pattern, precision in patterns.items():
        if not (found := [pattern] if pattern in known else [name for name in names if matches(name, [pattern])]):
            raise NotPossible(f"layer_precisions names {pattern}, which matches no node of this model")
        if precision not in ("fp32", task.model.quantized, *task.precision.split("+")):
            raise NotPossible(f"layer_precisions asks for {precision}, which {task.precision} rules out")
        pins |= dict.fromkeys(found, precision)
    return pins


def _add_model(job: Job, task: Task, probe: Probe, cache: Cache) -> None:
    model, wire = task.model, job.wire
    narrow = next((name for name in ("int8", "fp8") if task.precision.startswith(name)), None)
    if narrow not in (None, model.quantized) and (model.quantized or narrow == "fp8"):
        raise NotPossible(f"{narrow} needs a model with {narrow.upper()} Q/DQ nodes, and this is {model.precision}")
    if narrow and not model.quantized:
        from matrix.model.inputs import calibration_source

        scales = model.spec.calibration_cache
        job.calibration = "cache" if scales else calibration_source(model.facts, model.spec, model.plan)
        if not probe.strongly_typed:
            wire["calibration_cache"] = scales and job.attach("calibration.cache", cache.blob(scales))
            wire["calibration"] = [] if scales else job.attach_sets("calibration", model.calibration())
    files = model.files
    if probe.strongly_typed:
        pins = wire["options"].pop("layer_precisions", {})
        if pins or _in_graph(task) != model.precision:
            try:
                files, wire["converted"] = model.converted(_in_graph(task), pins), True
            except Unconvertible as reason:
                raise NotPossible(f"the model cannot be converted to {task.precision}: {reason}") from None
            job.quantized_graph = files if job.calibration else None
    job.files |= {f"model/{name}": blob for name, blob in files.items()}


def _in_graph(task: Task) -> Precision:
    """What a graph must be written in for the task's precision. Q/DQ nodes stay at any."""
    precision: Precision = "fp32" if task.precision == "tf32" else task.precision
    if task.model.quantized and precision in ("fp32", task.model.facts.compute):
        return task.model.precision
    return "int8+fp16" if (task.model.quantized, precision) == ("int8", "fp16") else precision
