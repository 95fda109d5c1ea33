"""Find a Python on a device, and say whether the runtime can work in it."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.transports.base import shell
from spikeldl.errors import DeviceError

OLDEST_PYTHON = [3, 11]
# The oldest systems for which onnxruntime 1.22 has wheels.
OLDEST_RELEASE = {"Linux": ("glibc", [2, 27]), "Darwin": ("macOS", [13, 0])}
WHEEL_MACHINES = ("x86_64", "aarch64", "arm64")

# SSH commands on a Mac get a bare PATH, on which python3 is Apple's 3.9, and Homebrew links only
# its newest Python as python3. Wheels come late to a new Python, so proven ones go first.
_LIST_PYTHONS = """[ "$(uname -s)" != Darwin ] || PATH=/opt/homebrew/bin:/usr/local/bin:$PATH
for name in "$@"; do command -v "$name"; done; :"""
_PROVEN = ("python3.13", "python3.12", "python3.11")
_NEWER = ("python3.14", "python3.15")

PYTHON_FIX = (
    "Install Python 3.11 or later on a 64-bit system (Raspberry Pi OS Bookworm has it; "
    "`brew install python@3.13` on a Mac), or set `python` in the profile to its path."
)
SYSTEM_PACKAGES_FIX = (
    "Install them from the system's own packages (in Termux: `pkg install python-numpy "
    "python-onnxruntime`), and set `system_packages = true` in the profile."
)


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: list[int]
    import_path: list[str]
    system: str
    machine: str
    bits: int  # Of Python, not of the kernel.
    release: str  # Of macOS or glibc; empty with another C library.

    @property
    def python_version(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def release_numbers(self) -> list[int]:
        return [int(part) for part in self.release.split(".")[:2] if part.isdigit()]

    def __str__(self) -> str:
        return f"Python {self.python_version} at {self.executable}"


def find_python(device: Device) -> Interpreter | str:
    """Return a Python that can take the runtime, or the reason why there is none.

    One that the profile names must be usable.
    """
    profile, name = device.profile, device.transport.name
    if profile.python is False:
        return "No Python was asked for."
    reasons = []
    for path in _candidates(device):
        probe = Path(__file__).with_name("probe.py").read_bytes()
        done = device.transport.run([path, "-"], stdin=probe, check=False)
        if not done.status:
            python = Interpreter(**json.loads(done.stdout))
            if not (reason := unsuitable(python, needs_wheels=not profile.system_packages)):
                return python
            reasons.append(reason)
    if profile.python:
        reason = reasons[0] if reasons else f"{profile.python} does not run on {name}."
        raise DeviceError(f"{reason} {PYTHON_FIX}")
    return reasons[0] if reasons else f"{name} has no Python."


def _candidates(device: Device) -> list[str]:
    if device.profile.python:
        return [device.profile.python]
    if device.transport.is_local:
        return [sys.executable]
    # The system's packages belong to its python3.
    first = ("python3", *_PROVEN) if device.profile.system_packages else (*_PROVEN, "python3")
    return device.transport.run(shell(_LIST_PYTHONS, *first, *_NEWER)).stdout.splitlines()


def unsuitable(python: Interpreter, needs_wheels: bool) -> str | None:
    """Say why the runtime cannot be installed into `python`, if it cannot."""
    if python.version < OLDEST_PYTHON:
        return f"{python} is older than 3.11."
    if not needs_wheels:
        return None
    if python.bits < 64:
        return f"{python} is 32-bit, for which numpy has no wheels."
    if not has_wheels(python):
        return f"No wheels fit {python}, on {python.system} and {python.machine} without glibc."
    library, oldest = OLDEST_RELEASE[python.system]
    if python.release_numbers < oldest:
        return f"The wheels need {library} {oldest[0]}.{oldest[1]}, and this is {python.release}."
    return None


def has_wheels(python: Interpreter) -> bool:
    """Say whether the package index has wheels for this kind of system."""
    is_known = python.system in OLDEST_RELEASE and python.machine in WHEEL_MACHINES
    return is_known and python.release != "" and python.bits == 64
