"""`bench`: a run's spiking model against its rival, on one device or on several side by side."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from threading import Event

from spikeldl.benchmarks.measure.contenders import Field, Setup, choose_setup, prepare_field
from spikeldl.benchmarks.measure.protocol import Protocol
from spikeldl.benchmarks.measure.rounds import measure
from spikeldl.benchmarks.measure.stand_in import train_stand_in
from spikeldl.benchmarks.results import Measurement, write_result
from spikeldl.data.writing import check_output
from spikeldl.devices.device import Device, connect
from spikeldl.devices.profiles import load_profile
from spikeldl.errors import DeviceError, SettingError, SpikeLDLError
from spikeldl.formats import PathLike, claim
from spikeldl.runs import files
from spikeldl.runs.reading import Trained, load_run

log = logging.getLogger(__name__)

Job = Callable[[Event], Measurement]


def bench(
    run: PathLike | None,
    out: PathLike,
    devices: Sequence[Device] = (),
    protocol: Protocol | None = None,
    *,
    force: bool = False,
) -> list[Measurement]:
    """Measure the models in the folder `run`, and write the result to `out`.

    Parameters
    ----------
    run
        What `train` wrote. The paper's protocol may have None, and then trains a stand-in.
    devices
        Connected devices, which run side by side. By default, this machine.
    force
        Replace an existing `out`.
    """
    protocol = protocol or Protocol()
    with ExitStack() as stack:
        stack.enter_context(claim(out))
        check_request(run, out, protocol, force)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spikeldl-")))
        trained = train_stand_in(folder / "gene-shaped") if run is None else load_run(run)
        devices = devices or [stack.enter_context(connect(load_profile("local")))]
        _refuse_sharing(devices)
        outcomes = _side_by_side(_jobs(devices, trained, protocol, folder))
        measurements = [each for each in outcomes if isinstance(each, Measurement)]
        if measurements:
            write_result(out, measurements)
    failures = [
        f"{device.transport.name}: {outcome}"
        for device, outcome in zip(devices, outcomes, strict=True)
        if isinstance(outcome, SpikeLDLError)
    ]
    if failures:
        kept = [f"The other devices' results are in {out}."] if measurements else []
        raise DeviceError("\n".join([*failures, *kept]))
    return measurements


def check_request(run: PathLike | None, out: PathLike, protocol: Protocol, force: bool) -> None:
    """Refuse now what would otherwise fail after minutes of measuring."""
    out = Path(out)
    if run is None and protocol.name != "paper":
        raise SettingError("Give RUN, the folder that `spikeldl train --out` wrote.")
    if protocol.against and not Path(protocol.against).is_file():
        raise SettingError(f"There is no {protocol.against}. Give --against an ONNX file.")
    if out.suffix.lower() != ".json":
        raise SettingError(f"{out} cannot hold a result. Name a .json file, such as result.json.")
    check_output(out, [Path(run, files.SUMMARY)] if run else [], force)


def _refuse_sharing(devices: Sequence[Device]) -> None:
    for what, names in (
        ("device", [each.transport.name for each in devices]),
        ("meter", [each.meter_transport.name for each in devices]),
    ):
        if repeated := [name for name in names if names.count(name) > 1]:
            raise SettingError(
                f"Two measurements at once would share the {what} at {repeated[0]}. Run `bench` "
                "once for each, and give all the results to `report`."
            )


def _jobs(
    devices: Sequence[Device], trained: Trained, protocol: Protocol, folder: Path
) -> list[Job]:
    """Compile for all devices first, so that none is measured while this machine is at work."""

    @cache
    def field(setup: Setup) -> Field:
        log.info("Exporting, scoring and compiling the contenders.")
        return prepare_field(trained, setup, protocol, Path(tempfile.mkdtemp(dir=folder)))

    def failed(error: DeviceError, _: Event) -> Measurement:
        raise error

    jobs: list[Job] = []
    for device in devices:
        try:
            jobs.append(partial(measure, device, field(choose_setup(device, protocol)), protocol))
        except DeviceError as error:
            jobs.append(partial(failed, error))
    return jobs


def _side_by_side(jobs: list[Job]) -> list[Measurement | SpikeLDLError]:
    """Run `jobs` at once. Among several, one that fails does not cost the others their results."""
    cancelled = Event()
    if len(jobs) == 1:
        return [jobs[0](cancelled)]

    def outcome(job: Job) -> Measurement | SpikeLDLError:
        try:
            return job(cancelled)
        except SpikeLDLError as error:
            return error

    pool = ThreadPoolExecutor(len(jobs))
    try:
        return list(pool.map(outcome, jobs))
    finally:
        # After Ctrl-C, each thread ends with its window, or sooner when its connection closes.
        cancelled.set()
        pool.shutdown(wait=False)
