"""The ONNX parser."""

from pathlib import Path

from . import PLUGINS, backend, faults
from .binding import Bound, publish
from .callbacks import ILogger, adopt, log
from .faults import Failure
from .network import INetworkDefinition
from .settings import NUMBERS, RELEASE, RTX
from .types import ErrorCode, OnnxParserFlag

DATA_DEPENDENT = ("NonZero", "NonMaxSuppression")
_FIRST_RELEASE = {"NonZero": (8, 5), "NonMaxSuppression": (8, 5), "LayerNormalization": (8, 6), "Det": (99, 0)}
_FIRST_TYPE = {"uint8": (8, 5), "float8_e4m3fn": (8, 6), "bfloat16": (10, 0)}
# The inputs of each operator that are shape tensors.
_SHAPE_INPUTS = {"Reshape": [1], "Expand": [1], "Tile": [1], "ConstantOfShape": [0], "Resize": [3], "Pad": [1]}
_SHAPE_INPUTS.update(Slice=[1, 2, 3, 4], Range=[0, 1, 2], TopK=[1])


@publish
class ParserError(Bound):
    def __init__(self, code, description, node):
        self._code, self._description, self._node = code, description, node or {}

    def code(self):
        return ErrorCode._all[self._code]

    def desc(self):
        return self._description

    def node(self):
        return self._node.get("index", -1)

    def node_name(self):
        return self._node.get("onnx_name", "")

    def node_operator(self):
        return self._node.get("op", "")

    def file(self):
        return "ModelImporter.cpp"

    def line(self):
        return 726

    def func(self):
        return "parseGraph"

    def __str__(self):
        return f"In node {self.node()} ({self.func()}): {self._code}: {self._description}"


@publish
class OnnxParser(Bound):
    def __init__(self, network: INetworkDefinition, logger: ILogger):
        adopt(logger)
        self._network, self._errors = network, []
        self._flags = {"NATIVE_INSTANCENORM"} if RELEASE >= (10, 0) else set()

    num_errors = property(lambda self: len(self._errors))

    def get_error(self, index: int):
        return self._errors[index]

    def set_flag(self, flag: OnnxParserFlag):
        self._flags.add(flag.name)

    def clear_flag(self, flag: OnnxParserFlag):
        self._flags.discard(flag.name)

    def get_flag(self, flag: OnnxParserFlag):
        return flag.name in self._flags

    def parse(self, model: bytes, path=None):
        if path is not None and RELEASE < (7, 1):
            raise TypeError("parse(): incompatible function arguments")
        return self._parse(model, path)

    def parse_from_file(self, model: str):
        return self._parse(Path(model).read_bytes() if Path(model).is_file() else b"", model)

    def _parse(self, data, path):
        graph = backend.ask("describe", data, str(Path(path or "model").absolute().parent), PLUGINS)
        if "error" in graph:
            log("ERROR", f"Failed to parse ONNX model from file: {path}: {graph['error']}")
            if RELEASE >= (10, 0):  # older parsers may fail with no error on record
                self._errors.append(ParserError("MODEL_DESERIALIZE_FAILED", "Failed to parse the ONNX model.", None))
            return False
        _name_nodes(graph)
        try:
            self._check(graph)
            faults.happen("parse", log, graph)
        except Failure as failure:
            node = failure.node
            self._errors.append(ParserError("UNSUPPORTED_NODE" if node else "INVALID_VALUE", str(failure), node))
            if node and RELEASE >= (7, 1):
                where = f'{node["index"]} [{node["op"]} -> "{node["outputs"][0]}"]'
                log("ERROR", f"ModelImporter.cpp:726: While parsing node number {where}:")
            return False
        _narrow_types(graph)
        graph.update(shape_tensors=_shape_tensors(graph), data_dependent=_data_dependent(graph))
        self._network._fill(dict(graph, parser_flags=sorted(self._flags)), self)
        return True

    def _check(self, graph):
        if not self._network._explicit_batch:
            raise Failure("This version of the ONNX parser only supports networks with an explicit batch dimension.")
        for name, (dtype, _) in graph["tensors"].items():
            if _FIRST_TYPE.get(dtype, RELEASE) > RELEASE:
                log("ERROR", f"Unsupported ONNX data type: {dtype.upper()}")
                raise Failure(f'Assertion failed: convertDtype(onnxDtype.elem_type(), &trtDtype) && "{name}"')
        for node in graph["nodes"]:
            op = node["op"]
            refused = RTX and NUMBERS >= (1, 6) and op in DATA_DEPENDENT
            if refused or not node["known"] or _FIRST_RELEASE.get(op, RELEASE) > RELEASE:
                if RELEASE < (7, 1):
                    raise Failure(f"No importer registered for op: {op}", node)
                log("INFO", f"No importer registered for op: {op}. Attempting to import as plugin.")
                log("ERROR", f"3: getPluginCreator could not find plugin: {op} version: 1")
                hint = "Plugin not found, are the plugin name, version, and namespace correct?"
                raise Failure(f'Assertion failed: creator && "{hint}"', node)


def _name_nodes(graph):
    for node in graph["nodes"]:
        old = f"(Unnamed Layer* {node['index']}) [{node['op']}]"
        node["onnx_name"] = node["name"]
        node["name"] = node["name"] or (f"node_of_{node['outputs'][0]}" if RELEASE >= (8, 0) else old)
        for name in node["outputs"]:
            graph["tensors"].setdefault(name, ["float32", None])


def _narrow_types(graph):
    narrowed = {"float64": "float32", "int64": "int32" if RELEASE < (10, 0) else "int64"}
    if RELEASE < (10, 0) and any(graph["tensors"][name][0] == "int64" for name in graph["constants"]):
        log(
            "WARNING",
            "onnx2trt_utils.cpp:377: Your ONNX model has been generated with INT64 weights, while TensorRT does not "
            "natively support INT64. Attempting to cast down to INT32.",
        )
    for tensor in graph["tensors"].values():
        tensor[0] = narrowed.get(tensor[0], tensor[0])


def _shape_tensors(graph):
    found = set()
    for node in reversed(graph["nodes"]):
        found.update(name for at, name in enumerate(node["inputs"]) if at in _SHAPE_INPUTS.get(node["op"], ()))
        if node["op"] not in ("Shape", "Size") and found & set(node["outputs"]):
            found.update(node["inputs"])
    return sorted(found)


def _data_dependent(graph):
    found = set()
    for node in graph["nodes"]:
        if node["op"] in DATA_DEPENDENT or found & set(node["inputs"]):
            found.update(node["outputs"])
    return sorted(found)
