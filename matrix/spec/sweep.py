"""The schema of a sweep file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt

from matrix.spec.fields import LocalPath, OneOrMore, Precision, Seconds, Table
from matrix.spec.inventory import TargetSpec
from matrix.spec.options import Options
from matrix.spec.shapes import parse_shape, parse_shapes

DEFAULT_VARIANT = "default"


def _shape(value: Any) -> Any:
    return parse_shape(value) if isinstance(value, str) else value


def _shapes(value: Any) -> Any:
    return parse_shapes(value) if isinstance(value, str) else value


Dims = Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_shape, json_schema_input_type=str | list[int])]
Shapes = Annotated[dict[str, Dims], BeforeValidator(_shapes, json_schema_input_type=str | dict[str, str | list[int]])]


class Range(Table):
    """The shapes that an input may take; for a shape tensor, its values."""

    min: Dims
    opt: Dims
    max: Dims


class Tolerance(Table):
    """Replaces the default limits for an output. Each limit that is given must hold."""

    relative_l2: NonNegativeFloat | None = Field(default=None, description="|got - ref| / |ref| over each batch row.")
    atol: NonNegativeFloat | None = Field(default=None, description="Each element is within atol + rtol * |ref|.")
    rtol: NonNegativeFloat | None = Field(default=None, description="See atol.")
    ignore: bool = Field(default=False, description="Do not judge this output.")


class Metric(Table):
    """A task metric against the reference, over all of a model's inputs."""

    kind: Literal["topk", "detection", "function"]
    min: float = Field(description="The lowest value that passes.")
    output: str | None = Field(default=None, description="The output to read, where there are several.")
    k: int = Field(default=1, ge=1, description="topk: the reference's best class must be among this many.")
    file: LocalPath | None = Field(default=None, description="function: the Python file, which runs on the controller.")
    function: str = Field(default="metric", description="function: its name in that file.")


class ModelSpec(Options):
    """A model, or a glob of models, and how to exercise it."""

    path: LocalPath = Field(description="An ONNX file, or a glob.")
    name: str | None = Field(default=None, min_length=1, description="By default the file's stem.")
    precisions: OneOrMore[Precision] = Field(default=(), description="Replaces the sweep's precisions.")
    profile: dict[str, Range] = Field(
        default={}, description="min, opt and max by input. The engine is checked at all three."
    )
    shapes: OneOrMore[Shapes] = Field(default=(), description='More shapes to check, such as "x:2x3x224x224".')
    inputs: OneOrMore[LocalPath] = Field(
        default=(), description="Real inputs: .npz, .npy or Polygraphy .json; globs, folders."
    )
    ranges: dict[str, tuple[float, float]] = Field(
        default={}, description="Lowest and highest generated value, by input."
    )
    calibration: LocalPath | None = Field(
        default=None, description="A folder of .npy or .npz files for INT8 calibration."
    )
    calibration_cache: LocalPath | None = Field(default=None, description="A TensorRT calibration cache.")
    tolerances: dict[str, Tolerance] = Field(
        default={}, description="Limits by output name, where * and ? are wildcards."
    )
    reference: str | None = Field(
        default=None, description="A target whose outputs are the reference, not ONNX Runtime's."
    )
    metric: Metric | None = None


class Selector(Table):
    """Picks cells. Keys that are left out match everything; * and ? are wildcards."""

    model: OneOrMore[str] = ()
    precision: OneOrMore[str] = ()
    variant: OneOrMore[str] = ()
    target: OneOrMore[str] = ()


class Expectation(Selector):
    """Cells that are known to fail."""

    reason: str = Field(min_length=1, description="Why, such as a link to the bug.")
    cause: str | None = Field(default=None, description="Only a failure with this cause is expected.")


class Sweep(Table):
    """The cells to run: every model at every precision, in every variant, on every target."""

    models: tuple[ModelSpec, ...] = Field(min_length=1)
    precisions: OneOrMore[Precision] = Field(default=(), description="By default each model runs as it is written.")
    variants: dict[str, Options] = Field(default={}, description='Named sets of builder options. "default" has none.')
    hosts: LocalPath | None = Field(default=None, description="The inventory.")
    targets: dict[str, TargetSpec] = Field(default={}, description="Targets beside those of the inventory.")
    on: OneOrMore[str] = Field(default=(), description="The targets to use, as --on names them. By default, all.")
    exclude: tuple[Selector, ...] = Field(default=(), description="Cells to leave out.")
    expect: tuple[Expectation, ...] = Field(default=(), description="Expected failures.")
    seed: NonNegativeInt = Field(default=0, description="Seeds the generated inputs.")
    timeout: Seconds = Field(default=3600, description="Seconds for one cell, not counting waits for the GPU.")
    out: LocalPath | None = Field(default=None, description="The run's folder.")
    cache: bool = Field(default=True, description="Take unchanged cells from the cache.")
    timing_cache: bool = Field(
        default=False, description="Replay earlier tactics: faster, but hides changes in tactics."
    )
