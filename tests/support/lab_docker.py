"""A real Docker engine, images for it, and a small registry."""

import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import platform
import socket
import tarfile
import threading

from tests.support.lab import PATH, Service, need_root, program, sh

# With this on its PATH, Docker takes device requests. A Jetson's refuses them.
_HOOK = r"""#!/bin/sh
if grep -q LAB_CSV_MODE "$(sed 's/.*"bundle":"\([^"]*\)".*/\1/')/config.json"; then
  echo "invoking the NVIDIA Container Runtime Hook directly is not supported" >&2; exit 1
fi
"""

# As JetPack 4's runtime lends a container the host's TensorRT, this one lends folders, such as Python's.
_RUNTIME = r"""#!/bin/sh
for word; do
  spec=$word/config.json
  [ "$last" = --bundle ] && grep -q LAB_LEND "$spec" && sed -i 's|"mounts":\[|&{mounts}|' "$spec"
  last=$word
done
exec {runc} "$@"
"""


class Dockerd(Service):
    """With `toolkit`, it accepts requests for GPUs. Images with the variable LAB_LEND see the folders in `lend`."""

    def __init__(self, toolkit=True, lend=()):
        dockerd = program("dockerd", "docker.io")
        need_root("start a Docker engine")
        super().__init__()
        folder = self.folder
        self.socket = folder / "docker.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}"}
        mounts = "".join(
            json.dumps({"source": str(path), "destination": str(path), "options": ["rbind"]}) + "," for path in lend
        )
        scripts = {"runtime": _RUNTIME.format(mounts=mounts, runc=program("runc", "runc"))}
        for name, text in (scripts | {"nvidia-container-runtime-hook": _HOOK} if toolkit else {}).items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        runtimes = {name: {"path": str(folder / "runtime")} for name in ("nvidia", "lab")}
        settings = {"runtimes": runtimes, "default-runtime": "lab"} if toolkit else {}
        if " 20." in sh(dockerd, "--version"):  # which would write a key to /etc
            settings["deprecated-key-path"] = str(folder / "key.json")
        (folder / "daemon.json").write_text(json.dumps(settings))
        self.spawn(
            *(dockerd, "--config-file", folder / "daemon.json", "-H", self.env["DOCKER_HOST"]),
            *("--data-root", folder / "data", "--exec-root", folder / "x", "--pidfile", folder / "pid"),
            *("--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none", "--shutdown-timeout=1"),
            ready=self._answers,
            env={"PATH": f"{folder}:{PATH}"},
        )
        self.socket.chmod(0o666)

    def docker(self, *arguments, **options):
        return sh(program("docker", "docker.io"), *arguments, env=os.environ | self.env | {"PATH": PATH}, **options)

    def add_image(self, name, archive, *instructions):
        """Returns its id."""
        return self.docker("import", *(f"--change={line}" for line in instructions), archive, name)

    def containers(self):
        return self.docker("ps", "-aq").split()

    def host_config(self):
        """That of the only container."""
        [container] = self.containers()
        return json.loads(self.docker("inspect", container))[0]["HostConfig"]

    def _answers(self):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            client.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            return b"200" in client.recv(100)


def empty_root(path):
    """Writes a tar file that needs a lent /usr."""
    with tarfile.open(path, "w") as archive:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            archive.addfile(link)
        archive.add("/tmp", recursive=False)
    return path


def shell_root(path, scripts=None):
    """Writes a tar file with busybox as sh and a few other tools, and `scripts` by name."""
    busybox = program("busybox", "busybox-static")
    libraries = [word for word in os.popen(f"ldd {busybox} 2>&1").read().split() if word.startswith("/")]
    with tarfile.open(path, "w", dereference=True) as archive:
        archive.add(busybox, "bin/busybox")
        for library in libraries:
            archive.add(library)
        for name in ("sh", "cat", "env", "sleep", "touch", "id"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
        for name, text in (scripts or {}).items():
            script = tarfile.TarInfo(name)
            script.size, script.mode = len(text), 0o755
            archive.addfile(script, io.BytesIO(text.encode()))
    return path


class Registry(http.server.ThreadingHTTPServer):
    """Serves one layer under any name with the tag 1; if `private`, only to those with `login`."""

    login = "bGFiOnNlY3JldA=="  # lab:secret

    def __init__(self, layer, private=False):
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.blobs = {"": b"{}"}
        self.private = private
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {},
            "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._add(json.dumps(config).encode(), "application/vnd.docker.container.image.v1+json"),
            "layers": [self._add(gzip.compress(layer, 1), "application/vnd.docker.image.rootfs.diff.tar.gzip")],
        }
        self.digest = self._add(json.dumps(manifest).encode(), _MANIFEST)["digest"]
        self.blobs["1"] = self.blobs[self.digest]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def _add(self, data, kind):
        self.blobs[_digest(data)] = data
        return {"mediaType": kind, "size": len(data), "digest": _digest(data)}


_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class _RegistryHandler(http.server.BaseHTTPRequestHandler):
    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # Docker tries TLS first
            super().handle()

    def do_GET(self):
        body, status = self.server.blobs.get(self.path.rpartition("/")[2]), 200
        logged_in = self.headers.get("Authorization") == f"Basic {self.server.login}"
        if self.server.private and not logged_in:
            body, status = b'{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}', 401
        elif body is None:
            body, status = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}', 404
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
        self.send_header("Content-Type", _MANIFEST if status == 200 else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", _digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass
