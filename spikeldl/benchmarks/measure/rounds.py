"""Run the contenders in alternation on one device, with its meter sampling throughout."""

import logging
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from threading import Event

from spikeldl.benchmarks.measure.contenders import TIMED_ROWS, Entry
from spikeldl.benchmarks.measure.energy import read_windows
from spikeldl.benchmarks.measure.protocol import Pace, Protocol, turns
from spikeldl.benchmarks.measure.recorder import Recorder
from spikeldl.benchmarks.measure.workers import Lineup, line_up
from spikeldl.benchmarks.results import Measurement, Name, Run
from spikeldl.devices.device import Device
from spikeldl.devices.meters import find_meter
from spikeldl.runs.reading import Trained

log = logging.getLogger(__name__)

SPARE_ROUNDS = 3


def _describe(trained: Trained) -> Run:
    snn = trained.snn
    shape = snn.n_features, snn.n_labels, len(trained.X)
    return Run(trained.name, *shape, snn.schema.backbone, trained.synthetic)


def measure(
    device: Device,
    trained: Trained,
    entries: Mapping[Name, Entry],
    protocol: Protocol,
    cancelled: Event,
) -> Measurement:
    """Measure on `device`. A meter that was asked for and fails stops the run."""
    found, host = find_meter(device), device.transport.name
    meter, why_no_meter = (None, found) if isinstance(found, str) else (found, None)
    pace = protocol.pace(metered=meter is not None)
    with ExitStack() as stack:
        rows = trained.X[:TIMED_ROWS]
        lineup = stack.enter_context(line_up(device, entries, rows, protocol.batch_sizes))
        environment = lineup.workers["snn"].ask("environment")
        recorder = Recorder(stack, device, meter, pace.sampling_interval_s)
        described = partial(
            Measurement,
            run=_describe(trained),
            host=host,
            board=device.board,
            profile=device.profile.name,
            threads=device.profile.threads,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            protocol=protocol.name,
            contenders=lineup.contenders,
            why_no_meter=why_no_meter,
        )
        if meter:
            environment["Meter"] = f"{meter.name}, read on {device.meter_transport.name}"
            minutes = pace.minutes(sum(len(each.engines) for each in lineup.contenders.values()))
            log.info("Measuring energy on %s for about %d min. Leave it alone.", host, minutes)
            _rest(lineup, pace, recorder)
        else:
            log.info("Timing on %s. Energy is not measured. %s", host, why_no_meter)
        for number in range(1, pace.rounds + SPARE_ROUNDS + 1):
            _run_round(lineup, number, pace, recorder, cancelled)
            fields = recorder.fields()
            fields["environment"] |= environment
            fields["notes"] += lineup.notes
            measurement = described(**fields)
            if meter:
                log.info("%s: round %d of %d done.", host, number, max(number, pace.rounds))
            if number >= pace.rounds and not _needs_another(measurement, pace.rounds):
                break
    return measurement


def _run_round(
    lineup: Lineup, number: int, pace: Pace, recorder: Recorder, cancelled: Event
) -> None:
    contenders = lineup.contenders
    for batch in sorted({size for each in contenders.values() for size in each.engines}):
        for name in turns([n for n in contenders if batch in contenders[n].engines], number):
            if cancelled.is_set():
                raise CancelledError
            timed = lineup.workers[name].window(contenders[name].engines[batch], batch, pace)
            recorder.add_window({**timed, "contender": name, "batch": batch, "round": number})
            if pace.idle_s:
                _rest(lineup, pace, recorder)


def _rest(lineup: Lineup, pace: Pace, recorder: Recorder) -> None:
    worker, deadline_s = lineup.workers["snn"], 60 + 2 * pace.window_s
    recorder.add_idle(**worker.ask("idle", deadline_s, seconds=pace.idle_s, margin_s=pace.margin_s))


def _needs_another(measurement: Measurement, n_rounds: int) -> bool:
    """Say whether a round should be made up. Where none was clean, more will not help."""
    readings = list(read_windows(measurement))
    spoilt = {each.window.round for each in readings if each.left_out}
    return 0 < readings[-1].window.round - len(spoilt) < n_rounds
