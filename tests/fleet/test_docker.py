import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from matrix.errors import TargetError
from matrix.spec.inventory import TargetSpec
from matrix.transport.containers.docker import gpu_requests
from matrix.worker import jetson
from tests.conftest import ROOT
from tests.support.lab import wait_until
from tests.support.lab_docker import Registry, shell_root
from tests.support.lab_jetson import ORIN_FACTS
from tests.support.lab_ssh import UID, USER, VIDEO_GID


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    entry = '#!/bin/sh\necho "== banner =="\nexport FROM_ENTRYPOINT=yes\nexec "$@"\n'
    return shell_root(tmp_path_factory.mktemp("image") / "root.tar", {"entry": entry})


@pytest.fixture(scope="module")
def image_id(dockerd, root):
    return dockerd.add_image("lab/shell", root, 'ENTRYPOINT ["/entry"]', "USER 4321")


@pytest.fixture
def here(dockerd, image_id):
    yield {"image": "lab/shell", "env": dockerd.env}
    wait_until(lambda: not dockerd.containers(), "the containers to go")


@pytest.fixture
def on_board(here, board, tmp_path):
    return here | {"ssh": "orin", "ssh_config": board.config(tmp_path / "config", f"User {USER}")}


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def test_the_entrypoint_is_kept_and_the_image_recorded(place, here, image_id, tmp_path):
    shown = place.output("sh", "-c", "env; echo UID=$(id -u); echo oh >&2; sleep 0.2; exit 5", **here)
    assert shown.startswith("== banner ==\n")
    assert (
        variables(shown).items()
        >= {"FROM_ENTRYPOINT": "yes", "TRTMATRIX_CACHE": f"{tmp_path}/cache", "UID": "0"}.items()
    )
    assert place.last_words.startswith("oh (the container's exit status was 5")
    assert place.transport.facts() == {"image": "lab/shell", "image_digest": image_id}


def test_binary_data_passes_over_ssh_and_a_noisy_login(place, on_board, dockerd):
    data = random.Random(0).randbytes(5 << 20)
    process = place.start("cat", **on_board)
    with ThreadPoolExecutor() as pool:
        pool.submit(process.write, data)
        back = bytearray()
        while len(back) < len(data) + 13:
            back += process.read(1 << 20)
    assert dockerd.host_config()["Runtime"] == "nvidia"
    process.close()
    assert back == b"== banner ==\n" + data
    assert not dockerd.containers()


def test_a_container_learns_its_hosts_user_cache_and_identity(place, on_board, board, monkeypatch, tmp_path):
    on_board["env"] = on_board["env"] | {"TRTMATRIX_CACHE": "~/my cache:1"}
    seen = variables(place.output("sh", "-c", 'env; touch "$TRTMATRIX_CACHE/seen"', **on_board))
    assert (board.home / "my cache:1/seen").exists()
    assert (board.home / "my cache:1").stat().st_uid == UID
    assert seen["TRTMATRIX_OWNER"] == f"{UID}:{UID}:{VIDEO_GID}"
    monkeypatch.setenv(jetson.IDENTITY_VARIABLE, seen[jetson.IDENTITY_VARIABLE])
    assert jetson.describe(str(tmp_path)) | {"cuda": "12.6.11"} == ORIN_FACTS


def test_a_server_gets_a_device_request(place, here, dockerd):
    process = place.start("cat", **here, gpu=1)
    [request] = dockerd.host_config()["DeviceRequests"]
    assert (request["Count"], request["Capabilities"]) == (-1, [["gpu"]])
    process.close()


def test_the_runtime_is_tried_where_a_device_request_is_refused(place, here, dockerd, root):
    dockerd.add_image("lab/csv", root, "ENV LAB_CSV_MODE=1")
    assert variables(place.output("env", **here | {"image": "lab/csv"}))["NVIDIA_VISIBLE_DEVICES"] == "all"


