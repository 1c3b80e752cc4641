"""Decides where planted faults apply, and makes them happen."""

import os
import resource
import signal
import time
from fnmatch import fnmatchcase
from pathlib import Path

from . import HOME, gpu
from .kinds import EVENTS, VALUES
from .settings import SETTINGS, digest

FAULTS = SETTINGS["faults"]
builds_done = 0
_SIGNALS = {"segfault": signal.SIGSEGV, "abort": signal.SIGABRT, "kill": signal.SIGKILL}
_MESSAGES = {
    "import": "libnvinfer.so: cannot open shared object file: No such file or directory",
    "parse": 'Assertion failed: false && "This version of TensorRT does not support this use of {op}"',
    "build": "10: [optimizer.cpp::computeCosts::3728] Error Code 10: Internal Error "
    "(Could not find any implementation for node {node}.)",
    "load": "4: [runtime.cpp::deserializeCudaEngine::66] Error Code 4: Internal Error (Engine deserialization failed.)",
    "run": "1: [runner.cpp::execute::718] Error Code 1: Myelin (Final synchronize failed)",
}
ILLEGAL_ACCESS = (
    "1: [executionContext.cpp::executeInternal::1008] Error Code 1: Cuda Runtime "
    "(an illegal memory access was encountered)"
)


class Failure(Exception):
    """Ends a TensorRT call, which logs the message and returns None or False."""

    def __init__(self, message, node=None):
        super().__init__(message)
        self.node = node


def die(kind):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), _SIGNALS[kind])
    time.sleep(60)


def happen(stage, log, plan, shapes=None):
    """Sets off the faults of a stage. `plan` has the graph, and whatever has been decided about it so far."""
    for fault in FAULTS:
        if fault["kind"] not in EVENTS or fault.get("stage", "build") != stage:
            continue
        nodes = targets(fault, plan, shapes)
        if (nodes or stage == "import") and _is_due(fault):
            _set_off(fault, stage, log, nodes[0] if nodes else {"name": "", "op": ""})


def wrong_values(plan, shapes):
    """The faults that spoil this run, by node index."""
    spoiled = {}
    for fault in FAULTS:
        nodes = targets(fault, plan, shapes) if fault["kind"] in VALUES else []
        if not {"op", "node", "after"} & set(fault):
            nodes = nodes and [node for node in plan["nodes"] if set(node["outputs"]) & set(plan["outputs"])]
        for node in nodes if nodes and _is_due(fault) else []:
            spoiled.setdefault(node["index"], []).append(fault)
    return spoiled


def targets(fault, plan, shapes=None):
    """The nodes for which all of a fault's conditions hold."""
    options = set(plan.get("options", ()))
    first = next(iter((shapes or {}).values()), ())
    axis, size = fault.get("min_dim", (0, fault.get("min_batch")))
    if (
        not set(_listed(fault, "needs")) <= {node["op"] for node in plan["nodes"]}
        or not set(_listed(fault, "option")) <= options
        or set(_listed(fault, "unless")) & options
        or (size is not None and (len(first) <= axis or first[axis] < size))
        or (fault.get("warm") and not builds_done)
    ):
        return []
    return [
        node
        for node in plan["nodes"]
        if names(fault, node, plan)
        and fault.get("precision") in (None, node.get("precision"))
        and fault.get("tactic") in (None, node.get("tactic"))
        and not (fault.get("hides") and set(node["outputs"]) & set(plan["outputs"]))
    ]


def names(fault, node, plan):
    """Whether a fault is about this node, however it is built."""
    feeders = (other["op"] for other in plan["nodes"] if set(other["outputs"]) & set(node["inputs"]))
    return (
        fault.get("op") in (None, node["op"])
        and fnmatchcase(node["name"], fault.get("node", "*"))
        and ("after" not in fault or fault["after"] in feeders)
    )


def _listed(fault, key):
    value = fault.get(key, [])
    return [value] if isinstance(value, str) else value


def _is_due(fault):
    for count in range(fault.get("times", 0)):
        try:
            Path(HOME, f"fired-{digest(fault)[:8]}-{count}").touch(exist_ok=False)
            return True
        except FileExistsError:
            pass
    return "times" not in fault


def _set_off(fault, stage, log, node):
    kind = fault["kind"]
    message = fault.get("message", _MESSAGES[stage]).replace("{node}", node["name"]).replace("{op}", node["op"])
    if kind == "fail":
        raise Failure(message, node)
    if kind == "cuda_error":
        gpu.poison()
        raise Failure(ILLEGAL_ACCESS, node)
    if kind == "log":
        log(fault.get("severity", "WARNING"), message)
    elif kind in _SIGNALS:
        if "message" in fault:
            os.write(2, message.encode() + b"\n")
        die(kind)
    else:
        time.sleep(fault.get("seconds", 3600))
