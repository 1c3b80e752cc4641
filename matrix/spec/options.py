"""Builder options: what a variant is, and what a target or a model may carry."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from matrix.spec.fields import LocalPath, OneOrMore, Size, Table

_SOURCES = ("CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS")


def _tactic_source(value: Any) -> Any:
    source = str(value).strip().upper()
    if source.lstrip("+-") not in _SOURCES:
        raise ValueError(f"{value!r} is not a tactic source: use {', '.join(_SOURCES)}, with + or - in front")
    return source


class Options(Table):
    precision_constraints: Literal["obey", "prefer"] | None = Field(
        default=None, description="Whether a precision that cannot be met fails the build, or falls back."
    )
    layer_precisions: dict[str, Literal["fp32", "fp16", "bf16", "int8"]] | None = Field(
        default=None,
        description="Precision by node name, where * and ? are wildcards. Implies obey, unless prefer is set.",
    )
    tactic_sources: OneOrMore[Annotated[str, BeforeValidator(_tactic_source)]] | None = Field(
        default=None, description='"-CUDNN" and "+CUBLAS" change the default set; bare names replace it.'
    )
    exclude_tactics: OneOrMore[str] | None = Field(
        default=None, description="Tactic ids that the builder may not choose, in hex. Needs the algorithm selector."
    )
    workspace: Size | None = Field(default=None, description='Builder workspace, such as "512M".')
    optimization_level: int | None = Field(default=None, ge=0, le=5, description="Builder optimization level.")
    sparsity: bool | None = Field(default=None, description="Allow tactics for structured-sparse weights.")
    dla_core: int | None = Field(default=None, ge=0, description="Build for this DLA core.")
    gpu_fallback: bool | None = Field(default=None, description="Let layers that the DLA refuses run on the GPU.")
    version_compatible: bool | None = Field(default=None, description="Build an engine that later releases can load.")
    hardware_compatibility: Literal["ampere_plus", "same_compute_capability"] | None = Field(
        default=None, description="Build an engine that other GPUs can load."
    )
    plugins: OneOrMore[LocalPath] | None = Field(
        default=None, description="Plugin libraries, which are sent to the target."
    )
    verbose: bool | None = Field(default=None, description="Keep TensorRT's verbose log.")
    run_on: OneOrMore[str] | None = Field(default=None, description="Also load and verify the engine on these targets.")

    def given(self) -> dict[str, Any]:
        """The builder options that are set, as JSON values."""
        return self.model_dump(mode="json", include=set(Options.model_fields), exclude_none=True)


def merge(*layers: Options) -> Options:
    """Later values win; lists and tables add up, so that a variant keeps its target's "-CUDNN"."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name in Options.model_fields:
            old, new = merged.get(name), getattr(layer, name)
            if isinstance(old, tuple) and new is not None:
                merged[name] = old + tuple(item for item in new if item not in old)
            elif isinstance(old, dict) and new is not None:
                merged[name] = old | new
            elif new is not None:
                merged[name] = new
    return Options.model_construct(**merged)
