"""Reading a 100 MB verbose log, and aligning two engines of 5,000 layers. Inputs are generated; times are CPU time."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from matrix.analysis.layers import align, read_layers
from matrix.results.records import Node

LAYERS = 5000
STAMP = "[01/05/2027-20:00:00]"


def write_log(path: Path, megabytes: int, prefix: str, end: str) -> None:
    """Tactic timings with a warning for each layer, then the table of layers, as TensorRT 10 logs them."""
    rng = random.Random(0)
    kernels = [(f"sm80_xmma_fprop_implicit_gemm_f16f16_tilesize{n}x64x32", rng.getrandbits(64)) for n in range(3000)]
    verbose = f"{prefix}{STAMP} [V] [TRT]"
    with path.open("w", newline=end) as log:
        log.write(f"{prefix}&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=big.onnx --verbose\n")
        size = layer = 0
        while size < megabytes * 10**6:
            layer += 1
            lines = [f"{verbose} --------------- Timing Runner: conv{layer} (CaskConvolution[0x80000009])"]
            for name, tactic in rng.sample(kernels, 20):
                lines.append(f"{verbose} Tactic Name: {name} Tactic: 0x{tactic:016x} Time: {rng.random():.6f}")
                lines.append(f"{verbose} Tactic: 0x{tactic:016x} Time: {rng.random():.6f}")
            lines.append(
                f"{prefix}{STAMP} [W] [TRT] Missing scale and zero-point for tensor t{layer}, expect fall back"
            )
            size += log.write("\n".join(lines) + "\n")
        log.write(f"{verbose} Engine Layer Information:\n")
        for n in range(LAYERS):
            tensors = f"t{n} (Half[1,64:8,56,56]) -> t{n + 1} (Half[1,64:8,56,56])"
            log.write(f"{prefix}Layer(CaskConvolution): conv{n}, Tactic: 0x{rng.choice(kernels)[1]:016x}, {tensors}\n")
        log.write(f"{prefix}&&&& PASSED TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=big.onnx --verbose\n")


def command(*args: object) -> str:
    process = subprocess.Popen([sys.executable, "-m", "matrix", *map(str, args)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, args
    return f"{usage.ru_utime + usage.ru_stime:5.2f} s, {usage.ru_maxrss / 1024:4.0f} MiB"


def inspected(fused: int) -> dict[str, object]:
    def tensor(n: int) -> list[dict[str, object]]:
        return [{"Name": f"t{n}", "Dimensions": [1, 64, 56, 56], "Format/Datatype": "Row major linear FP32"}]

    return {
        "Layers": [
            {
                "Name": " + ".join(f"/block.{n}/Op" for n in range(first, first + fused)),
                "LayerType": "CaskConvolution",
                "Inputs": tensor(first),
                "Outputs": tensor(first + fused),
                "TacticValue": hex(first % 97),
            }
            for first in range(0, LAYERS * fused, fused)
        ]
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        for index, (title, megabytes, prefix, end) in enumerate(
            [
                ("10 MB log", 10, "", "\n"),
                ("100 MB log", 100, "", "\n"),
                ("100 MB log with CI stamps and CRLF", 100, "2027-01-05T20:00:00.1234567Z ", "\r\n"),
            ]
        ):
            write_log(log, megabytes, prefix, end)
            goal = "(goal: 3 s, in bounded memory)" if megabytes == 100 else ""
            print(f"explain, {title:35} {command('explain', log)} {goal}")
            print(f"import,  {title:35} {command('import', log, '--out', Path(folder, str(index)))} {goal}")

    graph = [Node(f"/block.{n}/Op", "Conv", (f"t{n}",), (f"t{n + 1}",)) for n in range(LAYERS * 3)]
    documents = inspected(2), inspected(3)
    start = time.process_time()
    a, b = (read_layers(inspector=document, graph=graph) for document in documents)
    read = time.process_time()
    rows = align(a, b, graph)
    print(f"read two engines of {LAYERS:,} layers: {read - start:.2f} s")
    print(f"align them into {len(rows):,} rows: {time.process_time() - read:.2f} s (goal: 1 s)")


if __name__ == "__main__":
    main()
