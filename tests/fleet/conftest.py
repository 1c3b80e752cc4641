import sys
from pathlib import Path

import pytest

from matrix.spec.inventory import TargetSpec
from matrix.transport.routes import Routes
from tests.conftest import ROOT
from tests.support.lab_docker import Dockerd, empty_root
from tests.support.lab_jetson import ORIN, mounts, write
from tests.support.lab_runs import Lab
from tests.support.lab_slurm import Slurm
from tests.support.lab_ssh import Sshd


@pytest.fixture(scope="session")
def sshd():
    with Sshd() as server:
        yield server


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    """A server with an Orin's files and a user who is not root, whose login scripts print."""
    files = write(tmp_path_factory.mktemp("orin"), ORIN)
    with Sshd("PasswordAuthentication yes", mounts=mounts(files)) as server:
        (server.home / ".bashrc").write_text("echo 'Welcome!'; echo 'Mind the fan.' >&2; printf '\\377\\0no newline'")
        yield server


@pytest.fixture(scope="session")
def dockerd(tmp_path_factory):
    python = (Path(sys.executable).parent / Path(sys.executable).readlink()).parent.parent
    lend = {"/usr", ROOT, sys.prefix, python, python.resolve(), tmp_path_factory.getbasetemp()}
    with Dockerd(lend=sorted(map(str, lend))) as engine:
        yield engine


@pytest.fixture(scope="session")
def python_image(dockerd, tmp_path_factory):
    """An image that has this Python, and sees the tests' files."""
    dockerd.add_image("lab/python", empty_root(tmp_path_factory.mktemp("image") / "root.tar"), "ENV LAB_LEND=1")
    return "lab/python"


@pytest.fixture
def lab(tmp_path, sshd):
    with Lab(tmp_path, sshd) as made:
        yield made


@pytest.fixture(scope="session")
def slurm():
    with Slurm() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def login_node(slurm):
    with Sshd(env=slurm.env) as server:
        yield server


class Place:
    """Starts commands on targets that are given by their keys."""

    def __init__(self):
        self.said = []
        self.routes = Routes(self.said.append)

    def start(self, *command, **keys):
        self.transport = self.routes.to(TargetSpec(**keys))
        return self.transport.start(command)

    def output(self, *command, **keys):
        process = self.start(*command, **keys)
        data = b"".join(iter(lambda: process.read(1 << 16), b""))
        process.close()
        self.last_words = process.last_words()
        return data.decode(errors="replace")


@pytest.fixture
def place():
    made = Place()
    yield made
    made.routes.close()
