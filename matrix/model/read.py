"""Reads, describes and writes ONNX files, without loading their external weights."""

import shutil
from pathlib import Path
from typing import Literal

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper

from matrix.errors import UsageError
from matrix.model.facts import Dim, ModelFacts, TensorInfo
from matrix.model.graph import DEQUANTIZE, MOVERS, QUANTIZE, Graph, all_nodes, opset_of
from matrix.model.order import BrokenGraph, check_names, sort_nodes
from matrix.model.roles import position_limit, with_role
from matrix.model.weights import LFS_POINTER, check_weight_files, weight_files

MAX_BYTES = 2**31 - 1  # protobuf's limit
_RENAMED = "trtmatrix.named_nodes"  # a metadata key, by which read_model tells describe
_EXPORT = "Export it to ONNX first, with torch.onnx.export."
_ENGINE = "it is a TensorRT engine, not ONNX. Give the ONNX file that it was built from."
_OTHER_FORMATS = (
    (0, LFS_POINTER, "it is a Git LFS pointer, not the model. Run `git lfs pull`."),
    (0, b"PK\x03\x04", f"it is a zip archive, such as a PyTorch checkpoint, not ONNX. {_EXPORT}"),
    (0, b"\x80", f"it is a pickle, such as a PyTorch checkpoint, not ONNX. {_EXPORT}"),
    (8, b'{"', f"it is a safetensors file, which has weights but no graph. {_EXPORT}"),
    (0, b"ptrt", _ENGINE),
    (0, b"ftrt", _ENGINE),
    (0, b"\x1f\x8b", "it is compressed with gzip. Unpack it first."),
    (0, b"<", "it is a web page, not ONNX. Download the raw file."),
    (4, b"ORTM", "it is in ONNX Runtime's own format. Give the ONNX file that it was made from."),
    (4, b"TFL3", "it is a TensorFlow Lite model. Convert it to ONNX first."),
)


def read_model(path: Path) -> ModelProto:
    """The model, with its nodes in topological order and uniquely named. External weights are checked, not loaded."""
    try:
        model = _parse(path)
        check_names(model.graph)
        check_weight_files(model, path)
        renamed = name_nodes(model.graph)
        sort_nodes(model.graph)
    except BrokenGraph as error:
        raise UsageError(f"{path}: {error}. Export it again.") from None
    except OSError as error:
        raise UsageError(f"{error.filename or path}: {error.strerror}. Give a readable ONNX file.") from None
    others = [item for item in model.metadata_props if item.key != _RENAMED]
    if len(others) < len(model.metadata_props):
        model.ClearField("metadata_props")
        model.metadata_props.extend(others)
    if renamed:
        model.metadata_props.add(key=_RENAMED, value="1")
    return model


def describe(model: ModelProto, path: Path) -> ModelFacts:
    graph = Graph(model)
    inputs = tuple(
        with_role(_info(item, path), graph) for item in model.graph.input if item.name not in graph.constants
    )
    compute = _compute_type(graph)
    narrow = {graph.quantized_type(node) for node in graph.nodes if node.op in QUANTIZE or node.op in DEQUANTIZE}
    fp8 = TensorProto.FLOAT8E4M3FN in narrow or TensorProto.FLOAT8E5M2 in narrow
    return ModelFacts(
        inputs=inputs,
        outputs=tuple(_info(item, path) for item in model.graph.output),
        opset=opset_of(model),
        precision="fp8" if fp8 else "int8" if narrow & {TensorProto.INT8, TensorProto.UINT8} else compute,
        compute=compute,
        weight_files=tuple(weight_files(model)),
        nodes=tuple(graph.top_level),
        renamed=any(item.key == _RENAMED for item in model.metadata_props),
        positions=position_limit(graph, inputs),
    )


def save_model(model: ModelProto, source: Path, folder: Path) -> Path:
    """Writes folder/model.onnx, and beside it the weights files that it uses of the model at `source`.

    They are copies. onnx refuses a weights file that is a symbolic link or has a second hard link, so linking would
    make the user's own model unreadable.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for location in weight_files(model):
        old, new = source.parent / location, folder / location
        if not (new.exists() and new.samefile(old)):
            new.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(old, new)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def write_named(path: Path, folder: Path) -> Path:
    """Writes the model with the node names that `describe` gives."""
    return save_model(read_model(path), path, folder)


def name_nodes(graph: GraphProto) -> bool:
    """Names each node that has no name, or another node's, by its operator and place. True if there were any."""
    nodes = list(all_nodes(graph))
    taken = {node.name for node in nodes}
    if len(taken) == len(nodes) and "" not in taken:
        return False
    seen = {""}
    for index, node in enumerate(nodes):
        if node.name in seen:
            name = f"{node.name or node.op_type}_{index}"
            while name in taken:
                name += "_"
            node.name = name
            taken.add(name)
        seen.add(node.name)
    return True


def _parse(path: Path) -> ModelProto:
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(64)
    if not head:
        raise UsageError(f"{path}: the file is empty. Copy or export the model again.")
    if size > MAX_BYTES:
        problem = "it is over 2 GiB, the limit for an ONNX file. Export it with external data."
    else:
        model = ModelProto()
        try:
            model.ParseFromString(path.read_bytes())
        except DecodeError:
            model.Clear()
        if model.graph.output and model.opset_import:
            return model
        if model.graph.node and model.opset_import:
            problem = "its graph has no outputs. Export it again."
        elif head.startswith(b"\x08"):  # the IR version, with which every ONNX file starts
            problem = f"the ONNX file is cut off or damaged ({size:,} bytes). Copy or export it again."
        else:
            problem = "it is not an ONNX model. Give a .onnx file, as torch.onnx.export or tf2onnx writes it."
    known = (message for offset, magic, message in _OTHER_FORMATS if head.startswith(magic, offset))
    raise UsageError(f"{path}: {next(known, problem)}")


def _info(value: ValueInfoProto, path: Path) -> TensorInfo:
    kind = value.type.WhichOneof("value") or "unknown"
    tensor = value.type.tensor_type
    if kind != "tensor_type" or not tensor.elem_type:
        return TensorInfo(value.name, "unknown" if kind == "tensor_type" else kind.removesuffix("_type"), None)
    if tensor.elem_type not in helper.get_all_tensor_dtypes():
        raise UsageError(f"{path}: {value.name} has the unknown element type {tensor.elem_type}. Export it again.")
    dims: list[Dim] = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    ]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.replace("object", "string")
    return TensorInfo(value.name, dtype, tuple(dims) if tensor.HasField("shape") else None)


def _compute_type(graph: Graph) -> Literal["fp32", "fp16", "bf16"]:
    """Values that are only stored in 16 bits, and widened before any arithmetic, do not count."""
    sources = {item.name: item.type.tensor_type.elem_type for item in graph.model.graph.input}
    sources |= {name: tensor.data_type for name, tensor in graph.constants.items()}
    sources |= {name: graph.attribute(node, "to") for node in graph.nodes if node.op == "Cast" for name in node.outputs}
    idle = MOVERS | {"Cast", "Shape"}

    def computes_in(element: int) -> bool:
        names = (name for name, found in sources.items() if found == element)
        return any(node.op not in idle for name in names for node, _ in graph.uses(name, lambda n, _: n.op in MOVERS))

    return "bf16" if computes_in(TensorProto.BFLOAT16) else "fp16" if computes_in(TensorProto.FLOAT16) else "fp32"
