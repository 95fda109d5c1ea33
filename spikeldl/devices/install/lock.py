"""One writer at a time in a device's directory, with `sh` alone: not every device has `flock`.

A host first makes a folder of its own, its claim, and then looks for others. It goes on only if
there are none, and otherwise withdraws and tries again, so two never go on together. Unfinished
work lies in the claim, and vanishes with it.
"""

import logging
import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from spikeldl.devices.device import Device
from spikeldl.devices.install.findings import check_permissions, require
from spikeldl.devices.transports.base import CLEAN_UP, shell
from spikeldl.errors import DeviceError

log = logging.getLogger(__name__)

WAIT_S, RETRY_S = 3600, 1.0
# A device can take hours to notice that Wi-Fi has dropped, so a silent host loses its claim.
LEASE_S, RENEWAL_S = 120.0, 10.0

_CLAIM = f"""set -- "$1/$$-$2"
{CLEAN_UP}
mkdir -p "$1" && : >"$1/renewal" && echo "${{1##*/}}" || exit
while read -r count && echo "$count" >"$1/renewal"; do :; done
"""
# A claim is named after its process. One whose process has gone was left by a power cut.
_LIST_OTHERS = """cd "$1" || exit
for claim in *; do
    if [ "$claim" = "$2" ]; then continue
    elif [ -d "/proc/${claim%%-*}" ] || kill -0 "${claim%%-*}" 2>/dev/null; then
        echo "$claim $(cat "$claim/renewal" 2>/dev/null)"
    else rm -rf "./$claim"
    fi
done
"""


@contextmanager
def locked(device: Device) -> Iterator[str]:
    """Keep other hosts from changing the device's directory. Yield a folder for unfinished work."""
    require(device, check_permissions(device))
    transport, staging = device.transport, f"{device.directory}/.spikeldl-staging"
    first_seen_s: dict[str, float] = {}
    deadline_s = time.monotonic() + WAIT_S
    while time.monotonic() < deadline_s:
        with _claim(device, staging) as name:
            others = transport.run(shell(_LIST_OTHERS, staging, name), 600).stdout.splitlines()
            if not others:
                yield f"{staging}/{name}"
                # On a slow card, this can take longer than the claim's own clean-up may.
                transport.run(["rm", "-rf", f"{staging}/{name}"], 600)
                return
        if not first_seen_s:
            log.info("Waiting for another deploy to %s to finish.", transport.name)
        for other in others:
            if time.monotonic() - first_seen_s.setdefault(other, time.monotonic()) > LEASE_S:
                transport.run(["rm", "-rf", f"{staging}/{other.rpartition(' ')[0]}"], 600)
        time.sleep(RETRY_S * random.uniform(0.5, 1.5))
    raise DeviceError(f"Another deploy to {transport.name} has not ended. Stop it, and try again.")


@contextmanager
def _claim(device: Device, staging: str) -> Iterator[str]:
    withdrawn = threading.Event()
    claim = shell(_CLAIM, staging, secrets.token_hex(4))
    with device.transport.start(claim, f"The lock on {device.directory}") as holder:

        def renew() -> None:
            while not withdrawn.wait(RENEWAL_S):
                holder.write(f"{time.monotonic_ns()}\n".encode())

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield holder.read_line(60)
        finally:
            withdrawn.set()
