"""Meters that a user's own command reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from spikeldl.devices.meters.base import EXTERNAL_SUPPLY, NUMBER, Meter, frames, stamped_lines
from spikeldl.devices.meters.trace import PowerTrace, from_gauge, refuse_stall
from spikeldl.errors import MeterError


@dataclass(frozen=True)
class Command(Meter):
    """A user's command, which prints watts: one number, or a line for each reading."""

    run: str | None = None

    name = "command"
    fix = "Each line must be one number, in watts."
    covers: ClassVar[str] = "whatever the user's own command measures"

    def command(self, interval_s: float) -> list[str]:
        return stamped_lines(self.needed("run", "'COMMAND'"), interval_s)

    def parse(self, output: str) -> PowerTrace:
        found = [(at, watts) for at, text in frames(output) for watts in self.watts(text)]
        if not found:
            raise self.no_reading(output)
        times_s, power_w = zip(*found, strict=True)
        trace = from_gauge(None if times_s[0] is None else times_s, power_w)
        refuse_stall(trace, f"The {self.name} meter")
        return replace(trace, covers=self.covers)

    def watts(self, text: str) -> Iterator[float]:
        for line in filter(str.strip, text.splitlines()):
            if not (found := re.fullmatch(rf"\s*({NUMBER}) ?W?\s*", line)):
                raise MeterError(f"The meter printed {line[:80]!r}. {self.fix}")
            yield float(found[1])


@dataclass(frozen=True)
class Um25c(Command):
    name = "um25c"
    fix = "It reads the 'USB: …V, …A, …W' lines that rdserialtool prints."
    covers = EXTERNAL_SUPPLY

    def watts(self, text: str) -> Iterator[float]:
        return map(float, re.findall(rf"USB:.*?A,[ \t]*({NUMBER})W", text, re.IGNORECASE))
