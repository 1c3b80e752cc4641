"""Works out from the graph which values a model's inputs may take."""

import re
from dataclasses import replace

from matrix.model.facts import Role, TensorInfo
from matrix.model.graph import DEQUANTIZE, MOVERS, QUANTIZE, Graph
from matrix.results.records import Node

# The inputs whose values decide an output's shape.
_SHAPE_SLOTS = {
    "Reshape": (1,), "Expand": (1,), "ConstantOfShape": (0,), "Resize": (3,), "Slice": (1, 2, 3, 4), "Tile": (1,),
    "Pad": (1,), "Range": (0, 1, 2), "TopK": (1,), "OneHot": (1,), "Split": (1,), "AffineGrid": (1,),
    "CenterCropPad": (1,),
}  # fmt: skip
_SHAPE_ARITHMETIC = MOVERS | {
    "Cast", "Concat", "Gather", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Floor", "Ceil",
    "Where", "Equal", "ReduceProd", "ReduceSum", "ReduceMax", "ReduceMin",
}  # fmt: skip
_NEED_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1), ("Resize", 2), ("Upsample", 1)}
_KEEP_LENGTH = {"Conv", "Cast", "Add", "Mul", "Div", "Erf", "Gelu", "Relu"}  # a padded Conv, but for its stride
_NAMES: tuple[tuple[str, Role], ...] = (
    (r"pad.*mask", "padding"),
    (r"mask", "mask"),
    (r"token_?type|segment_?id|type_?ids", "token_type"),
    (r"position|pos_?ids", "position"),
    (r"(^|_|seq)len(gth)?s?($|_|:)", "length"),
)


def with_role(info: TensorInfo, graph: Graph) -> TensorInfo:
    integer = "int" in info.dtype
    if integer and _is_shape_tensor(info, graph):
        return replace(info, role="shape")
    uses = list(graph.uses(info.name, _keeps_values))
    limits = [size for node, position in uses if (size := _table_size(graph, node, position))]
    role = next((role for pattern, role in _NAMES if re.search(pattern, info.name.lower())), None)
    if role in ("token_type", "position", "length") and not integer:
        role = None
    if role in ("mask", "padding") and min(limits, default=0) > 2:  # "masked_ids", "mask_positions"
        role = None
    if role is None and limits:
        role = "index"
    if role is None and any((node.op, position) in _NEED_POSITIVE for node, position in uses):
        role = "positive"
    return replace(info, role=role or "data", limit=min(limits, default=None), implied=_implied(info, graph))


def position_limit(graph: Graph, inputs: tuple[TensorInfo, ...]) -> int | None:
    """The smallest table that is read at computed positions, which a guessed sequence length must stay within."""
    by_value = {
        node.name
        for info in inputs
        if info.role in ("index", "token_type")
        for node, position in graph.uses(info.name, _keeps_values)
        if position == 1
    }
    sizes = []
    for node in graph.nodes:
        if node.op not in ("Gather", "Slice") or len(node.inputs) < 2 or node.name in by_value:
            continue
        table = graph.weights(node.inputs[0])
        if table is None or len(table.dims) < 2 or all(name in graph.constants for name in node.inputs[1:]):
            continue
        sizes.append(next((dim for dim in table.dims if dim > 1), 0) if node.op == "Slice" else table.dims[0])
    # Smaller tables are for token types and the like.
    return min((size for size in sizes if size >= 8), default=None)


def _keeps_values(node: Node, position: int) -> bool:
    if node.op == "Where":
        return position > 0
    return node.op == "Concat" or (position == 0 and (node.op in MOVERS or node.op in ("Cast", "Gather")))


def _is_shape_tensor(info: TensorInfo, graph: Graph) -> bool:
    if info.shape is None or info.dynamic or len(info.shape) > 1 or info.dtype not in ("int32", "int64"):
        return False
    uses = graph.uses(info.name, lambda node, _: node.op in _SHAPE_ARITHMETIC)
    return any(position in _shape_slots(graph, node) for node, position in uses)


def _shape_slots(graph: Graph, node: Node) -> tuple[int, ...]:
    # A Loop's trip count is the length of the outputs that it stacks, beyond those that it carries.
    stacks = node.op == "Loop" and len(node.outputs) > len(graph.protos[node.name].input) - 2
    return (0,) if stacks else _SHAPE_SLOTS.get(node.op, ())


def _table_size(graph: Graph, node: Node, position: int) -> int | None:
    """How many entries this use of an input can index; 1 where that is unknown, as 0 is always valid."""
    if position != 1 or node.op not in ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"):
        return None
    table = graph.weights(node.inputs[0])
    if table is not None:
        dims = list(table.dims)
    else:
        known = graph.types.get(node.inputs[0])
        dims = [dim.dim_value for dim in known.shape.dim] if known else []
    axis = graph.attribute(node, "axis", 0)
    if not -len(dims) <= axis < len(dims):
        return 1
    return max(1, min(dims) if node.op.endswith("ND") else dims[axis])


def _implied(info: TensorInfo, graph: Graph) -> tuple[tuple[int, int], ...]:
    """Exporters often leave the channels dynamic, though the first layer's weights allow one size only."""
    if not info.shape or not info.dynamic:
        return ()
    same_shape = QUANTIZE | DEQUANTIZE | {"Cast", "Identity", "Add", "Sub", "Mul", "Div", "Relu"}
    sizes = {}
    for node, position in graph.uses(info.name, lambda node, position: position == 0 and node.op in same_shape):
        weights = graph.weights(node.inputs[1]) if position == 0 and len(node.inputs) > 1 else None
        if weights is None or len(weights.dims) < 2:
            continue
        if node.op == "Conv" and len(weights.dims) == len(info.shape):
            sizes[1] = weights.dims[1] * graph.attribute(node, "group", 1)
        elif node.op == "MatMul":
            sizes[len(info.shape) - 1] = weights.dims[-2]
        elif node.op == "Gemm" and len(info.shape) == 2 and not graph.attribute(node, "transA"):
            sizes[1] = weights.dims[graph.attribute(node, "transB", 0)]
    if len(info.shape) == 3 and (frames := _frames(info.name, graph)):
        sizes[2] = frames
    return tuple((axis, size) for axis, size in sizes.items() if not isinstance(info.shape[axis], int))


def _frames(tensor: str, graph: Graph) -> int | None:
    """Whisper takes one length only: it adds a whole table of positions to what its strided convolutions give."""
    strides, pending = {tensor: 1}, [tensor]
    while pending:
        name = pending.pop()
        for node in graph.consumers(name):
            if node.op == "Transpose" and graph.attribute(node, "perm") == [0, 2, 1]:
                added = (item for add in graph.consumers(node.outputs[0]) if add.op == "Add" for item in add.inputs)
                tables = (table.dims for item in added if (table := graph.weights(item)) is not None)
                if rows := next((dims[-2] for dims in tables if len(dims) > 1 and dims[-2] > 1), None):
                    return rows * strides[name]
            elif node.op in _KEEP_LENGTH and node.outputs and node.outputs[0] not in strides:
                window = graph.attribute(node, "kernel_shape", [1])[0]
                if sum(graph.attribute(node, "pads", [0])) == window - 1:
                    strides[node.outputs[0]] = strides[name] * graph.attribute(node, "strides", [1])[0]
                    pending.append(node.outputs[0])
    return None
