"""The releases on a device: name them, check them, and switch between them with releases.sh."""

import shlex
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.install.lock import locked
from spikeldl.devices.transports.base import Completed, shell
from spikeldl.errors import DeviceError
from spikeldl.runtime.engines.lynxi import COMPILE_DEADLINE_S


def release_name(device: Device, link: str) -> str:
    """Name the release that `link` in the device's directory leads to; empty if there is none."""
    follow = shell('[ -d "$1" ] && readlink "$1"', f"{device.directory}/{link}")
    return Path(device.transport.run(follow, check=False).stdout.strip()).name


def check_release(device: Device, link: str) -> Completed:
    """Run the check rows of the release that `link` leads to, on its own engine and runtime."""
    check = [f"{device.directory}/{link}/check"]
    return device.transport.run(check, tryout_deadline_s(device.profile.engine), check=False)


def tryout_deadline_s(engine: str) -> float:
    """Return how long an engine may take to start, which the first time includes compiling."""
    return 1800 + (COMPILE_DEADLINE_S if engine == "lynxi" else 0)


def add_release(
    device: Device, claim: str, name: str, predict: str, check: str, runtime: tuple[str, ...]
) -> None:
    """Make the folder `name` in `claim` the current release.

    `predict` and `check` are shell text, in which $release is the release's folder. `runtime` is
    the environment and the code that they use, if any.
    """
    release = shlex.quote(f"{device.directory}/releases/{name}")
    scripts = (f"#!{device.system.shell}\nrelease={release}\n{text}" for text in (predict, check))
    _change(device, claim, "add", name, *scripts, *runtime)


def roll_back(device: Device) -> str:
    """Return to the release before the current one, if it still passes its check. Give its name."""
    with locked(device) as claim:
        if not (name := release_name(device, "current/previous")):
            raise DeviceError(
                f"There is no earlier release in {device.directory} on {device.transport.name}. "
                "Deploy the model that you want instead."
            )
        done = check_release(device, "current/previous")
        if done.status:
            raise DeviceError(
                f"Release {name} no longer passes its check, so nothing was changed. "
                f"Deploy that model again instead.\n{done.complaint}"
            )
        _change(device, claim, "roll-back")
    return name


def predict_command(device: Device) -> str:
    """Return the command line that, typed on this machine, sends rows to the deployed model."""
    launcher, login = device.transport.launcher, device.transport.login()
    words = [f"{device.directory}/current/predict", "-"]
    # A launcher that ends in `env` would take a path with "=" for a variable.
    there = shlex.join([*launcher, "sh", *words] if launcher else words)
    return shlex.join([*login, there]) if login else there


def _change(device: Device, claim: str, *arguments: str) -> None:
    script = Path(__file__).with_suffix(".sh").read_text(encoding="utf-8")
    argv = ["sh", "-s", device.directory, claim, *arguments]
    device.transport.run(argv, 600, stdin=script.encode(), label="Switching over")
