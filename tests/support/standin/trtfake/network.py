"""A network's tensors and layers."""

from .binding import Bound, Setting, link, publish
from .callbacks import misuse
from .settings import RELEASE, RTX
from .types import CreationFlag, DataType, Dims, LayerType, data_type

_LAYER_TYPES = {
    "CONVOLUTION": "Conv",
    "ACTIVATION": "Relu Sigmoid Tanh LeakyRelu Clip HardSigmoid",
    "POOLING": "MaxPool AveragePool",
    "SCALE": "BatchNormalization",
    "SOFTMAX": "Softmax",
    "CONCATENATION": "Concat",
    "ELEMENTWISE": "Add Sub Mul Div Pow Min Max Greater Less Equal And Or",
    "SHUFFLE": "Reshape Transpose Flatten Squeeze Unsqueeze",
    "REDUCE": "ReduceMean ReduceSum ReduceMax GlobalAveragePool",
    "TOPK": "TopK ArgMax",
    "GATHER": "Gather",
    "MATRIX_MULTIPLY": "MatMul Gemm",
    "CONSTANT": "Constant",
    "IDENTITY": "Identity Cast",
    "SLICE": "Slice Split Expand",
    "SHAPE": "Shape",
    "RESIZE": "Resize",
    "QUANTIZE": "QuantizeLinear",
    "DEQUANTIZE": "DequantizeLinear",
}
_TYPE_OF = {op: kind for kind, ops in _LAYER_TYPES.items() for op in ops.split()}


@publish
class ITensor(Bound):
    def __init__(self, graph, name):
        self._graph, self._name = graph, name

    name = property(lambda self: self._name)
    dtype = property(lambda self: data_type(self._graph["tensors"][self._name][0]))
    is_shape_tensor = property(lambda self: self._name in self._graph["shape_tensors"])
    is_execution_tensor = property(lambda self: self._name not in self._graph["shape_tensors"])
    is_network_input = property(lambda self: self._name in self._graph["inputs"])
    is_network_output = property(lambda self: self._name in self._graph["outputs"])

    def _set_shape(self, shape):
        if self.is_network_input or misuse("ITensor::setDimensions", "isNetworkInput()"):
            self._graph["tensors"][self._name][1] = list(Dims(shape))

    shape = property(lambda self: Dims(self._graph["tensors"][self._name][1] or ()), _set_shape)


@publish
class ILayer(Bound):
    def __init__(self, graph, node):
        self._graph, self._node = graph, node
        self._inputs = node["inputs"][:1] if node["op"] == "Conv" else node["inputs"]
        self._precision, self._output_types = None, {}

    name = property(lambda self: self._node["name"])
    metadata = property(lambda self: f"[ONNX Layer: {self._node['name']}]")
    type = property(lambda self: LayerType._all[_TYPE_OF.get(self._node["op"], "UNARY")])
    num_inputs = property(lambda self: len(self._inputs))
    num_outputs = property(lambda self: len(self._node["outputs"]))
    precision_is_set = property(lambda self: self._precision is not None)

    def _set_precision(self, precision):
        if not isinstance(precision, DataType):
            raise TypeError("precision(): incompatible function arguments")
        if self._is_weakly_typed("setPrecision"):
            self._precision = precision

    precision = property(lambda self: self._precision or DataType._all["FLOAT"], _set_precision)

    def get_input(self, index: int):
        return ITensor(self._graph, self._inputs[index]) if self._inputs[index] else None

    def get_output(self, index: int):
        return ITensor(self._graph, self._node["outputs"][index])

    def get_output_type(self, index: int):
        return self._output_types.get(index, self.get_output(index).dtype)

    def set_output_type(self, index: int, dtype: DataType):
        if self._is_weakly_typed("setOutputType"):
            self._output_types[index] = dtype

    def _is_weakly_typed(self, call):
        return not self._graph["strong"] or misuse(f"ILayer::{call}", "!mNetwork->usingStronglyTyped()")


@publish
class INetworkDefinition(Bound):
    name = Setting(str, "Unnamed Network 0")

    def __init__(self, builder, flags):
        self._builder, self._flags, self._parser = link(builder), flags, None
        asked = {name for name, flag in CreationFlag._all.items() if flags >> int(flag) & 1}
        self._explicit_batch = RELEASE >= (10, 0) or "EXPLICIT_BATCH" in asked
        strong = RTX or RELEASE >= (11, 0) or "STRONGLY_TYPED" in asked
        self._graph = {"strong": strong, "nodes": [], "inputs": [], "outputs": []}
        self._layers = []

    flags = property(lambda self: self._flags)
    has_implicit_batch_dimension = property(lambda self: not self._explicit_batch)
    num_inputs = property(lambda self: len(self._graph["inputs"]))
    num_outputs = property(lambda self: len(self._graph["outputs"]))
    num_layers = property(lambda self: len(self._layers))

    def __len__(self):
        return len(self._layers)

    def __getitem__(self, index):
        return self._layers[index]

    def get_flag(self, flag: CreationFlag):
        return self._graph["strong"] if flag.name == "STRONGLY_TYPED" else bool(self._flags >> int(flag) & 1)

    def get_input(self, index: int):
        return ITensor(self._graph, self._graph["inputs"][index])

    def get_output(self, index: int):
        return ITensor(self._graph, self._graph["outputs"][index])

    def get_layer(self, index: int):
        return self._layers[index]

    def mark_output(self, tensor: ITensor):
        if tensor.name not in self._graph["outputs"]:
            self._graph["outputs"].append(tensor.name)

    def _fill(self, graph, parser):
        """One layer for each node, and one for each constant that a layer takes as a tensor."""
        self._graph.update(graph)
        self._parser = link(parser)  # it owns the weights
        waiting = set(graph["constants"])
        for node in graph["nodes"]:
            layer = ILayer(self._graph, node)
            for name in layer._inputs:
                if name in waiting:
                    waiting.remove(name)
                    constant = {"name": name, "op": "Constant", "inputs": [], "outputs": [name]}
                    self._layers.append(ILayer(self._graph, constant))
            self._layers.append(layer)
