"""The reference: ONNX Runtime's answers, stored in a folder. Reading one needs neither onnx nor onnxruntime."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from matrix.model.tensors import Tensors


class NoReference(Exception):
    """ONNX Runtime cannot run the model, or one case. The message is the reason."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """An ArgMax, ArgMin, TopK, NonMaxSuppression, Greater or Less node, whose near-ties may go either way."""

    op: str
    attributes: dict[str, int]
    inputs: tuple[np.ndarray | None, ...]  # as the node got them
    chosen: np.ndarray  # the indices that it gave
    direct: bool  # the output is those indices, rather than something that they select


@dataclass(frozen=True)
class Expected:
    """What judging one case needs."""

    outputs: Tensors
    float_outputs: Tensors = field(default_factory=dict)  # of a Q/DQ model without its quantization
    decisions: dict[str, tuple[Decision, ...]] = field(default_factory=dict)  # by the output that follows from them
    precision: str = "fp32"  # fp16 or bf16 where the model is written so


def write_reference(model: Path, cases: Sequence[Tensors], folder: Path, *, float_model: Path | None = None) -> None:
    """Raises NoReference if no case runs. If only some fail, `read_reference` raises it for those."""
    from matrix.model.reference_run import run_cases

    folder.mkdir(parents=True, exist_ok=True)
    for index, manifest in enumerate(run_cases(model, cases, folder, float_model)):
        (folder / f"{index}.json").write_text(json.dumps(manifest))


def read_reference(folder: Path, index: int) -> Expected:
    manifest = json.loads((folder / f"{index}.json").read_text())
    if "problem" in manifest:
        raise NoReference(manifest["problem"])

    def mapped(files: dict[str, str]) -> Tensors:
        return {name: np.asarray(np.load(folder / file, mmap_mode="r")) for name, file in files.items()}

    def decision(node: dict[str, Any]) -> Decision:
        node |= {"inputs": tuple(map(tensors.get, node["inputs"])), "chosen": tensors[node["chosen"]]}
        return Decision(**node)

    tensors = mapped(manifest["tensors"])
    return Expected(
        outputs={name: tensors[name] for name in manifest["outputs"]},
        float_outputs=mapped(manifest["float_outputs"]),
        decisions={name: tuple(map(decision, nodes)) for name, nodes in manifest["decisions"].items()},
        precision=manifest["precision"],
    )
