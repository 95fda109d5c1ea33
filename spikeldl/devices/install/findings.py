"""The checks that `doctor` reports and `deploy` insists on."""

import re
import shlex
from dataclasses import dataclass

from spikeldl.devices.device import Device
from spikeldl.devices.transports.base import shell
from spikeldl.errors import DeviceError

_NEAREST = 'at=$1; while [ ! -e "$at" ]; do at=$(dirname "$at"); done; '


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str | None = None  # None where all is well.


def check_permissions(device: Device) -> Finding:
    writable = shell(_NEAREST + '[ -d "$at" ] && [ -w "$at" ] && [ -x "$at" ]', device.directory)
    if not device.transport.run(writable, check=False).status:
        return Finding("permissions", f"{device.directory} can be written")
    return Finding(
        "permissions",
        f"{device.directory} cannot be written",
        f'Run `sudo install -d -o "$USER" {shlex.quote(device.directory)}` on the device, '
        "or set `directory` in the profile.",
    )


def check_disk(device: Device, needed_bytes: int) -> Finding:
    listing = shell(_NEAREST + 'df -Pk "$at"', device.directory)
    said = device.transport.run(listing, check=False).stdout
    if not (available := re.search(r"(\d+)\s+\d+%", said)):
        return Finding("disk", "df does not say how much is free")
    free_bytes = 1024 * int(available[1])
    fix = f"Free {needed_bytes / 1e6:,.0f} MB, or set `directory` in the profile to a larger disk."
    return Finding(
        "disk", f"{free_bytes / 1e6:,.0f} MB free", fix if free_bytes < needed_bytes else None
    )


def require(device: Device, *findings: Finding) -> None:
    """Raise the findings that need a fix, if any do."""
    if faults := [f"{each.subject}: {each.found}. {each.fix}" for each in findings if each.fix]:
        raise DeviceError("\n".join([f"{device.transport.name} is not ready.", *faults]))
