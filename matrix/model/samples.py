"""The user's own input files, matched to a model's inputs."""

import glob
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import ml_dtypes
import numpy as np

from matrix.errors import UsageError
from matrix.model.dims import no_such_input
from matrix.model.facts import ModelFacts, TensorInfo
from matrix.model.tensors import Tensors, load_tensors

_SUFFIXES = (".npy", ".npz", ".json")


def data_files(entries: Iterable[Path], model: Path) -> list[Path]:
    """The files that these paths, folders and globs name, each once."""
    files: list[Path] = []
    for entry in entries:
        if entry.is_dir():
            found = [file for file in entry.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != "."]
        elif entry.exists():
            found = [entry]
        else:
            found = [Path(name) for name in glob.glob(str(entry), recursive=True)]  # noqa: PTH207
        if not (found := sorted(filter(Path.is_file, found))):
            raise UsageError(f"{model}: there is no data at {entry}. Give .npy, .npz or Polygraphy .json files.")
        files += found
    return list(dict.fromkeys(files))


def load_samples(facts: ModelFacts, model: Path, file: Path) -> list[Tensors]:
    """Each iteration in a file, with the model's input names and types. Arrays under other names are left out."""
    status = file.stat()
    iterations = _load(file, status.st_mtime_ns, status.st_size)
    return [_matched(facts, model, file, tensors) for tensors in iterations]


def load_sample(facts: ModelFacts, model: Path, file: Path, index: int) -> Tensors:
    status = file.stat()
    return _matched(facts, model, file, _load(file, status.st_mtime_ns, status.st_size)[index])


def to_bfloat16(array: np.ndarray) -> np.ndarray:
    """Rounded to bfloat16, but kept as float32, which every NumPy has."""
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


@lru_cache(maxsize=1)
def _load(file: Path, *_version: int) -> list[Tensors]:
    """One file's iterations are asked for one after another."""
    return load_tensors(file)


def _matched(facts: ModelFacts, model: Path, file: Path, tensors: Tensors) -> Tensors:
    names = [info.name for info in facts.inputs]
    if len(names) == 1 and list(tensors) in ([""], ["arr_0"]):
        tensors = {names[0]: next(iter(tensors.values()))}
    if missing := [name for name in names if name not in tensors]:
        unknown = [name for name in tensors if name and name not in names]
        hint = f" It has {unknown[0]}, but {no_such_input(unknown[0], missing)}" if unknown else ""
        raise UsageError(
            f"{model}: {file} has no array named {', '.join(missing)}.{hint} "
            "Save every input under its name, with numpy.savez."
        )
    return {info.name: _typed(info, tensors[info.name], f"{model}: in {file},") for info in facts.inputs}


def _means_the_same(info: TensorInfo, array: np.ndarray, cast: np.ndarray) -> bool:
    """Floats may be rounded, since NumPy makes float64 unless told otherwise. Nothing else may change."""
    if cast.dtype.kind != "f":
        return np.array_equal(cast, array)
    if array.dtype.kind == "f":
        return np.array_equal(np.isfinite(cast), np.isfinite(array))
    # Integers for a float input are most often pixels that nobody has scaled.
    return info.role in ("mask", "padding", "index") and np.array_equal(cast, array)


def _typed(info: TensorInfo, array: np.ndarray, where: str) -> np.ndarray:
    wanted = np.dtype("float32" if info.dtype == "bfloat16" else info.dtype)
    if array.dtype != wanted:
        with np.errstate(all="ignore"):
            cast = array.astype(wanted)
        if not _means_the_same(info, array, cast):
            raise UsageError(
                f"{where} {info.name} is {array.dtype}, but the model takes {info.dtype}. "
                f'Save it with .astype("{wanted}").'
            )
        array = cast
    # A limit of 1 stands for a table whose size is not known.
    if info.limit and info.limit > 1 and array.size and not -info.limit <= array.min() <= array.max() < info.limit:
        raise UsageError(
            f"{where} {info.name} goes from {array.min()} to {array.max()}, but it indexes a table of {info.limit} "
            "entries. Make the data with this model's own tokenizer."
        )
    return to_bfloat16(array) if info.dtype == "bfloat16" else array
