"""Writes small ONNX graphs in a few lines."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper

from matrix.model.facts import Dim


class Builder:
    """Methods take and return the names of tensors. A node's output has the node's name, with "_out" after it."""

    def __init__(self, opset: int = 13, seed: int = 0) -> None:
        self.graph = GraphProto(name="graph")
        self.opsets = {"": opset}
        self._random = np.random.RandomState(seed)  # its stream never changes
        self._counts: Counter[str] = Counter()

    def input(self, name: str, shape: Sequence[Dim] | None, dtype: str = "float32") -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, _element(dtype), shape))
        return name

    def output(self, tensor: str, shape: Sequence[Dim] | None = None, dtype: str = "float32") -> None:
        self.graph.output.append(helper.make_tensor_value_info(tensor, _element(dtype), shape))

    def constant(self, value: Any, dtype: str = "float32", name: str = "") -> str:
        name = name or self._fresh("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weights(self, *shape: int, scale: float = 1.0) -> str:
        return self.constant(self._random.standard_normal(shape) * scale, name=self._fresh("weights"))

    def node(self, op: str, *inputs: str, name: str = "", output: str = "", domain: str = "", **attributes: Any) -> str:
        name = name or self._fresh(op)
        output = output or f"{name}_out"
        self.opsets.setdefault(domain, 1)
        self.graph.node.append(helper.make_node(op, inputs, [output], name, domain=domain or None, **attributes))
        return output

    def conv(self, x: str, channels: int, filters: int, *, size: int = 3, stride: int = 1, name: str = "") -> str:
        shape = (filters, channels, size, size)
        kernel = self.weights(*shape, scale=(2 / prod(shape[1:])) ** 0.5)
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.node("Conv", x, kernel, self.weights(filters, scale=0.1), name=name, output="", domain="", **window)

    def linear(self, x: str, features: int, units: int, *, name: str = "", output: str = "") -> str:
        product = self.node("MatMul", x, self.weights(features, units, scale=features**-0.5), name=name)
        return self.node("Add", product, self.weights(units, scale=0.1), name=name and f"{name}_bias", output=output)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(shape, "int64"))

    def qdq(self, x: str, scale: Any, *, zero: int = 0, dtype: str = "int8", name: str = "") -> str:
        """A Q/DQ pair: per tensor for one scale, or along axis 0 for several."""
        parameters = self.constant(scale), self.constant(np.full(np.shape(scale), zero), dtype)
        axis: dict[str, Any] = {"axis": 0} if np.ndim(scale) else {}
        narrow = self.node("QuantizeLinear", x, *parameters, name=name and f"{name}_q", **axis)
        return self.node("DequantizeLinear", narrow, *parameters, name=name and f"{name}_dq", **axis)

    def model(self) -> ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        version = max(7, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=version, producer_name="trtmatrix")

    def save(self, path: Path) -> Path:
        path.write_bytes(self.model().SerializeToString())
        return path

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}"


def _element(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
