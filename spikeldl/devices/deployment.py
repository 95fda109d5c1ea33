"""Put a model on a device, such that the previous one keeps working until the new one does."""

import logging
import secrets
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import install_runtime
from spikeldl.devices.install.findings import check_disk, require
from spikeldl.devices.install.interpreter import PYTHON_FIX, find_python
from spikeldl.devices.install.lock import locked
from spikeldl.devices.releases import add_release, tryout_deadline_s
from spikeldl.devices.replacement import require_same_interface
from spikeldl.errors import DeviceError, SettingError
from spikeldl.formats import PathLike
from spikeldl.native import compile_model
from spikeldl.runtime import ModelInfo, read_info

log = logging.getLogger(__name__)

MAX_BATCH_ROWS = 4096
SPARE_BYTES = 1_000_000

_TRYOUT = ("-m", "spikeldl.devices.tryout")
_CHECK_STREAM = '"$release/stream" --check'
_PREDICT_WITH_STREAM = """case $#:$1 in
1:-) exec "$release/stream" ;;
1:[!-]*) exec "$release/stream" <"$1" ;;
esac
echo "This release has no Python. Give one comma-separated file, or - for standard input." >&2
exit 2"""


@dataclass(frozen=True)
class Deployment:
    engine: str
    has_stream: bool
    has_python: bool
    seconds_per_call: dict[str, float]  # Through `Predictor`, so empty without Python.


def deploy(
    device: Device, model: PathLike, batch_rows: int = 1, *, force: bool = False
) -> Deployment:
    """Build, upload and check `model`, and only then make it the current one.

    Without `force`, its inputs and labels must be those of the model that it replaces.
    """
    if not 1 <= batch_rows <= MAX_BATCH_ROWS:
        raise SettingError(f"The batch is {batch_rows} rows. Choose 1 to {MAX_BATCH_ROWS}.")
    profile, info = device.profile, read_info(model)
    if profile.static_rows and not info.static_rows:
        raise SettingError(
            f"{model} takes batches of any size, but {profile.name} needs a static graph. "
            f"Export it again with --target {profile.name}."
        )
    obstacle, python = native_obstacle(device, info), find_python(device)
    if obstacle and profile.engine == "event":
        raise SettingError(f'{obstacle} Set `engine = "auto"` in the profile.')
    if isinstance(python, str):
        if obstacle:
            raise DeviceError(f"{obstacle} So it needs Python. {python} {PYTHON_FIX}")
        log.info("%s The release needs only sh%s.", python, _without_uncertainty(info))
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
    with locked(device) as claim:
        if not force:
            require_same_interface(device, info)
        staged = f"{claim}/{name}"
        library = _send(device, model, staged, compiled=not obstacle)
        if isinstance(python, str):
            add_release(device, claim, name, _PREDICT_WITH_STREAM, _CHECK_STREAM, ())
            return Deployment("event", True, False, {})
        runtime = install_runtime(device, python, _packages(info, bool(library)), claim)
        # Dropping docstrings saves 2 MB of memory, but needs bytecode that the system's own
        # packages lack and cannot be given.
        command = runtime.python if profile.system_packages else [*runtime.python, "-OO"]
        engine, seconds = _try_in_python(device, command, staged, library, batch_rows)
        scripts = _python_scripts(command, engine, profile.threads, library)
        add_release(device, claim, name, *scripts, (runtime.environment, runtime.code))
    return Deployment(engine, bool(library), True, {engine: seconds})


def native_obstacle(device: Device, info: ModelInfo | None = None) -> str | None:
    """Say why `device` gets no native code, for the model that `info` describes or for any."""
    profile = device.profile
    if profile.engine not in ("auto", "event"):
        return f"The profile asks for the {profile.engine} engine."
    if not profile.event_engine and profile.engine == "auto":
        return "The profile turns the event engine off."
    if not device.cpu:
        return f"No native code fits the CPU of {device.transport.name}."
    if info and info.image_side:
        return "An image model's backbone runs only in onnxruntime."
    if info and not info.is_integer:
        return "Only an SNN or an int8 MLP, exported for CPUs, can be compiled."
    return None


def _without_uncertainty(info: ModelInfo) -> str:
    return ", and gives no uncertainty" if info.has_uncertainty else ""


def _packages(info: ModelInfo, is_native: bool) -> list[str]:
    needs_onnxruntime = info.has_uncertainty or not is_native
    return ["numpy", *["onnxruntime"] * needs_onnxruntime, *["pillow"] * bool(info.image_side)]


def _send(device: Device, model: PathLike, staged: str, compiled: bool) -> str | None:
    """Upload the model and, if `compiled`, its native code. Return the library's file name."""
    transport = device.transport
    with tempfile.TemporaryDirectory() as folder:
        files, library = {"model.onnx": Path(model)}, None
        if compiled:
            log.info("Compiling for %s.", device.cpu)
            products = compile_model(model, folder, device.cpu or "")
            assert products.library and products.stream
            files |= {each.name: each for each in (products.header, products.library)}
            files["stream"], library = products.stream, products.library.name
        n_bytes = sum(path.stat().st_size for path in files.values())
        require(device, check_disk(device, n_bytes + SPARE_BYTES))
        log.info("Uploading %s kB to %s.", f"{n_bytes / 1e3:,.0f}", transport.name)
        for name, path in files.items():
            transport.upload(path, f"{staged}/{name}", executable=name == "stream")
    if compiled:
        _check(device, [f"{staged}/stream", "--check"], "event")
    return library


def _try_in_python(
    device: Device, command: list[str], staged: str, library: str | None, n_rows: int
) -> tuple[str, float]:
    """Return the engine to keep, and the seconds that a call takes on it."""

    def try_out(engine: str, *library_path: str) -> tuple[str, float]:
        trial = [f"{staged}/model.onnx", engine, str(device.profile.threads), str(n_rows)]
        said = _check(device, [*command, *_TRYOUT, *trial, *library_path], engine)
        kept, seconds = said.splitlines()[-1].split()
        return kept, float(seconds)

    log.info("Checking the model in Python.")
    if library:
        return try_out("event", f"{staged}/{library}")
    try:
        return try_out(device.profile.engine)
    except DeviceError as error:
        if device.profile.engine != "auto":
            raise
        # An accelerator that crashes or answers wrongly need not take the CPU's engine with it.
        result = try_out("onnx")
        log.warning("Only the onnx engine works: %s", str(error).partition("\n")[2])
        return result


def _check(device: Device, argv: Sequence[str], engine: str) -> str:
    transport = device.transport
    done = transport.run(argv, tryout_deadline_s(engine), check=False, label="The check")
    if done.status:
        raise DeviceError(
            f"The model does not work on {transport.name}, so nothing was switched over.\n"
            + (done.complaint or f"Its check ended with status {done.status}.")
        )
    return done.stdout


def _python_scripts(
    command: list[str], engine: str, threads: int, library: str | None
) -> tuple[str, str]:
    python, model = shlex.join(command), '"$release/model.onnx"'
    predict = f"exec {python} -m spikeldl predict --engine {engine} --threads {threads}"
    check = f"exec {python} {shlex.join(_TRYOUT)} {model} {engine} {threads} 1"
    if library:
        predict += f' --library "$release/{library}"'
        check = f'{_CHECK_STREAM} && {check} "$release/{library}"'
    return f'{predict} {model} "$@"', check
