"""One writer at a time in a device's directory."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from spikeldl.devices.device import Device
from spikeldl.devices.install import facts as checks
from spikeldl.devices.install.facts import Facts

log = logging.getLogger(__name__)

WAIT_S = 3600
# A device can take hours to notice that Wi-Fi has dropped, so a silent host loses the lock.
LEASE_S, RENEWAL_S = 120.0, 10.0

# The kernel frees this lock when its holder dies, so an interrupted deploy leaves none behind.
_HOLD = """
import fcntl, os, select, sys
os.makedirs(sys.argv[1], exist_ok=True)
lock = open(os.path.join(sys.argv[1], "lock"), "a")
try:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    print("busy", flush=True)
    fcntl.flock(lock, fcntl.LOCK_EX)
print("held", flush=True)
while select.select([0], [], [], float(sys.argv[2]))[0] and os.read(0, 4096):
    pass
"""


@contextmanager
def locked(device: Device, facts: Facts) -> Iterator[None]:
    """Keep other hosts from changing the device's directory meanwhile."""
    checks.require(
        device,
        checks.check_architecture(facts, needs_wheels=not device.profile.system_packages),
        checks.check_python(facts),
        checks.check_permissions(facts, device.directory),
    )
    hold = [facts.executable, "-I", "-c", _HOLD, device.directory, str(LEASE_S)]
    released = threading.Event()
    with device.transport.start(hold, f"The lock on {device.directory}") as holder:

        def renew() -> None:
            while not released.wait(RENEWAL_S):
                holder.write(b"\n")

        while holder.read_line(WAIT_S) != "held":
            log.info("Waiting for another deploy to %s to finish.", device.transport.name)
        threading.Thread(target=renew, daemon=True).start()
        try:
            # Whatever lies here now was left by a power cut.
            device.transport.run(["rm", "-rf", staging_path(device)], 600)
            yield
        finally:
            released.set()


def staging_path(device: Device) -> str:
    """Return the folder for the unfinished work of whoever holds the lock."""
    return f"{device.directory}/.spikeldl-staging"
