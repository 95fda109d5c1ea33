"""What a device's Python says about the device, and whether the runtime can work there."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.errors import DeviceError

OLDEST_PYTHON = [3, 11]
# SSH commands on a Mac get a bare PATH, on which python3 is Apple's 3.9.
USUAL_PYTHONS = [
    "python3",
    "/opt/homebrew/bin/python3",
    "/usr/local/bin/python3",
    *(f"python3.{minor}" for minor in (13, 12, 11)),
]
# The oldest systems for which onnxruntime 1.22 has wheels.
OLDEST_RELEASE = {"Linux": ("glibc", [2, 27]), "Darwin": ("macOS", [13, 0])}
WHEEL_MACHINES = ("x86_64", "aarch64", "arm64")

PYTHON_FIX = (
    "Install Python 3.11 or later (Raspberry Pi OS Bookworm has it; `brew install python` on a "
    "Mac; `pkg install python` in Termux), or set `python` in the profile to its path."
)
SYSTEM_PACKAGES_FIX = (
    "Install numpy and onnxruntime from the system's own packages (in Termux: `pkg install "
    "python-numpy python-onnxruntime`), and set `system_packages = true` in the profile."
)


@dataclass(frozen=True)
class Facts:
    executable: str
    version: list[int]
    import_path: list[str]
    system: str
    machine: str
    bits: int  # Of Python, not of the kernel: 32-bit Raspberry Pi OS runs a 64-bit kernel.
    release: str  # Of macOS or glibc; empty with another C library.
    free_bytes: int
    writable: bool

    @property
    def python_version(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def release_numbers(self) -> list[int]:
        return [int(part) for part in self.release.split(".")[:2] if part.isdigit()]


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str | None = None  # None where all is well.


def gather_facts(device: Device) -> Facts:
    """Ask the profile's Python or, if it names none, the first usual one that is new enough."""
    usual = [sys.executable] if device.transport.is_local else USUAL_PYTHONS
    candidates = [device.profile.python] if device.profile.python else usual
    probe = Path(__file__).with_name("probe.py").read_bytes()
    too_old = []
    for python in candidates:
        done = device.transport.run([python, "-", device.directory], stdin=probe, check=False)
        if not done.status:
            facts = Facts(**json.loads(done.stdout))
            if facts.version >= OLDEST_PYTHON:
                return facts
            too_old.append(facts)
    if not too_old:
        raise DeviceError(f"{candidates[0]} does not run on {device.transport.name}. {PYTHON_FIX}")
    return too_old[0]


def has_wheels(facts: Facts) -> bool:
    """Say whether the package index has onnxruntime for this kind of system."""
    return (
        facts.system in OLDEST_RELEASE and facts.machine in WHEEL_MACHINES and facts.release != ""
    )


def check_architecture(facts: Facts, needs_wheels: bool) -> Finding:
    library, oldest = OLDEST_RELEASE.get(facts.system, ("", []))
    found = f"{facts.system} on {facts.machine}, {facts.bits}-bit"
    if library:
        found += f", {library} {facts.release}" if facts.release else f", no {library}"
    if facts.bits < 64:
        fix = "onnxruntime has no 32-bit wheels. Install a 64-bit OS, such as Raspberry Pi OS Lite."
    elif not needs_wheels:
        fix = None
    elif not has_wheels(facts):
        fix = f"onnxruntime has no wheels for this system. {SYSTEM_PACKAGES_FIX}"
    elif facts.release_numbers < oldest:
        fix = f"Upgrade to a system with {library} {oldest[0]}.{oldest[1]} or later."
    else:
        fix = None
    return Finding("architecture", found, fix)


def check_python(facts: Facts) -> Finding:
    found = f"{facts.python_version} at {facts.executable}"
    return Finding("python", found, PYTHON_FIX if facts.version < OLDEST_PYTHON else None)


def check_permissions(facts: Facts, directory: str) -> Finding:
    if facts.writable:
        return Finding("permissions", f"{directory} can be written")
    return Finding(
        "permissions",
        f"{directory} cannot be written",
        f'Run `sudo install -d -o "$USER" {shlex.quote(directory)}` on the device, '
        "or set `directory` in the profile.",
    )


def check_disk(facts: Facts, needed_bytes: int) -> Finding:
    found = f"{facts.free_bytes / 1e6:,.0f} MB free"
    fix = f"Free {needed_bytes / 1e6:,.0f} MB, or set `directory` in the profile to a larger disk."
    return Finding("disk", found, fix if facts.free_bytes < needed_bytes else None)


def require(device: Device, *findings: Finding) -> None:
    """Raise the findings that need a fix, if any do."""
    if faults := [f"{each.subject}: {each.found}. {each.fix}" for each in findings if each.fix]:
        raise DeviceError("\n".join([f"{device.transport.name} is not ready.", *faults]))
