"""Evidence of an engine's layers: from the inspector, the algorithm selector or the log, and their times."""

import collections
import re
import statistics
from typing import Any, Dict, List

from ..job import Job
from ..outcomes import Skipped
from .contexts import Context
from .release import Release, member

_PROFILE_RUNS = 5


def ask_for_tactics(release: Release, config: Any, job: Job) -> Any:
    """Gives the algorithm selector, where one is needed."""
    if release.has_inspector:
        config.profiling_verbosity = release.trt.ProfilingVerbosity.DETAILED
    banned = {int(tactic, 16) for tactic in job.options.get("exclude_tactics", ())}
    usable = release.has_callbacks and hasattr(config, "algorithm_selector")
    if banned and not usable:
        raise Skipped("{} has no algorithm selector, which exclude_tactics needs".format(release.title))
    if not usable or (release.has_inspector and not banned):
        return None
    base = release.trt.IAlgorithmSelector

    class Selector(base):  # type: ignore[misc,valid-type]
        def __init__(self) -> None:
            base.__init__(self)
            self.chosen: List[Dict[str, Any]] = []

        def select_algorithms(self, _context: Any, choices: List[Any]) -> List[int]:
            allowed = [i for i, choice in enumerate(choices) if choice.algorithm_variant.tactic % 2**64 not in banned]
            return allowed or list(range(len(choices)))

        def report_algorithms(self, contexts: List[Any], choices: List[Any]) -> None:
            self.chosen.extend(map(_choice, contexts, choices))
            if any(choice.algorithm_variant.tactic % 2**64 in banned for choice in choices):
                job.notice("excluded-tactic", "A layer has nothing but an excluded tactic, so it still uses that.")

    if banned:  # a cached choice would not be offered to the selector
        release.set_flag(config, "DISABLE_TIMING_CACHE")
    config.algorithm_selector = selector = Selector()
    return selector


def _choice(context: Any, choice: Any) -> Dict[str, Any]:
    infos = map(choice.get_algorithm_io_info, range(context.num_inputs + context.num_outputs))
    tensors = [{"dtype": member(i.dtype), "format": member(getattr(i, "tensor_format", ""))} for i in infos]
    return {
        "name": context.name,
        "tactic": choice.algorithm_variant.tactic,
        "inputs": tensors[: context.num_inputs],
        "outputs": tensors[context.num_inputs :],
    }


def inspect(release: Release, job: Job, engine: Any, context: Any = None) -> None:
    """With dynamic shapes, formats are known only to a context whose shapes are set."""
    inspector = engine.create_engine_inspector() if release.has_inspector else None
    if inspector is not None:
        if context is not None:
            inspector.execution_context = context
        text = inspector.get_engine_information(release.trt.LayerInformationFormat.JSON)
        job.write("inspector.json", (text or "").encode(errors="replace"))


def time_layers(release: Release, job: Job, context: Context) -> None:
    """After the timing, since a profiler slows its context down for good."""
    runs: List[Dict[str, float]] = []
    base = release.trt.IProfiler if release.has_callbacks else object

    class Profiler(base):  # type: ignore[misc,valid-type]
        def report_layer_time(self, name: str, milliseconds: float) -> None:
            runs[-1][name] += milliseconds

    profiler = Profiler()
    context.native.profiler = kept = profiler if release.has_callbacks else release.trt.Profiler()
    context.keep(kept)
    with open(job.output("log.txt"), errors="replace") as log:
        log.seek(0, 2)
        for _ in range(_PROFILE_RUNS):
            runs.append(collections.defaultdict(float))
            context.profile()
            if not release.has_callbacks:  # the built-in profiler prints
                for name, milliseconds in re.findall(r"(?m)^(.+): (\d[\d.e+-]*)ms$", log.read()):
                    profiler.report_layer_time(name, float(milliseconds))
    job.write_json("times.json", {name: statistics.median(run[name] for run in runs) for name in list(runs[-1])})
