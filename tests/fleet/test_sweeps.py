"""Whole sweeps on remote hosts."""

import json
import signal
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from matrix.spec.targets import choose_targets
from tests.conftest import ROOT
from tests.support import standin
from tests.support.lab import wait_until
from tests.support.lab_runs import has_fired, statuses


def test_twelve_targets_on_one_host(lab, cli):
    before = lab.sshd.logins()
    hosts = standin.inventory(
        lab.folder, {f"t{number}": lab.host() | {"python": sys.executable} for number in range(12)}
    )
    caches = json.loads(cli("cache", "--hosts", hosts, "--json").stdout)["targets"]
    assert [cache["folder"] for cache in caches.values()] == [str(lab.folder / "host")] * 12
    assert lab.sshd.logins() - before == 2


def test_a_slow_host_delays_only_its_own_cells(lab):
    targets = {"slow": lab.target("slow", faults=[{"kind": "hang", "times": 1}]), "quick": lab.target("quick")}
    controller = lab.start(*(lab.model(f"m{seed}", seed=seed) for seed in range(3)), targets=targets)
    controller.wait_until(lambda: has_fired(targets["slow"]) and controller.said().count("quick: pass") == 3)
    scores = {
        Path(f"/proc/{pid}/oom_score_adj").read_text() for pid, line in lab.running().items() if ".runner" in line
    }
    assert scores == {"1000\n"}
    controller.process.send_signal(signal.SIGINT)
    cells = statuses(controller.finish(expect=130))
    assert cells == {
        f"m{seed} {name}": status for seed in range(3) for name, status in (("slow", "error"), ("quick", "pass"))
    }


def test_a_sweep_is_one_slurm_job(lab, login_node, slurm):
    target = lab.target("login", server=login_node, launcher=["srun", "-u"])
    cells = lab.run(lab.model("a"), lab.model("b", width=512), targets={"cluster": target})
    assert statuses(cells) == {"a cluster": "pass", "b cluster": "pass"}
    assert len({event["pid"] for event in standin.events(target, "build")}) == 1
    wait_until(lambda: not slurm.jobs(), "the job to end")


def write_wheel(folder, name, files):
    info = f"{name}-1.dist-info"
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
        for path, text in files.items():
            wheel.writestr(path, text)


def test_packages_are_installed_on_the_host_once(lab):
    """The wheels are a few bytes that point to this Python's packages, so no index is needed."""
    write_wheel(lab.folder, "numpy", {})
    write_wheel(lab.folder, "pointer", {"pointer.pth": sysconfig.get_path("purelib")})
    host = lab.host() | {"python": sys.executable, "runtime": "onnxruntime"}
    host["env"] |= {"UV_FIND_LINKS": str(lab.folder), "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    targets = {"a": host | {"packages": ["pointer==1"]}, "b": host | {"packages": ["pointer==1"]}}
    cells = lab.run(lab.model("m"), targets=targets | {"typo": host | {"packages": ["pointer==2"]}}, expect=3)
    assert statuses(cells) == {"m a": "pass", "m b": "pass", "m typo": "error"}
    assert "Cannot install pointer==2" in cells["m typo"]["message"]
    assert lab.last.said().count("installing pointer==1") == 1
    assert len(list(lab.folder.glob("host/environments/*/pointer.pth"))) == 1


@pytest.mark.parametrize("name", ["x86.toml", "jetson.toml"])
def test_the_shipped_inventories_load(name):
    targets, on = choose_targets(ROOT / "hosts" / name, {}, ())
    assert len(on) == (ROOT / "hosts" / name).read_text().count("\n[targets.")
    assert any(target.ssh and target.image for target in targets.values())
