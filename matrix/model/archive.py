"""Writes named arrays."""

import zipfile
from pathlib import Path

import numpy as np

from matrix.model.tensors import Tensors


def save_npz(path: Path, tensors: Tensors) -> Path:
    """numpy.savez takes names as keywords, so it cannot write a tensor named `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return path
