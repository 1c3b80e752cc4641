"""What a run stores. Field names are the run format: add fields with defaults, and never rename one.

Unknown values are None. Floats are finite, so that run.json is plain JSON.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

FORMAT = 1

type Status = Literal["pass", "built", "mismatch", "failed", "crashed", "timeout", "skipped", "error"]
type Stage = Literal["parse", "build", "load", "run"]

FAILURES: frozenset[Status] = frozenset({"mismatch", "failed", "crashed", "timeout"})
SUCCESSES: frozenset[Status] = frozenset({"pass", "built"})


@dataclass(frozen=True, kw_only=True)
class Target:
    """One runtime on one device, as probed."""

    name: str
    runtime: str | None = None  # tensorrt, tensorrt-rtx, onnxruntime or trtexec
    version: str | None = None
    device: str | None = None
    compute_capability: str | None = None
    jetson: bool = False
    # Further facts by name: arch, os, python, numpy, driver, cuda, image, image_digest, module, l4t, jetpack,
    # power_mode, dla_cores, and TensorRT's and CUDA's variables.
    environment: dict[str, str] = field(default_factory=dict)
    definition: dict[str, Any] = field(default_factory=dict)  # its inventory table, less secrets
    problem: str | None = None  # what is missing, and how to fix it


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What lint sees in a graph."""

    rule: str
    nodes: tuple[str, ...]
    message: str
    targets: tuple[str, ...] = ()  # the targets that it concerns; empty for all


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    path: str | None = None
    sha256: str | None = None  # covers external weights too
    precision: str | None = None  # as written
    opset: int | None = None
    node_count: int | None = None
    definition: dict[str, Any] = field(default_factory=dict)  # its table in the sweep, with absolute paths
    findings: tuple[Finding, ...] = ()


class Node(NamedTuple):
    """An ONNX node. A model's graph is its nodes in topological order."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class LayerTensor:
    name: str
    dtype: str | None = None  # fp32, fp16, bf16, int8, fp8, int32, int64, bool, ...
    format: str | None = None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Layer:
    """One layer of an engine, from whichever evidence the release gives."""

    name: str
    kind: str | None = None
    nodes: tuple[str, ...] = ()  # the ONNX nodes that it implements
    precision: str | None = None
    tactic: str | None = None  # 0x and 16 hex digits
    kernel: str | None = None
    device: Literal["GPU", "DLA"] | None = None
    reformat: bool = False
    inputs: tuple[LayerTensor, ...] = ()
    outputs: tuple[LayerTensor, ...] = ()
    time_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Check:
    """The verdict on one output for one case, which is one set of inputs."""

    case: str  # such as "x:4x3x224x224"
    output: str
    passed: bool
    error: float | None  # the measure that came nearest to its limit, or went furthest past it
    limit: float | None
    measure: str  # what error and limit measure, such as "relative L2"
    message: str = ""  # where, how far and against what limit
    fault: str | None = None  # the kind of fault, as one word
    batch: int | None = None
    wrong_rows: tuple[int, ...] = ()
    relative_l2: float | None = None  # over the whole output: the figure to compare across cells
    max_abs: float | None = None
    quantization_loss: float | None = None  # relative L2 of the Q/DQ reference against the float model
    ties: int = 0  # differences that are near-ties
    unstable: bool = False  # changed when the inference was repeated
    # Counts of elements by |error| / RMS of the reference: below 1e-7, each decade from there to 1, and above 1.
    histogram: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MetricResult:
    name: str
    value: float | None
    minimum: float
    passed: bool


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Something worth knowing about a cell, whatever its status."""

    kind: str  # a short slug
    message: str
    lines: tuple[str, ...] = ()  # the log lines behind it


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The spread behind a cell's latency."""

    case: str | None = None
    samples: int | None = None
    low_ms: float | None = None  # 10th percentile, or the minimum in a trtexec log
    high_ms: float | None = None  # 90th percentile, or the lowest upper percentile in a trtexec log


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    temperature_c: float | None = None
    throttled: bool = False
    reasons: tuple[str, ...] = ()  # why it was throttled
    other_load: str | None = None  # what else used the GPU


class CellKey(NamedTuple):
    model: str
    precision: str
    variant: str
    target: str

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One build, verified at every shape."""

    model: str
    precision: str
    variant: str
    target: str
    status: Status
    stage: Stage | None = None  # where it failed
    cause: str | None = None
    nodes: tuple[str, ...] = ()  # the ONNX nodes that the failure names
    cached: bool = False
    latency_ms: float | None = None  # median GPU time
    layer_count: int | None = None

    message: str = ""  # why it has this status, in a sentence
    evidence: tuple[str, ...] = ()  # the deciding lines of the log
    next_step: str | None = None
    notices: tuple[Notice, ...] = ()
    expected_failure: str | None = None  # the sweep's reason for expecting it to fail

    checks: tuple[Check, ...] = ()
    metric: MetricResult | None = None
    reference: str | None = None  # what it was compared with
    inputs_sha256: str | None = None

    precisions_used: dict[str, int] = field(default_factory=dict)  # layers by precision
    converted: bool = False  # the model was converted to the cell's precision
    calibration: Literal["data", "generated", "cache"] | None = None
    options: dict[str, Any] = field(default_factory=dict)  # the builder options that were asked for
    workspace_bytes: int | None = None
    replayed_tactics: bool = False  # built from a timing cache
    built_on: str | None = None  # the target that built the engine, where that is another

    timing: Timing | None = None
    telemetry: Telemetry | None = None
    build_s: float | None = None
    engine_bytes: int | None = None
    memory_bytes: int | None = None  # device memory for activations
    flaky: bool = False
    measured_at: str | None = None  # ISO 8601, by the controller's clock
    command: str | None = None  # repeats this cell

    @property
    def key(self) -> CellKey:
        return CellKey(self.model, self.precision, self.variant, self.target)


@dataclass(frozen=True, kw_only=True)
class Run:
    format: int = FORMAT
    tool_version: str
    started_at: str  # ISO 8601
    duration_s: float | None = None
    interrupted: bool = False
    seed: int = 0
    timeout_s: float | None = None  # for one cell
    sources: tuple[str, ...] = ()  # the sweep file and inventory that define its targets
    targets: tuple[Target, ...]
    models: tuple[Model, ...] = ()
    cells: tuple[Cell, ...]

    @property
    def exit_status(self) -> int:
        """1 if a cell failed unexpectedly, 3 if answers are missing, otherwise 0."""
        if any(cell.status in FAILURES and not cell.expected_failure for cell in self.cells):
            return 1
        statuses = {cell.status for cell in self.cells}
        return 3 if "error" in statuses or statuses <= {"skipped"} else 0
