"""Keep a phone from suspending while it is measured."""

from collections.abc import Iterator
from contextlib import contextmanager

from spikeldl.devices.device import Device
from spikeldl.devices.transports.adb import AdbTransport
from spikeldl.devices.transports.base import shell

# The traps undo it on the phone itself, so also after a lost connection. Only recent Android lends
# adb a wake lock that leaves the screen off.
_STAY_AWAKE = r"""
trap 'exit 1' TERM HUP; trap "" PIPE
lock() { cmd power set-wakelock "$@" 2>/dev/null; }
lock acquire PARTIAL_WAKE_LOCK >/dev/null
if lock list | grep -q 'PARTIAL_WAKE_LOCK.*held=true'; then
    trap 'lock release PARTIAL_WAKE_LOCK' EXIT
    echo lock
else
    before=$(settings get system screen_off_timeout) || exit
    trap 'settings put system screen_off_timeout "$before"' EXIT
    settings put system screen_off_timeout 2147483647 && input keyevent KEYCODE_WAKEUP || exit
    echo screen
fi
cat
"""
SCREEN_NOTE = (
    "This Android gives adb no wake lock, so the screen's timeout was lifted. That keeps an "
    "unlocked phone awake, and idle power includes the screen."
)


@contextmanager
def kept_awake(device: Device) -> Iterator[str | None]:
    """Keep a phone awake during the block. Yield a note for the result, if one is due."""
    links = [device.transport, device.meter_transport]
    if not (phone := next((link for link in links if isinstance(link, AdbTransport)), None)):
        yield None
        return
    with phone.through(()).start(shell(_STAY_AWAKE), "Keeping the screen on") as process:
        yield SCREEN_NOTE if process.read_line(60) == "screen" else None
