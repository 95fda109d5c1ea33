"""The runtime's dependencies, and their wheels for a device that cannot fetch them itself."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from spikeldl.devices.install.interpreter import OLDEST_PYTHON, Interpreter, has_wheels
from spikeldl.devices.transports.base import Completed
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import DeviceError

PIP_DEADLINE_S = 3600
# Wheels only: a small board would spend hours compiling, and then fail.
PIP_OPTIONS = ("--no-input", "--disable-pip-version-check", "--only-binary=:all:")


def requirements_of(packages: Iterable[str]) -> list[str]:
    """Add the versions that spikeldl declares. It is on no index itself, and is never asked for."""
    try:
        declared = map(Requirement, metadata.requires("spikeldl") or [])
    except metadata.PackageNotFoundError as error:
        raise DeviceError(
            "This copy of spikeldl is not installed, so its dependencies are unknown. "
            "Run `pip install -e .` in its folder."
        ) from error
    versions = {each.name: each.specifier for each in declared}
    return sorted(f"{name}{versions.get(name, '')}" for name in packages)


def platform_tags(python: Interpreter) -> list[str]:
    major, minor = [*python.release_numbers, 0, 0][:2]
    if python.system == "Darwin":
        return [f"macosx_{major}_0_{python.machine}"]  # pip adds the older releases.
    glibcs = [f"manylinux_2_{older}_{python.machine}" for older in range(minor, 16, -1)]
    return [*glibcs, f"manylinux2014_{python.machine}"]


def download_wheels(requirements: list[str], python: Interpreter, folder: Path) -> Completed:
    """Have the host's pip, with its own settings, fetch the wheels that fit the device."""
    return _pip_for(python, "download", "--quiet", f"--dest={folder}", *requirements)


def missing_wheel(requirements: list[str], python: Interpreter) -> str | None:
    """Name a requirement that has wheels for an older Python on this system, but not for this one.

    The index is asked, since the answer changes with each release. Offline, nothing is named.
    """
    if python.version == OLDEST_PYTHON or not has_wheels(python):
        return None
    for requirement in map(Requirement, requirements):
        if not _is_offered(requirement, python) and _is_offered(
            requirement, replace(python, version=OLDEST_PYTHON)
        ):
            return (
                f"{requirement.name} has no wheel for {python} on {platform_tags(python)[0]}. "
                "Install an older Python there (3.11 has one), and set `python` in the profile "
                "to its path."
            )
    return None


def _is_offered(requirement: Requirement, python: Interpreter) -> bool:
    said = _pip_for(python, "index", "versions", "--retries=0", "--timeout=5", requirement.name)
    listed = re.search("^Available versions: (.*)", said.stdout, re.MULTILINE)
    return bool(listed and any(requirement.specifier.filter(listed[1].split(", "))))


def _pip_for(python: Interpreter, *words: str) -> Completed:
    target = [f"--platform={tag}" for tag in platform_tags(python)]
    target.append(f"--python-version={python.python_version}")
    argv = [sys.executable, "-m", "pip", *words, *PIP_OPTIONS, *target]
    return LocalTransport().run(argv, PIP_DEADLINE_S, check=False, label="pip")
