"""What the rest of trtmatrix knows about a model. Plain records, so that they can be cached and need no onnx."""

from dataclasses import dataclass
from typing import Literal

from matrix.results.records import Node

type Dim = int | str | None  # fixed, symbolic or unnamed
type Role = Literal["data", "positive", "index", "mask", "padding", "token_type", "position", "length", "shape"]


class Unconvertible(Exception):
    """The model cannot be brought to a precision. The message is the reason; the cell is skipped."""


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output."""

    name: str
    dtype: str  # as NumPy names it, or "bfloat16"; "sequence" and the like for what is not a tensor
    shape: tuple[Dim, ...] | None  # None where even the rank is unknown
    role: Role = "data"  # what its values mean; "shape" is a shape tensor
    limit: int | None = None  # its values index a table with this many entries
    implied: tuple[tuple[int, int], ...] = ()  # (axis, size): dynamic axes that the weights fix

    @property
    def dynamic(self) -> bool:
        return self.shape is None or not all(isinstance(dim, int) for dim in self.shape)


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    opset: int | None  # of the standard domain
    precision: Literal["fp32", "fp16", "bf16", "int8", "fp8"]  # as written
    compute: Literal["fp32", "fp16", "bf16"] = "fp32"  # the narrowest floating-point type that it computes in
    weight_files: tuple[str, ...] = ()  # external data, relative to the model's folder
    # The top-level graph in topological order. A node's inputs end with what its subgraphs take from outside.
    nodes: tuple[Node, ...] = ()
    renamed: bool = False  # some nodes had to be named, so the file's own bytes do not have these names
    positions: int | None = None  # rows in the smallest table that looks like a position embedding
