"""Tensors as trtexec reads and writes them: raw bytes, in the engine's types."""

import os
import re
from typing import Any, Dict, Tuple

import numpy

from .job import Arrays
from .trt.dtypes import empty, from_engine, to_engine

_DUMPED = re.compile(
    r"Writing file for (input|output) binding (.+) \(with datatype (\w+) and dimensions ([\d.-]*)\) to (.+)"
)
_MEMBERS = {"fp32": "FLOAT", "fp16": "HALF", "float64": "FLOAT", "float32": "FLOAT", "float16": "HALF"}


class Inexact(Exception):
    """The outputs cannot be had bit for bit. The message says why."""


def _member(name: str) -> str:
    return _MEMBERS.get(name, name.upper())


def expected_types(inputs: Arrays, release: Tuple[int, ...]) -> Dict[str, str]:
    """trtexec widens some inputs, and reads the start of a file that is too long without a word."""
    changes = {"INT64": ("INT32", (9, 0)), "INT8": ("FLOAT", (10, 1)), "HALF": ("FLOAT", (7, 1))}
    types = {name: _member(array.dtype.name) for name, array in inputs.items()}
    return {k: changes[v][0] if v in changes and release < changes[v][1] else v for k, v in types.items()}


def write_inputs(folder: str, inputs: Arrays, types: Dict[str, str]) -> Dict[str, str]:
    files = {name: "input-{}.bin".format(number) for number, name in enumerate(inputs)}
    for name, file in files.items():
        to_engine(inputs[name], types[name]).tofile(os.path.join(folder, file))
    return files


def input_types(log: str) -> Dict[str, str]:
    return {name: _member(dtype) for side, name, dtype, _, _ in _DUMPED.findall(log) if side == "input"}


def read_outputs(folder: str, log: str) -> Arrays:
    """From the files of --dumpRawBindingsToFile."""
    dumped = [fields[1:] for fields in _DUMPED.findall(log) if fields[0] == "output"]
    if not dumped:
        raise Inexact("rounds its outputs to six digits; exact ones need 8.6, or the Python bindings")
    if len({file for _, _, _, file in dumped}) < len(dumped):
        raise Inexact("writes two outputs with similar names to one file")
    return {name: _read(name, _member(dtype), dims, os.path.join(folder, file)) for name, dtype, dims, file in dumped}


def _read(name: str, dtype: str, dims: str, path: str) -> Any:
    array = None if "-" in dims else empty([int(size) for size in dims.split(".") if size], dtype)
    if array is None or os.path.getsize(path) != array.nbytes:
        raise Inexact("does not write {}, whose shape depends on the data".format(name))
    return from_engine(numpy.fromfile(path, array.dtype).reshape(array.shape), dtype)
