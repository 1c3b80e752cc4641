"""Makes a model out of some of another's nodes. Its inputs get the values that the reference had there."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from matrix.model.cut_graph import MEASURES, CutGraph
from matrix.model.facts import Dim
from matrix.model.tensors import Tensors
from matrix.model.weights import extent, external_tensors, read_bytes
from matrix.results.records import Node

_MAX_RANK = 8  # a tensor that is made from shapes, and has no more values than this, may be a shape itself
_MAX_INLINE_BYTES = 1 << 30


@dataclass(frozen=True)
class Cut:
    model: ModelProto
    feeds: list[Tensors]  # its inputs, for each case


class Cutter:
    def __init__(self, graph: CutGraph, values: Sequence[Tensors], *, static: bool = False) -> None:
        """`values` has, for each case, the tensors that the reference could compute. `static` fixes every shape."""
        self.graph, self._values, self._static = graph, values, static
        self._symbols: dict[tuple[int, ...], str] = {}  # dynamic dimensions, by their size in each case
        for name, item in graph.inputs.items():
            for axis, dim in enumerate(item.type.tensor_type.shape.dim):
                if dim.dim_param:
                    self._symbols.setdefault(self._sizes(name, axis), dim.dim_param)

    def complete(self, names: Iterable[str]) -> frozenset[str]:
        """These nodes, less those that prepare what nothing reads, and with those that no input can replace."""
        graph, kept, needed = self.graph, set(names), set[str]()
        for node in reversed(graph.steps.values()):
            wanted = needed.intersection(node.outputs)
            if node.name in kept and not wanted and all(map(self._is_auxiliary, node.outputs)):
                kept.remove(node.name)
            elif node.name in kept or not all(map(self._can_stand_in, wanted)):
                kept.add(node.name)
                needed.update(filter(None, node.inputs))
        return frozenset(kept)

    def cut(self, names: Collection[str], marks: Iterable[str] = ()) -> Cut:
        """`names` are complete. The tensors that none of them reads become outputs, and so do the `marks`."""
        graph = self.graph
        nodes = [node for node in graph.steps.values() if node.name in names]
        made = {"", *(name for node in nodes for name in node.outputs)}
        read = {name for node in nodes if node.op not in MEASURES for name in node.inputs}
        model = ModelProto(ir_version=max(graph.model.ir_version, 4), opset_import=graph.model.opset_import)
        model.graph.name = "cut"
        model.functions.extend(graph.model.functions)
        model.graph.node.extend(graph.protos[node.name] for node in nodes)
        for name in dict.fromkeys(name for node in nodes for name in node.inputs if name not in made):
            if name in graph.constants or (name not in graph.inputs and self._is_auxiliary(name)):
                model.graph.initializer.append(self._constant(name))
                model.graph.initializer[-1].name = name
            else:
                model.graph.input.append(self._input(name))
        ends = [name for node in nodes for name in self._ends(node, read)]
        model.graph.output.extend(map(self._output, dict.fromkeys([*ends, *marks])))
        inputs = [item.name for item in model.graph.input]
        return Cut(model, [{name: self._array(name, case) for name in inputs} for case in self._values])

    def _ends(self, node: Node, read: set[str]) -> list[str]:
        graph = self.graph
        used = [name for name in node.outputs if name in graph.outputs or graph.consumers(name)] or node.outputs[:1]
        return [name for name in used if name in graph.outputs or not (name in read or self._is_auxiliary(name))]

    def _is_auxiliary(self, name: str) -> bool:
        """Weights and shapes, which TensorRT must know when it builds: they make no input and no output."""
        if name in self.graph.outputs:
            return False
        small = name in self.graph.sizes and name in self._values[0]
        return name in self.graph.fixed or (small and all(case[name].size <= _MAX_RANK for case in self._values))

    def _can_stand_in(self, name: str) -> bool:
        if name not in self._values[0]:
            return False
        first = self._values[0][name]
        varies = name in self.graph.sizes and not all(np.array_equal(first, case[name]) for case in self._values)
        return not (varies and self._is_auxiliary(name))

    def _element(self, name: str) -> int:
        """The reference widens 16-bit floats, so the graph's own word comes first."""
        if name in self.graph.types:
            return self.graph.types[name].elem_type
        if name in self._values[0]:
            return helper.np_dtype_to_tensor_dtype(self._values[0][name].dtype)
        source = next((self.graph.types[n] for n in self.graph.producer[name].inputs if n in self.graph.types), None)
        return source.elem_type if source else TensorProto.FLOAT

    def _constant(self, name: str) -> TensorProto:
        if name in self.graph.constants:
            return self.graph.constants[name]
        return numpy_helper.from_array(
            self._values[0][name].astype(helper.tensor_dtype_to_np_dtype(self._element(name)))
        )

    def _array(self, name: str, case: Tensors) -> np.ndarray:
        element = self._element(name)
        dtype = np.float32 if element == TensorProto.BFLOAT16 else helper.tensor_dtype_to_np_dtype(element)
        with np.errstate(over="ignore"):
            return np.asarray(case[name], dtype)

    def _sizes(self, name: str, axis: int) -> tuple[int, ...]:
        return tuple(case[name].shape[axis] for case in self._values)

    def _inferred(self, name: str) -> list[Dim]:
        dims = self.graph.types[name].shape.dim if name in self.graph.types else ()
        known: list[Dim] = [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in dims]
        rank = self._values[0][name].ndim if name in self._values[0] else len(known)
        return known if len(known) == rank else [None] * rank

    def _input(self, name: str) -> ValueInfoProto:
        if name in self.graph.inputs and not self._static:
            return self.graph.inputs[name]
        declared = {dim.dim_param for item in self.graph.inputs.values() for dim in item.type.tensor_type.shape.dim}
        dims: list[Dim] = []
        for axis, inferred in enumerate(self._inferred(name)):
            sizes = self._sizes(name, axis)
            if len(set(sizes)) > 1:
                dims.append(self._symbols.setdefault(sizes, f"dimension_{len(self._symbols)}"))
            else:  # a profile may allow a dynamic dimension only one size
                dims.append(inferred if inferred in declared and not self._static else sizes[0])
        return helper.make_tensor_value_info(name, self._element(name), dims)

    def _output(self, name: str) -> ValueInfoProto:
        dims = [dim if isinstance(dim, int) else None for dim in self._inferred(name)]
        return helper.make_tensor_value_info(
            name, self._element(name), dims if dims or name in self._values[0] else None
        )


def save_cut(model: ModelProto, source: Path, path: Path) -> Path:
    """With the weights that it takes from beside the model at `source`: inside it, or if many in PATH.data."""
    tensors = list(external_tensors(model))
    if sum(extent(tensor).length for tensor in tensors) + model.ByteSize() <= _MAX_INLINE_BYTES or not tensors:
        for tensor in tensors:
            tensor.raw_data = b"".join(read_bytes(tensor, source))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    else:
        with weights_beside(path).open("wb") as file:
            for tensor in tensors:
                place = {"location": weights_beside(path).name, "offset": file.tell(), "length": extent(tensor).length}
                file.writelines(read_bytes(tensor, source))
                tensor.ClearField("external_data")
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


def weights_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")
