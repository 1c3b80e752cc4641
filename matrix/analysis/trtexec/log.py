"""A trtexec log as one record for each run in it, read in one pass."""

import re
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from matrix.analysis import logtext
from matrix.analysis.causes.diagnosis import Explanation, Outcome, diagnose
from matrix.analysis.causes.scan import Scan
from matrix.analysis.layers.log import LayerLog
from matrix.analysis.trtexec import command
from matrix.results.records import Stage, Timing

MOST_ROWS = 200_000  # of a profile

_NUMBER = r"\d{1,12}(?:\.\d+)?(?:e[-+]\d\d?)?"
_FACT = re.compile(
    r"\[I\] (?:\[TRT\] )?(Model|Precision|Selected Device|Compute Capability|SMs|Device Global Memory"
    r"|TensorRT(?:-RTX)? version|Total Activation Memory|Created engine with size|GPU Compute Time|Timing trace has"
    r"|Engine built in|Engine deserialized in|Finish(?:ed)? parsing|Start parsing|Starting inference|Load engine"
    r"|=== Model Options)(?:: *| (?=[\d=a-z])|$)(.*)",
    re.MULTILINE,
)
_FIGURES = r"\d+\.\d+ +(?P<mean>\d{1,12}\.\d+)(?: +(?P<median>\d{1,12}\.\d+))? +\d+\.\d"
_ROWS = {
    "name first": rf"(?P<name>.*?\S) +{_FIGURES}",
    "name last": rf"{_FIGURES} +(?P<name>.+)",
}  # up to 8.5, and later
_TABLE = re.compile(r"\[I\] (?:GPU Compute\s*$|=== Profile \()", re.MULTILINE)
_PARSER_FAILED = re.compile(r"(?i)Failed to parse|Parsing model failed|While parsing node|Could not parse|In node \d")


@dataclass(frozen=True, kw_only=True)
class TrtexecRun:
    """Values that the log does not state are None."""

    text: Path | None  # its own part of the log, where read_log was asked to keep that
    command: str | None
    flags: dict[str, str]  # without their dashes
    model: str | None  # the file name of the model, or of the engine that was loaded
    precision: str | None  # that was asked for; a loaded engine's is not stated
    version: str | None
    rtx: bool
    device: str | None
    compute_capability: str | None
    hardware: dict[str, str]
    passed: bool | None  # trtexec's verdict
    status: Outcome
    stage: Stage | None  # where it failed
    explanation: Explanation
    latency_ms: float | None  # median GPU compute time
    timing: Timing | None
    build_s: float | None
    engine_bytes: int | None
    memory_bytes: int | None
    layer_log: LayerLog  # for read_layers(log=...)
    layer_times: dict[str, float]  # from --dumpProfile


def read_log(log: Path | str, *, keep_in: Path | None = None) -> list[TrtexecRun]:
    """`log` is a file, or the text itself. Empty where there is no sign of trtexec."""
    found = []
    for blocks in logtext.runs(log):
        facts, scan, layers = _Facts(), Scan(), LayerLog()
        text = keep_in and keep_in / uuid4().hex
        with text.open("wb") if text else nullcontext() as copy:
            for block in blocks:
                for reader in (facts, scan, layers):
                    reader.feed(block)
                if copy:
                    copy.writelines([memoryview(block.encode())[1:], b"\n"])
        if scan.banner or facts.values.keys() - {"Total Activation Memory"}:
            found.append(_run(text, facts, scan, layers))
    return found


@dataclass
class _Facts:
    values: dict[str, str] = field(default_factory=dict)  # the last of each
    times: dict[str, float] = field(default_factory=dict)
    table: str | None = None  # the heading of the lines that are being read

    def feed(self, block: str) -> None:
        self.values.update((name, value.strip()) for name, value in _FACT.findall(block))
        heading = None if self.table else _TABLE.search(block)
        if self.table or heading:
            for line in block[heading.start() if heading else 0 :].split("\n"):
                if "[I]" in line:
                    self._table_line(line.partition("[I]")[2].strip())

    def _table_line(self, text: str) -> None:
        if text == "GPU Compute" or text.startswith("=== Profile ("):
            self.table = text
        elif self.table == "GPU Compute":  # TensorRT 7 has a line for each figure
            name, _, value = text.partition(": ")
            if name in ("min", "max", "mean", "median", "percentile"):
                self.values["GPU Compute Time"] = f"{self.values.get('GPU Compute Time', '')}, {name} = {value}"
            else:
                self.table = None
        elif self.table and "Time" in text and "(ms)" in text:
            self.table = "name first" if text.startswith("Layer") else "name last"
        elif self.table:
            row = re.fullmatch(_ROWS[self.table], text[:20_000]) if self.table in _ROWS else None
            if not row or row["name"] == "Total" or len(self.times) >= MOST_ROWS:
                self.table = None
            else:
                self.times[row["name"]] = self.times.get(row["name"], 0) + float(row["median"] or row["mean"])

    def number(self, name: str, pattern: str = "{}") -> float | None:
        found = re.search(pattern.format(f"({_NUMBER})"), self.values.get(name, ""))
        return float(found[1]) if found else None


