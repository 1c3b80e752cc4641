"""Made-up runs: single cells, a lab with one of every kind of trouble, and runs of any size."""

import random
from dataclasses import replace

from matrix.analysis.layers import precisions_used
from matrix.results.records import (
    Cell,
    Check,
    Finding,
    Layer,
    LayerTensor,
    Model,
    Node,
    Notice,
    Run,
    Target,
    Telemetry,
    Timing,
)
from matrix.results.store import RunWriter

STARTED = "2027-01-05T09:30:00+00:00"
LOG = "".join(f"[I] [TRT] Timing runner {n}: 0.{n:04} ms\n" for n in range(60))


def target(name="gpu", version="10.3.0", device="NVIDIA A10", **fields):
    return Target(**{"name": name, "runtime": "tensorrt", "version": version, "device": device} | fields)


def jetson(name, version, jetpack, module="NVIDIA Jetson AGX Orin"):
    facts = {"arch": "aarch64", "module": module, "l4t": "36.3.0", "jetpack": jetpack, "power_mode": "MAXN"}
    return target(name, version, "Orin", compute_capability="8.7", jetson=True, environment=facts | {"dla_cores": "2"})


def cell(status="pass", **fields):
    return Cell(
        **{"model": "net", "precision": "fp32", "variant": "default", "target": "gpu", "status": status} | fields
    )


def timed(ms, spread=0.01, status="pass", **fields):
    timing = Timing(case="x:1x3x224x224", samples=100, low_ms=ms * (1 - spread), high_ms=ms * (1 + spread))
    return cell(status, latency_ms=ms, timing=timing, **fields)


def check(error, limit=0.01, **fields):
    known = {"case": "x:1x3x224x224", "output": "logits", "measure": "relative L2", "relative_l2": error}
    histogram = (0, 2, 31, 240, 655, 72, 0, 0, 0) if error <= limit else (0, 4, 30, 250, 660, 90, 410, 1830, 726)
    return Check(
        **known | fields, passed=error <= limit, error=error, limit=limit, max_abs=9 * error, histogram=histogram
    )


def run(*cells, targets=None, **fields):
    targets = targets or [target(name) for name in dict.fromkeys(each.target for each in cells)]
    return Run(**{"tool_version": "0.1.0", "started_at": STARTED} | fields, targets=tuple(targets), cells=cells)


def store(folder, made, layers=None, logs=None, graphs=None):
    """`layers` and `logs` go by cell key."""
    writer = RunWriter(folder)
    for each in made.cells:
        log = (logs or {}).get(each.key)
        writer.add_cell(each.key, (layers or {}).get(each.key, ()), {"log.txt": log} if log else {})
    for name, nodes in (graphs or {}).items():
        writer.add_graph(name, nodes)
    return writer.finish(made)


def engine(blocks, precision, *, fused=True, floating=(), tactics=0, pace=1.0):
    """A residual network. The blocks in `floating` add in FP32, between two reformats."""
    layers = []
    layout = {"fp32": "linear", "fp16": "hwc8", "int8": "chw32"}

    def add(nodes, inputs, output, ms, kind="CaskConvolution", dtype=precision, reads=None):
        number = random.Random(f"{nodes}{dtype}{tactics * (len(layers) % 5 == 1)}").getrandbits(64)
        tile = f"{32 << number % 3}x{64 << number % 2}"
        kernel = f"sm80_xmma_fprop_implicit_gemm_{dtype}_tilesize{tile}" if kind == "CaskConvolution" else None
        sources = [(name, reads or dtype) for name in inputs]
        tensors = [
            LayerTensor(name=n, dtype=d, format=layout[d], shape=(1, 64, 56, 56))
            for n, d in (*sources, (output, dtype))
        ]
        layers.append(
            Layer(
                name=" + ".join(nodes) or f"Reformatting CopyNode for {output}",
                kind=kind,
                nodes=tuple(nodes),
                precision=dtype,
                tactic=f"0x{number:016x}",
                kernel=kernel,
                device="GPU",
                reformat=kind == "Reformat",
                inputs=tuple(tensors[:-1]),
                outputs=(tensors[-1],),
                time_ms=round(ms * pace * (1 + number % 7 / 10), 5),
            )
        )

    for n in range(blocks):
        conv1, relu, conv2, total = (f"/block{n}/{name}" for name in ("conv1/Conv", "Relu", "conv2/Conv", "Add"))
        add([conv1, relu], [f"x{n}"], f"a{n}", 0.03)
        if fused and n not in floating:
            add([conv2, total], [f"a{n}", f"x{n}"], f"x{n + 1}", 0.04)
            continue
        add([conv2], [f"a{n}"], f"b{n}", 0.035)
        if n in floating:
            add([], [f"b{n}"], f"c{n}", 0.05, "Reformat", "fp32", precision)
            add([total], [f"c{n}", f"x{n}"], f"d{n}", 0.09, "ElementWise", "fp32")
            add([], [f"d{n}"], f"x{n + 1}", 0.05, "Reformat", precision, "fp32")
        else:
            add([total], [f"b{n}", f"x{n}"], f"x{n + 1}", 0.01, "ElementWise")
    return layers


def built(layers, error=None, **fields):
    """A cell with everything that its engine implies."""
    ms = sum(layer.time_ms for layer in layers)
    checked = error or {"fp32": 4e-7, "fp16": 9e-4, "int8": 6e-3}[fields["precision"]]
    usual = {
        "layer_count": len(layers),
        "precisions_used": precisions_used(layers),
        "checks": (check(checked, {"fp32": 1e-4, "fp16": 1e-2, "int8": 5e-2}[fields["precision"]]),),
        "reference": "ONNX Runtime 1.32.0 on the CPU",
        "telemetry": Telemetry(clock_mhz=1300, max_clock_mhz=1300, temperature_c=54),
        "build_s": 14.2,
        "engine_bytes": 23_400_000,
        "memory_bytes": 5_200_000,
        "workspace_bytes": 1 << 30,
        "measured_at": STARTED,
        "command": f"trtmatrix run {fields['model']}.onnx --precision {fields['precision']} --on {fields['target']}",
    }
    return timed(ms, **usual | fields)


