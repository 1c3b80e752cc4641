import getpass
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from matrix.errors import TargetError
from matrix.transport.ssh.process import command_line
from tests.support.lab import free_port, processes_with, program, sh, wait_until
from tests.support.lab_ssh import Link, Sshd, new_key, public

WORDS = ["a b", "'", '"', "$(echo no)", "`id`", "\\", "\\\\n", "%s", "!x", "two\nlines", "", "-n", "é中", "*", "~"]
RELAY = """
import os, socket, sys, threading
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def up():
    while data := os.read(0, 65536): link.sendall(data)
    os._exit(0)
threading.Thread(target=up).start()
while data := link.recv(65536): os.write(1, data)
"""


@pytest.fixture
def through(sshd, tmp_path):
    """The keys of a target with these SSH settings."""
    return lambda *settings, hosts="": {
        "ssh": "lab",
        "ssh_config": sshd.config(tmp_path / "config", *settings, hosts=hosts),
    }


def test_words_arrive_unchanged(place, through):
    assert place.output("printf", "%s\\0", *WORDS, **through()).split("\0")[:-1] == WORDS


@pytest.mark.parametrize("shell", ["dash", "bash", "tcsh"])
def test_every_login_shell_reads_the_line_alike(shell):
    assert sh(program(shell, shell), "-c", command_line(["printf", "%s\\0", *WORDS])).split("\0")[:-1] == WORDS


def test_binary_data_passes_both_ways_beside_a_flood_of_stderr(place, through):
    data = random.Random(0).randbytes(5 << 20)
    process = place.start("sh", "-c", "head -c 20000000 /dev/zero >&2; echo bye >&2; cat; exit 7", **through())
    with ThreadPoolExecutor() as pool:
        pool.submit(process.write, data)
        back = bytearray()
        while len(back) < len(data):
            back += process.read(1 << 20)
    process.close()
    assert back == data
    assert process.last_words().endswith("bye (exit status 7)")
    with pytest.raises(OSError):
        process.write(b"more")


def test_a_url_and_an_included_file(place, sshd, through, tmp_path):
    (tmp_path / "more").write_text(f"Host lab\nPort {sshd.port}\n")
    keys = through(f"Port {free_port()}", hosts=f"Include {tmp_path}/more")
    assert place.output("echo", "hi", **keys) == "hi\n"
    assert place.output("echo", "hi", **keys | {"ssh": f"ssh://{getpass.getuser()}@other:{sshd.port}"}) == "hi\n"


def test_a_destination_is_never_an_option(place, through, tmp_path):
    with pytest.raises(TargetError, match="ssh cannot use"):
        place.start("true", **through() | {"ssh": f"-oProxyCommand=touch {tmp_path}/ran"})
    assert not (tmp_path / "ran").exists()


def test_a_broken_config_is_named(place, through):
    with pytest.raises(TargetError, match=r"config.*Bad configuration option: nonsense"):
        place.start("true", **through("Nonsense yes"))


def test_25_streams_share_three_connections(place, sshd, through):
    keys, before = through(), sshd.logins()
    with ThreadPoolExecutor(25) as pool:
        processes = list(pool.map(lambda _: place.start("cat", **keys), range(25)))
    for number, process in enumerate(processes):
        process.write(bytes([number]))
    assert [process.read(1)[0] for process in processes] == list(range(25))
    assert sshd.logins() - before == 3


def test_two_jump_hosts(place, sshd, through):
    before = sshd.logins()
    keys = through(hosts=f"Host lab\nProxyJump first,{getpass.getuser()}@second:{sshd.port}")
    assert place.output("echo", "hi", **keys) == "hi\n"
    assert sshd.logins() - before == 3


def test_a_jump_hosts_key_is_checked(place, through):
    with pytest.raises(TargetError, match=r"host key of gate .* is unknown"):
        place.start("true", **through(hosts="Host lab\nProxyJump gate\nHost gate\nUserKnownHostsFile /dev/null"))


def test_a_host_that_is_down_behind_a_jump_host(place, through):
    with pytest.raises(TargetError, match=r"Cannot connect to lab .* through gate") as caught:
        place.start("true", **through(hosts=f"Host lab\nProxyJump gate\nPort {free_port()}"))
    assert caught.value.retry


def test_a_loop_of_jump_hosts(place, through):
    with pytest.raises(TargetError, match="loop"):
        place.start("true", **through(hosts="Host lab\nProxyJump gate\nUser a\nHost gate\nProxyJump lab"))


def test_a_proxy_command(place, through, tmp_path):
    (tmp_path / "relay.py").write_text(RELAY)
    keys = through(f"ProxyCommand {sys.executable} {tmp_path}/relay.py %h %p 2>/dev/null", "ProxyJump none")
    assert place.output("echo", "hi", **keys) == "hi\n"
    place.routes.close()
    wait_until(lambda: not processes_with(f"{tmp_path}/relay.py"), "the proxy to end")


