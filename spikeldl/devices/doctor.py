"""Check a device without changing it, and give the fix for each failure."""

from collections.abc import Iterator

from spikeldl.devices.deployment import SPARE_BYTES, native_obstacle
from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import (
    WITH_ONNXRUNTIME,
    environment_path,
    install_bytes,
    is_installed,
    runs_in_place,
)
from spikeldl.devices.install.findings import Finding, check_disk, check_permissions
from spikeldl.devices.install.interpreter import PYTHON_FIX, Interpreter, find_python
from spikeldl.devices.install.wheels import missing_wheel, requirements_of
from spikeldl.devices.meters.health import read_health
from spikeldl.devices.meters.sampling import find_meter, sampling
from spikeldl.devices.releases import check_release, release_name
from spikeldl.devices.transports.base import shell
from spikeldl.errors import DeviceError, MeterError, SettingError
from spikeldl.runtime.engines.lynxi import SDK_FIX, SDK_PYTHONS

# onnxruntime would send telemetry if it were imported without the switch.
_IMPORT = (
    "import importlib, os, sys; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
    "sys.path[:] = filter(None, [os.environ.get('LYNPY_FOLDER'), *sys.path]); "
    "print(getattr(importlib.import_module(sys.argv[1]), '__version__', 'present'))"
)


def examine(device: Device) -> Iterator[Finding]:
    yield Finding("device", f"{device.board}, as {device.transport.name}")
    obstacle = native_obstacle(device)
    yield Finding("native code", f"none. {obstacle}" if obstacle else f"for {device.cpu}")
    yield check_permissions(device)
    needed_bytes = SPARE_BYTES
    try:
        python = find_python(device)
    except DeviceError as error:
        yield Finding("python", "cannot be used", str(error))
    else:
        if isinstance(python, str):
            found = f"none, so only native code can run. {python}"
            yield Finding("python", found, PYTHON_FIX if obstacle else None)
        else:
            yield Finding("python", f"{python.python_version} at {python.executable}")
            packages = WITH_ONNXRUNTIME if obstacle else ("numpy",)
            environment = environment_path(device, python, packages)
            if is_installed(device, environment):
                fix = f"Remove {environment} on the device, and deploy again."
                for name in packages:
                    yield _check_import(device, f"{environment}/bin/python", name, fix)
            else:
                needed_bytes += install_bytes(device, packages)
                yield from _check_packages(device, python)
            if device.profile.engine == "lynxi":
                yield from _check_lynxi(device, python)
    yield check_disk(device, needed_bytes)
    yield from _check_model(device)
    yield _check_meter(device)
    yield from _check_health(device)


def _check_packages(device: Device, python: Interpreter) -> Iterator[Finding]:
    """Check that `deploy` and `bench` have their packages, or can get them."""
    if python.system == "Android" or runs_in_place(device):
        install = "pip install --force-reinstall "
        install = "pkg install python-" if python.system == "Android" else install
        for name in WITH_ONNXRUNTIME:
            yield _check_import(device, python.executable, name, f"Run: {install}{name}")
    elif fix := missing_wheel(requirements_of(WITH_ONNXRUNTIME), python):
        yield Finding("packages", "a wheel is missing", f"{fix} Or add --no-python.")
    else:
        yield Finding("packages", "deploy and bench install what they need")


def _check_lynxi(device: Device, python: Interpreter) -> Iterator[Finding]:
    for part, variables in SDK_PYTHONS.items():
        values = shell('printf "%s\\n" ' + " ".join(f'"${name}"' for name in variables))
        named = filter(None, device.transport.run(values).stdout.splitlines())
        yield _check_import(device, next(named, python.executable), part, SDK_FIX)


def _check_import(device: Device, python: str, name: str, fix: str) -> Finding:
    done = device.transport.run([python, "-c", _IMPORT, name], 300, check=False)
    said = done.complaint if done.status else done.stdout
    last = (said.splitlines() or [f"status {done.status}"])[-1]
    return Finding(f"import {name}", last, fix if done.status else None)


def _check_model(device: Device) -> Iterator[Finding]:
    if name := release_name(device, "current"):
        done = check_release(device, "current")
        verdict = "fails" if done.status else "passes"
        fix = f"{done.complaint}\nDeploy the model again, or add --rollback."
        found = f"release {name} {verdict} its check rows"
        yield Finding("model", found, fix if done.status else None)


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
