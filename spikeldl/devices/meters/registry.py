"""Meters by name."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

from spikeldl.devices.meters.android import AndroidBattery, AndroidRails
from spikeldl.devices.meters.base import Meter
from spikeldl.devices.meters.boards import Lynxi, Pi5Pmic, Tegrastats
from spikeldl.devices.meters.command import Command, Um25c
from spikeldl.devices.meters.ina import Ina
from spikeldl.devices.meters.loggers import CsvLogger, Fnirsi, Joulescope, Monsoon
from spikeldl.devices.meters.powermetrics import Powermetrics
from spikeldl.devices.meters.rapl import Rapl
from spikeldl.errors import SettingError

# "auto" tries them in this order.
_KINDS: tuple[type[Meter], ...] = (
    *(Ina, Pi5Pmic, Tegrastats, Rapl, Powermetrics, AndroidRails, AndroidBattery, Lynxi),
    *(Joulescope, Monsoon, Fnirsi, Um25c, CsvLogger, Command),
)
METERS = {kind.name: kind for kind in _KINDS}


def make_meter(name: str, options: Mapping[str, Any] | None = None) -> Meter:
    """Return the meter called `name`. Options may be given as text."""
    if not (kind := METERS.get(name.lower())):
        raise SettingError(f"There is no meter {name!r}. Choose one of {', '.join(METERS)}.")
    types = {option.name: (*get_args(option.type), str)[0] for option in fields(kind)}
    settings = {}
    for key, value in (options or {}).items():
        if key not in types:
            raise SettingError(
                f"The {kind.name} meter has no option {key!r}. "
                f"It has: {', '.join(types) or 'none'}."
            )
        settings[key] = str(value) if types[key] is str else _positive(key, value, types[key])
    return kind(**settings)


def _positive(key: str, value: Any, kind: type) -> float:
    try:
        if 0 < (number := kind(str(value))) < math.inf:
            return number
    except ValueError:
        pass
    raise SettingError(f"The meter option {key} is {value!r}. Make it a positive {kind.__name__}.")
