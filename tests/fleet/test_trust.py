"""Names stay text, replies are not trusted, and secrets stay out of results."""

import json
import sys

from matrix.model.builder import Builder
from tests.support.lab import processes_with
from tests.support.lab_runs import has_fired, statuses

# In place of Python, this answers the handshake and the probe, and then answers a job as it is told to.
WRONG_WORKER = """#!{python}
import json, os, struct, sys
def send(kind, data=b"", **fields):
    text = json.dumps(dict(fields, kind=kind)).encode()
    os.write(1, struct.pack(">II", len(text), len(data)) + text + data)
def expect(kind):
    while True:
        size, _ = struct.unpack(">II", sys.stdin.buffer.read(8))
        if json.loads(sys.stdin.buffer.read(size))["kind"] == kind:
            return
def send_file(name, data):
    send("file", name=name); send("data", data); send("data")
os.write(1, b"\\n%s have\\n" % sys.argv[4].encode())
expect("probe")
send("done", reply=dict(status="ok", runtime="tensorrt", version="10.3.0", runs=True))
expect("job")
{answer}
sys.stdin.buffer.read()
"""
PICKLED = """
import io, numpy
class Trap:
    def __reduce__(self): return open, ({marker!r}, "w")
numpy.save(file := io.BytesIO(), numpy.array([Trap()]))
send_file("output-0-0.npy", file.getvalue())
send("done", reply=dict(status="ok", outputs=[dict(Relu_1_out="output-0-0.npy")]))
"""


def wrong_worker(lab, name, answer):
    path = lab.folder / f"{name}.py"
    path.write_text(WRONG_WORKER.format(python=sys.executable, answer=answer))
    path.chmod(0o755)
    return lab.host() | {"python": str(path)}


def test_names_stay_text(lab):
    marker = lab.folder / "ran"
    odd = f"""a 'b" $(touch {marker.name}) `touch {marker.name}`;<img src=x id=odd>é"""
    b = Builder()
    b.output(b.node("Relu", b.input(f"../{odd}", [1, 4]), name=odd, output=f"/{odd}"), [1, 4])
    target = lab.target(env={"NOTE": odd, "TRTMATRIX_CACHE": f"{lab.folder}/{odd}"})
    [cell] = lab.run(b.save(lab.folder / f"{odd}.onnx"), targets={odd: target}).values()
    assert (cell["status"], cell["model"], cell["target"], cell["checks"][0]["output"]) == ("pass", odd, odd, f"/{odd}")
    assert (lab.folder / odd / "blobs").is_dir()
    assert "<img src=x" not in (lab.last.out / "report.html").read_text()
    assert not [*lab.folder.rglob(marker.name), *lab.sshd.home.rglob(marker.name)]


def test_a_reply_cannot_run_code_or_reach_other_files(lab):
    marker, private = lab.folder / "written", lab.folder / "private.npy"
    private.write_text("for the controller alone")
    answers = {
        "absolute": f"send_file({str(marker)!r}, b'x')",
        "climbing": f"send_file('../../../../{marker.name}', b'x')",
        "asking": f"send('need', name={str(private)!r})",
        "pointing": f"send('done', reply=dict(status='ok', outputs=[dict(Relu_1_out={str(private)!r})]))",
        "pickled": PICKLED.format(marker=str(marker)),
        "oversized": "os.write(1, struct.pack('>II', 2**31, 0))",
        "garbled": "os.write(1, struct.pack('>II', 3, 0) + b'[[[')",
        "mistyped": "send('done', reply=dict(status='pass', latency_ms='fast'))",
    }
    targets = {name: wrong_worker(lab, name, answer) for name, answer in answers.items()}
    cells = lab.run(lab.model("m"), targets=targets | {"fine": lab.target()}, expect=3)
    assert cells.pop("m fine")["status"] == "pass"
    for cell in cells.values():
        assert (cell["status"], cell["message"][:30]) == ("error", "The target's reply was refused"), cell
    assert not marker.exists()


def test_files_without_end_are_refused(lab, monkeypatch):
    from matrix.cli import build_app
    from tests.support import standin

    monkeypatch.setattr("matrix.dispatch.connection.MAX_REPLY_BYTES", 3 << 20)
    endless = wrong_worker(lab, "endless", "send('file', name='log.txt')\nwhile True: send('data', bytes(1 << 15))")
    hosts, out = standin.inventory(lab.folder, t=endless), lab.folder / "out"
    arguments = ["run", lab.model("m"), "--hosts", hosts, "--out", out]
    assert build_app()([*map(str, arguments)], standalone_mode=False) == 3
    assert "the limit for a cell" in json.loads((out / "run.json").read_text())["cells"][0]["message"]


def test_secrets_reach_the_runner_and_nothing_else(lab, dockerd, python_image):
    secrets = {
        "HF_TOKEN": "hf_4f9a1c77e2",
        "CUDA_LICENSE_KEY": 'k3y"with\\odd',
        "PIP_INDEX_URL": "//me:pw7731x@127.0.0.1/",
    }
    faults = [{"kind": "wait", "seconds": 1, "times": 1}, {"kind": "fail", "message": " ".join(secrets.values())}]
    target = lab.target(faults=faults, env=secrets | dockerd.env, image=python_image)
    controller = lab.start(lab.model("m"), targets={"t": target})
    controller.wait_until(lambda: has_fired(target))
    holders = processes_with("hf_4f9a1c77e2")
    assert holders
    assert "hf_4f9a1c77e2" not in str(holders) + "".join(dockerd.docker("inspect", c) for c in dockerd.containers())
    assert statuses(controller.finish(expect=1)) == {"m t": "failed"}
    for path in [*controller.out.rglob("*.*"), *(lab.folder / "cache").rglob("*.*"), controller.log]:
        for part in (b"hf_4f9a1c77e2", b"k3y", b"pw7731x"):
            assert part not in path.read_bytes(), path