NO_TACTIC = "[E] [TRT] 10: Could not find any implementation for node /block2/conv2/Conv + /block2/Add."
_WRONG_ROWS = check(0.61, 0.05, output="boxes", case="x:4x3x640x640", fault="batch", batch=4, wrong_rows=(1, 2, 3))
_UNBUILT = {"latency_ms": None, "timing": None, "checks": (), "layer_count": None, "precisions_used": {}}
_TROUBLE = {
    "detector int8 orin-jp60": _UNBUILT | {
        "status": "failed", "stage": "build", "cause": "no-implementation", "evidence": (NO_TACTIC,),
        "nodes": ("/block2/conv2/Conv", "/block2/Add"), "message": "TensorRT has no kernel for this fused layer.",
        "next_step": "Quantize both inputs of the Add, or build with int8+fp16.",
    },
    "detector int8 a10-trt8": {
        "status": "mismatch", "checks": (check(0.006, 0.05), _WRONG_ROWS),
        "message": "boxes is right at batch 1, and wrong in rows 1 to 3 at batch 4.",
        "notices": (Notice(kind="library-mismatch", message="TensorRT was linked against cuDNN 8.9 but loaded 8.2."),),
    },
    "encoder fp16 a10-trt8": {"cached": True, "measured_at": "2026-12-30T02:00:00+00:00"},
    "encoder fp16 a10-trt10": {"converted": True, "replayed_tactics": True},
    "encoder fp16 orin-jp51": _UNBUILT | {
        "status": "crashed", "stage": "build", "cause": "myelin", "expected_failure": "Fixed in JetPack 6",
        "message": "The graph compiler aborted.", "evidence": ("[E] [TRT] myelin: Assertion `false' failed.",),
    },
    "encoder fp16 orin-jp60": {"status": "built", "checks": (), "built_on": "orin-jp51"},
    "resnet fp32 orin-jp51": _UNBUILT | {"status": "error", "message": "The connection to the board was lost."},
    "resnet fp16 orin-jp60": {"flaky": True, "telemetry": Telemetry(throttled=True, reasons=("thermal",))},
    "resnet int8 a10-trt10": {"calibration": "generated"},
}  # fmt: skip


def lab(folder, trouble=_TROUBLE, started_at=STARTED, pace=1.0):
    x86 = {"compute_capability": "8.6", "environment": {"arch": "x86_64", "driver": "550.54", "cuda": "12.4"}}
    targets = [
        target("a10-trt8", "8.6.1", **x86),
        target("a10-trt10", "10.3.0", **x86),
        jetson("orin-jp51", "8.5.2", "5.1.3"),
        jetson("orin-jp60", "8.6.2", "6.0"),
    ]
    rows = ["detector fp16", "detector int8", "encoder fp16", "resnet fp32", "resnet fp16", "resnet int8"]
    cells, layers, logs = [], {}, {}
    for model, precision in map(str.split, rows):
        for number, each in enumerate(targets):
            slow = pace * {"fp32": 2.4, "fp16": 1, "int8": 0.6}[precision] * (1, 0.86, 2.9, 2.8)[number]
            floating = (1, 4) if (model, precision) == ("detector", "int8") else ()
            own = engine(
                6, precision, fused=number != 2, floating=floating, tactics=number * (model != "encoder"), pace=slow
            )
            made = built(own, model=model, precision=precision, target=each.name)
            made = replace(made, **trouble.get(f"{model} {precision} {each.name}", {}))
            cells.append(made)
            layers[made.key] = own if made.layer_count else ()
            logs[made.key] = LOG + "".join(f"{line}\n" for line in made.evidence)
    finding = Finding(
        rule="partly-quantized", nodes=("/block2/Add",), message="Only one input of this Add is quantized."
    )
    models = (Model(name="detector", sha256="d", findings=(finding,)),)
    made = run(*cells, targets=targets, models=models, started_at=started_at, duration_s=312.4)
    return store(folder, made, layers, logs)


def large(folder, cell_count, target_count, blocks, log=LOG):
    """One cell in 25 fails, and each of the others has an engine of about twice `blocks` layers."""
    chance = random.Random(0)
    targets = [target(f"gpu-{n}", f"{8 + n % 3}.{n}.0") for n in range(target_count)]
    engines = {(p, t): engine(blocks, p, tactics=t) for p in ("fp16", "int8") for t in range(min(target_count, 3))}
    cells, layers, graphs = [], {}, {}
    for number in range(cell_count):
        row, column = divmod(number, target_count)
        model, precision = f"model-{row // 2}", ("fp16", "int8")[row % 2]
        own = [replace(layer, time_ms=round(chance.uniform(0.02, 0.04), 6)) for layer in engines[precision, column % 3]]
        made = built(own, model=model, precision=precision, target=targets[column].name)
        if chance.random() < 0.04:
            made = replace(made, **_TROUBLE["detector int8 orin-jp60"])
        else:
            layers[made.key] = own
        cells.append(made)
        if model not in graphs:
            graphs[model] = [Node(name, "Conv", (), ()) for layer in own for name in layer.nodes]
    return store(folder, run(*cells, targets=targets), layers, {each.key: log for each in cells}, graphs)
