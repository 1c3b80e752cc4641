"""A model made ready for targets. Each part is made when it is first needed, once, and kept in the cache."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matrix.dispatch.cache import Cache, Files, digest, hashes
from matrix.dispatch.once import Once
from matrix.model.cases import plan_cases
from matrix.model.facts import ModelFacts
from matrix.results import codec
from matrix.results.records import Finding, Model, Target
from matrix.spec.fields import Precision
from matrix.spec.sweep import ModelSpec

if TYPE_CHECKING:
    from matrix.model.tensors import Tensors

MODEL_FILE = "model.onnx"
_heavy = threading.Semaphore(2)  # a reference or a conversion may hold several copies of a model


@functools.cache
def reference_name() -> str:
    from importlib.metadata import version  # much quicker than importing onnxruntime

    return f"ONNX Runtime {version('onnxruntime')}"


def read_facts(path: Path, cache: Cache) -> tuple[ModelFacts, Files]:
    """A model's facts, and the files that targets get: the graph with every node named, and its weights."""
    own = cache.blob(path)

    def describe(folder: Path) -> None:
        from matrix.model.read import describe, read_model

        model = read_model(path)
        facts = describe(model, path)
        (folder / "facts.json").write_bytes(codec.dump(facts))
        if facts.renamed:
            (folder / MODEL_FILE).write_bytes(model.SerializeToString())

    def check(_: Path) -> None:
        from matrix.model.read import read_model

        read_model(path)

    entry = cache.prepared(("facts", own.sha256), describe)
    facts = codec.load(ModelFacts, entry["facts.json"].path.read_bytes())
    if not all((path.parent / name).is_file() for name in facts.weight_files):
        check(path)
    weights = {os.path.normpath(name): cache.blob(path.parent / name) for name in facts.weight_files}
    if weights:
        cache.prepared(("weights", own.sha256, hashes(weights)), check)
    return facts, weights | {MODEL_FILE: entry.get(MODEL_FILE, own)}


class PreparedModel:
    """Safe across threads. Bad input raises UsageError."""

    def __init__(self, name: str, spec: ModelSpec, read: tuple[ModelFacts, Files], cache: Cache, seed: int) -> None:
        self.name, self.spec, self._cache, self._seed = name, spec, cache, seed
        self.facts, self.files = read
        self.plan = plan_cases(self.facts, spec)
        self.sha256 = digest(hashes(self.files)) if self.facts.weight_files else cache.blob(spec.path).sha256
        self._once = Once()

    @property
    def precision(self) -> Precision:
        """As the model is written."""
        return "int8+fp16" if (self.facts.precision, self.facts.compute) == ("int8", "fp16") else self.facts.precision

    @property
    def quantized(self) -> str | None:
        """The type of its Q/DQ nodes."""
        return self.facts.precision if self.facts.precision != self.facts.compute else None

    def record(self) -> Model:
        return Model(
            name=self.name,
            path=str(self.spec.path),
            sha256=self.sha256,
            precision=self.precision,
            opset=self.facts.opset,
            node_count=len(self.facts.nodes),
            definition=self.spec.model_dump(mode="json", exclude_defaults=True),
        )

    def findings(self, targets: Sequence[Target]) -> tuple[Finding, ...]:
        def run_lint(folder: Path) -> None:
            from matrix.model.lint import lint
            from matrix.model.read import read_model

            (folder / "lint.json").write_bytes(codec.dump(lint(read_model(self.spec.path), self.spec.path, targets)))

        releases = [(t.name, t.runtime, t.version, t.compute_capability) for t in targets]
        findings = self._cache.prepared(("lint", self.sha256, releases), run_lint)["lint.json"]
        return codec.load(tuple[Finding, ...], findings.path.read_bytes())

    def inputs(self) -> list[Files]:
        """For each case, a .npy file by input name."""

        def make() -> Iterable["Tensors"]:
            from matrix.model.inputs import make_inputs

            return (make_inputs(self.facts, self.spec, case, self._seed) for case in self.plan.cases)

        return self._once("inputs", lambda: self._arrays("inputs", self.spec.inputs, make))

    def inputs_sha256(self) -> str:
        return self._once("hash", lambda: digest(list(map(hashes, self.inputs()))))

    def calibration(self) -> list[Files]:
        sources = [*self.spec.inputs, *filter(None, [self.spec.calibration])]
        return self._once("calibration", lambda: self._arrays("calibration", sources, self._batches))

    def arrays(self, files: Files) -> "Tensors":
        from matrix.model.tensors import load_tensors

        return {name: load_tensors(blob.path)[0][""] for name, blob in files.items()}

    def reference(self, quantized: Files | None = None) -> Path:
        """The folder of ONNX Runtime's answers, or NoReference.

        Given the model as we `quantized` it, they are that graph's: its loss is ours, and must not count as TensorRT's.
        """

        def make(folder: Path) -> None:
            from matrix.model.reference import write_reference

            graph, plain = (quantized[MODEL_FILE].path, self.spec.path) if quantized else (self.spec.path, None)
            write_reference(graph, list(map(self.arrays, self.inputs())), folder, float_model=plain)

        key = ("reference", self.inputs_sha256(), reference_name(), quantized and digest(hashes(quantized)))
        return self._made(key, make)["0.json"].path.parent

    def converted(self, precision: Precision, keep: Mapping[str, str]) -> Files:
        """The model with these precisions written into its graph, or Unconvertible."""
        scales = self.spec.calibration_cache
        ranges: object = None
        if not self.quantized and (precision.startswith("int8") or "int8" in keep.values()):
            ranges = self._cache.blob(scales).sha256 if scales else digest(list(map(hashes, self.calibration())))

        def make(folder: Path) -> None:
            from matrix.model.convert import convert

            convert(self.spec.path, precision, folder, keep=keep, batches=self._batches, calibration_cache=scales)

        return self._made(("converted", precision, tuple(keep.items()), ranges), make)

    def _made(self, key: tuple[object, ...], make: Callable[[Path], None]) -> Files:
        def in_turn(folder: Path) -> None:
            with _heavy:
                make(folder)

        return self._once(key, lambda: self._cache.prepared((self.sha256, key), in_turn))

    def _batches(self) -> Iterable["Tensors"]:
        from matrix.model.inputs import calibration_batches

        return calibration_batches(self.facts, self.spec, self.plan, self._seed)

    def _arrays(self, kind: str, sources: Sequence[Path], make: Callable[[], Iterable["Tensors"]]) -> list[Files]:
        names = [info.name for info in self.facts.inputs]
        data = []
        if sources:
            from matrix.model.samples import data_files

            data = [self._cache.blob(file).sha256 for file in data_files(sources, self.spec.path)]

        def write(folder: Path) -> None:
            import numpy as np

            for index, tensors in enumerate(make()):
                for number, name in enumerate(names):
                    np.save(folder / f"{index}-{number}.npy", tensors[name])

        files = self._cache.prepared((kind, self.sha256, self.plan, self.spec.ranges, self._seed, data), write)
        count = len(files) // len(names) if names else 1
        return [{name: files[f"{index}-{number}.npy"] for number, name in enumerate(names)} for index in range(count)]
