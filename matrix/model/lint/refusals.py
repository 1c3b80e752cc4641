"""Quantization that a release refuses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from onnx import TensorProto

from matrix.model.graph import DEQUANTIZE, QUANTIZE
from matrix.model.lint.operators import INTEGER_OPERATORS
from matrix.model.lint.releases import ALL, EVERY, Releases
from matrix.model.lint.rules import Hit, Subject, rule
from matrix.results.records import Node

_SYMMETRIC = "Quantize again as symmetric INT8; in ONNX Runtime that is QInt8 with ActivationSymmetric."
_TYPES_SINCE: dict[int, Releases] = {
    TensorProto.FLOAT8E4M3FN: Releases((9, 0)),
    TensorProto.INT4: Releases((10, 0)),
    TensorProto.FLOAT4E2M1: Releases((10, 8)),
}


def _refusal(problem: str, remedy: str, releases: Releases = EVERY) -> Hit:
    return Hit((), problem, remedy, releases)


_ASYMMETRIC = _refusal("A zero point that is not 0 is refused, except on a DLA from TensorRT 10.11.", _SYMMETRIC)
_UINT8 = _refusal("UINT8 quantization is refused, except on a DLA from TensorRT 10.11.", _SYMMETRIC, Releases(ALL))
_BIAS = _refusal(
    "A DQ node on INT32, as on a quantized bias, is refused.",
    "Leave biases in floating point; in ONNX Runtime that is QuantizeBias=False.",
)
_SCALE = _refusal("A scale that is not above 0 is refused.", "Calibrate again, on data that reaches this tensor.")
_NO_ZERO = _refusal("Q/DQ without a zero point is refused.", "Add INT8 zeros as the third input.", Releases((9, 0)))
_IMPLIED_UINT8 = _refusal(
    "A Q node without a zero point means UINT8 in ONNX, but TensorRT refuses it or takes it as INT8.",
    "Add INT8 zeros as the third input.",
)
_PER_AXIS = _refusal("Q/DQ along an axis is not supported.", "Calibrate the float model instead.", Releases((8, 0)))
_INTEGER_OPERATOR = _refusal(
    "Integer operators, such as QLinearConv and MatMulInteger, are refused.",
    "Quantize again in the Q/DQ format, with static scales.",
)
_INT8_CONVOLUTION = _refusal(
    "An INT8 convolution fails to build, on a Myelin check of its type.",
    "Use TensorRT-RTX 1.7, or leave the convolutions in FP16.",
    Releases(rtx=(1, 7)),
)
_NO_KERNEL_SHAPE = _refusal(
    "A convolution with Q/DQ weights and no kernel_shape fails to parse.", "Add that attribute.", Releases((8, 6))
)


@rule("refused-quantization")
def refused_quantization(subject: Subject) -> Iterator[Hit]:
    found: dict[Hit, list[Node]] = defaultdict(list)
    for node in subject.nodes(QUANTIZE | DEQUANTIZE):
        for hit in _of_pair(subject, node):
            found[hit].append(node)
    for node in subject.nodes({"Conv", "ConvTranspose"}):
        for hit in _of_convolution(subject, node):
            found[hit].append(node)
    for node in subject.nodes(INTEGER_OPERATORS):
        found[_INTEGER_OPERATOR].append(node)
    return (replace(hit, nodes=nodes) for hit, nodes in found.items())


def _of_pair(subject: Subject, node: Node) -> Iterator[Hit]:
    scale, zero = subject.values(node, 1), subject.values(node, 2)
    if scale is not None and not (scale > 0).all():
        yield _SCALE
    if scale is not None and scale.size > 1:
        yield _PER_AXIS
    if zero is not None and zero.any():
        yield _ASYMMETRIC
    if node.op.startswith("TRT_"):
        return
    element = subject.graph.quantized_type(node)
    if len(node.inputs) < 3 or not node.inputs[2]:
        if node.op in QUANTIZE and not subject.graph.attribute(node, "output_dtype"):
            yield _IMPLIED_UINT8
            return
        yield _NO_ZERO
        if subject.graph.source(node.inputs[0], QUANTIZE):
            return  # its type is its Q's
    if element == TensorProto.UINT8:
        yield _UINT8
    elif element == TensorProto.INT32:
        yield _BIAS
    elif element != TensorProto.INT8:
        name = TensorProto.DataType.Name(element)
        yield _refusal(f"Quantization to {name} is refused.", _SYMMETRIC, _TYPES_SINCE.get(element, EVERY))


def _of_convolution(subject: Subject, node: Node) -> Iterator[Hit]:
    graph = subject.graph
    sources = [graph.source(name, DEQUANTIZE) for name in node.inputs[:2]]
    if sources[-1] and graph.attribute(node, "kernel_shape") is None:
        yield _NO_KERNEL_SHAPE
    if all(source and graph.quantized_type(source) in (TensorProto.INT8, TensorProto.UINT8) for source in sources):
        yield _INT8_CONVOLUTION
