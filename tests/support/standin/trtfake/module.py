"""Fills in `tensorrt` or `tensorrt_rtx`."""

import os

from . import builder, faults, load_plugin  # noqa: F401 - importing the builder publishes every class
from .binding import API, PUBLIC, Bound, checked, has, publish, unmodelled
from .engine import ICudaEngine
from .settings import RELEASE, VERSION
from .types import DTYPES, DataType, volume

_ALIASES = {name: member for name, (member, _) in DTYPES.items()}


@publish
class IPluginRegistry(Bound):
    def load_library(self, plugin_path: str):
        return object() if load_plugin(plugin_path) else None


@checked
def init_libnvinfer_plugins(logger, namespace: str):
    return True


@checked
def nptype(trt_type: DataType):
    import numpy

    if RELEASE < (8, 6):
        raise AttributeError("module 'numpy' has no attribute 'bool'.")  # as with NumPy 1.24 to 1.26
    for name, member in _ALIASES.items():
        if member == trt_type.name and member not in ("BF16", "FP8"):
            return numpy.dtype(name).type
    raise TypeError("Could not resolve TensorRT datatype to an equivalent numpy datatype.")


def fill(namespace):
    try:
        faults.happen("import", lambda _, message: os.write(2, f"{message}\n".encode()), {"nodes": [], "outputs": []})
    except faults.Failure as failure:
        raise ImportError(str(failure)) from None
    if RELEASE < (10, 0):
        ICudaEngine.__len__ = lambda self: len(self._names)
    names = {name: DataType._all[member] for name, member in dict(_ALIASES, fp8="FP8").items()}
    names.update(PUBLIC, nptype=nptype, volume=volume, init_libnvinfer_plugins=init_libnvinfer_plugins)
    names.update(get_plugin_registry=IPluginRegistry)
    for name in API["__module__"] if API else ():
        names.setdefault(name, type(name, (), {"__init__": unmodelled(name)}))
    namespace.update({name: value for name, value in names.items() if has("__module__", name)}, __version__=VERSION)