def test_a_failing_proxy_command_is_quoted(place, through):
    with pytest.raises(TargetError, match="your token expired"):
        place.start("true", **through("ProxyCommand echo your token expired >&2"))


def test_a_lost_connection_is_made_again(place, sshd, through):
    with Link(sshd.port) as link:
        keys = through(f"Port {link.port}")
        process = place.start("cat", **keys)
        link.cut()
        assert process.read(1) == b""
        process.close()
        assert "connection was lost" in process.last_words()
        assert place.output("echo", "hi", **keys) == "hi\n"


def test_close_frees_those_who_wait_on_a_silent_host(place, sshd, through, monkeypatch):
    monkeypatch.setattr("matrix.transport.ssh.process._GRACE_S", 0.1)
    with Link(sshd.port) as link, ThreadPoolExecutor() as pool:
        process = place.start("cat", **through(f"Port {link.port}"))
        link.silent = True
        reading, writing = pool.submit(process.read, 1), pool.submit(process.write, bytes(50 << 20))
        process.close()
        assert reading.result(20) == b""
        assert isinstance(writing.exception(20), OSError)


def test_a_port_that_says_nothing(place, sshd, through):
    with Link(sshd.port) as link, pytest.raises(TargetError, match="no SSH server answered") as caught:
        link.silent = True
        place.start("true", **through(f"Port {link.port}"), silence=0.3)
    assert caught.value.retry


class TestHostKeys:
    @pytest.fixture
    def knowing(self, through, tmp_path):
        def keys(*lines, settings=()):
            (tmp_path / "known hosts").write_text("\n".join(lines))
            return through(f'UserKnownHostsFile "{tmp_path}/known hosts"', *settings)

        return keys

    def test_unknown(self, place, sshd, knowing):
        before = sshd.logins()
        with pytest.raises(TargetError, match=r"is unknown.*Run `ssh -F \S+ lab` once") as caught:
            place.start("true", **knowing())
        assert sh("ssh-keygen", "-lf", sshd.host_key).split()[1] in str(caught.value)
        assert not caught.value.retry
        assert sshd.logins() == before

    @pytest.mark.parametrize("strict", ["ask", "accept-new", "no"])
    def test_changed(self, place, sshd, knowing, strict):
        keys = knowing(f"[127.0.0.1]:{sshd.port} {public(sshd.key)}", settings=[f"StrictHostKeyChecking {strict}"])
        with pytest.raises(TargetError, match=rf"has changed.*ssh-keygen -R '\[127.0.0.1\]:{sshd.port}' -f"):
            place.start("true", **keys)

    def test_revoked(self, place, sshd, knowing):
        with pytest.raises(TargetError, match="revoked"):
            place.start("true", **knowing(f"* {public(sshd.host_key)}", f"@revoked * {public(sshd.host_key)}"))

    def test_hashed_and_aliased(self, place, sshd, knowing, tmp_path):
        keys = knowing(f"rack-1 {public(sshd.host_key)}\n", settings=["HostKeyAlias rack-1"])
        sh("ssh-keygen", "-Hf", tmp_path / "known hosts")
        assert place.output("echo", "hi", **keys) == "hi\n"

    def test_accept_new_records_the_key_for_ssh_too(self, place, knowing):
        keys = knowing("# no newline", settings=["StrictHostKeyChecking accept-new", "HashKnownHosts yes"])
        place.output("true", **keys)
        sh("ssh", "-F", keys["ssh_config"], "-o", "StrictHostKeyChecking=yes", "lab", "true")

    @pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
    def test_the_known_one_of_several_keys_is_asked_for(self, place, knowing, tmp_path, kind):
        second = new_key(tmp_path / "second", kind=kind)
        with Sshd(f"HostKey {second}") as server:
            server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public(second)}\n")
            assert place.output("echo", "hi", ssh="lab", ssh_config=server.config(tmp_path / "config")) == "hi\n"

    @pytest.mark.parametrize(
        ("signing", "trusted"),
        [("-n 127.0.0.1", True), ("-n other", False), ("-n 127.0.0.1 -V -2d:-1d", False), ("-s stranger", False)],
    )
    def test_certificates_are_judged_as_by_ssh(self, place, tmp_path, signing, trusted):
        authority, key, _ = (new_key(tmp_path / name) for name in ("authority", "host", "stranger"))
        sh("ssh-keygen", "-s", authority, "-h", "-I", "lab", *signing.split(), f"{key}.pub", cwd=tmp_path)
        with Sshd(f"HostKey {key}", f"HostCertificate {key}-cert.pub") as server:
            server.known_hosts.write_text(f"@cert-authority [127.0.0.*]:* {public(authority)}\n")
            config = server.config(tmp_path / "config", "BatchMode yes")
            assert (subprocess.run(["ssh", "-qF", config, "lab", "true"]).returncode == 0) == trusted
            if trusted:
                assert place.output("echo", "hi", ssh="lab", ssh_config=config) == "hi\n"
            else:
                with pytest.raises(TargetError, match="is unknown"):
                    place.start("true", ssh="lab", ssh_config=config)
