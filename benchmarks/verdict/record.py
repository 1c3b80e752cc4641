"""Runs each exported model honestly and with faults inside it. Usage: python record.py FOLDER [NAME...]

Writes FOLDER/runs/NAME/RUN.npz. Rows 0 to 3 of each output come from real inputs, rows 4 to 7 from random ones.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import simulate

HONEST = ("fp32", "tf32", "fp16", "bf16", "int8", "int8+fp16")


def run(g, *feeds, optimized=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(g.model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds]


def random_like(name, real, rng):
    """As trtmatrix generates them where it is given no inputs."""
    if name == "attention_mask":
        return (np.arange(32) < 32 - 4 * (np.arange(len(real))[:, None] % 4)).astype(real.dtype)
    if name == "input_ids":
        return rng.integers(0, 28000, real.shape)
    return rng.uniform(-1, 1, real.shape).astype(np.float32)


def record(path, folder):
    rng = np.random.default_rng(0)
    real = dict(np.load(path.with_suffix(".npz")))
    both = {name: (value, random_like(name, value, rng)) for name, value in real.items()}
    feed = {name: np.concatenate([part[:4] for part in parts]) for name, parts in both.items()}
    calibration = {name: np.concatenate([parts[0][4:], parts[1][4:5]]) for name, parts in both.items()}

    g = simulate.Graph(path)
    floats, sources = g.floats, [layer.input[0] for layer in g.layers]
    g.expose(set(sources) - set(feed))
    seen = calibration | run(g, calibration)[0]
    reaches = [simulate.reach(seen[name]) for name in sources]
    # Feature maps are outputs too, of backbones and of models that are cut up. They have the dead channels.
    maps = [name for name in sources if len(seen[name]) == 5 and 8192 <= seen[name][0].size <= 400_000]
    inner = {maps[len(maps) * 2 // 3]: "features"}
    del seen

    def save(name, edit, optimized=False):
        if not (folder / f"{name}.npz").exists():
            g = simulate.Graph(path, floats)
            g.expose(inner)
            edit(g)
            outputs = run(g, feed, optimized=optimized)[0]
            np.savez(folder / f"{name}.npz", **{inner.get(key, key): value for key, value in outputs.items()})

    save("reference", lambda g: None)
    save("fp32", lambda g: None, optimized=True)  # other kernels, fused and in another order
    save("tf32", simulate.tf32)
    save("fp16", lambda g: simulate.narrow(g, "fp16"))
    save("bf16", lambda g: simulate.narrow(g, "bf16"))
    save("int8", lambda g: simulate.int8(g, reaches))
    save("int8+fp16", lambda g: (simulate.int8(g, reaches), simulate.narrow(g, "fp16")))
    for fault in simulate.FAULTS:
        seed = zlib.crc32(f"{path.stem} {fault.__name__}".encode())
        save(fault.__name__, lambda g, fault=fault, seed=seed: fault(g, np.random.default_rng(seed)))


if __name__ == "__main__":
    zoo = Path(sys.argv[1])
    for model in [zoo / f"{name}.onnx" for name in sys.argv[2:]] or sorted(zoo.glob("*.onnx")):
        (zoo / "runs" / model.stem).mkdir(parents=True, exist_ok=True)
        record(model, zoo / "runs" / model.stem)
        print(model.stem, flush=True)
