"""Check a device without changing it, and give the fix for each failure."""

from collections.abc import Iterator

from spikeldl.devices.deployment import SPARE_BYTES, check_release, release_name
from spikeldl.devices.device import Device
from spikeldl.devices.install import facts as checks
from spikeldl.devices.install.environment import (
    environment_path,
    install_bytes,
    is_installed,
    runs_in_place,
)
from spikeldl.devices.install.facts import Facts, Finding, gather_facts
from spikeldl.devices.meters.health import read_health
from spikeldl.devices.meters.sampling import find_meter, sampling
from spikeldl.devices.transports.base import shell
from spikeldl.errors import DeviceError, MeterError, SettingError
from spikeldl.runtime.engines.lynxi import SDK_FIX

# onnxruntime would send telemetry if it were imported without the switch.
_IMPORT = (
    "import importlib, os, sys; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
    "print(getattr(importlib.import_module(sys.argv[1]), '__version__', 'present'))"
)


def examine(device: Device) -> Iterator[Finding]:
    yield Finding("device", f"{device.board}, as {device.transport.name}")
    try:
        facts = gather_facts(device)
    except DeviceError as error:
        yield Finding("python", "not found", str(error))
    else:
        installed = is_installed(device, environment_path(device, facts))
        yield checks.check_architecture(facts, needs_wheels=not device.profile.system_packages)
        yield checks.check_python(facts)
        yield checks.check_disk(facts, SPARE_BYTES + (0 if installed else install_bytes(device)))
        yield checks.check_permissions(facts, device.directory)
        yield from _check_imports(device, facts, installed)
        yield from _check_model(device)
    yield _check_meter(device)
    yield from _check_health(device)


def _check_imports(device: Device, facts: Facts, installed: bool) -> Iterator[Finding]:
    profile, python = device.profile, facts.executable
    names = ["numpy", "onnxruntime"]
    if installed:
        environment = environment_path(device, facts)
        python = f"{environment}/bin/python"
        names += ["numba", "onnx"] if profile.event_engine else []
        fixes = dict.fromkeys(names, f"Remove {environment} on the device, and deploy again.")
    elif facts.system == "Android":
        fixes = {name: f"In Termux, run: pkg install python-{name}" for name in names}
    elif runs_in_place(device):
        fixes = {name: f"Run: pip install --force-reinstall {name}" for name in names}
    else:
        fixes = {}
        yield Finding("imports", "deploy and bench install what they need")
    pythons = {}
    if profile.engine == "lynxi":
        pythons["lyngor"] = device.transport.run(shell('printf %s "$LYNGOR_PYTHON"')).stdout
        fixes |= dict.fromkeys(("lyngor", "lynpy"), SDK_FIX)
    for name, fix in fixes.items():
        argv = [pythons.get(name) or python, "-c", _IMPORT, name]
        done = device.transport.run(argv, 300, check=False)
        said = done.complaint if done.status else done.stdout
        last = (said.splitlines() or [f"status {done.status}"])[-1]
        yield Finding(f"import {name}", last, fix if done.status else None)


def _check_model(device: Device) -> Iterator[Finding]:
    if name := release_name(device, "current"):
        done = check_release(device, "current")
        verdict = "fails" if done.status else "passes"
        fix = (
            f"{done.complaint}\nDeploy the model again, or add --rollback." if done.status else None
        )
        yield Finding("model", f"release {name} {verdict} its check rows", fix)


def _check_meter(device: Device) -> Finding:
    try:
        if isinstance(meter := find_meter(device), str):
            return Finding("meter", f"none, so bench will measure time but not energy. {meter}")
        with sampling(device.meter_transport, meter) as sampler:
            trace = sampler.wait_until_ready()
    except (MeterError, SettingError) as error:
        return Finding("meter", f"{device.profile.meter} gives no reading", str(error))
    return Finding("meter", f"{meter.name}: {trace.mean_w():.2f} W, covers {trace.covers}")


def _check_health(device: Device) -> Iterator[Finding]:
    try:
        health = read_health(device.transport)
    except MeterError as error:
        yield Finding("throttling", "cannot be read", str(error))
        return
    if health and health.now:
        fix = "Use the official power supply and a short cable, and cool the board."
        yield Finding("throttling", ", ".join(health.now), fix)
    elif health:
        yield Finding("throttling", f"none now; earlier: {', '.join(health.earlier) or 'none'}")
