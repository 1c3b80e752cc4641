"""Turns a precision and builder options into a builder config. What the target cannot honour skips the cell."""

import re
from typing import Any, Dict, Optional

from ..device import Device
from ..job import Job
from ..outcomes import Skipped
from . import limits
from .release import Release, member

_FLAGS = {"fp16": "FP16", "bf16": "BF16", "int8": "INT8", "fp8": "FP8", "tf32": "TF32"}
_TYPES = {"fp32": "FLOAT", "fp16": "HALF", "bf16": "BF16", "int8": "INT8"}
_NO_EXTERNAL_TACTICS = "DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805"
_SWITCHES = {"sparsity": "SPARSE_WEIGHTS", "version_compatible": "VERSION_COMPATIBLE"}


class Options:
    def __init__(self, release: Release, device: Optional[Device], job: Job) -> None:
        self._release, self._trt, self._device = release, release.trt, device
        self._job, self._asked = job, job.options

    def config(self) -> Any:
        """Needs no network, so that a cell is skipped before it is parsed."""
        limits.check(self._job, self._device)
        config = self._release.builder.create_builder_config()
        for step in (self._precision, self._constraints, self._tactic_sources, self._dla, self._settings):
            step(config)
        return config

    def pin_layers(self, network: Any) -> None:
        """For a strongly typed release, the controller has written these into the model instead."""
        pins: Dict[str, str] = self._asked.get("layer_precisions", {})
        pinned = 0
        for layer in map(network.get_layer, range(network.num_layers if pins else 0)):
            names = [layer.name] + re.findall(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f]|$)", getattr(layer, "metadata", ""))
            precision = next((pins[name] for name in names if name in pins), None)
            outputs = [layer.get_output(index) for index in range(layer.num_outputs)]
            floats = [index for index, output in enumerate(outputs) if member(output.dtype) in ("FLOAT", "HALF")]
            if precision and floats and member(layer.type) != "CONSTANT":
                pinned += 1
                layer.precision = dtype = getattr(self._trt.DataType, _TYPES[precision])
                for index in floats:
                    if not outputs[index].is_network_output:
                        layer.set_output_type(index, dtype)
        if pins and not pinned:
            raise Skipped("the nodes in layer_precisions became no floating-point layer")

    def _lacks(self, what: str) -> Skipped:
        return Skipped("{} has no {}".format(self._release.title, what))

    def _require(self, config: Any, flag: str, what: str) -> None:
        if not self._release.set_flag(config, flag):
            raise self._lacks(what)

    def _precision(self, config: Any) -> None:
        self._release.set_flag(config, "TF32", False)
        for precision in sorted(limits.precisions(self._job) - {"fp32"}):
            if precision == "tf32" or not self._release.strongly_typed:
                self._require(config, _FLAGS[precision], precision.upper())

    def _constraints(self, config: Any) -> None:
        constraint, pins = self._asked.get("precision_constraints"), self._asked.get("layer_precisions", {})
        if not (constraint or pins):
            return
        if self._release.strongly_typed:
            raise self._lacks("precision constraints: it takes types from the graph")
        if not self._release.set_flag(config, (constraint or "obey").upper() + "_PRECISION_CONSTRAINTS"):
            if constraint == "obey":
                raise self._lacks("way to insist on precision constraints, only to prefer them")
            self._require(config, "STRICT_TYPES", "precision constraints")

    def _tactic_sources(self, config: Any) -> None:
        changes = self._asked.get("tactic_sources")
        if not changes:
            return
        if not hasattr(config, "set_tactic_sources"):
            raise self._lacks("choice of tactic sources")
        mask = config.get_tactic_sources() if all(change[0] in "+-" for change in changes) else 0
        for change in sorted(changes, key=lambda change: change[0] in "+-"):
            source = getattr(self._trt.TacticSource, change.lstrip("+-"), None)
            if source is not None:
                mask = mask & ~(1 << int(source)) if change[0] == "-" else mask | 1 << int(source)
            elif change[0] != "-" or not self._release.strongly_typed:
                # Releases that dropped a source do without it; older ones use it with no switch.
                raise self._lacks("switch for the tactic source " + change.lstrip("+-"))
        config.set_tactic_sources(mask)
        barrier = getattr(getattr(self._trt, "PreviewFeature", None), _NO_EXTERNAL_TACTICS, None)
        if barrier is not None and limits.wants_external_tactics(self._job):
            config.set_preview_feature(barrier, False)

    def _dla(self, config: Any) -> None:
        core = self._asked.get("dla_core")
        if core is None:
            return
        cores = self._release.dla_cores()
        if cores is None:  # 7.x does not tell, and Xavier is its only device with a DLA
            cores = 2 if self._device and self._device.gpu.capability == (7, 2) else 0
        if core >= cores:
            raise Skipped("this target has {} DLA cores, so there is no core {}".format(cores or "no", core))
        config.default_device_type = self._trt.DeviceType.DLA
        config.DLA_core = core
        self._release.set_flag(config, "GPU_FALLBACK", bool(self._asked.get("gpu_fallback")))

    def _settings(self, config: Any) -> None:
        if self._asked.get("version_compatible") and hasattr(config, "num_compute_capabilities"):
            raise self._lacks("version_compatible")  # TensorRT-RTX has the flag, but not the lean runtime behind it
        for option, flag in _SWITCHES.items():
            if self._asked.get(option):
                self._require(config, flag, option)
        if "optimization_level" in self._asked:
            if not hasattr(config, "builder_optimization_level"):
                raise self._lacks("optimization_level")
            config.builder_optimization_level = self._asked["optimization_level"]
        wanted = self._asked.get("hardware_compatibility")
        if wanted:
            level = getattr(getattr(self._trt, "HardwareCompatibilityLevel", None), wanted.upper(), None)
            if level is None:
                raise self._lacks("hardware compatibility level " + wanted)
            config.hardware_compatibility_level = level
