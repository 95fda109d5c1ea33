"""Decide from known_hosts whether a server is the one it was before.

paramiko's own reader knows neither patterns nor @revoked, and stops at lines that `ssh` skips.
"""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import paramiko

from spikeldl.devices.transports.ssh.config import Endpoint
from spikeldl.errors import DeviceError


@dataclass(frozen=True)
class KnownKey:
    kind: str
    base64: str
    revoked: bool
    file: Path


def known_keys(endpoint: Endpoint) -> list[KnownKey]:
    keys = []
    for file in filter(Path.is_file, endpoint.known_hosts):
        for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
            words = line.split()
            marker = words.pop(0) if words and words[0].startswith(("@", "#")) else None
            usable = len(words) >= 3 and marker in (None, "@revoked")
            if usable and _lists(words[0], endpoint.key_name):
                keys.append(KnownKey(words[1], words[2], marker is not None, file))
    return keys


def check_host_key(
    endpoint: Endpoint,
    known: list[KnownKey],
    offered: paramiko.PKey,
    trust: Callable[[str, str], bool] | None,
) -> None:
    """Refuse a changed or revoked key, and remember a new one if the user trusts it."""
    name, fingerprint = endpoint.key_name, offered.fingerprint
    same = [key for key in known if key.base64 == offered.get_base64()]
    if revoked := [key for key in same if key.revoked]:
        raise DeviceError(
            f"The host key of {name} is marked as revoked in {revoked[0].file}. "
            "Give the device a new host key."
        )
    if same:
        return
    if others := [key for key in known if not key.revoked]:
        forget = shlex.join(["ssh-keygen", "-R", name, "-f", str(others[0].file)])
        raise DeviceError(
            f"The host key of {name} has changed: it is now {fingerprint}. Another machine may be "
            f"posing as it, so nothing was sent. If you reinstalled the device, run: {forget}"
        )
    if not (trust and trust(name, fingerprint)):
        raise DeviceError(
            f"{name} is not a known host. Its {offered.get_name()} key is {fingerprint}. If "
            "`ssh-keyscan localhost | ssh-keygen -lf -` on the device shows the same, "
            f"add: --trust-host-key {fingerprint}"
        )
    file = endpoint.known_hosts[0]
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
    with file.open("a", encoding="utf-8") as appended:
        appended.write("\n" * unfinished + f"{name} {offered.get_name()} {offered.get_base64()}\n")


def _lists(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            return paramiko.HostKeys.hash_host(name, patterns) == patterns
        except (ValueError, AssertionError):  # A damaged salt.
            return False
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if fnmatchcase(name, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
