"""Watch a device's meter and health, and put everything on one time line."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import msgspec
import numpy as np

from spikeldl.benchmarks.results import Power, Span, Trouble, Window
from spikeldl.devices.device import Device
from spikeldl.devices.meters import Meter
from spikeldl.devices.meters.health import health_command, parse_health_log, read_health
from spikeldl.devices.meters.sampling import Sampler, clock_lead_s, sampling
from spikeldl.devices.meters.trace import Flag
from spikeldl.devices.transports.base import Process
from spikeldl.errors import MeterError

_HEALTH_INTERVAL_S = 1.0
_CLOCK_SLIP_S = 0.05


class Recorder:
    """Times count from the first window or rest, on the device's clock.

    The samplers run until `stack` is closed.
    """

    def __init__(
        self, stack: ExitStack, device: Device, meter: Meter | None, interval_s: float
    ) -> None:
        self._origin_s: float | None = None
        self._windows: list[Window] = []
        self._idle: list[Span] = []
        self._troubles: list[Trouble] = []
        self._notes: list[str] = []
        self._health_log = bytearray()
        self._health = self._watch_health(stack, device)
        self._sampler: Sampler | None = None
        self._meter_lead_s = 0.0
        if meter and device.profile.meter_host:
            own_lead_s = clock_lead_s(device.transport)
            self._meter_lead_s = clock_lead_s(device.meter_transport) - own_lead_s
        if meter:
            self._sampler = stack.enter_context(sampling(device.meter_transport, meter, interval_s))
            self._sampler.wait_until_ready()

    def add_window(self, timed: dict[str, Any]) -> None:
        fields = {**timed, "start_s": self._since_origin(timed["start_s"])}
        self._windows.append(window := msgspec.convert(fields, Window))
        slip_s = abs(timed["end_s"] - timed["start_s"] - window.duration_s)
        if slip_s > _CLOCK_SLIP_S + window.duration_s / 100:
            self._troubles.append(Trouble(window.start_s, window.duration_s, "the clock was set"))

    def add_idle(self, start_s: float, duration_s: float) -> None:
        self._idle.append(Span(self._since_origin(start_s), duration_s))
        if self._sampler:
            self._sampler.check()

    def fields(self) -> dict[str, Any]:
        """Return a `Measurement`'s fields so far. A charger or a stalled counter raises."""
        troubles, notes, power, environment = list(self._troubles), list(self._notes), None, {}
        if self._sampler:
            trace = self._sampler.trace()
            assert trace.edges_s is not None
            edges_s = self._since_origin(trace.edges_s - self._meter_lead_s)
            name = self._sampler.meter.name
            power = Power(name, trace.covers, edges_s, trace.power_w.tolist(), list(self._idle))
            troubles += self._as_troubles(trace.flags, self._meter_lead_s)
        if self._health:
            self._health_log += self._health.read_available()
            flags, hottest_c = parse_health_log(self._health_log.decode(errors="replace"))
            troubles += self._as_troubles(flags)
            if hottest_c is not None:
                environment["Highest temperature"] = f"{hottest_c:g} °C"
            if not self._health.running:
                notes.append("The watch on throttling ended early, so some may have gone unseen.")
        return {
            "windows": list(self._windows),
            "troubles": troubles,
            "power": power,
            "notes": notes,
            "environment": environment,
        }

    def _watch_health(self, stack: ExitStack, device: Device) -> Process | None:
        try:
            if read_health(device.transport) is None:
                return None
        except MeterError as error:
            self._notes.append(f"Throttling could not be watched: {error}")
            return None
        return stack.enter_context(device.transport.start(health_command(_HEALTH_INTERVAL_S)))

    def _since_origin(self, times_s: np.ndarray | float) -> Any:
        if self._origin_s is None:
            self._origin_s = float(times_s)
        return np.round(np.subtract(times_s, self._origin_s), 6).tolist()

    def _as_troubles(self, flags: Iterable[Flag], lead_s: float = 0) -> list[Trouble]:
        return [
            Trouble(self._since_origin(f.start_s - lead_s), float(f.end_s - f.start_s), f.reason)
            for f in flags
            if f.end_s > f.start_s
        ]
