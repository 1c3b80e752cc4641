"""A real OpenSSH server, and a link to it that can be cut."""

import contextlib
import getpass
import socket
import threading
from pathlib import Path

from tests.support.lab import Service, free_port, listens, need_root, program, sh, wait_until

USER, UID, VIDEO_GID, PASSWORD = "nvidia", 61234, 61235, "open sesame"


def new_key(path, passphrase="", kind="ed25519"):
    sh(program("ssh-keygen", "openssh-client"), "-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", path)
    return path


def public(key):
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


class Sshd(Service):
    """`mounts` is a shell script that changes the files that this server alone sees; with it comes the user USER."""

    def __init__(self, *settings, env=None, mounts=None):
        command = [program("sshd", "openssh-server"), "-De", "-f"]
        if mounts is not None:
            need_root("give a server its own users and files")
        super().__init__()
        folder = self.folder
        self.port, self.home = free_port(), folder / "home"
        self.home.mkdir()
        self.key, self.host_key = new_key(folder / "id"), new_key(folder / "host")
        self.authorized = folder / "authorized"
        self.authorized.write_text(public(self.key) + "\n")
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:* {public(self.host_key)}\n")
        lines = [
            *settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.host_key}",
            f"AuthorizedKeysFile {self.authorized}",
            "SetEnv " + " ".join(f"{name}={value}" for name, value in {"HOME": self.home, **(env or {})}.items()),
            "PidFile none",
            "StrictModes no",
            "MaxStartups 100",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "Subsystem sftp internal-sftp",
        ]
        (folder / "sshd_config").write_text("\n".join(lines) + "\n")
        with contextlib.suppress(PermissionError):
            Path("/run/sshd").mkdir(exist_ok=True)
        if mounts is not None:
            command = ["unshare", "-m", "sh", "-ec", f'{self._users()}\n{mounts}\nexec "$@"', "sh", *command]
        self.spawn(*command, folder / "sshd_config", ready=lambda: listens(self.port))

    def config(self, path, *settings, hosts=""):
        """Writes an ssh_config in which every name leads here. Earlier settings win."""
        defaults = [
            "HostName 127.0.0.1",
            f"Port {self.port}",
            f"User {getpass.getuser()}",
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile none",
            "IdentityAgent none",
        ]
        identity = [] if "IdentityFile" in " ".join(settings) else [f"IdentityFile {self.key}"]
        path.write_text("\n".join([hosts, "Host *", *settings, *defaults, *identity]) + "\n")
        return path

    def logins(self):
        return self.log.read_text().count("Accepted ")

    def _users(self):
        etc = self.folder / "etc"
        etc.mkdir()
        hashed = sh(program("openssl", "openssl"), "passwd", "-6", PASSWORD)
        (etc / "shadow").write_text(f"root:*:1::::::\n{USER}:{hashed}:1::::::\n")
        for name, lines in {
            "passwd": f"{USER}:x:{UID}:{UID}::{self.home}:/bin/bash\n",
            "group": f"{USER}:x:{UID}:\nlabvideo:x:{VIDEO_GID}:{USER}\n",
        }.items():
            (etc / name).write_text(Path("/etc", name).read_text() + lines)
        sh("chown", f"{UID}:{UID}", self.home)
        return f"mount -t overlay overlay -o lowerdir={etc}:/etc /etc"


class Agent(Service):
    def __init__(self, *keys):
        super().__init__()
        self.socket = self.folder / "agent"
        self.spawn(program("ssh-agent", "openssh-client"), "-D", "-a", self.socket, ready=self.socket.exists)
        sh(program("ssh-add", "openssh-client"), *keys, env={"SSH_AUTH_SOCK": str(self.socket)})


class Link(contextlib.AbstractContextManager):
    """Relays a port. `cut_at` lists the counts of bytes sent at which every connection is dropped."""

    def __init__(self, to_port, cut_at=()):
        self._to_port, self._cut_at = to_port, list(cut_at)
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._server.getsockname()[1]
        self.sent = 0  # towards the server
        self.silent = False  # passes nothing on, and closes nothing
        self.down = False  # drops new connections
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *error):
        self._sockets.append(self._server)
        self.cut()
        self.silent = False
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._server.accept()[0]:
                if self.down:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._to_port))
                self._sockets += [client, server]
                for source, sink in (client, server), (server, client):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(source, sink, source is client), daemon=True).start()

    def _pass(self, source, sink, upwards):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                wait_until(lambda: not self.silent, "the silence to end", seconds=600)
                self.sent += len(data) * upwards
                if self._cut_at and self.sent > self._cut_at[0]:
                    self._cut_at.pop(0)
                    self.cut()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
