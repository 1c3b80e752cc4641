"""Keeps host names, user names, secrets and, if asked, the weights out of a bundle."""

import getpass
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, helper, numpy_helper

from matrix.errors import TargetError
from matrix.model.graph import DEQUANTIZE, QUANTIZE, Graph, constant_tensor
from matrix.model.weights import read_array
from matrix.spec.inventory import TargetSpec
from matrix.spec.secrets import HIDDEN, Secrets, hide_credentials

_HOME = re.compile(r"(?:(?<=/home/)|(?<=/Users/))[^/\s:'\"]+")
_PUBLIC_REGISTRIES = ("nvcr.io", "docker.io")
_SETTINGS = 4  # a constant with no more values than this is a setting, such as a Resize's scales
_INDICES = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL, TensorProto.STRING)


class Scrubber:
    def __init__(self, targets: dict[str, TargetSpec], facts: Iterable[str]) -> None:
        """`facts` are texts about the targets, whose home folders give more user names away."""
        self._secrets = [Secrets(spec) for spec in targets.values()]
        names = {socket.gethostname(), *(user for text in facts for user in _HOME.findall(text))}
        with suppress(OSError, KeyError):  # a container's user may have no name
            names.add(getpass.getuser())
        for name, spec in targets.items():
            names.update(_ssh_names(name, spec), [_private_registry(spec.image or "")])
        names |= {name.partition(".")[0] for name in names if name[:1].isalpha()}
        words = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
        self._names = re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])")

    def __call__(self, text: str) -> str:
        for secrets in self._secrets:
            text = secrets.hide(text)
        return self._names.sub(HIDDEN, _HOME.sub(HIDDEN, hide_credentials(text)))

    def image(self, name: str) -> str:
        """NVIDIA's images stay readable, even though a Jetson's user is called nvidia."""
        return name if name.startswith("nvcr.io/nvidia/") else self(name)


def _ssh_names(name: str, spec: TargetSpec) -> Iterator[str]:
    if not spec.ssh:
        return
    from matrix.transport.ssh.settings import Hop, resolve

    yield name  # most are named after their host
    yield from re.sub(r"^ssh://|:\d+$", "", spec.ssh).split("@")
    with suppress(TargetError):
        hop: Hop | None = resolve(spec.ssh, spec.ssh_config)
        while hop:
            yield from (hop.host, hop.user)
            hop = hop.via


def _private_registry(image: str) -> str:
    host, slash, _ = image.partition("/")
    return host.partition(":")[0] if slash and re.search("[.:]", host) and host not in _PUBLIC_REGISTRIES else ""


def strip_notes(message: Message) -> None:
    """Exporters write stack traces, with their user's paths, into doc strings and metadata."""
    for field in message.DESCRIPTOR.fields:
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type and field.is_repeated:
            for item in getattr(message, field.name):
                strip_notes(item)
        elif field.message_type and message.HasField(field.name):
            strip_notes(getattr(message, field.name))


def weights_of(model: ModelProto) -> list[TensorProto]:
    """The constants that may have been trained, less the scales and zero points of Q/DQ nodes."""
    graph = Graph(model)
    scales = {name for node in graph.nodes if node.op in QUANTIZE | DEQUANTIZE for name in node.inputs[1:]}
    return [
        tensor
        for name, tensor in graph.constants.items()
        if prod(tensor.dims) > _SETTINGS
        and name not in scales
        and (tensor.data_type not in _INDICES or any(node.op in DEQUANTIZE for node in graph.consumers(name)))
    ]


def randomize_weights(model: ModelProto, source: Path) -> None:
    """Each tensor keeps only its mean, spread and range."""
    for proto in Graph(model).protos.values():
        if proto.op_type == "Constant" and proto.attribute[0].name == "value_floats":  # a list cannot be changed below
            proto.attribute[0].CopyFrom(helper.make_attribute("value", constant_tensor(proto)))
    random = np.random.default_rng(0)
    for tensor in weights_of(model):
        old = read_array(tensor, source)
        finite = np.nan_to_num(old.astype(np.float64), posinf=0, neginf=0)
        new = random.normal(finite.mean(), finite.std(), old.shape).clip(finite.min(), finite.max())
        tensor.CopyFrom(numpy_helper.from_array(new.astype(old.dtype), tensor.name))
