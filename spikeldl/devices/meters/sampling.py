"""Find a device's meter, and run its sampler."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from spikeldl.devices.device import Device
from spikeldl.devices.meters.base import STAMP, Meter
from spikeldl.devices.meters.registry import METERS, make_meter
from spikeldl.devices.meters.trace import PowerTrace, refuse_stall
from spikeldl.devices.transports.base import Process, Transport, shell
from spikeldl.errors import MeterError, SettingError

INTERVAL_S = 0.1
_PATIENCE_S = 10


class Sampler:
    """A meter's running command, and all that it has printed."""

    def __init__(self, meter: Meter, process: Process) -> None:
        self.meter, self._process, self._output = meter, process, bytearray()

    def check(self) -> None:
        """Raise MeterError if the command has ended."""
        if not self._process.running:
            said = self._process.stderr.strip() or STAMP.sub("", self._read()).strip()
            raise MeterError(
                f"The {self.meter.name} meter stopped: {said[-300:] or 'it printed nothing'}\n"
                f"{self.meter.fix}"
            )

    def trace(self) -> PowerTrace:
        """Return what has been measured so far."""
        self.check()
        output = self._read()
        # The newest reading may still be arriving.
        stamps = [stamp.start() for stamp in STAMP.finditer(output)]
        trace = self.meter.parse(output[: stamps[-1]] if len(stamps) > 1 else output)
        if trace.edges_s is None:
            raise MeterError(
                f"The {self.meter.name} meter shows no power over time. {self.meter.fix}"
            )
        refuse_stall(trace, f"The {self.meter.name} meter")
        return trace

    def wait_until_ready(self) -> PowerTrace:
        """Return the first readings, for which a slow meter needs some time."""
        began_s = time.monotonic()
        while True:
            time.sleep(2 * INTERVAL_S)
            self.check()
            try:
                return self.trace()
            except MeterError:
                # Stamps of whole seconds repeat, and need longer to show a rate.
                n_polls = len(set(STAMP.findall(self._read())))
                if time.monotonic() - began_s > (1 if n_polls > 20 else _PATIENCE_S):
                    raise

    def _read(self) -> str:
        self._output += self._process.read_available()
        return self._output.decode(errors="replace")


@contextmanager
def sampling(
    transport: Transport, meter: Meter, interval_s: float = INTERVAL_S
) -> Iterator[Sampler]:
    """Sample on the meter's own machine until the block ends."""
    with transport.start(meter.command(interval_s), f"The {meter.name} meter") as process:
        yield Sampler(meter, process)


def find_meter(device: Device) -> Meter | str:
    """Return the profile's meter once it has given a reading, or the reason why there is none.

    A meter that the profile names must work. With "auto", one that fails is passed over.
    """
    name, options = device.profile.meter, device.profile.meter_options
    known = {each.name for kind in METERS.values() if kind.present for each in fields(kind)}
    if name in ("auto", "none") and (unused := options.keys() - known):
        raise SettingError(
            f"No built-in meter has the option {min(unused)!r}. Name the meter with --meter."
        )
    if name == "none":
        return "No meter was asked for."
    if name != "auto":
        _probe(device.meter_transport, meter := make_meter(name, options))
        return meter
    tests = [f"({k.present}) >/dev/null 2>&1 && echo {n}" for n, k in METERS.items() if k.present]
    problems = []
    for name in device.meter_transport.run(shell("; ".join([*tests, ":"]))).stdout.split():
        own = {
            each.name: options[each.name] for each in fields(METERS[name]) if each.name in options
        }
        try:
            _probe(device.meter_transport, meter := make_meter(name, own))
            return meter
        except MeterError as error:
            problems.append(str(error))
    return " ".join(problems) or "The machine has no built-in power meter."


def _probe(transport: Transport, meter: Meter) -> PowerTrace:
    with sampling(transport, meter) as sampler:
        return sampler.wait_until_ready()


def clock_lead_s(transport: Transport) -> float:
    """Return how far a machine's clock is ahead of this one's, to about one round trip.

    Not every `date` prints fractions, so this watches for the moment when the second changes.
    """
    least, most, first = -float("inf"), float("inf"), None
    ask = shell("while read -r _; do date +%s; done")
    with transport.start(ask, "Reading the clock") as process:
        while True:
            sent_s = time.time()
            process.write(b"\n")
            second = int(process.read_line(30))
            least, most = max(least, second - time.time()), min(most, second + 1 - sent_s)
            first = first or second
            if most - least < 0.04 or second > first + 2:
                return (least + most) / 2
            time.sleep(0.01)
