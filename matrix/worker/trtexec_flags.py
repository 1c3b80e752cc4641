"""A job as trtexec's flags, in each release's own spelling. What a release has no flag for skips the cell."""

import re
from typing import Any, Dict, List, Sequence

from .device import Device, workspace_bytes
from .job import Job
from .outcomes import Skipped
from .trt import limits
from .trtexec_program import Program

_NO_EXTERNAL_TACTICS = "disableExternalTacticSourcesForCore0805"
_LEVELS = {"ampere_plus": "ampere+", "same_compute_capability": "sameComputeCapability"}


class Flags:
    def __init__(self, program: Program, device: Device, job: Job) -> None:
        self._program, self._device, self._job, self._asked = program, device, job, job.options

    def common(self) -> List[str]:
        """For building and for loading."""
        flags = []
        for name in self._job.spec["plugins"]:
            # A library that exports its creators has to be handed to the registry.
            exports = self._program.has("dynamicPlugins") and b"setLoggerFinder" in self._job.read(name)
            kind = "dynamicPlugins" if exports else "staticPlugins" if self._program.has("staticPlugins") else "plugins"
            flags.append(self._flag(kind, self._job.path(name)))
        if "dla_core" in self._asked:
            flags.append(self._flag("useDLACore", self._asked["dla_core"]))
        if self._asked.get("version_compatible") and self._program.has("versionCompatible"):
            flags.append("--versionCompatible")  # or it refuses the code in the plan
        return flags

    def build(self) -> List[str]:
        limits.check(self._job, self._device)
        if self._asked.get("exclude_tactics"):
            raise Skipped("trtexec has no algorithm selector, which exclude_tactics needs")
        program = self._program
        flags = ["--onnx=" + self._job.path(self._job.spec["model"])]
        flags += self.optional("explicitBatch")  # 7.0 insists on it
        flags += ["--skipInference" if program.has("skipInference") else "--buildOnly"]
        flags += ["--profilingVerbosity=detailed"] if program.has("exportLayerInfo") else []
        # Up to 8.5 the layer file is missing, or lacks the formats of dynamic shapes.
        flags += ["--verbose"] if self._asked.get("verbose") or not program.has("skipInference") else []
        steps = (self._precision, self._calibration, self._profile, self._constraints, self._sources, self._settings)
        return flags + [flag for step in steps for flag in step()]

    def optional(self, *flags: str) -> List[str]:
        return ["--" + flag for flag in flags if self._program.has(flag.partition("=")[0])]

    def pairs(self, flag: str, values: Dict[str, str]) -> List[str]:
        """Names are split from values at the last colon, but in 7.0 at the first one outside quotes."""
        for name in values:
            if re.search("[,'*]", name):
                raise Skipped("trtexec's flags cannot spell the name {}".format(name))
        quote = "" if self._program.has("noTF32") else "'"
        listed = ",".join("{0}{1}{0}:{2}".format(quote, name, value) for name, value in values.items())
        return [self._flag(flag, listed)] if values else []

    def shapes(self, flag: str, sizes: Dict[str, Sequence[int]]) -> List[str]:
        """A shape tensor's values are written like a shape."""
        return self.pairs(flag, {name: "x".join(map(str, shape)) for name, shape in sizes.items()})

    def _flag(self, name: str, value: Any = None) -> str:
        if not self._program.has(name):
            raise Skipped("{} has no --{}".format(self._program.title, name))
        return "--" + name if value is None else "--{}={}".format(name, value)

    def _precision(self) -> List[str]:
        precisions = limits.precisions(self._job)
        if "tf32" in precisions and not self._program.has("noTF32"):
            raise Skipped("{} has no TF32".format(self._program.title))
        flags = [] if "tf32" in precisions else self.optional("noTF32")
        narrow = precisions - {"fp32", "tf32"} if self._program.has("fp16") else ()  # later, the graph has the types
        return flags + [self._flag(name) for name in sorted(narrow)]

    def _calibration(self) -> List[str]:
        """Without a cache that it accepts, trtexec makes its scales up."""
        cache = self._job.spec["calibration_cache"]
        if not cache:
            if self._job.spec["calibration"]:
                raise Skipped("trtexec cannot calibrate on data: give the model a calibration_cache, or Q/DQ nodes")
            return []
        if not self._job.read(cache).partition(b"\n")[0].strip().endswith(b"-EntropyCalibration2"):
            raise Skipped("trtexec reads only calibration caches of EntropyCalibration2")
        return [self._flag("calib", self._job.path(cache))]

    def _profile(self) -> List[str]:
        bounds = dict(self._job.spec["shapes"], **self._job.spec["values"])
        if self._job.spec["values"] and (9, 0) <= self._program.release < (10, 12):
            raise Skipped("{} passes 32-bit values for 64-bit shape tensors".format(self._program.title))
        names = ("minShapes", "optShapes", "maxShapes")
        return [f for at, name in enumerate(names) for f in self.shapes(name, {k: v[at] for k, v in bounds.items()})]

    def _constraints(self) -> List[str]:
        constraint, pins = self._asked.get("precision_constraints"), self._asked.get("layer_precisions", {})
        flags = [self._flag("precisionConstraints", constraint or "obey")] if constraint or pins else []
        wide = {name: precision for name, precision in pins.items() if precision == "fp32"}  # or they may overflow
        return flags + self.pairs("layerPrecisions", pins) + self.pairs("layerOutputTypes", wide)

    def _sources(self) -> List[str]:
        changes = self._asked.get("tactic_sources")
        if not changes:
            return []
        # 7.2 knows only its own spelling, cublasLt.
        listed = re.search(r'lib\s+::= ((?:\s*\|?"\w+")+)', self._program.help)
        known = {_plain(name): name for name in re.findall(r"\w+", listed.group(1) if listed else "")}
        signs = {} if all(change[0] in "+-" for change in changes) else dict.fromkeys(known.values(), "-")
        for change in sorted(changes, key=lambda change: change[0] in "+-"):
            if _plain(change) in known:
                signs[known[_plain(change)]] = "-" if change[0] == "-" else "+"
            elif change[0] != "-" or self._program.has("fp16"):  # a release that dropped a source does without it
                raise Skipped(
                    "{} has no switch for the tactic source {}".format(self._program.title, change.strip("+-"))
                )
        flags = [self._flag("tacticSources", ",".join(sign + name for name, sign in signs.items()))] if signs else []
        barred = _NO_EXTERNAL_TACTICS in self._program.help and limits.wants_external_tactics(self._job)
        return flags + (["--preview=-" + _NO_EXTERNAL_TACTICS] if barred else [])

    def _settings(self) -> List[str]:
        asked = self._asked
        mebibytes = max(workspace_bytes(self._job, self._device) >> 20, 1)  # each release reads a unit its own way
        pooled = self._program.has("memPoolSize")
        flags = ["--memPoolSize=workspace:{}".format(mebibytes) if pooled else self._flag("workspace", mebibytes)]
        flags += [self._flag("sparsity", "enable")] if asked.get("sparsity") else []
        flags += [self._flag("allowGPUFallback")] if asked.get("gpu_fallback") and "dla_core" in asked else []
        if asked.get("version_compatible"):
            self._flag("versionCompatible")
        if "optimization_level" in asked:
            flags.append(self._flag("builderOptimizationLevel", asked["optimization_level"]))
        if asked.get("hardware_compatibility"):
            level = _LEVELS[asked["hardware_compatibility"]]
            flags.append(self._flag("hardwareCompatibilityLevel", level))
            if level not in self._program.help:
                raise Skipped("{} has no hardware compatibility level {}".format(self._program.title, level))
        return flags


def _plain(source: str) -> str:
    return re.sub("[^A-Z]", "", source.upper())
