"""Install the runtime on a device: a virtual environment, and a copy of this very package.

Both folders are named by a hash of what they hold and never change once they are complete, so an
upgrade cannot break the model that is in use.
"""

import hashlib
import logging
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.install.findings import check_disk, require
from spikeldl.devices.install.interpreter import (
    PYTHON_FIX,
    SYSTEM_PACKAGES_FIX,
    Interpreter,
    find_python,
    has_wheels,
)
from spikeldl.devices.install.lock import locked
from spikeldl.devices.install.wheels import (
    PIP_DEADLINE_S,
    PIP_OPTIONS,
    download_wheels,
    missing_wheel,
    requirements_of,
)
from spikeldl.devices.transports.base import Completed, shell
from spikeldl.errors import DeviceError, needs_extra

log = logging.getLogger(__name__)

# Room for a package's wheel and its unpacked files together.
PACKAGE_BYTES = 125_000_000
WITH_ONNXRUNTIME = ("numpy", "onnxruntime")


@dataclass(frozen=True)
class Runtime:
    environment: str
    code: str

    @property
    def python(self) -> list[str]:
        # -P keeps the working directory, and whatever lies in it, off the import path. Without
        # cached bytecode, each start would compile numpy again.
        start = 'unset PYTHONDONTWRITEBYTECODE; export PYTHONPATH="$1"; shift; exec "$@"'
        return shell(start, self.code, f"{self.environment}/bin/python", "-P")


def python_obstacle(device: Device) -> str | None:
    """Say why `device` has no Python for `ensure_runtime`, if it has none."""
    python = None if runs_in_place(device) else find_python(device)
    return python if isinstance(python, str) else None


def ensure_runtime(device: Device, extra: Sequence[str] = ()) -> list[str]:
    """Return the command of a Python on `device` with this spikeldl, onnxruntime and `extra`."""
    if runs_in_place(device):
        return [sys.executable]
    if isinstance(python := find_python(device), str):
        raise DeviceError(f"{python} {PYTHON_FIX}")
    with locked(device) as scratch:
        return install_runtime(device, python, [*WITH_ONNXRUNTIME, *extra], scratch).python


def runs_in_place(device: Device) -> bool:
    return device.transport.is_local and device.profile.python is None


def environment_path(device: Device, python: Interpreter, packages: Sequence[str]) -> str:
    borrowed = python.import_path if device.profile.system_packages else None
    recipe = (requirements_of(packages), python.executable, python.version, borrowed)
    return f"{device.directory}/environments/{_short_hash(repr(recipe).encode())}"


def is_installed(device: Device, environment: str) -> bool:
    return _exists(device, f"{environment}/complete")


def install_bytes(device: Device, packages: Sequence[str]) -> int:
    return 0 if device.profile.system_packages else PACKAGE_BYTES * len(packages)


def install_runtime(
    device: Device, python: Interpreter, packages: Sequence[str], scratch: str
) -> Runtime:
    """Install what is missing. The caller holds `locked`, whose folder is `scratch`."""
    environment = environment_path(device, python, packages)
    if not is_installed(device, environment):
        require(device, check_disk(device, install_bytes(device, packages)))
        _build_environment(device, python, environment, requirements_of(packages), f"{scratch}/pip")
    files = _package_files("spikeldl")
    code = f"{device.directory}/code/{_short_hash(repr(files).encode())}"
    if not _exists(device, code):
        _send_files(device, python, files, f"{scratch}/code")
        move = 'mkdir -p "$(dirname "$2")" && mv "$1" "$2"'
        device.transport.run(shell(move, f"{scratch}/code", code))
    return Runtime(environment, code)


def _build_environment(
    device: Device, python: Interpreter, environment: str, requirements: list[str], scratch: str
) -> None:
    transport = device.transport
    log.info("Installing %s on %s.", ", ".join(requirements), transport.name)
    # Debian's Python comes without pip and ensurepip, so the host lends its own pip.
    transport.run([python.executable, "-m", "venv", "--clear", "--without-pip", environment], 300)
    if device.profile.system_packages:
        # Unlike --system-site-packages, this also serves a Python that is in a venv itself.
        listing = f"{environment}/lib/python{python.python_version}/site-packages/system.pth"
        paths = "".join(f"{path}\n" for path in python.import_path)
        transport.run(shell('cat >"$1"', listing), stdin=paths.encode())
    _send_files(device, python, _package_files("pip"), scratch)

    def pip_install(*options: str) -> Completed:
        pip = [*Runtime(environment, scratch).python, "-m", "pip", "install", "--quiet"]
        argv = [*pip, *PIP_OPTIONS, "--no-cache-dir", "--no-compile", "--no-user", *options]
        return transport.run([*argv, *requirements], PIP_DEADLINE_S, check=False, label="pip")

    attempt = pip_install("--retries=1", "--timeout=15")
    if attempt.status and not has_wheels(python):
        raise DeviceError(
            f"{transport.name} lacks some of {', '.join(requirements)}, and no wheels fit it. "
            f"{SYSTEM_PACKAGES_FIX}\n{attempt.complaint}"
        )
    if attempt.status:
        log.info("Its pip could not fetch them, so they are brought from here.")
        _bring_wheels(device, python, requirements, f"{scratch}/wheels", attempt)
        attempt = pip_install("--no-index", f"--find-links={scratch}/wheels")
    if attempt.status:
        raise DeviceError(f"pip failed on {transport.name}:\n{attempt.complaint}")
    # Flushed first, so that a power cut cannot leave the mark without the files.
    transport.run(shell('sync; : >"$1"', f"{environment}/complete"), 600)


def _bring_wheels(
    device: Device, python: Interpreter, requirements: list[str], target: str, attempt: Completed
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = download_wheels(requirements, python, Path(folder))
        if download.status:
            raise DeviceError(
                missing_wheel(requirements, python)
                or f"Neither {device.transport.name} nor this machine could fetch "
                f"{', '.join(requirements)}. Connect one of them, point PIP_FIND_LINKS at a folder "
                f"of wheels, or add --no-python.\nThere: {attempt.complaint}\n"
                f"Here: {download.complaint}"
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


def _send_files(device: Device, python: Interpreter, files: dict[str, bytes], target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "package.zip")
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for name, content in files.items():
                packed.writestr(name, content)
        device.transport.upload(archive, f"{target}/package.zip")
    unpack = 'cd "$2" && "$1" -I -m zipfile -e package.zip . && rm package.zip'
    device.transport.run(shell(unpack, python.executable, target), 300, label="Unpacking")


def _exists(device: Device, path: str) -> bool:
    return not device.transport.run(["test", "-e", path], check=False).status


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
