"""Writes one archive with everything that a bug report needs."""

import re
import shutil
import tarfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from matrix.analysis.accuracy.sums import gather
from matrix.dispatch.jobs import Job, make_job
from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task
from matrix.dispatch.prepared import MODEL_FILE
from matrix.errors import UsageError
from matrix.investigate import commands, privacy
from matrix.investigate.bench import Bench, NoAnswer
from matrix.investigate.destination import check_destination, writing
from matrix.investigate.issue import issue_text
from matrix.investigate.pieces import failing_case
from matrix.investigate.sameness import Fault
from matrix.investigate.templates import render
from matrix.model.archive import save_npz
from matrix.model.cut import save_cut
from matrix.model.read import read_model
from matrix.model.reference import NoReference, read_reference
from matrix.results import codec
from matrix.results.records import Cell

_ENDINGS = (".zip", ".tar.gz", ".tgz")
_DEFAULT_WORKSPACE = 4 << 30
_CALIBRATORS = {b"MinMaxCalibration": "IInt8MinMaxCalibrator", b"EntropyCalibration": "IInt8EntropyCalibrator"}

type Weights = Literal["original", "random", "none"]


@dataclass(frozen=True, kw_only=True)
class Bundle:
    path: Path
    files: tuple[str, ...]
    weights: Weights
    real_inputs: bool  # it holds inputs or calibration data from the user's files
    cell: Cell


def bundle(bench: Bench, path: Path, *, random_weights: bool) -> Bundle:
    check_destination(bench, path, _ENDINGS)
    if bench.target().runtime == "onnxruntime":
        raise UsageError(
            f"{bench.task.target} is ONNX Runtime, and a bundle's script is for TensorRT. Choose another --on."
        )
    task, outcome = bench.task, bench.failure()
    if random_weights:
        task, outcome = _with_random_weights(bench, outcome)
    packer = _Packer(bench, task, outcome)
    weights = packer.pack(random_weights)
    files = sorted(str(file.relative_to(packer.folder)) for file in packer.folder.rglob("*") if file.is_file())
    with writing(path):
        _archive(packer.folder, files, path)
    real = bool(task.model.spec.inputs or (task.model.spec.calibration and "calibration-0.npz" in files))
    return Bundle(path=path, files=tuple(files), weights=weights, real_inputs=real, cell=outcome.cell)


def _with_random_weights(bench: Bench, original: Outcome) -> tuple[Task, Outcome]:
    spec = bench.task.model.spec
    privacy.randomize_weights(model := read_model(spec.path), spec.path)
    copy = save_cut(model, spec.path, bench.scratch() / MODEL_FILE)
    task = replace(bench.task, model=bench.prepare(spec.model_copy(update={"path": copy})))
    outcome = bench.run(task, "with random weights", fresh=True)
    if not Fault(original.cell, task.model.facts.nodes).shows_in(outcome.cell):
        raise NoAnswer("The failure needs the real weights. `trtmatrix reduce` leaves as few of them as it can.")
    return task, outcome


