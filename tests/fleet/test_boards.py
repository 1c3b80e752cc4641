"""The whole worker on what stands in for a Jetson: its files, its Python 3.6, and its processor under qemu."""

import json
import sys
import sysconfig
from pathlib import Path

from matrix.model.builder import Builder
from matrix.model.examples import classifier
from tests.support import standin
from tests.support.lab_jetson import ORIN_FACTS
from tests.support.lab_pythons import python36, python_aarch64
from tests.support.lab_runs import statuses
from tests.support.lab_ssh import UID, USER


def test_python_3_6_with_ascii_stdio_and_a_clock_at_1970(lab, board):
    b = Builder()
    b.output(b.node("Tanh", b.input("entrée", ["batch", 4]), name="nœud"), ["batch", 4])
    models = b.save(lab.folder / "modèle.onnx"), classifier().save(lab.folder / "classifier.onnx")
    faults = [{"kind": "fail", "op": "Tanh", "precision": "fp16"}]
    target = lab.target("nano", "8.2", server=board, device="Xavier", python=str(python36()), faults=faults)
    with Path(target["env"]["PYTHONPATH"], "sitecustomize.py").open("a") as hook:
        hook.write("import time\ntime.time = time.monotonic\n")
    lab.run(*models, "--precision", "fp32,fp16", targets={"nano": target}, expect=1)
    cells = lab.last.run["cells"]
    assert [cell["status"] for cell in cells] == ["pass", "failed", "pass", "pass"]
    assert cells[1]["nodes"] == ["nœud"]
    assert cells[0]["measured_at"] >= lab.last.run["started_at"]
    assert lab.last.run["targets"][0]["environment"]["python"].startswith("3.6.")


def test_an_orin_on_aarch64(lab, board):
    target = lab.target("orin", server=board, device="Orin", dla_cores=2, python=str(python_aarch64()))
    with Path(target["env"]["PYTHONPATH"], "sitecustomize.py").open("a") as hook:  # as NumPy 1.19.5 does
        hook.write("import os\nsys.addaudithook(lambda event, args: event == 'import' and args[0] == 'numpy'")
        hook.write(" and os.environ.get('OPENBLAS_CORETYPE') != 'ARMV8' and os.kill(os.getpid(), 4))\n")
    [cell] = lab.run(lab.model("m"), targets={"orin": target}).values()
    [orin] = lab.last.run["targets"]
    assert cell["status"] == "pass"
    assert orin["jetson"]
    assert orin["environment"].items() >= (ORIN_FACTS | {"arch": "aarch64", "dla_cores": "2"}).items()
    assert cell["telemetry"].items() >= {"clock_mhz": 612, "temperature_c": 54.406, "throttled": False}.items()
    assert cell["workspace_bytes"] <= 8 << 30
    assert "MODE_30W" in (lab.last.out / "report.html").read_text()


def test_hosts_shows_a_board_and_what_each_broken_target_lacks(lab, board, cli):
    broken = {
        "no-tensorrt": (lab.host() | {"python": sys.executable}, "has no module tensorrt"),
        "no-python": (lab.host() | {"python": "/no/python"}, "There is no /no/python"),
        "no-driver": (lab.target(cuda=None), "driver"),
        "no-such-gpu": (lab.target(gpu=3), "gpu"),
        "no-library": (lab.target(faults=[{"kind": "fail", "stage": "import"}]), "LD_LIBRARY_PATH"),
        "no-launcher": (lab.target(launcher=["no-such-launcher"]), "no-such-launcher"),
    }
    targets = {name: table for name, (table, _) in broken.items()}
    orin = lab.target("orin", server=board, device="Orin", dla_cores=2)
    shown = cli("hosts", "--hosts", standin.inventory(lab.folder, targets, orin=orin), expect=3).stdout
    rest, _, ready = " ".join(shown.split()).partition("orin: ready")
    for fact in (*ORIN_FACTS.values(), "10.3", "DLA cores 2"):
        assert fact in ready
    for name, (_, sign) in reversed(broken.items()):
        rest, _, said = rest.partition(f"{name}: not ready")
        assert sign in said, shown


def test_a_container_leaves_no_files_of_roots_and_knows_its_board(lab, board, dockerd, python_image):
    target = {
        "ssh": "orin",
        "ssh_config": str(board.config(lab.folder / "config", f"User {USER}")),
        "image": python_image,
        "runtime": "onnxruntime",
        "python": str(Path(sys.executable).resolve()),
        "env": dockerd.env | {"PYTHONPATH": sysconfig.get_path("purelib"), "TRTMATRIX_CACHE": "~/boxed"},
    }
    assert statuses(lab.run(lab.model("m"), targets={"t": target})) == {"m t": "pass"}
    environment = lab.last.run["targets"][0]["environment"]
    assert (environment["jetpack"], environment["image_digest"][:7]) == ("6.2", "sha256:")
    assert list(board.home.glob("boxed/blobs/*"))
    assert {path.stat().st_uid for path in board.home.glob("boxed/**/*")} == {UID}
    assert not dockerd.containers()


def test_a_python_that_cannot_see_the_systems_tensorrt(lab, cli):
    """The stand-in shows itself to /usr/bin/python3 alone, as JetPack's TensorRT does."""
    named = lab.target()
    with Path(named["env"]["PYTHONPATH"], "sitecustomize.py").open("a") as hook:
        hook.write("if sys.executable != '/usr/bin/python3': sys.path.remove(trtfake.HOME)\n")
    unnamed = {key: value for key, value in named.items() if key != "python"}
    unnamed["env"] = named["env"] | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    hosts = standin.inventory(lab.folder, named=named, unnamed=unnamed)
    named, unnamed = json.loads(cli("hosts", "--hosts", hosts, "--json", expect=3).stdout)["targets"]
    assert 'set python = "/usr/bin/python3"' in named["problem"]
    assert unnamed["environment"]["interpreter"] == "/usr/bin/python3"
