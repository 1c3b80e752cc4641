"""Measures false alarms and false passes on recorded runs.

Usage: python study.py FOLDER tuning|held-out [-v] [--honest]

The limits are set on the tuning models alone. -v lists each wrong verdict, and --honest plants no faults.
docs/verdict.md has the method.
"""

import sys
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plant
import simulate
from polygraphy.comparator import IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

from matrix.analysis.accuracy import Observed, judge
from matrix.model.reference import Expected

CNNS = ("resnet18", "resnet50", "mobilenetv2", "mobilenetv3", "efficientnet", "convnext")
TRANSFORMERS = ("vit", "dinov2", "minilm", "distilgpt2", "bert-base", "roberta", "mpnet", "sst2", "ner")
CLASSIFIERS = (*CNNS, "densenet", "vit", "sst2")
MODELS = {
    "tuning": (*CNNS, *TRANSFORMERS, "detr", "tables", "ppocr"),
    "held-out": ("densenet", "ppocr-reader", "ppocr-direction", "gpt2", "t5", "e5", "reranker", "squad"),
}
ADDED = ("features", "probabilities", "detections")  # outputs that the models do not have themselves
CASES = {"real x4": slice(0, 4), "random x4": slice(4, 8), "real x1": slice(1, 2), "random x1": slice(5, 6)}
# The run that stands for the engine, the one that stands for the reference, and the precision to judge at.
MODES = {name: (name, "reference", name) for name in ("fp32", "tf32", "fp16", "bf16", "int8")}
MODES["q/dq"] = ("int8+fp16", "int8", "int8+fp16")
CROP = np.s_[:, :100, :1024]  # of sequences and vocabularies, to keep the study quick


class Trial(NamedTuple):
    model: str
    mode: str
    case: str
    output: str
    fault: str | None
    inside: bool  # the fault is in the network, not in its output
    change: float  # relative L2: of the fault alone, or of an honest run
    noise: float  # relative L2 of the honest run
    ours: bool  # whether it passed
    polygraphy: bool
    message: str


def load(folder, run):
    outputs = {name: x[CROP].copy() if x.ndim == 3 else x for name, x in np.load(folder / f"{run}.npz").items()}
    if folder.name in CLASSIFIERS:
        powers = np.exp(outputs["logits"] - outputs["logits"].max(axis=1, keepdims=True))
        outputs["probabilities"] = powers / powers.sum(axis=1, keepdims=True)
    return outputs


def distance(a, b, ref):
    return float(np.nan_to_num(np.linalg.norm(a - b) / np.linalg.norm(ref), nan=1e9, posinf=1e9))


def verdicts(ref, got, exact, precision):
    quantized = exact is not None
    expected = Expected({"y": ref}, {"y": exact} if quantized else {})
    case = Observed(label="", outputs={"y": got}, expected=expected)
    ours = judge([case], precision=precision, quantized=quantized, tolerances={}, metric=None)
    return ours.passed, polygraphy_passes(ref, got), ours.message


def polygraphy_passes(ref, got):
    """Its default rule. Its own code takes long over statistics for its log, so it only confirms small outputs."""
    error = np.abs(got - ref)
    passed = bool(((error <= 1e-5) | (error <= 1e-5 * np.abs(ref))).all())
    if ref.size <= 1000:
        assert passed == bool(SimpleCompareFunc()(IterationResult({"y": got}), IterationResult({"y": ref}))["y"])
    return passed


def faulty(output, honest, effects, seed):
    """A fault inside the network adds its effect, as measured in FP32, to the honest run."""
    for name, effect in effects.items():
        yield name, True, honest + effect
    for fault in plant.EVERYWHERE + plant.IN_DETECTIONS * (output == "detections"):
        got = honest.copy()
        if fault(got, np.random.default_rng(seed)) is not False:
            yield fault.__name__, False, got


