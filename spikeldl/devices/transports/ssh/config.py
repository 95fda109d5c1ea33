"""Ask the user's own `ssh` for the settings with which it would reach [USER@]HOST[:PORT]."""

import getpass
import os
import re
import shutil
import socket
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import DeviceError, SettingError

# No part may start with a dash or hold shell syntax: they end up in ProxyCommand lines.
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[\w:.%]+)\])"
    r"(?::(?P<port>\d{1,5}))?"
)


@dataclass(frozen=True)
class Endpoint:
    alias: str  # The host as the user wrote it.
    hostname: str
    port: int
    user: str
    key_name: str  # The name under which known_hosts lists it.
    known_hosts: list[Path]  # New keys go to the first.
    identities: list[Path]
    identities_only: bool
    proxy_command: str | None
    jumps: list[str]
    timeout_s: float
    ssh_words: list[str]  # The arguments with which `ssh` reaches the same place.


def resolve(address: str, config: Path | None) -> Endpoint:
    parts = _ADDRESS.fullmatch(address)
    if not parts or not 0 < int(parts["port"] or 22) < 2**16:
        # The address is not repeated, in case it is USER:PASSWORD@HOST.
        raise SettingError(
            "The host is not of the form [USER@]HOST[:PORT]. Write pi@raspberrypi.local, say, or "
            "[fe80::1]:22. A password is asked for when it is needed."
        )
    alias = parts["host"] or parts["ipv6"]
    ssh_words = [
        *(["-F", str(config.absolute())] if config else []),
        *(["-p", parts["port"]] if parts["port"] else []),
        f"{parts['user']}@{alias}" if parts["user"] else alias,
    ]
    settings = _ask_ssh(ssh_words)
    found = {keyword: values[0] for keyword, values in settings.items()}
    hostname, port, user = found["hostname"], int(found["port"]), found["user"]
    listed_as = hostname if port == 22 else f"[{hostname}]:{port}"
    tokens = {"%": "%", "h": hostname, "p": str(port), "r": user, "n": alias}
    tokens |= {"k": found.get("hostkeyalias", alias), "d": str(Path.home()), "u": getpass.getuser()}
    tokens |= {"i": str(os.getuid()), "l": socket.gethostname()}

    def expanded(text: str) -> str:
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def paths(names: list[str]) -> list[Path]:
        return [Path(os.path.expandvars(expanded(name))).expanduser() for name in names]

    # ssh joins these with spaces, and does not quote the spaces within one.
    known_hosts = f"{found['userknownhostsfile']} {found['globalknownhostsfile']}"
    timeout = found.get("connecttimeout", "none")
    return Endpoint(
        alias,
        hostname,
        port,
        user,
        found.get("hostkeyalias", listed_as).lower(),
        paths(re.split(" (?=[/~%])", re.sub(r"(?<!\S)none(?!\S)", os.devnull, known_hosts))),
        paths(settings["identityfile"]),
        found["identitiesonly"] == "yes",
        expanded(found["proxycommand"]) if "proxycommand" in found else None,
        found["proxyjump"].replace("ssh://", "").split(",") if "proxyjump" in found else [],
        15 if timeout in ("none", "0") else float(timeout),
        ssh_words,
    )


def _ask_ssh(words: list[str]) -> dict[str, list[str]]:
    if not shutil.which("ssh"):
        raise DeviceError("ssh is not on the PATH. Run: sudo apt install openssh-client")
    done = LocalTransport().run(["ssh", "-G", *words], check=False)
    if done.status:
        raise SettingError(f"ssh cannot read its settings. Correct them.\n{done.complaint}")
    settings = defaultdict(list)
    for line in done.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        settings[keyword].append(value)
    return settings
