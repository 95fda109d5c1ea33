"""Put a model on a device, such that the previous one keeps working until the new one does."""

import logging
import secrets
import shlex
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import Runtime, install_runtime
from spikeldl.devices.install.facts import Facts, check_disk, gather_facts, require
from spikeldl.devices.install.lock import locked, staging_path
from spikeldl.devices.transports.base import Completed, shell
from spikeldl.errors import DeviceError, SettingError
from spikeldl.formats import PathLike
from spikeldl.runtime import read_info
from spikeldl.runtime.engines.lynxi import COMPILE_DEADLINE_S

log = logging.getLogger(__name__)

MAX_BATCH_ROWS = 4096
SPARE_BYTES = 20_000_000

_TRYOUT = ("-m", "spikeldl.devices.tryout")


@dataclass(frozen=True)
class Deployment:
    engine: str
    seconds_per_call: dict[str, float]  # Of each engine that reproduced the check rows.


def deploy(device: Device, model: PathLike, batch_rows: int = 1) -> Deployment:
    """Install, upload, check and time `model`, and only then make it the current one."""
    if not 1 <= batch_rows <= MAX_BATCH_ROWS:
        raise SettingError(f"The batch is {batch_rows} rows. Choose 1 to {MAX_BATCH_ROWS}.")
    profile, transport = device.profile, device.transport
    info = read_info(model)
    if profile.static_rows and not info.static_rows:
        raise SettingError(
            f"{model} takes batches of any size, but {profile.name} needs a static graph. "
            f"Export it again with --target {profile.name}."
        )
    # The event engine runs only the spiking layers of a graph for CPUs, and beside an image
    # model's backbone those take no time. Elsewhere it is not worth its installation.
    if profile.engine != "event" and (not info.n_steps or info.static_rows or info.image_side):
        device = replace(device, profile=replace(profile, event_engine=False))
    facts = gather_facts(device)
    with locked(device, facts):
        require(device, check_disk(facts, Path(model).stat().st_size + SPARE_BYTES))
        runtime = install_runtime(device, facts, images=bool(info.image_side))
        with transport.scratch_folder(staging_path(device)) as scratch:
            staged = f"{scratch}/{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
            log.info("Uploading %s to %s.", model, transport.name)
            transport.upload(model, f"{staged}/model.onnx")
            timings = _try_engines(device, runtime, f"{staged}/model.onnx", batch_rows)
            engine = min(timings, key=timings.__getitem__)
            python, threads = shlex.join(runtime.python), profile.threads
            predict = f'{python} -m spikeldl predict --engine {engine} --threads {threads} "$model"'
            check = f'{python} {shlex.join(_TRYOUT)} "$model" {engine} {threads} 1'
            _change(device, facts, "add", staged, runtime.environment, runtime.code, predict, check)
    return Deployment(engine, timings)


def roll_back(device: Device) -> str:
    """Return to the release before the current one, if it still passes its check. Give its name."""
    facts = gather_facts(device)
    with locked(device, facts):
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
        _change(device, facts, "roll-back")
    return name


def release_name(device: Device, link: str) -> str:
    """Name the release that `link` in the device's directory leads to; empty if there is none."""
    follow = shell('[ -d "$1" ] && readlink "$1"', f"{device.directory}/{link}")
    return Path(device.transport.run(follow, check=False).stdout.strip()).name


def check_release(device: Device, link: str) -> Completed:
    """Run the check rows of the release that `link` leads to, on its own engine and runtime."""
    check = [f"{device.directory}/{link}/check"]
    return device.transport.run(check, tryout_deadline_s(device.profile.engine), check=False)


def predict_command(device: Device) -> str:
    """Return the command line that, typed on this machine, sends rows to the deployed model."""
    launcher, login = device.transport.launcher, device.transport.login()
    # A launcher that ends in `env` would take a path with "=" for a variable.
    before = [*launcher, "sh"] if launcher else []
    there = shlex.join([*before, f"{device.directory}/current/predict", "-"])
    return shlex.join([*login, there]) if login else there


def tryout_deadline_s(engine: str) -> float:
    """Return how long an engine may take to start, which the first time includes compiling."""
    return 1800 + (COMPILE_DEADLINE_S if engine == "lynxi" else 0)


def _try_engines(device: Device, runtime: Runtime, model: str, n_rows: int) -> dict[str, float]:
    profile, transport = device.profile, device.transport
    tryout = [*runtime.python, *_TRYOUT, model]
    engines = [profile.engine]
    if profile.engine == "auto":
        listing = transport.run(tryout, tryout_deadline_s("onnx"), label="Loading the model")
        engines = listing.stdout.splitlines()[-1].split()
        engines = [engine for engine in engines if profile.event_engine or engine != "event"]
    timings, failures = {}, []
    for engine in engines:
        log.info("Checking and timing the %s engine.", engine)
        trial = [*tryout, engine, str(profile.threads), str(n_rows)]
        done = transport.run(
            trial, tryout_deadline_s(engine), check=False, label=f"The {engine} engine"
        )
        if done.status:
            failures.append(f"The {engine} engine failed: {done.complaint or done.status}")
        else:
            timings[engine] = float(done.stdout.splitlines()[-1])
    if not timings:
        summary = f"The model does not work on {transport.name}, so nothing was switched over."
        raise DeviceError("\n".join([summary, *failures]))
    for failure in failures:
        log.warning("%s", failure)
    return timings


def _change(device: Device, facts: Facts, action: str, *arguments: str) -> None:
    script = Path(__file__).with_name("releases.py").read_bytes()
    argv = [facts.executable, "-I", "-", action, device.directory, *arguments]
    device.transport.run(argv, 600, stdin=script, label="Switching over")
