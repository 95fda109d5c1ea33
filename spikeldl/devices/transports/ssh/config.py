"""Turn [USER@]HOST[:PORT] and ~/.ssh/config into the settings of one connection."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import paramiko

from spikeldl.errors import SettingError

MAX_INCLUDE_DEPTH = 16

# No part may start with a dash or hold shell syntax: they end up in ProxyCommand lines.
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[\w:.%]+)\])"
    r"(?::(?P<port>\d{1,5}))?"
)
_INCLUDE = re.compile(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_DEFAULT_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")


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
    path = config or Path("~/.ssh/config").expanduser()
    # The first value wins, so what the user typed goes first, where %r and %p also see it.
    typed = "".join(f"{key} {parts[key]}\n" for key in ("user", "port") if parts[key])
    try:
        text = _read_config(path) if config or path.exists() else ""
        found = paramiko.SSHConfig.from_text(typed + text).lookup(alias)
        port, timeout_s = int(found.get("port", 22)), float(found.get("connecttimeout", 15))
        known_hosts = [
            *shlex.split(found.get("userknownhostsfile", "~/.ssh/known_hosts")),
            *shlex.split(found.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")),
        ]
    except (paramiko.SSHException, ValueError) as error:
        raise SettingError(f"{path} cannot be read ({error}). Correct it.") from error
    hostname, jumps = found["hostname"], found.get("proxyjump", "none")
    listed_as = hostname if port == 22 else f"[{hostname}]:{port}"
    return Endpoint(
        alias,
        hostname,
        port,
        found.get("user") or getpass.getuser(),
        found.get("hostkeyalias", listed_as).lower(),
        [Path(name).expanduser() for name in known_hosts],
        [Path(name).expanduser() for name in found.get("identityfile", _DEFAULT_KEYS)],
        found.get("identitiesonly", "no").lower() == "yes",
        found.get("proxycommand"),
        [] if jumps.lower() == "none" else jumps.split(","),
        timeout_s,
        [
            *(["-F", str(config.absolute())] if config else []),
            *(["-p", parts["port"]] if parts["port"] else []),
            f"{parts['user']}@{alias}" if parts["user"] else alias,
        ],
    )


def _read_config(path: Path, depth: int = 0) -> str:
    """Return the text with its Include lines expanded, which paramiko does not do."""
    if depth > MAX_INCLUDE_DEPTH:
        raise ValueError("its Include lines form a loop")
    lines, section = [], "Host *"
    for line in path.read_text(encoding="utf-8").splitlines():
        if include := _INCLUDE.match(line):
            for pattern in shlex.split(include[1], comments=True):
                rooted = Path("~/.ssh").expanduser() / Path(pattern).expanduser()
                for name in sorted(glob.glob(str(rooted))):  # noqa: PTH207 (it may be absolute)
                    lines += [_read_config(Path(name), depth + 1), section]
        else:
            lines.append(line)
            if re.match(r"\s*(host|match)[\s=]", line, re.IGNORECASE):
                section = line
    return "\n".join(lines)