@pytest.mark.parametrize(
    ("keys", "is_jetson", "ways"),
    [
        ({}, False, ["", "cdi"]),
        ({}, True, ["cdi", ""]),
        ({"runtime": "onnxruntime", "provider": "CUDAExecutionProvider"}, False, ["", "cdi"]),
        ({"runtime": "onnxruntime"}, False, [None]),
        ({"gpu": "none"}, True, [None]),
    ],
)
def test_cdi_is_tried_where_the_engine_has_it(keys, is_jetson, ways):
    requests = gpu_requests(TargetSpec(**keys), {"CDISpecDirs": ["/etc/cdi"]}, is_jetson=is_jetson)
    assert [request.options.get("device_requests", [{}])[0].get("Driver") for request in requests] == ways


def test_a_missing_image_is_pulled_with_progress(place, here, tmp_path):
    with Registry(shell_root(tmp_path / "new.tar", {"new": "layer"}).read_bytes()) as registry:
        name = f"{registry.address}/lab/shell:1"
        assert place.output("cat", "/new", **here | {"image": name}) == "layer"
        assert place.transport.facts()["image_digest"] == registry.digest
        assert place.said[0] == f"Pulling {name} on this machine"
        assert " MB" in place.said[1]
        with pytest.raises(TargetError, match=r"shell:2 is not on this machine.*manifest unknown.*name and tag"):
            place.start("cat", **here | {"image": f"{registry.address}/lab/shell:2"})


def test_a_private_image_needs_the_hosts_own_login(place, on_board, board, root, tmp_path, monkeypatch):
    with Registry(root.read_bytes(), private=True) as registry:
        keys = on_board | {"image": f"{registry.address}/lab/private:1"}
        login = json.dumps({"auths": {registry.address: {"auth": registry.login}}})
        (tmp_path / "config.json").write_text(login)
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        with pytest.raises(TargetError, match=r"docker login"):
            place.start("cat", **keys)
        (board.home / ".docker").mkdir()
        (board.home / ".docker/config.json").write_text(login)
        assert place.output("id", "-u", **keys) == "0\n"


def test_an_engine_that_is_not_running(place, image_id, tmp_path):
    with pytest.raises(TargetError, match=r"Docker does not answer on this machine.*systemctl start"):
        place.start("cat", image="lab/shell", env={"DOCKER_HOST": f"unix://{tmp_path}/none"})


def test_a_user_outside_the_docker_group(place, on_board, dockerd):
    dockerd.socket.chmod(0o600)
    try:
        with pytest.raises(TargetError, match=r"permission denied.*docker group"):
            place.start("cat", **on_board)
    finally:
        dockerd.socket.chmod(0o666)


def test_a_host_that_cannot_be_reached_says_so(place, on_board, board, tmp_path):
    board.config(tmp_path / "config", "UserKnownHostsFile /dev/null")
    with pytest.raises(TargetError, match=r"^The host key of orin"):
        place.start("cat", **on_board)


def test_a_container_that_ignores_its_stdin_goes_with_a_killed_controller(here, dockerd):
    script = f"""
from matrix.spec.inventory import TargetSpec
from matrix.transport.routes import Routes
Routes(print).to(TargetSpec(**{here})).start(["sleep", "600"])
print(flush=True)
input()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdin=pipe, stdout=pipe) as controller:
        controller.stdout.readline()
        assert dockerd.containers()
        controller.kill()


def test_a_name_that_is_no_images(place, here):
    with pytest.raises(TargetError, match="invalid reference") as caught:
        place.start("cat", **here | {"image": "127.0.0.1:1/Lab shell"})
    assert not caught.value.retry


def test_an_entrypoint_that_runs_something_else_is_named(place, here, dockerd, root):
    dockerd.add_image("lab/app", root, 'ENTRYPOINT ["cat", "--"]')
    place.output("sh", **here | {"image": "lab/app"})
    assert "the image's entrypoint, cat --, must run the command" in place.last_words


def test_close_removes_a_container_that_ignores_its_stdin(place, on_board, monkeypatch):
    monkeypatch.setattr("matrix.transport.containers.process._GRACE_S", 0.2)
    process = place.start("sleep", "600", **on_board)
    process.close()
    assert "the container was stopped" in process.last_words()
