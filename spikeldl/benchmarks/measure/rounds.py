"""Run the contenders in alternation on one device, with its meter sampling throughout."""

import logging
import time
from concurrent.futures import CancelledError
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from threading import Event

from spikeldl.benchmarks.measure.contenders import Field
from spikeldl.benchmarks.measure.energy import read_windows
from spikeldl.benchmarks.measure.lineup import Lineup, line_up
from spikeldl.benchmarks.measure.machine import describe_machine
from spikeldl.benchmarks.measure.protocol import Pace, Protocol, turns
from spikeldl.benchmarks.measure.recorder import Recorder
from spikeldl.benchmarks.results import Measurement
from spikeldl.devices.awake import kept_awake
from spikeldl.devices.device import Device
from spikeldl.devices.meters import find_meter

log = logging.getLogger(__name__)

SPARE_ROUNDS = 3


def measure(device: Device, field: Field, protocol: Protocol, cancelled: Event) -> Measurement:
    """Measure on `device`. A meter that was asked for and fails stops the run."""
    found, host = find_meter(device), device.transport.name
    meter, why_no_meter = (None, found) if isinstance(found, str) else (found, None)
    pace = protocol.pace(metered=meter is not None)
    with ExitStack() as stack:
        environment = describe_machine(device.transport)
        lineup = stack.enter_context(line_up(device, field, protocol.batch_sizes))
        environment |= lineup.versions
        notes = [*field.notes, *filter(None, [stack.enter_context(kept_awake(device))])]
        recorder = Recorder(stack, device, meter, pace.sampling_interval_s)
        described = partial(
            Measurement,
            run=field.run,
            host=host,
            board=device.board,
            profile=device.profile.name,
            threads=device.profile.threads,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            protocol=protocol.name,
            why_no_meter=why_no_meter,
        )
        if meter:
            environment["Meter"] = f"{meter.name}, read on {device.meter_transport.name}"
            minutes = pace.minutes(len(lineup.call_s))
            log.info("Measuring energy on %s for about %d min. Leave it alone.", host, minutes)
            _rest(lineup, pace, recorder)
        else:
            log.info("Timing on %s. Energy is not measured. %s", host, why_no_meter)
        for number in range(1, pace.rounds + SPARE_ROUNDS + 1):
            _run_round(lineup, number, pace, recorder, cancelled)
            fields = recorder.fields()
            fields["environment"] |= environment
            fields["notes"] += notes
            measurement = described(contenders=lineup.contenders(), **fields)
            if meter:
                log.info("%s: round %d of %d done.", host, number, max(number, pace.rounds))
            if number >= pace.rounds and not _needs_another(measurement, pace.rounds):
                break
    return measurement


def _run_round(
    lineup: Lineup, number: int, pace: Pace, recorder: Recorder, cancelled: Event
) -> None:
    for batch in sorted({size for _, size in lineup.call_s}):
        for name in turns([each for each, size in lineup.call_s if size == batch], number):
            if cancelled.is_set():
                raise CancelledError
            timed = lineup.window(name, batch, pace)
            recorder.add_window({**timed, "contender": name, "batch": batch, "round": number})
            if pace.idle_s:
                _rest(lineup, pace, recorder)


def _rest(lineup: Lineup, pace: Pace, recorder: Recorder) -> None:
    time.sleep(pace.margin_s)
    start_s = lineup.clock_s()
    time.sleep(pace.idle_s)
    recorder.add_idle(start_s, pace.idle_s)
    time.sleep(pace.margin_s / 2)


def _needs_another(measurement: Measurement, n_rounds: int) -> bool:
    """Say whether a round should be made up. Where none was clean, more will not help."""
    readings = list(read_windows(measurement))
    spoilt = {each.window.round for each in readings if each.left_out}
    return 0 < readings[-1].window.round - len(spoilt) < n_rounds
