"""The runtime's dependencies, and their wheels for a device that cannot fetch them itself."""

import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from spikeldl.devices.install.facts import Facts
from spikeldl.devices.transports.base import Completed
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import DeviceError

PIP_DEADLINE_S = 3600
# Wheels only: a small board would spend hours compiling, and then fail.
PIP_OPTIONS = ("--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:")


def runtime_requirements(extras: list[str]) -> list[str]:
    """List what the runtime imports. spikeldl itself is on no index, and is never asked for."""
    try:
        declared = map(Requirement, metadata.requires("spikeldl") or [])
    except metadata.PackageNotFoundError as error:
        raise DeviceError(
            "This copy of spikeldl is not installed, so its dependencies are unknown. "
            "Run `pip install -e .` in its folder."
        ) from error
    return sorted(
        f"{each.name}{each.specifier}"
        for each in declared
        if not each.marker or any(each.marker.evaluate({"extra": name}) for name in ("", *extras))
    )


def platform_tags(facts: Facts) -> list[str]:
    major, minor = [*facts.release_numbers, 0, 0][:2]
    if facts.system == "Darwin":
        return [f"macosx_{major}_0_{facts.machine}"]  # pip adds the older releases.
    glibcs = [f"manylinux_2_{older}_{facts.machine}" for older in range(minor, 16, -1)]
    return [*glibcs, f"manylinux2014_{facts.machine}"]


def download_wheels(requirements: list[str], facts: Facts, folder: Path) -> Completed:
    """Have the host's pip, with its own settings, fetch the wheels that fit the device."""
    return LocalTransport().run(
        [
            *(sys.executable, "-m", "pip", "download", *PIP_OPTIONS, f"--dest={folder}"),
            f"--python-version={facts.python_version}",
            *(f"--platform={tag}" for tag in platform_tags(facts)),
            *requirements,
        ],
        PIP_DEADLINE_S,
        check=False,
        label="pip",
    )
