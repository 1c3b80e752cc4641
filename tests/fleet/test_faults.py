"""After each fault, finished cells survive, other targets carry on, and the `lab` fixture finds nothing running."""

import hashlib
import itertools
import os

from tests.support import standin
from tests.support.lab import free_port, wait_until
from tests.support.lab_docker import Dockerd, Registry, shell_root
from tests.support.lab_runs import has_fired, statuses
from tests.support.lab_ssh import Sshd

HANG_ONCE = [{"kind": "hang", "op": "Tanh", "times": 1}]
MEGABYTE = 512  # the width of such a model


def blobs(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("blobs/*")}


def test_a_host_down_at_the_start(lab, sshd):
    model, targets = lab.model("m"), {"down": lab.target("down"), "up": lab.target("up")}
    sshd.config(lab.folder / "ssh-down", f"Port {free_port()}")
    cells = lab.run(model, targets=targets, expect=3)
    assert statuses(cells) == {"m down": "error", "m up": "pass"}
    assert "Cannot connect to down" in cells["m down"]["message"]
    assert "Connection refused" in cells["m down"]["message"]
    assert lab.last.said().count("Trying again") == 2

    sshd.config(lab.folder / "ssh-down")
    assert statuses(lab.run(model, targets=targets)) == {"m down": "pass", "m up": "pass cached"}


def test_a_connection_cut_during_an_upload(lab):
    once, always = lab.link(cut_at=[600_000]), lab.link(cut_at=range(600_000, 10**8, 600_000))
    targets = {"once": lab.target("once", link=once), "always": lab.target("always", link=always)}
    model = lab.model("m", width=MEGABYTE)
    cells = lab.run(model, targets=targets, expect=3)
    assert statuses(cells) == {"m once": "pass", "m always": "error"}
    assert "connection was lost" in cells["m always"]["message"]
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    assert blobs(lab.folder / "once")[digest] == digest
    assert digest not in blobs(lab.folder / "always")


def test_a_connection_cut_during_a_build(lab):
    links = {"back": lab.link(), "gone": lab.link()}
    targets = {name: lab.target(name, link=link, faults=HANG_ONCE) for name, link in links.items()}
    model = lab.model("stuck", "Tanh")
    controller = lab.start(model, targets=targets)
    controller.wait_until(lambda: all(map(has_fired, targets.values())))
    links["gone"].down = True
    for link in links.values():
        link.cut()
    cells = controller.finish(expect=3)
    assert statuses(cells) == {"stuck back": "pass", "stuck gone": "error"}
    assert "connection was lost" in cells["stuck gone"]["message"]

    links["gone"].down = False
    assert statuses(lab.run(model, targets=targets)) == {"stuck back": "pass cached", "stuck gone": "pass"}


def test_a_host_that_goes_silent(lab):
    link = lab.link()
    targets = {"mute": lab.target("mute", link=link, faults=HANG_ONCE, silence=2), "fine": lab.target("fine")}
    controller = lab.start(lab.model("m", "Tanh"), targets=targets)
    controller.wait_until(lambda: has_fired(targets["mute"]))
    link.silent = link.down = True
    cells = controller.finish(expect=3)
    assert statuses(cells) == {"m mute": "error", "m fine": "pass"}
    assert "silent for 2 s" in cells["m mute"]["message"]
    wait_until(lambda: not lab.running(), "the worker to end by itself, while its connection is still open")


def test_a_full_disk(lab):
    (small := lab.folder / "small").mkdir()
    (none := lab.folder / "none").mkdir()
    mounts = f"mount -t tmpfs -o size=600k lab {small}; mount -t tmpfs -o size=8k lab {none}"
    server = lab.enter_context(Sshd(mounts=mounts))
    targets = {name: lab.target(name, server=server) for name in ("small", "none")}
    cells = lab.run(lab.model("large", width=MEGABYTE), lab.model("tiny"), targets=targets, expect=3)
    assert statuses(cells) == {
        "large small": "error",
        "tiny small": "pass",
        "large none": "error",
        "tiny none": "error",
    }
    for key in ("large small", "tiny none"):
        assert "no space left" in cells[key]["message"].lower()
        assert "TRTMATRIX_CACHE" in cells[key]["message"]


