import os
import pty
import shutil
import subprocess
import sys

import pytest

from matrix.errors import TargetError
from tests.conftest import ROOT
from tests.support.lab import Service, sh
from tests.support.lab_ssh import PASSWORD, USER, Agent, Sshd, new_key, public

# Twelve streams need two connections.
CONTROLLER = """
import fcntl, sys, termios
from concurrent.futures import ThreadPoolExecutor
from matrix.spec.inventory import TargetSpec
from matrix.transport.routes import Routes
fcntl.ioctl(0, termios.TIOCSCTTY)
ssh = Routes(print).to(TargetSpec(ssh="lab", ssh_config=sys.argv[1]))
print(len(list(ThreadPoolExecutor(12).map(ssh.start, [["cat"]] * 12))), "streams")
"""


def on_a_terminal(config, *answers):
    """Returns what the terminal showed."""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", CONTROLLER, config]
    shown, answers = b"", list(answers)
    with subprocess.Popen(command, cwd=ROOT, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True):
        os.close(terminal)
        try:
            while data := os.read(screen, 1000):
                shown += data
                if shown.endswith(b": "):
                    os.write(screen, answers.pop(0).encode() + b"\n")
        except OSError:  # the controller has ended
            pass
        finally:
            os.close(screen)
    return shown.decode()


def authorize(server, line):
    with server.authorized.open("a") as file:
        file.write(line + "\n")


def test_a_password_is_asked_for_once_and_never_shown(board, tmp_path):
    shown = on_a_terminal(board.config(tmp_path / "config", f"User {USER}", "IdentityFile none"), "typo", PASSWORD)
    assert shown.split() == [*f"(lab) Password for {USER}:".split() * 2, "12", "streams"]


def test_a_password_through_pam(tmp_path):
    (tmp_path / "pam").mkdir()
    (tmp_path / "pam/sshd").write_text(
        "auth required pam_unix.so\naccount required pam_permit.so\nsession required pam_permit.so\n"
    )
    settings = "UsePAM yes", "KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive"
    with Sshd(*settings, mounts=f"mount --bind {tmp_path}/pam /etc/pam.d") as server:
        shown = on_a_terminal(server.config(tmp_path / "config", f"User {USER}"), PASSWORD)
    assert shown.split() == ["(lab)", "Password:", "12", "streams"]


def test_a_passphrase_is_asked_for_once(sshd, tmp_path):
    key = new_key(tmp_path / "locked", "my phrase")
    authorize(sshd, public(key))
    shown = on_a_terminal(sshd.config(tmp_path / "config", f"IdentityFile {key}"), "typo", "my phrase")
    assert shown.split() == [*f"Passphrase for {key}:".split() * 2, "12", "streams"]


def test_batch_mode_asks_nothing_and_a_refusal_is_final(place, board, tmp_path):
    config = board.config(tmp_path / "config", f"User {USER}", "IdentityFile none", "BatchMode yes")
    for _ in range(2):
        with pytest.raises(TargetError, match=f"refused the login as {USER}.*without a terminal.*ssh-add") as caught:
            place.start("true", ssh="lab", ssh_config=config)
        assert not caught.value.retry


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_an_agent(place, sshd, tmp_path, monkeypatch, kind):
    key = new_key(tmp_path / "key", kind=kind)
    authorize(sshd, public(key))
    with Agent(new_key(tmp_path / "other"), key) as agent:
        monkeypatch.setenv("SSH_AUTH_SOCK", str(agent.socket))
        config = sshd.config(tmp_path / "config", "IdentityFile none", "IdentityAgent SSH_AUTH_SOCK")
        assert place.output("echo", "hi", ssh="lab", ssh_config=config) == "hi\n"


def test_a_public_key_picks_from_a_crowded_agent(place, sshd, tmp_path):
    with Agent(*(new_key(tmp_path / str(number)) for number in range(7)), sshd.key) as agent:
        wanted = shutil.copy(f"{sshd.key}.pub", tmp_path)
        config = sshd.config(tmp_path / "config", f"IdentityFile {wanted}", f"IdentityAgent {agent.socket}")
        assert place.output("echo", "hi", ssh="lab", ssh_config=config) == "hi\n"
        config = sshd.config(tmp_path / "other", "IdentityFile none", f"IdentityAgent {agent.socket}")
        with pytest.raises(TargetError, match="refused the login"):
            place.start("true", ssh="lab", ssh_config=config)


@pytest.mark.parametrize("in_agent", [False, True])
def test_a_user_certificate(place, sshd, tmp_path, in_agent):
    authority, key = new_key(tmp_path / "authority"), new_key(tmp_path / "key")
    sh("ssh-keygen", "-s", authority, "-I", "me", "-n", "team", f"{key}.pub")
    authorize(sshd, f'cert-authority,principals="team" {public(authority)}')
    with Agent(key) as agent:
        settings = ["IdentityFile none", f"IdentityAgent {agent.socket}"] if in_agent else [f"IdentityFile {key}"]
        assert place.output("echo", "hi", ssh="lab", ssh_config=sshd.config(tmp_path / "config", *settings)) == "hi\n"


def test_openssh_takes_over_where_only_it_can_log_in(place, sshd, tmp_path):
    with Service() as master:
        control = master.folder / "control"
        config = sshd.config(tmp_path / "config", "IdentityFile none", f"ControlPath {control}")
        master.spawn("ssh", "-F", config, "-i", sshd.key, "-MN", "lab", ready=control.exists)
        assert place.output("echo", "a  b", ssh="lab", ssh_config=config) == "a  b\n"
