"""Arrays in an engine's types. trt.nptype is broken in some releases, and NumPy is imported only to run."""

from typing import Any, Sequence

from ..outcomes import Skipped

_STORAGE = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "uint16",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "uint8",
}


def _storage(dtype: str) -> str:
    if dtype not in _STORAGE:
        raise Skipped("the engine has an input or output of type {}, which cannot be verified".format(dtype))
    return _STORAGE[dtype]


def empty(shape: Sequence[int], dtype: str) -> Any:
    import numpy

    return numpy.empty(tuple(shape), _storage(dtype))


def to_engine(array: Any, dtype: str) -> Any:
    """Up to 8.6 an engine takes INT32 where the model says INT64. bfloat16 travels as float32."""
    if dtype == "BF16":
        array = array.astype("float32").reshape(-1).view("uint32") >> 16
    return array.astype(_storage(dtype), order="C", copy=False)


def from_engine(array: Any, dtype: str) -> Any:
    if dtype == "BF16":
        return (array.reshape(-1).astype("uint32") << 16).view("float32").reshape(array.shape)
    return array.astype("bool") if dtype == "BOOL" else array
