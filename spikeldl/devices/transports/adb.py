"""Android devices, through the adb program.

Android 7 and later keep the three streams apart, pass bytes unchanged and return exit statuses.
"""

import shutil
import subprocess

from spikeldl.devices.transports.base import Channel, Transport
from spikeldl.devices.transports.local import ChildChannel
from spikeldl.errors import DeviceError

_FIXES = {
    "unauthorized": "Unlock the phone and allow USB debugging from this computer.",
    "more than one": "Choose one with --host SERIAL; `adb devices` lists them.",
    "permission": "Add a udev rule for the phone, and join the plugdev group.",
}
_USUAL_FIX = "Turn on USB or wireless debugging, and check that `adb devices` lists the phone."


class AdbTransport(Transport):
    def __init__(self, serial: str | None) -> None:
        if not shutil.which("adb"):
            raise DeviceError(
                "adb is not on the PATH. Install Android's platform tools: "
                "`sudo apt install adb` or `brew install android-platform-tools`."
            )
        # Pinning the serial keeps every command on one phone, whatever is plugged in later.
        super().__init__(serial or _ask(["adb", "get-serialno"]))
        self._adb = ["adb", "-s", self.name]
        if "shell_v2" not in _ask([*self._adb, "features"]):
            raise DeviceError(f"The adb of {self.name} is too old. Use Android 9 or later.")

    def _open(self, command_line: str) -> Channel:
        return ChildChannel([*self.login(), command_line])

    def login(self) -> list[str]:
        return [*self._adb, "shell", "-T"]


def _ask(argv: list[str]) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30
        )
    except subprocess.TimeoutExpired as error:
        raise DeviceError(f"adb gave no answer within 30 s. {_USUAL_FIX}") from error
    if done.returncode:
        fix = next((fix for sign, fix in _FIXES.items() if sign in done.stderr), _USUAL_FIX)
        raise DeviceError(f"{done.stderr.strip()}\n{fix}")
    return done.stdout.strip()
