"""Files of named arrays: NumPy's and Polygraphy's. Nothing in them is ever unpickled."""

import base64
import io
import json
import struct
import zipfile
import zlib
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from matrix.errors import UsageError

type Tensors = dict[str, np.ndarray]

MAP_FROM_BYTES = 1 << 24  # a mapping holds a file descriptor, so small arrays are simply read
_ZIP_HEADER = struct.Struct("<26xHH")
_REMEDY = "Save arrays of numbers with numpy.save or numpy.savez, or use Polygraphy's --save-inputs or --save-outputs."


def load_tensors(path: Path) -> list[Tensors]:
    """One set of arrays for each iteration in the file. A .npy file's array has the name "". Do not write to them."""
    try:
        with path.open("rb") as stream:
            head = stream.read(64)
        if not head:
            raise ValueError("the file is empty")
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            mapped = path.stat().st_size >= MAP_FROM_BYTES
            iterations = [{"": np.load(path, mmap_mode="r" if mapped else None, allow_pickle=False)}]
        elif head.startswith(b"PK"):
            iterations = [_read_npz(path)]
        elif head.startswith(b"version https://git-lfs"):
            raise UsageError(f"{path}: it is a Git LFS pointer, not the data. Run `git lfs pull`.")
        elif path.suffix.lower() == ".json" or head.lstrip().startswith((b"[", b"{")):
            iterations = _read_polygraphy(path)
        else:
            raise ValueError("it is not a .npy, .npz or Polygraphy JSON file")
        if not iterations or not all(iterations):
            raise ValueError("it holds no arrays")
        return [{name: _numbers(name, array) for name, array in tensors.items()} for tensors in iterations]
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror or error}. Give a readable .npy, .npz or .json file.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, TokenError) as error:
        raise UsageError(f"{path}: the file is cut off or damaged ({error}). Copy or save it again.") from None
    except (ValueError, MemoryError, RecursionError) as error:
        cause = "it holds pickled Python objects, which are never loaded" if "pickle" in str(error) else error
        raise UsageError(f"{path}: {str(cause).rstrip('.')}. {_REMEDY}") from None


def _numbers(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name or 'the array'} has the type {array.dtype}, which is not a type of real numbers")
    return np.asarray(array, array.dtype.newbyteorder("="))


def _read_npz(path: Path) -> Tensors:
    tensors = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                raise ValueError(f"it is a zip archive with {member.filename} in it, not a .npz file")
            with archive.open(member) as stream:
                large = member.compress_type == zipfile.ZIP_STORED and member.file_size >= MAP_FROM_BYTES
                array = _map_member(path, member) if large else None
                if array is None:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
            tensors[member.filename.removesuffix(".npy")] = array
    return tensors


def _map_member(path: Path, member: zipfile.ZipInfo) -> np.ndarray | None:
    """np.load cannot map an array inside an archive. None for those that need its full reader."""
    with path.open("rb") as stream:
        stream.seek(member.header_offset)
        start = stream.seek(sum(_ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))), io.SEEK_CUR)
        if np.lib.format.read_magic(stream) != (1, 0):
            return None
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        offset = stream.tell()
    if dtype.hasobject or offset - start + prod(shape) * dtype.itemsize != member.file_size:
        return None
    return np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")


def _read_polygraphy(path: Path) -> list[Tensors]:
    try:
        document = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise ValueError(f"its JSON is cut off or damaged ({error})") from None
    try:
        if isinstance(document, dict) and "lst" in document:  # RunResults
            runners = dict(document["lst"])
            if len(runners) > 1:
                raise UsageError(
                    f"{path}: it holds the outputs of {len(runners)} runners ({', '.join(runners)}). "
                    "Save each runner's outputs to a file of its own."
                )
            document = [iteration["outputs"] for iterations in runners.values() for iteration in iterations]
        iterations = document if isinstance(document, list) else [document]
        return [{name: _decode(name, value) for name, value in iteration.items()} for iteration in iterations]
    except (KeyError, TypeError, AttributeError):
        raise ValueError("it is JSON, but not Polygraphy's inputs or outputs") from None


def _decode(name: str, value: dict[str, Any]) -> np.ndarray:
    value = value.get("values", value)
    if "tensor" in value:
        raise ValueError(f"{name} is a PyTorch tensor, which only PyTorch can load")
    text = value["array"]
    # Early releases wrote Latin-1 text, and an archive of one array.
    data = text.encode("latin-1") if text.startswith(("\x93NUMPY", "PK\x03")) else base64.b64decode(text)
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    return loaded if isinstance(loaded, np.ndarray) else np.asarray(loaded["arr_0"])
