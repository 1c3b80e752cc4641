"""Checks a server's key. ssh-keygen searches known_hosts, because paramiko knows neither wildcards nor markers."""

import base64
import contextlib
import hashlib
import shlex
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from matrix.errors import TargetError
from matrix.transport.ssh.settings import Hop


class _Entry(NamedTuple):
    marker: str  # @cert-authority, @revoked or nothing
    kind: str
    key: str  # base64
    file: Path


class HostKeys(paramiko.MissingHostKeyPolicy):
    """The client is given no keys of its own, so every server's key comes here."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self._entries = self._find(hop.key_name)
        # Like ssh, fall back on what is known of the host without its port; that can vouch, but not object.
        self._portless = self._find(hop.host) if hop.key_name.startswith("[") else []

    def ordered(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """A server has several keys and shows the first that is asked for, so ask for one that can be checked."""
        entries = self._entries + self._portless
        kinds = {entry.kind for entry in entries if not entry.marker}
        has_authority = any(entry.marker == "@cert-authority" for entry in entries)

        def rank(name: str) -> int:
            if "-cert-" in name:
                return 0 if has_authority else 3
            return 1 if ("ssh-rsa" if name.startswith("rsa-") else name) in kinds else 2

        return tuple(sorted(algorithms, key=rank))

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        hop, shown = self._hop, key.get_base64()
        digest = base64.b64encode(hashlib.sha256(key.asbytes()).digest()).decode().rstrip("=")
        subject = f"The host key of {hop.name} (SHA256:{digest})"
        signer = self._signer(key)
        matches = {(entry.marker, entry.key) for entry in self._entries + self._portless}
        if matches & {("@revoked", shown), ("@revoked", signer)}:
            raise TargetError(f"{subject} is marked as revoked in known_hosts. Ask the host's owner for a new key.")
        if matches & {("", shown), ("@cert-authority", signer)}:
            return
        if old := next((entry for entry in self._entries if not entry.marker), None):
            forget = shlex.join(["ssh-keygen", "-R", hop.key_name, "-f", str(old.file)])
            raise TargetError(
                f"{subject} has changed, so someone may be posing as it. If you know why, as after flashing a board, "
                f"run `{forget}`, then `{hop.command}` to accept the new key."
            )
        if not hop.accepts_new_key:
            raise TargetError(
                f"{subject} is unknown: known_hosts does not vouch for it. "
                f"Run `{hop.command}` once, check the fingerprint and accept it."
            )
        self._remember(key)

    def _signer(self, key: paramiko.PKey) -> str | None:
        """The key that signed the server's certificate, if that is valid for this host now."""
        if not key.public_blob:
            return None
        line = key.public_blob.key_type.encode() + b" " + base64.b64encode(key.public_blob.key_blob)
        try:
            certificate = serialization.load_ssh_public_identity(line)
            assert isinstance(certificate, serialization.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return None
        name = self._hop.host if self._hop.key_name.startswith("[") else self._hop.key_name
        valid = (
            certificate.type == serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and name.encode() in (certificate.valid_principals or [name.encode()])
            and not certificate.critical_options
        )
        signer = certificate.signature_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        return signer.split()[1].decode() if valid else None

    def _remember(self, key: paramiko.PKey) -> None:
        hop = self._hop
        name = paramiko.HostKeys.hash_host(hop.key_name) if hop.hashes_names else hop.key_name
        for file in hop.known_hosts[:1]:
            with contextlib.suppress(OSError):  # ssh, too, goes on without
                file.parent.mkdir(mode=0o700, exist_ok=True)
                with file.open("a") as lines:
                    lines.write(f"\n{name} {key.get_name()} {key.get_base64()}\n")

    def _find(self, name: str) -> list[_Entry]:
        entries = []
        for file in filter(Path.is_file, self._hop.known_hosts + self._hop.global_known_hosts):
            found = subprocess.run(["ssh-keygen", "-F", name, "-f", file], capture_output=True, errors="replace")
            for words in map(str.split, found.stdout.splitlines()):
                if len(words) >= 3 and words[0] != "#":
                    marker = words.pop(0) if words[0].startswith("@") else ""
                    entries.append(_Entry(marker, words[1], words[2], file))
        return entries
