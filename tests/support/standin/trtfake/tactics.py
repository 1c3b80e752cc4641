"""Chooses each layer's tactic, with the algorithm selector and the timing cache."""

from . import evidence, faults
from .binding import Bound, publish
from .callbacks import call, error, log
from .settings import CAPABILITY, RELEASE, RTX, VERSION, digest
from .types import PRECISIONS, DataType, Dims, TensorFormat

_SCRATCH = 1 << 16  # what a convolution needs
_MEMBERS = {precision: member for member, precision in PRECISIONS.items()}


@publish
class IAlgorithmContext(Bound):
    def __init__(self, plan, layer):
        self._plan, self._layer = plan, layer

    name = property(lambda self: self._layer["name"])
    num_inputs = property(lambda self: len(self._layer["inputs"]))
    num_outputs = property(lambda self: len(self._layer["outputs"]))

    def get_shape(self, index: int):
        tensor = (self._layer["inputs"] + self._layer["outputs"])[index]
        return [Dims(self._plan["tensors"][tensor[2]][1])] * 3


@publish
class IAlgorithmVariant(Bound):
    def __init__(self, tactic):
        self._tactic = tactic

    implementation = property(lambda self: 2147483657)
    tactic = property(lambda self: evidence.signed(self._tactic))


@publish
class IAlgorithmIOInfo(Bound):
    def __init__(self, stored):
        self._stored = stored

    dtype = property(lambda self: DataType._all[_MEMBERS.get(self._stored, self._stored.upper())])
    tensor_format = property(lambda self: TensorFormat._all["LINEAR"])
    strides = property(lambda self: Dims([1]))
    vectorized_dim = property(lambda self: -1)
    components_per_element = property(lambda self: 1)


@publish
class IAlgorithm(Bound):
    def __init__(self, layer, tactic):
        self._layer, self._tactic = layer, tactic

    algorithm_variant = property(lambda self: IAlgorithmVariant(self._tactic))
    timing_msec = property(lambda self: self._layer["ms"])
    workspace_size = property(lambda self: 0)

    def get_algorithm_io_info(self, index: int):
        return IAlgorithmIOInfo((self._layer["inputs"] + self._layer["outputs"])[index][1])


def choose(plan, config):
    selector, cache = config._algorithm_selector, config._timing_cache
    ignored = cache is None or RTX or {"LEVEL_0", "DISABLE_TIMING_CACHE"} & set(plan["options"])
    known = {} if ignored else cache._content["tactics"]
    plan["replayed"] = 0
    for layer in plan["layers"]:
        nodes = [plan["nodes"][index] for index in layer["nodes"]]
        key = digest(layer["name"], layer["precision"], layer["inputs"])[:16]
        candidates = _candidates(plan, layer, nodes)
        if candidates and selector is not None:
            candidates = _select(selector, plan, layer, candidates)
        if not candidates:
            message = f"Could not find any implementation for node {layer['name']}."
            raise error(10, "optimizer.cpp::computeCosts::3728", message)
        if key in known:
            plan["replayed"] += 1
        elif "ERROR_ON_TIMING_CACHE_MISS" in plan["options"]:
            raise error(4, "timingCache.cpp::query::412", f"Timing cache miss for {layer['name']}")
        else:
            evidence.log_timing(layer, candidates)
        layer["tactic"] = known.setdefault(key, candidates[0])
        for node in nodes:
            node["tactic"] = layer["tactic"]
    if selector is not None:
        contexts = [IAlgorithmContext(plan, layer) for layer in plan["layers"]]
        choices = [IAlgorithm(layer, layer["tactic"]) for layer in plan["layers"]]
        call(selector, "report_algorithms", contexts, choices)
        for borrowed in contexts + choices:  # they are valid only during the call
            borrowed._layer = None


def _candidates(plan, layer, nodes):
    """Fastest first."""
    if layer["kind"] == "CaskConvolution" and plan["workspace"] < _SCRATCH:
        if RELEASE < (8, 4):
            log("INFO", "Some tactics do not have sufficient workspace memory to run.")
        else:
            log("WARNING", f"Skipping tactic 0 due to insufficient memory on requested size of {_SCRATCH} detected")
        return []
    if layer["kind"] in ("Reformat", "Shuffle", "DLA", "PluginV2"):
        return [0]
    planted = [f["tactic"] for f in faults.FAULTS if "tactic" in f and any(faults.names(f, n, plan) for n in nodes)]
    seed = (VERSION, CAPABILITY, layer["kind"], layer["precision"])
    return planted + [int(digest(seed, rank)[:16], 16) for rank in range(3)]


def _select(selector, plan, layer, candidates):
    choices = [IAlgorithm(layer, tactic) for tactic in candidates]
    chosen = call(selector, "select_algorithms", IAlgorithmContext(plan, layer), choices)
    if RELEASE < (8, 0):
        if not (isinstance(chosen, tuple) and len(chosen) == 2 and isinstance(chosen[1], list)):
            faults.die("abort")
        chosen = chosen[1][: chosen[0]]
    if not chosen:  # an empty choice leaves it to TensorRT
        return [] if {"REJECT_EMPTY_ALGORITHMS", "STRICT_TYPES"} & set(plan["options"]) else candidates
    return [candidates[index] for index in sorted(chosen)]
