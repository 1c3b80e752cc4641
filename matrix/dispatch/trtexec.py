"""Completes a trtexec target's measurement from what trtexec wrote."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from matrix.analysis.trtexec import read_log, read_profile
from matrix.dispatch.replies import Measurement
from matrix.errors import UsageError


def completed(facts: Measurement, folder: Path) -> Measurement:
    """Also writes the layers' times where every other runtime has them."""
    log, timing = folder / "log.txt", folder / "timing.txt"
    for run in read_log(log)[:1] if log.exists() else ():
        # One process parses, builds and loads.
        stage = run.stage if facts.stage == "build" and run.stage in ("parse", "load") else facts.stage
        facts = replace(facts, stage=stage, build_s=run.build_s or facts.build_s, memory_bytes=run.memory_bytes)
    for run in read_log(timing)[:1] if timing.exists() else ():
        facts = replace(facts, latency_ms=run.latency_ms, timing=run.timing)
    with suppress(UsageError):  # it is missing, or trtexec did not escape a name in it
        (folder / "times.json").write_text(json.dumps(read_profile(folder / "profile.json")))
    return facts
