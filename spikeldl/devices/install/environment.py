"""Install the runtime on a device: a virtual environment, and a copy of this very package.

Both folders are named by a hash of what they hold and never change once they are complete, so an
upgrade cannot break the model that is in use.
"""

import hashlib
import logging
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.install import facts as checks
from spikeldl.devices.install.facts import Facts, gather_facts
from spikeldl.devices.install.lock import locked, staging_path
from spikeldl.devices.install.wheels import (
    PIP_DEADLINE_S,
    PIP_OPTIONS,
    download_wheels,
    runtime_requirements,
)
from spikeldl.devices.transports.base import Completed, shell
from spikeldl.errors import DeviceError, needs_extra

log = logging.getLogger(__name__)

# Room for the wheels and their unpacked files together.
BASE_BYTES, EVENT_ENGINE_BYTES = 250_000_000, 450_000_000


@dataclass(frozen=True)
class Runtime:
    environment: str
    code: str

    @property
    def python(self) -> list[str]:
        # -P keeps the working directory, and whatever lies in it, off the import path.
        start = 'export PYTHONPATH="$1"; shift; exec "$@"'
        return shell(start, self.code, f"{self.environment}/bin/python", "-P")


def ensure_runtime(device: Device) -> list[str]:
    """Return the command that starts a Python on `device` which can import this spikeldl."""
    if runs_in_place(device):
        return [sys.executable]
    facts = gather_facts(device)
    with locked(device, facts):
        return install_runtime(device, facts).python


def runs_in_place(device: Device) -> bool:
    return device.transport.is_local and device.profile.python is None


def environment_path(device: Device, facts: Facts, images: bool = False) -> str:
    borrowed = facts.import_path if device.profile.system_packages else None
    recipe = (_requirements(device, images), facts.executable, facts.version, borrowed)
    return f"{device.directory}/environments/{_short_hash(repr(recipe).encode())}"


def is_installed(device: Device, environment: str) -> bool:
    return _exists(device, f"{environment}/complete")


def install_bytes(device: Device) -> int:
    profile = device.profile
    return BASE_BYTES * (not profile.system_packages) + EVENT_ENGINE_BYTES * profile.event_engine


def install_runtime(device: Device, facts: Facts, images: bool = False) -> Runtime:
    """Install what is missing, with the readers of `images` if asked. The caller holds `locked`."""
    environment = environment_path(device, facts, images)
    if not is_installed(device, environment):
        checks.require(device, checks.check_disk(facts, install_bytes(device)))
        _build_environment(device, facts, environment, _requirements(device, images))
    files = _package_files("spikeldl")
    code = f"{device.directory}/code/{_short_hash(repr(files).encode())}"
    if not _exists(device, code):
        with device.transport.scratch_folder(staging_path(device)) as scratch:
            _send_files(device, facts, files, f"{scratch}/code")
            move = 'mkdir -p "$(dirname "$2")" && mv "$1" "$2"'
            device.transport.run(shell(move, f"{scratch}/code", code))
    return Runtime(environment, code)


def _requirements(device: Device, images: bool) -> list[str]:
    return runtime_requirements(["fast"] * device.profile.event_engine + ["images"] * images)


def _build_environment(
    device: Device, facts: Facts, environment: str, requirements: list[str]
) -> None:
    transport = device.transport
    log.info("Installing %s on %s.", ", ".join(requirements), transport.name)
    # Debian's Python comes without pip and ensurepip, so the host lends its own pip.
    transport.run([facts.executable, "-m", "venv", "--clear", "--without-pip", environment], 300)
    if device.profile.system_packages:
        # Unlike --system-site-packages, this also serves a Python that is in a venv itself.
        paths = f"{environment}/lib/python{facts.python_version}/site-packages/system.pth"
        transport.run(shell('cat >"$1"', paths), stdin="\n".join([*facts.import_path, ""]).encode())
    with transport.scratch_folder(staging_path(device)) as scratch:
        _send_files(device, facts, _package_files("pip"), scratch)

        def pip_install(*options: str) -> Completed:
            pip = [*Runtime(environment, scratch).python, "-m", "pip", "install", *PIP_OPTIONS]
            argv = [*pip, "--no-cache-dir", "--no-compile", "--no-user", *options, *requirements]
            return transport.run(argv, PIP_DEADLINE_S, check=False, label="pip")

        attempt = pip_install("--retries=1", "--timeout=15")
        if attempt.status and not checks.has_wheels(facts):
            raise DeviceError(
                f"{transport.name} lacks some of {', '.join(requirements)}, and no wheels fit it. "
                f"{checks.SYSTEM_PACKAGES_FIX}\n{attempt.complaint}"
            )
        if attempt.status:
            log.info("Its pip could not fetch them, so they are brought from here.")
            _bring_wheels(device, facts, requirements, f"{scratch}/wheels", attempt)
            attempt = pip_install("--no-index", f"--find-links={scratch}/wheels")
        if attempt.status:
            raise DeviceError(f"pip failed on {transport.name}:\n{attempt.complaint}")
    # Flushed first, so that a power cut cannot leave the mark without the files.
    transport.run(shell('sync; : >"$1"', f"{environment}/complete"), 600)


def _bring_wheels(
    device: Device, facts: Facts, requirements: list[str], target: str, attempt: Completed
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = download_wheels(requirements, facts, Path(folder))
        if download.status:
            raise DeviceError(
                f"Neither {device.transport.name} nor this machine could fetch "
                f"{', '.join(requirements)}. Connect one of them, or point PIP_FIND_LINKS at a "
                "folder of wheels. If only numba is missing, set `event_engine = false` in the "
                f"profile.\nThere: {attempt.complaint}\nHere: {download.complaint}"
            )
        for wheel in Path(folder).iterdir():
            log.info("Uploading %s (%.1f MB).", wheel.name, wheel.stat().st_size / 1e6)
            device.transport.upload(wheel, f"{target}/{wheel.name}")


def _package_files(name: str) -> dict[str, bytes]:
    """Read a package where Python finds it, which is alike for wheel, git and editable installs."""
    with needs_extra("devices"):
        spec = find_spec(name)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(name=name)
    root = Path(spec.origin).parent
    files = {path.relative_to(root.parent): path for path in sorted(root.rglob("*"))}
    return {
        inside.as_posix(): path.read_bytes()
        for inside, path in files.items()
        if path.is_file()
        and not any(part == "__pycache__" or part.startswith(".") for part in inside.parts)
    }


def _send_files(device: Device, facts: Facts, files: dict[str, bytes], target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "package.zip")
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for name, content in files.items():
                packed.writestr(name, content)
        device.transport.upload(archive, f"{target}/package.zip")
    unpack = 'cd "$2" && "$1" -I -m zipfile -e package.zip . && rm package.zip'
    device.transport.run(shell(unpack, facts.executable, target), 300, label="Unpacking")


def _exists(device: Device, path: str) -> bool:
    return not device.transport.run(["test", "-e", path], check=False).status


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
