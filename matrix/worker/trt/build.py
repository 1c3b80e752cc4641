"""From a model to a plan."""

import time
from typing import Any, Optional, Tuple

from ..device import Device, workspace_bytes
from ..job import Job, log_error
from ..outcomes import Failed, Skipped
from . import calibration, evidence
from .options import Options
from .release import Release


class Build:
    def __init__(self, release: Release, device: Optional[Device], job: Job) -> None:
        self._release, self._device, self._job = release, device, job
        self._options = Options(release, device, job)
        self._config = self._options.config()
        self._selector = evidence.ask_for_tactics(release, self._config, job)
        release.set_workspace(self._config, workspace_bytes(job, device))
        job.stage("parse")
        self._network, self._parser = self._parse()  # the parser owns the weights

    def plan(self, timing_cache: bool) -> Any:
        job, config = self._job, self._config
        job.stage("build")
        started = time.monotonic()
        profile = self._profile()
        calibrator = self._calibrate(profile) if job.spec["calibration"] or job.spec["calibration_cache"] else None
        cache = self._timing_cache() if timing_cache and not job.options.get("exclude_tactics") else None
        plan = self._release.build(self._network, config)
        if calibrator:
            calibrator.check()
        if plan is None:
            raise Failed("The builder gave no engine")
        job.report(build_s=time.monotonic() - started, engine_bytes=memoryview(plan).nbytes)
        if cache is not None:
            job.write("timing.cache", config.get_timing_cache().serialize())
        if self._selector:
            job.write_json("selector.json", self._selector.chosen)
        return plan

    def _parse(self) -> Tuple[Any, Any]:
        release, options = self._release, self._job.options
        network = release.network()
        parser = release.parser(network, bool(options.get("version_compatible") or "hardware_compatibility" in options))
        if not release.parse(parser, self._job.path(self._job.spec["model"])):
            for line in release.parser_errors(parser):
                log_error(line)
            raise Failed("The parser refused the model")
        self._options.pin_layers(network)
        return network, parser

    def _profile(self) -> Any:
        """Adds the profile, and gives it if any input varies."""
        shapes, values = self._job.spec["shapes"], self._job.spec["values"]
        inputs = [self._network.get_input(index) for index in range(self._network.num_inputs)]
        varying = any(tensor.is_shape_tensor or tensor.name in shapes for tensor in inputs)
        if not varying and not self._release.has_data_dependent_shapes:  # on 8.5 and 8.6 those need a profile too
            return None
        profile = self._release.builder.create_optimization_profile()
        for tensor in inputs:
            if tensor.is_shape_tensor and tensor.name not in values:
                raise Skipped("TensorRT takes the input {} for a shape tensor: make it a constant".format(tensor.name))
            try:
                if tensor.is_shape_tensor:
                    profile.set_shape_input(tensor.name, *values[tensor.name])
                else:
                    profile.set_shape(tensor.name, *map(tuple, shapes.get(tensor.name, [tensor.shape] * 3)))
            except (RuntimeError, ValueError) as error:
                raise Failed("The optimization profile of {} is invalid: {}".format(tensor.name, error)) from None
        if self._config.add_optimization_profile(profile) == -1:
            raise Failed("The optimization profile is invalid")
        return profile if varying else None

    def _calibrate(self, profile: Any) -> Any:
        job, config = self._job, self._config
        if not self._device:
            raise Skipped('calibration needs a GPU, and this target has gpu = "none"')
        cache = job.read(job.spec["calibration_cache"]) if job.spec["calibration_cache"] else None
        if profile is not None:
            if hasattr(config, "set_calibration_profile"):
                config.set_calibration_profile(profile)
            elif cache is None:
                cache = self._calibrate_at_fixed_shapes(self._device)
        config.int8_calibrator = calibrator = calibration.make(self._release, self._device, job, self._network, cache)
        return calibrator

    def _calibrate_at_fixed_shapes(self, device: Device) -> bytes:
        """TensorRT 7.0 crashes when it calibrates dynamic shapes, but can read the cache of a first pass."""
        job = self._job
        network, parser = self._parse()
        for tensor in map(network.get_input, range(network.num_inputs)):
            if tensor.name in job.spec["shapes"]:
                tensor.shape = tuple(job.spec["shapes"][tensor.name][1])
        config = self._options.config()
        self._release.set_workspace(config, workspace_bytes(job, device))
        config.int8_calibrator = calibrator = calibration.make(self._release, device, job, network, None)
        self._release.build(network, config)
        del network, parser
        calibrator.check()
        if not calibrator.cache:
            raise Failed("The first pass of the INT8 calibration, at a fixed shape, gave no scales")
        job.notice("two-pass-calibration", "This release cannot calibrate dynamic shapes, so it took two passes.")
        return bytes(calibrator.cache)

    def _timing_cache(self) -> Any:
        """Every build fills one, but only --timing-cache starts from an old one."""
        config, old = self._config, self._job.spec["timing_cache"]
        if not hasattr(config, "create_timing_cache"):
            return None
        for content in ([self._job.read(old)] if old else []) + [b""]:
            cache = config.create_timing_cache(content)
            if cache is not None and config.set_timing_cache(cache, False):
                self._job.report(replayed_tactics=bool(content))
                return cache
        return None