class _Packer:
    def __init__(self, bench: Bench, task: Task, outcome: Outcome) -> None:
        self._bench, self._task, self._outcome, self._cell = bench, task, outcome, outcome.cell
        self.folder = bench.scratch()
        self._index = failing_case(outcome.cell, [case.label for case in task.model.plan.cases])
        self._runs = outcome.cell.stage in ("load", "run")
        builder = bench.engine.fleet[(task.built_by or task).target]
        self._builder, self._typed = builder.record(), builder.probe.strongly_typed
        self._job: Job = make_job(task, builder.probe, bench.engine.cache, latency=False)
        used = {name: bench.engine.fleet[name] for name in (task.target, builder.name)}
        facts = [text for station in used.values() for text in station.probe.environment.values()]
        self._scrub = privacy.Scrubber({name: station.spec for name, station in used.items()}, facts)

    def pack(self, random_weights: bool) -> Weights:
        weights: Weights = "none" if not self._model() else "random" if random_weights else "original"
        self._logs()
        recipe, cell, task = self._recipe(), self._cell, self._task
        cache = self.folder / "calibration.cache"
        header = cache.read_bytes().partition(b"\n")[0].strip() if recipe.calibration_cache else b""
        script = render(
            "repro.py.jinja",
            recipe=recipe,
            options=recipe.options,
            limits=self._limits(),
            calibrator=_CALIBRATORS.get(header.rpartition(b"-")[2], "IInt8EntropyCalibrator2"),
            two_machines=bool(task.built_by),
            data_dependent=any(node.op in ("NonZero", "NonMaxSuppression") for node in task.model.facts.nodes),
        )
        (self.folder / "repro.py").write_text(script, encoding="utf-8")
        targets = [self._builder, *[self._bench.target()] * bool(task.built_by)]
        text = issue_text(cell, task.model, targets, recipe, weights, self._scrub)
        (self.folder / "ISSUE.md").write_text(text, encoding="utf-8")
        return weights

    def _model(self) -> bool:
        """As the release got it. True if it has weights."""
        for name, blob in self._job.files.items():
            if name.startswith("model/"):
                self._copy(blob.path, name.removeprefix("model/"))
        model = read_model(self.folder / MODEL_FILE)
        privacy.strip_notes(model)
        model.graph.name = "model"
        (self.folder / MODEL_FILE).write_bytes(model.SerializeToString())
        return bool(privacy.weights_of(model))

    def _logs(self) -> None:
        if log := self._outcome.files.get("log.txt"):
            with log.open(encoding="utf-8", errors="replace") as lines, (self.folder / "log.txt").open("wb") as file:
                file.writelines(
                    self._scrub("".join(some)).encode() for some in iter(lambda: lines.readlines(1 << 20), [])
                )
        if self._outcome.layers:
            (self.folder / "layers.json").write_bytes(self._scrub(codec.dump(self._outcome.layers).decode()).encode())

    def _recipe(self) -> commands.Recipe:
        wire, model, files = self._job.wire, self._task.model, self._job.files
        case = model.plan.cases[self._index]
        asked = {*wire["precision"].split("+"), wire["quantized"] or "fp32"} - {"fp32"}
        # The scales stand in for the data that they came from. Where calibration itself fails, there are none.
        scales = self._outcome.files.get("calibration.cache")
        if scales := scales or (wire["calibration_cache"] and files[wire["calibration_cache"]].path):
            self._copy(scales, "calibration.cache")
        batches = model.calibration() if wire["calibration"] and not scales else []
        for number, batch in enumerate(batches):
            save_npz(self.folder / f"calibration-{number}.npz", model.arrays(batch))
        return commands.Recipe(
            target=self._builder,
            precisions=sorted(asked & {"tf32"} if self._typed else asked),
            options=wire["options"],
            workspace=self._cell.workspace_bytes or wire["options"].get("workspace", _DEFAULT_WORKSPACE),
            shapes=wire["shapes"],
            values=wire["values"],
            case={name: case.shapes[name] for name in wire["shapes"]} | case.values,
            raw_inputs=self._arrays(),
            runs=self._runs,
            plugins=[self._copy(files[name].path, f"plugins/{Path(name).name}") for name in wire["plugins"]],
            calibration_cache=bool(scales),
            batches=len(batches),
        )

    def _arrays(self) -> dict[str, str]:
        """Gives the raw files that trtexec reads, by input."""
        model, label = self._task.model, self._task.model.plan.cases[self._index].label
        inputs = model.arrays(model.inputs()[self._index])
        save_npz(self.folder / "inputs.npz", inputs)
        if seen := next((case for case in self._outcome.observed if case.label == label), None):
            save_npz(self.folder / "expected.npz", seen.expected.outputs)
            save_npz(self.folder / "outputs.npz", seen.outputs)
        else:
            with suppress(NoReference):
                save_npz(self.folder / "expected.npz", read_reference(model.reference(), self._index).outputs)
        raw = {name: f"input-{number}.bin" for number, name in enumerate(inputs) if self._runs}
        for name, file in raw.items():
            narrow = inputs[name].dtype == np.int64 and commands.release_of(self._builder) < (9, 0)
            np.asarray(inputs[name], np.int32 if narrow else None).tofile(self.folder / file)
        return raw

    def _limits(self) -> dict[str, tuple[float, float]]:
        """For each wrong output, half of the relative L2 and of the largest error that it had."""
        label = self._task.model.plan.cases[self._index].label
        checks = [check for check in self._cell.checks if check.case == label]
        limits = {}
        for seen in (case for case in self._outcome.observed if case.label == label):
            for check in [check for check in checks if not check.passed] or checks:
                ref = seen.expected.outputs[check.output]
                runs = [run[check.output] for run in (seen.outputs, seen.repeat) if check.output in run]
                if check.fault in ("nonfinite", "shape", "missing"):  # the script looks for those anyway
                    limits[check.output] = (1.0, 0.0)
                elif ref.size and (sums := [gather(ref[None], got[None]) for got in runs if got.shape == ref.shape]):
                    relative, largest = max((each.relative_l2 or 0, each.max_abs) for each in sums)
                    limits[check.output] = (float(f"{min(relative, 1) / 2:.2g}"), float(f"{largest / 2:.2g}"))
        return limits

    def _copy(self, source: Path, name: str) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, self.folder / name)
        return name


def _archive(folder: Path, files: list[str], path: Path) -> None:
    """It unpacks into one folder, which is named like it."""
    top = re.sub(r"(?i)\.(zip|tar\.gz|tgz)$", "", path.name).lstrip(".") or "bundle"
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for name in files:
                archive.write(folder / name, f"{top}/{name}")
    else:
        with tarfile.open(path, "w:gz", compresslevel=1) as tar:
            for name in files:
                tar.add(
                    folder / name,
                    f"{top}/{name}",
                    filter=lambda info: info.replace(uid=0, gid=0, uname="", gname="", deep=False),
                )
