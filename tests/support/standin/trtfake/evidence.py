"""How each release describes an engine: in the verbose log, and as the inspector's JSON."""

import json

from .callbacks import log
from .settings import CAPABILITY, RELEASE, RTX

DETAILED = 2
_WORDS = {"fp32": "Float", "fp16": "Half", "bf16": "BFloat16", "fp8": "FP8", "uint8": "UInt8"}
_FORMATS = {
    "fp32": "Row major linear FP32",
    "fp16": "Channel major FP16 format where channel % 8 == 0",
    "bf16": "Row major linear BF16 format",
    "int8": "Thirty-two wide channel vectorized row major Int8 format",
}
_MYELIN = {"CaskConvolution": "correlation", "CaskGemmMatrixMultiply": "gemm", "CaskGemmConvolution": "gemm"}


def signed(tactic):
    return tactic - (1 << 64) if tactic >> 63 else tactic


def _id(tactic):
    return signed(tactic) if RELEASE < (8, 4) else f"0x{tactic:016x}"


def _word(stored):
    return _WORDS.get(stored, stored.capitalize())


def _kernel(layer, tactic):
    return f"sm{CAPABILITY[0]}{CAPABILITY[1]}_xmma_{layer['kind'].lower()}_{tactic % 4096:03x}"


def log_timing(layer, candidates):
    log("VERBOSE", f"--------------- Timing Runner: {layer['name']} ({layer['kind']})")
    for rank, tactic in enumerate(candidates):
        time = f"{layer['ms'] * (1 + rank / 4):g}"
        if RELEASE >= (8, 6):
            log("VERBOSE", f"Tactic Name: {_kernel(layer, tactic)} Tactic: {_id(tactic)} Time: {time}")
        else:
            log("VERBOSE", f"Tactic: {_id(tactic)} {'time' if RELEASE < (8, 0) else 'Time:'} {time}")
    log("VERBOSE", f"Fastest Tactic: {_id(candidates[0])} Time: {layer['ms']:g}")
    log("VERBOSE", f">>>>>>>>>>>>>>> Chose Runner Type: {layer['kind']} Tactic: {_id(candidates[0])}")


def log_engine(plan):
    if RELEASE >= (10, 0) and plan["verbosity"] == DETAILED:
        log("VERBOSE", "\n".join(["Layers:", *(one_line(entry) for entry in entries(plan, None))]))
        return
    lines = ["Engine Layer Information:"]
    for layer in plan["layers"]:
        reads, writes = (", ".join(_logged(plan, tensor) for tensor in layer[side]) for side in ("inputs", "outputs"))
        lines.append(f"Layer({layer['kind']}): {layer['name']}, Tactic: {_id(layer['tactic'])}, {reads} -> {writes}")
    for message in lines if RELEASE < (8, 0) else ["\n".join(lines)]:
        log("VERBOSE", message)


def _logged(plan, tensor):
    name, stored, source = tensor
    dims = plan["tensors"][source][1]
    if RELEASE >= (8, 4):
        return f"{name} ({_word(stored)}[{','.join(map(str, dims))}])"
    return f"{name}[{_word(stored)}({','.join(str(-2 if size < 0 else size) for size in dims)})]"


def one_line(entry):
    return entry if isinstance(entry, str) else ", ".join(f"{key}: {value}" for key, value in entry.items())


def document(plan, shapes):
    """`shapes` are those of the inspector's execution context, if it has one that is ready."""
    names = plan["inputs"] + plan["outputs"]
    if RELEASE < (11, 0):
        return json.dumps({"Layers": entries(plan, shapes), "Bindings": names}, indent=2)
    tensors = [{"Name": name, "IOMode": "Input" if name in plan["inputs"] else "Output"} for name in names]
    return json.dumps({"Layers": entries(plan, shapes), "I/O Tensors": tensors}, indent=2)


def entries(plan, shapes):
    if plan["verbosity"] != DETAILED:
        return [layer_name(plan, layer) for layer in plan["layers"]]
    return [_entry(plan, layer, shapes) for layer in plan["layers"]]


def _is_myelin(layer):
    compiled = RTX or RELEASE >= (11, 0) or (RELEASE >= (10, 0) and layer["kind"] == "CaskGemmMatrixMultiply")
    return compiled and layer["kind"] not in ("DLA", "PluginV2")


def layer_name(plan, layer):
    if not _is_myelin(layer):
        return layer["name"]
    nodes = [plan["nodes"][index] for index in layer["nodes"]]
    stem = nodes[0]["name"] if layer["kind"] in _MYELIN else "__myl_" + "".join(node["op"][:4] for node in nodes)
    return f"{stem}_myl0_{plan['layers'].index(layer)}"


def _entry(plan, layer, shapes):
    myelin = _is_myelin(layer)
    kind = _MYELIN.get(layer["kind"], "kgen") if myelin else layer["kind"]
    entry = {"Name": layer_name(plan, layer), "LayerType": kind}
    for side in ("inputs", "outputs"):
        entry[side.capitalize()] = [_tensor(plan, tensor, shapes, myelin) for tensor in layer[side]]
    if myelin or (RELEASE >= (8, 4) and layer["tactic"]):
        entry["TacticName"] = _kernel(layer, layer["tactic"])
    if not myelin:
        entry["TacticValue"] = f"0x{layer['tactic']:x}" if RELEASE < (8, 4) else _id(layer["tactic"])
    if RELEASE >= (8, 6):
        sources = (f"[ONNX Layer: {plan['nodes'][index]['name']}]" for index in layer["nodes"])
        entry.update(StreamId=0, Metadata=("\x1f" if myelin else "\x1e").join(sources))
    return entry


def _tensor(plan, tensor, shapes, myelin):
    name, stored, source = tensor
    entry = {"Name": name, "Dimensions": shapes[source] if shapes else plan["tensors"][source][1]}
    if RELEASE >= (8, 4) and not myelin:
        entry["Location"] = "Device"
    if RELEASE >= (11, 0):
        entry.update(Datatype=_word(stored), Format="(Linear) Row major linear format")
    elif myelin:
        entry["Format/Datatype"] = _word(stored)
    elif -1 in entry["Dimensions"] and not shapes:
        entry["Format/Datatype"] = "N/A due to dynamic shapes"
    else:
        entry["Format/Datatype"] = _FORMATS.get(stored, f"Row major linear {stored.upper()}")
    return entry