def trials(folder, *, honest_only):
    exact = load(folder, "reference")
    inner = {} if honest_only else {fault.__name__: load(folder, fault.__name__) for fault in simulate.FAULTS}
    for mode, (engine, reference, precision) in MODES.items():
        runs, refs = load(folder, engine), load(folder, reference)
        for case, output in [(case, output) for case in CASES for output in exact]:
            rows = CASES[case]
            ref, honest, plain = refs[output][rows], runs[output][rows], exact[output][rows]
            noise, unquantized = distance(honest, ref, ref), plain if mode == "q/dq" else None
            where = folder.name, mode, case, output
            yield Trial(*where, None, False, noise, noise, *verdicts(ref, honest, unquantized, precision))
            effects = {name: run[output][rows] - plain for name, run in inner.items()}
            seed = zlib.crc32(f"{folder.name} {case} {output}".encode())
            for fault, inside, got in () if honest_only else faulty(output, honest, effects, seed):
                change = distance(got, honest, ref)
                if change > 1e-4:  # otherwise it did not reach this output
                    yield Trial(*where, fault, inside, change, noise, *verdicts(ref, got, unquantized, precision))


def rate(some, *, passed):
    ours, theirs = (sum(getattr(trial, who) == passed for trial in some) for who in ("ours", "polygraphy"))
    return f"{ours}/{len(some)} ({ours / max(len(some), 1):.1%}) | {theirs / max(len(some), 1):.1%}"


def as_cells(results):
    """As `trtmatrix run` judges: a model's own outputs, at both batch sizes, get one verdict."""
    groups = defaultdict(list)
    for trial in results:
        if trial.output not in ADDED:
            groups[trial.model, trial.mode, trial.case.split()[0], trial.fault].append(trial)
    return [
        some[0]._replace(ours=all(t.ours for t in some), polygraphy=all(t.polygraphy for t in some))
        for some in groups.values()
    ]


def table(results):
    print("| run | false alarms | Polygraphy | missed in the output | Polygraphy | missed inside | Polygraphy |")
    print("| --- " * 7 + "|")
    for mode in [*MODES, "all"]:
        some = [trial for trial in results if mode in (trial.mode, "all")]
        columns = [rate([trial for trial in some if not trial.fault], passed=False)]
        columns += [rate([t for t in some if t.fault and t.inside == inside], passed=True) for inside in (False, True)]
        print(f"| {mode} | {' | '.join(columns)} |")


def report(results):
    print("Goals: no more than 2% false alarms, and nothing missed.\n\nBy output:")
    table(results)
    print("\nBy cell:")
    table(as_cells(results))
    print("\nMissed by output, by kind of fault:")
    missed = defaultdict(lambda: dict.fromkeys(MODES, 0))
    for trial in results:
        if trial.fault:
            missed[trial.fault][trial.mode] += trial.ours
    for fault, counts in missed.items():
        print(f"  {fault:24}", *(f"{mode} {count:<3}" for mode, count in counts.items()))
    alarms = [trial for trial in results if not trial.fault and not trial.ours]
    print(f"False alarms on outputs that are off by 0.3 or more: {sum(t.noise >= 0.3 for t in alarms)}/{len(alarms)}")
    passes = [trial for trial in results if trial.fault and trial.ours]
    print(f"Missed faults under 3 times the honest error: {sum(t.change < 3 * t.noise for t in passes)}/{len(passes)}")


if __name__ == "__main__":
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    folders = [Path(sys.argv[1]) / "runs" / name for name in MODELS[sys.argv[2]]]
    with np.errstate(all="ignore"):
        done = [trial for folder in folders for trial in trials(folder, honest_only="--honest" in sys.argv)]
    for trial in done if "-v" in sys.argv else ():
        if trial.ours == bool(trial.fault):
            print(*trial[:5], f"change {trial.change:.2g}, noise {trial.noise:.2g}: {trial.message}", sep="; ")
    report(done)
