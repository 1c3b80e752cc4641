"""A model's constants, wherever they are stored."""

import os
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

from matrix.errors import UsageError
from matrix.model.graph import all_graphs

LFS_POINTER = b"version https://git-lfs"
_PACKED_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}


class Extent(NamedTuple):
    """Where an external tensor's bytes are."""

    location: str
    offset: int
    length: int


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def external_tensors(model: ModelProto) -> Iterator[TensorProto]:
    graphs = list(all_graphs(model.graph))
    for graph in graphs:
        yield from filter(is_external, graph.initializer)
    for nodes in (*(graph.node for graph in graphs), *(function.node for function in model.functions)):
        for node in nodes:
            if node.op_type in ("Constant", "ConstantOfShape") or node.domain:
                yield from (a.t for a in node.attribute if a.type == AttributeProto.TENSOR and is_external(a.t))


def extent(tensor: TensorProto) -> Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    bits = _PACKED_BITS.get(TensorProto.DataType.Name(tensor.data_type))
    bits = bits or 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    length = (prod(tensor.dims) * bits + 7) // 8
    return Extent(os.path.normpath(entries.get("location", "")), int(entries.get("offset", 0)), length)


def weight_files(model: ModelProto) -> dict[str, int]:
    """Each external file, and how long it must be."""
    needed: dict[str, int] = {}
    for location, offset, length in map(extent, external_tensors(model)):
        if offset < 0:
            raise ValueError(f"the offset {offset} is negative")
        needed[location] = max(needed.get(location, 0), offset + length)
    return dict(sorted(needed.items()))


def check_weight_files(model: ModelProto, path: Path) -> None:
    try:
        needed = weight_files(model)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path}: its list of external weights is damaged ({error}). Export it again.") from None
    # A model hub's cache links both files into one other folder.
    homes = (path.parent.resolve(), path.resolve().parent)
    for location, size in needed.items():
        file = path.parent / location
        escapes = Path(location).is_absolute() or ".." in Path(location).parts or "\0" in location
        if escapes or not any(file.resolve().is_relative_to(home) for home in homes):
            raise UsageError(
                f"{path}: its weights file {location} is outside the model's folder, so it will not be read. "
                "Save the model again with its weights beside it."
            )
        if not file.is_file():
            raise UsageError(f"{path}: its weights file {location} is missing. Copy it into {path.parent.absolute()}.")
        with file.open("rb") as stream:
            if stream.read(len(LFS_POINTER)) == LFS_POINTER:
                raise UsageError(f"{path}: its weights file {location} is a Git LFS pointer. Run `git lfs pull`.")
        if (actual := file.stat().st_size) < size:
            raise UsageError(
                f"{path}: its weights file {location} is cut off: it has {actual:,} bytes and the model needs "
                f"{size:,}. Copy or export it again."
            )


def read_array(tensor: TensorProto, source: Path) -> np.ndarray:
    """A constant of the model at `source`. The tensor itself stays as it is."""
    if is_external(tensor):
        data = b"".join(read_bytes(tensor, source, extent(tensor).length or 1))
        tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{source}: the constant {tensor.name} is damaged ({error}). Export it again.") from None


def read_bytes(tensor: TensorProto, source: Path, piece: int = 1 << 22) -> Iterator[bytes]:
    """An external tensor's bytes, in pieces."""
    location, offset, length = extent(tensor)
    with (source.parent / location).open("rb") as stream:
        stream.seek(offset)
        for start in range(0, length, piece):
            yield stream.read(min(piece, length - start))


def read_chunks(tensor: TensorProto, source: Path, elements: int = 1 << 18) -> Iterator[np.ndarray]:
    """A constant's values in flat pieces, so that a large one is never in memory at once. Not for packed types."""
    if is_external(tensor):
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        yield from (np.frombuffer(data, dtype) for data in read_bytes(tensor, source, elements * dtype.itemsize))
    else:
        flat = read_array(tensor, source).reshape(-1)
        yield from (flat[start : start + elements] for start in range(0, flat.size, elements))