def _run(text: Path | None, facts: _Facts, scan: Scan, layers: LayerLog) -> TrtexecRun:
    values, banner = facts.values, scan.banner
    flags = command.read_flags(scan.command or "")
    loaded = flags.get("loadEngine") or values.get("Load engine")
    model = next(filter(None, [*map(flags.get, ("onnx", "deploy", "uff")), values.get("Model"), loaded]), None)
    stated = scan.command or "Precision" in values
    explanation = diagnose(scan, trtexec=True)
    latency = facts.number("GPU Compute Time", "median = {} ms")
    engine_mib = facts.number("Created engine with size", "{} MiB")
    memory = facts.number("Total Activation Memory")
    hardware = {"sms": values.get("SMs"), "gpu_memory": values.get("Device Global Memory")}
    version = values.get("TensorRT version") or values.get("TensorRT-RTX version")
    return TrtexecRun(
        text=text,
        command=scan.command or None,
        flags=flags,
        model=model and command.file_name(model),
        precision=command.precision(flags, values.get("Precision", "")) if stated and not loaded else None,
        version=_version(banner and banner["version"]) or _version(version),
        rtx="TensorRT-RTX version" in values or bool(banner and "TensorRT-RTX" in banner[0].partition("#")[0]),
        device=values.get("Selected Device") or None,
        compute_capability=values.get("Compute Capability") or None,
        hardware={name: value for name, value in hardware.items() if value},
        passed=scan.verdict == "PASSED" if scan.verdict else None,
        status=explanation.status,
        stage=_stage(values, scan, bool(loaded)) if explanation.status in ("failed", "crashed") else None,
        explanation=explanation,
        latency_ms=latency,
        timing=None if latency is None else _timing(facts, flags),
        build_s=None if loaded else facts.number("Engine built in", "{} sec"),
        engine_bytes=round(engine_mib * 2**20) if engine_mib else None,
        memory_bytes=None if memory is None else int(memory),
        layer_log=layers,
        layer_times=facts.times,
    )


def _version(text: str | None) -> str | None:
    """8502 is 8.5.2 and 101601 is 10.16.1."""
    found = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)\S*|(\d)(\d)(\d\d)|(\d\d?)(\d\d)(\d\d)", text or "")
    return ".".join(str(int(part)) for part in found.groups() if part) if found else None


def _timing(facts: _Facts, flags: dict[str, str]) -> Timing:
    # With an implicit batch, each item counts as a query.
    batch = int(flags["batch"]) if re.fullmatch(r"[1-9]\d{0,8}", flags.get("batch", "")) else 1
    return Timing(
        case=command.shapes(flags),
        samples=int(facts.number("Timing trace has") or 0) // batch or None,
        low_ms=facts.number("GPU Compute Time", "min = {} ms"),
        high_ms=facts.number("GPU Compute Time", r"percentile(?:\([6-9][\d.]+%\))? = {} ms"),
    )


def _stage(values: dict[str, str], scan: Scan, loaded: bool) -> Stage:
    errors = "\n".join(error.text for error in scan.errors)
    if values.keys() & {"Starting inference", "Engine deserialized in"} or "Inference set up failed" in errors:
        return "run"
    if loaded or "Engine built in" in values:
        return "load" if loaded or re.search("(?i)deserializ", errors) else "run"
    parsing = "Start parsing" in values and not values.keys() & {"Finish parsing", "Finished parsing"}
    return "parse" if parsing or _PARSER_FAILED.search(errors) else "build"
