"""A job through trtexec, for targets without Python bindings. One process builds, and others load what it saved."""

import contextlib
import os
import shutil
import time
from typing import Dict, List

from . import trtexec_tensors as tensors
from .device import Device, open_device
from .frames import Message
from .job import Arrays, Job
from .outcomes import Problem
from .runtimes import Runtime
from .trtexec_flags import Flags
from .trtexec_program import Program

_ONCE = ["--warmUp=0", "--duration=0", "--iterations=1"]


class Trtexec(Runtime):
    def __init__(self, name: str, settings: Message, facts: Message) -> None:
        self._program = program = Program(settings["trtexec"])
        facts.update(version=program.version, strongly_typed=not program.has("fp16"), runs=True)
        facts["environment"]["trtexec"] = program.path
        device = open_device(dict(settings, local=False), facts)
        if not device:
            raise Problem('trtexec needs a GPU even to build: remove gpu = "none" from the target.')
        self._device, self._index = device, settings["gpu"]

    def run(self, job: Job) -> None:
        with contextlib.ExitStack() as stack:
            if self._device.board:  # a Jetson does one cell at a time
                stack.enter_context(self._device.hold(job, exclusive=True))
            _Cell(self._program, self._device, self._index, job).run()


class _Cell:
    def __init__(self, program: Program, device: Device, index: int, job: Job) -> None:
        self._program, self._device, self._job = program, device, job
        self._flags = Flags(program, device, job)
        self._common = ["--device={}".format(index)] + self._flags.common()
        self._folder = job.path("trtexec")
        self._plan = job.path(job.spec["plan"] or "trtexec/engine.plan")
        self._types: Dict[str, str] = {}
        os.makedirs(self._folder, exist_ok=True)

    def run(self) -> None:
        job = self._job
        if job.spec["plan"]:
            self._load()
        else:
            self._build()
        if job.spec["keep_plan"]:
            shutil.copyfile(self._plan, job.output("engine.plan"))
        if job.spec["cases"]:
            job.stage("run")
            with self._device.hold(job, exclusive=False):
                self._verify()
            if job.spec["latency"]:
                with self._device.hold(job, exclusive=True):
                    self._time(self._feed(job.arrays(job.spec["cases"][job.spec["timed"]])))

    def _layer_file(self) -> List[str]:
        return self._flags.optional("exportLayerInfo=" + self._job.output("inspector.json"))

    def _build(self) -> None:
        job = self._job
        arguments = self._flags.build() + self._common + self._layer_file() + ["--saveEngine=" + self._plan]
        cache = self._flags.optional("timingCacheFile=" + job.output("timing.cache"))
        if cache and job.spec["timing_cache"]:
            job.write("timing.cache", job.read(job.spec["timing_cache"]))
            job.report(replayed_tactics=True)
        with self._device.hold(job, exclusive=True):
            job.stage("build")
            started = time.monotonic()
            self._program.run(job, arguments + cache, "trtexec built no engine", keep=True)
        job.report(build_s=time.monotonic() - started, engine_bytes=os.path.getsize(self._plan))
        with contextlib.suppress(FileNotFoundError):
            os.remove(job.output("timing.cache.lock"))

    def _load(self) -> None:
        arguments = ["--loadEngine=" + self._plan] + self._flags.optional("skipInference", "buildOnly")[:1]
        arguments += self._common + self._layer_file()
        with self._device.hold(self._job, exclusive=False):
            self._job.stage("load")
            self._program.run(self._job, arguments, "trtexec loaded no engine", keep=True)

    def _feed(self, inputs: Arrays) -> List[str]:
        """Writes the inputs, and gives the flags that run the engine on them."""
        spec, flags = self._job.spec, self._flags
        sizes = {name: inputs[name].shape for name in spec["shapes"]}
        sizes.update((name, inputs[name].reshape(-1).tolist()) for name in spec["values"])
        data = {name: array for name, array in inputs.items() if name not in spec["values"]}
        types = dict(tensors.expected_types(data, self._program.release), **self._types)
        files = tensors.write_inputs(self._folder, data, types)
        # TensorRT 11 turns both off, and would then dump outputs that it never copied back.
        alike = flags.optional("includeDataTransfers", "noCudaGraph")
        arguments = ["--loadEngine=" + self._plan] + self._common + alike
        return arguments + flags.shapes("shapes", sizes) + flags.pairs("loadInputs", files)

    def _run(self, inputs: Arrays) -> str:
        arguments = self._feed(inputs) + _ONCE + self._flags.optional("dumpRawBindingsToFile")
        # Formats are known only with shapes set. On 8.5, asking moves the context to the largest, past smaller buffers.
        if all(list(inputs[name].shape) == bounds[2] for name, bounds in self._job.spec["shapes"].items()):
            arguments += self._layer_file()
        return self._program.run(self._job, arguments, "trtexec could not run the engine")

    def _infer(self, inputs: Arrays) -> Arrays:
        log = self._run(inputs)
        types = dict(tensors.expected_types(inputs, self._program.release), **self._types)
        self._types = tensors.input_types(log)
        if any(types.get(name) != dtype for name, dtype in self._types.items()):  # bfloat16 arrives as float32
            log = self._run(inputs)
        return tensors.read_outputs(self._folder, log)

    def _verify(self) -> None:
        job = self._job
        try:
            job.run_cases(self._infer)
        except tensors.Inexact as reason:
            job.report(message="{} {}".format(self._program.title, reason))
            for index, files in list(enumerate(job.spec["cases"]))[1:]:  # they still have to run
                job.report(case=index)
                self._run(job.arrays(files))
            job.report(case=None)

    def _time(self, arguments: List[str]) -> None:
        """The controller reads the figures from the log. A profiler spoils them, so it gets its own run."""
        job, failure = self._job, "trtexec could not time the engine"
        timing = ["--warmUp={}".format(500 if self._device.board else 200), "--duration=1"]
        with self._device.watch(job) as sample:
            sample()
            log = self._program.run(job, arguments + timing, failure, watch=sample)
        job.write("timing.txt", log.encode())
        # 7.0 crashes on --exportProfile without --dumpProfile.
        profile = ["--dumpProfile", "--exportProfile=" + job.output("profile.json")]
        self._program.run(job, arguments + ["--warmUp=20", "--duration=0"] + profile, failure)
