"""The vocabulary of planted faults."""

EVENTS = {"fail", "segfault", "abort", "kill", "hang", "cuda_error", "wait", "log"}
VALUES = {"wrong", "wrong_rows", "nan", "unstable"}
LAYERS = {"slow", "stays_float"}
_DETAILS = {"kind", "stage", "message", "severity", "seconds", "factor", "replace"}
_ON_NODES = {"op", "node", "after", "precision", "tactic", "hides"}
_ON_BUILDS = {"needs", "option", "unless", "min_batch", "min_dim", "warm", "times"}


def check_fault(fault):
    """A misspelt fault would never fire, and its test would pass."""
    unknown = set(fault) - _DETAILS - _ON_NODES - _ON_BUILDS
    assert not unknown, f"a fault has no {sorted(unknown)}"
    assert fault["kind"] in EVENTS | VALUES | LAYERS, f"no such kind of fault: {fault['kind']}"
    assert fault.get("stage", "build") in ("import", "parse", "calibrate", "build", "load", "run"), fault["stage"]
    return fault