def test_a_runner_that_segfaults_is_killed_or_hangs(lab):
    faults = {"segfault": "Sigmoid", "kill": "Neg", "hang": "Tanh"}
    target = lab.target(faults=[{"kind": kind, "op": op} for kind, op in faults.items()])
    models = [*(lab.model(kind, op) for kind, op in faults.items()), lab.model("healthy")]
    cells = lab.run(*models, "--timeout", 2, targets={"t": target}, expect=1)
    assert statuses(cells) == {"segfault t": "crashed", "kill t": "crashed", "hang t": "timeout", "healthy t": "pass"}
    assert {cells[f"{kind} t"]["stage"] for kind in faults} == {"build"}
    assert "SIGSEGV" in cells["segfault t"]["message"]
    assert "memory" in cells["kill t"]["message"]
    assert "2 seconds" in cells["hang t"]["message"]


def test_a_missing_image_or_gpu_runtime(lab):
    root = shell_root(lab.folder / "root.tar")
    bare, registry = lab.enter_context(Dockerd(toolkit=False)), lab.enter_context(Registry(root.read_bytes()))
    image = bare.add_image("lab/shell", root)
    targets = {
        "no-image": lab.target(image=f"{registry.address}/lab/shell:2", env=bare.env),
        "no-gpu": lab.target(image=image, env=bare.env),
        "no-python": lab.target(image=image, env=bare.env, gpu="none"),
        "fine": lab.target(),
    }
    cells = lab.run(lab.model("m"), targets=targets, expect=3)
    assert list(statuses(cells).values()) == ["error", "error", "error", "pass"]
    assert "shell:2 is not on host and cannot be pulled" in cells["m no-image"]["message"]
    assert "Install the NVIDIA Container Toolkit" in cells["m no-gpu"]["message"]
    assert "Install Python 3.6 or later" in cells["m no-python"]["message"]
    assert not bare.containers()


def test_corrupt_cache_entries(lab):
    model, targets = lab.model("m"), {"t": lab.target()}
    lab.run(model, targets=targets)
    for pattern in ("host/blobs/*", "host/workers/*", "cache/results/*/*.*", "cache/prepared/*/*.*"):
        paths = list(lab.folder.glob(pattern))
        assert paths
        for path in paths:
            path.write_bytes(path.read_bytes()[::-1])
    assert statuses(lab.run(model, targets=targets)) == {"m t": "pass"}
    assert all(name == digest for name, digest in blobs(lab.folder / "host").items())


def test_two_controllers_share_a_hosts_files_and_take_turns_on_its_gpu(lab, dockerd, python_image):
    link, slow = lab.link(), [{"kind": "wait", "seconds": 0.4}]
    plain = lab.target(link=link, faults=slow)
    boxed = lab.target(link=link, faults=slow, image=python_image, env=dockerd.env)
    models = [lab.model(f"m{seed}", width=MEGABYTE, seed=seed) for seed in range(3)]
    controllers = [
        lab.start(*models, targets={"t": target}, env=os.environ | {"TRTMATRIX_CACHE": f"{lab.folder}/mine-{number}"})
        for number, target in enumerate((plain, boxed))
    ]
    for controller in controllers:
        assert list(statuses(controller.finish()).values()) == ["pass"] * 3
    builds = sorted((event["start"], event["time"]) for event in standin.events(plain, "build"))
    assert len(builds) == 6
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(builds))
    assert link.sent < 4 << 20
    assert not dockerd.containers()


def test_a_killed_controller_leaves_nothing_and_only_what_is_missing_runs_again(lab, dockerd, python_image):
    targets = {
        "plain": lab.target("plain", faults=HANG_ONCE),
        "boxed": lab.target("boxed", faults=HANG_ONCE, image=python_image, env=dockerd.env),
        "quick": lab.target("quick"),
    }
    model = lab.model("m", "Tanh")
    controller = lab.start(model, targets=targets)
    controller.wait_until(lambda: has_fired(targets["plain"]) and has_fired(targets["boxed"]))
    controller.wait_until(lambda: "quick: pass" in controller.said())
    controller.process.kill()
    wait_until(lambda: not lab.running() and not dockerd.containers(), lab.running)
    cells = lab.run(model, targets=targets)
    assert statuses(cells) == {"m plain": "pass", "m boxed": "pass", "m quick": "pass cached"}
    assert len(standin.events(targets["quick"], "build")) == 1
