"""Which of the user's files describe the same engine."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matrix.analysis.layers import read_layers
from matrix.analysis.layers.sources import from_inspector
from matrix.analysis.trtexec import files
from matrix.analysis.trtexec.command import file_name
from matrix.analysis.trtexec.log import TrtexecRun, read_log
from matrix.errors import UsageError

# Words at the end of a file's name that say what it holds, and not which engine it is about.
_ROLE = re.compile(
    r"(?i)(?:(?:^|[._-])(?:json|logs?|txt|out|layers?|layer_?info|info|graph|profiles?|build|engine|plan|trt|trtexec|onnx))+$"
)


@dataclass(eq=False)
class Engine:
    """A run of trtexec, a layer file and a profile, of which any may be missing."""

    path: Path  # the first of its files
    label: str  # tells that file from the others
    run: TrtexecRun | None = None
    layers: object = None
    times: dict[str, float] | None = None
    calibration: files.Calibration | None = None
    names: set[str] = field(default_factory=set)  # of its layers


def gather(paths: Sequence[Path], scratch: Path) -> tuple[list[Engine], list[str]]:
    """The engines in the order given, and a note on each file that was left out."""
    paths = list({path.resolve(): path for path in paths}.values())
    kinds = {path: files.kind_of(path) for path in paths}
    labels = _labels(paths)
    engines = [engine for path in paths if kinds[path] == "log" for engine in _runs(path, labels[path], scratch)]
    documents = {path: files.read_json(path) for path in paths if kinds[path] == "json"}
    profiles = {path: times for path in documents if (times := files.profile_times(documents[path])) is not None}
    notes = []

    def place(path: Path, flag: str, names: set[str], free: Callable[[Engine], bool]) -> Engine:
        engine = _owner(path, flag, names, list(filter(free, engines)))
        if not engine:
            engines.append(engine := Engine(path, labels[path]))
        engine.names = names or engine.names
        return engine

    for path, document in documents.items():
        if names := {layer.name for layer in from_inspector(document)}:
            place(path, "exportLayerInfo", names, lambda engine: engine.layers is None).layers = document
        elif not profiles.get(path):
            notes.append(f"{path} lists no layers: it is not what --exportLayerInfo or --exportProfile writes")
    for path, times in profiles.items():
        if times:
            owner = place(path, "exportProfile", {name for name, _ in times}, lambda engine: engine.times is None)
            owner.times = files.summed(times)
    for path in (path for path in paths if kinds[path] == "calibration"):
        cache = files.read_calibration(path)
        users = [engine for engine in engines if _exports(engine, "calib", path)]
        for engine in users:
            engine.calibration = cache
        if not users:
            notes.append(f"{path} is a calibration cache ({cache.header}, {cache.tensors} tensors) that no log names")
    if not engines:
        raise UsageError(f"Nothing to import: {'; '.join(notes)}. Name trtexec's logs, layer files or profiles.")
    return engines, notes


def _runs(path: Path, label: str, scratch: Path) -> list[Engine]:
    runs = read_log(path, keep_in=scratch)
    if not runs:
        raise UsageError(
            f"{path} is not a trtexec log, layer file or profile. Leave it out; "
            "`trtmatrix explain` reads other TensorRT output."
        )
    return [Engine(path, label, run) for run in runs]


def _owner(path: Path, flag: str, names: set[str], engines: list[Engine]) -> Engine | None:
    """By the name in a log's command, or else in the same folder: by a like name, or by listing the same layers."""
    stem = _stem(path)
    beside = [engine for engine in engines if _home(engine.path) == _home(path)]
    # Every run that exports to one name overwrites the file, so it is the last one's.
    named = list({engine.path: engine for engine in engines if _exports(engine, flag, path)}.values())
    choices = [
        _nearest(named, path),
        [engine for engine in beside if _stem(engine.path) == stem],
        [engine for engine in beside if _names(engine) == names],
        beside if not stem else [],
    ]
    for choice in choices:
        fitting = [engine for engine in choice if not _names(engine) or _alike(_names(engine), names)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _nearest(engines: list[Engine], path: Path) -> list[Engine]:
    depths = [len(os.path.commonpath([engine.path.resolve(), path.resolve()])) for engine in engines]
    return [engine for engine, depth in zip(engines, depths, strict=True) if depth == max(depths)]


def _names(engine: Engine) -> set[str]:
    if not engine.names and engine.run:
        engine.names = {layer.name for layer in read_layers(log=engine.run.layer_log, times=engine.run.layer_times)}
    return engine.names


def _alike(a: set[str], b: set[str]) -> bool:
    return 2 * len(a & b) >= min(len(a), len(b))


def _exports(engine: Engine, flag: str, path: Path) -> bool:
    return engine.run is not None and file_name(engine.run.flags.get(flag, "")) == path.name


def _stem(path: Path) -> str:
    return _ROLE.sub("", path.name)


def _home(path: Path) -> Path:
    """Folders such as logs/ and layers/ sort one machine's files by kind."""
    folder = path.resolve().parent
    return folder if _stem(folder) else folder.parent


def _labels(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's stem, after the folders that differ between the files if another folder has that stem too."""
    root = Path(os.path.commonpath([path.resolve().parent for path in paths]))
    folders: dict[str, set[Path]] = {}
    for path in paths:
        folders.setdefault(_stem(path), set()).add(_home(path))
    labels = {}
    for path in paths:
        parent, stem = path.resolve().parent, _stem(path)
        parts = parent.relative_to(root).parts if len(folders[stem]) > 1 else ()
        label = "/".join(filter(None, (*parts, stem))) or path.stem
        labels[path] = os.fsencode(label).decode(errors="replace")
    return labels
