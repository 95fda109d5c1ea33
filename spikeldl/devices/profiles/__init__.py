"""Profiles: the TOML files that say how to reach, run and measure a kind of device."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from spikeldl.errors import SettingError
from spikeldl.formats import PathLike
from spikeldl.network.integer import SCHEDULES
from spikeldl.runtime.engines import ENGINES
from spikeldl.runtime.engines.event.cpus import CPUS
from spikeldl.runtime.info import PRECISIONS

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

_CHOICES = {
    "transport": ("local", "ssh", "adb"),
    "cpu": tuple(name for name, cpu in CPUS.items() if cpu.has_os),
    "engine": ENGINES,
    "precision": PRECISIONS,
    "schedule": SCHEDULES,
}
_COUNTS = ("threads", "static_rows")
_SWITCHES = ("event_engine", "system_packages")


@dataclass(frozen=True)
class Profile:
    """The settings of docs/deployment.md, checked on construction."""

    name: str
    transport: str = "local"
    host: str | None = None
    launcher: list[str] = field(default_factory=list)
    cpu: str | None = None
    python: str | Literal[False] | None = None
    directory: str = "~/.spikeldl"
    system_packages: bool = False
    event_engine: bool = True
    engine: str = "auto"
    precision: str = "float16"
    schedule: str = "count"
    static_rows: int | None = None
    threads: int = 1
    meter: str = "auto"
    meter_host: str | None = None
    meter_options: dict[str, Any] = field(default_factory=dict)
    boards: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None and (wanted := _unmet(setting.name, value)):
                raise SettingError(
                    f"In profile {self.name}, {setting.name} is {value!r}. Make it {wanted}."
                )
        for settings in self.boards.values():
            _updated(self, settings)

    def for_board(self, board: str) -> "Profile":
        """Apply the first entry of `boards` whose name occurs in the device's own `board`."""
        matches = (each for name, each in self.boards.items() if name.lower() in board.lower())
        return _updated(self, next(matches, {}))


def profile_path(source: PathLike) -> Path:
    path = BUILT_IN.get(str(source).lower(), Path(source))
    if not path.is_file():
        raise SettingError(
            f"There is no profile {str(source)!r}. "
            f"Choose one of {', '.join(BUILT_IN)}, or give the path of a TOML file."
        )
    return path


def load_profile(source: PathLike) -> Profile:
    """Read a built-in profile by name, or a user's own by path."""
    path = profile_path(source)
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SettingError(
            f"{path} is not TOML in UTF-8 ({error}). Correct it, or start again from: "
            "spikeldl doctor --device NAME --show-profile"
        ) from error
    return _updated(Profile(path.stem), settings)


def _updated(profile: Profile, settings: Mapping[str, Any]) -> Profile:
    known = [setting.name for setting in fields(Profile)]
    if unknown := [key for key in settings if key not in known]:
        raise SettingError(
            f"Profile {profile.name} has an unknown setting {unknown[0]!r}. "
            f"Choose from {', '.join(known)}."
        )
    return replace(profile, **{"boards": {}, **settings})


def _unmet(key: str, value: Any) -> str | None:
    """Say what the setting `key` must be, if `value` is not that."""
    if key in _CHOICES:
        fits, wanted = value in _CHOICES[key], f"one of {', '.join(_CHOICES[key])}"
    elif key in _COUNTS:
        fits, wanted = type(value) is int and 1 <= value <= 4096, "a whole number from 1 to 4096"
    elif key in _SWITCHES:
        fits, wanted = isinstance(value, bool), "true or false"
    elif key == "python":
        fits, wanted = value is False or not _unmet("path", value), "a path in quotes, or false"
    elif key == "launcher":
        fits = isinstance(value, list) and all(isinstance(word, str) for word in value)
        wanted = "a list of words in quotes"
    elif key == "boards":
        fits = isinstance(value, dict) and all(isinstance(each, dict) for each in value.values())
        wanted = 'tables such as [boards."Raspberry Pi 5"]'
    elif key == "meter_options":
        fits, wanted = isinstance(value, dict), "a table"
    else:
        fits, wanted = isinstance(value, str) and value.isprintable() and value != "", "text"
    return None if fits else wanted
