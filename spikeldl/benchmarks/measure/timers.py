"""The host's end of the two timed loops: that of `stream`, and that of the Python worker.

Both answer alike. Each takes one channel for all its contenders, since an SSH server allows few.
"""

import json
from dataclasses import dataclass
from typing import Any

from spikeldl.benchmarks.results import Name
from spikeldl.devices.transports.base import Process, shell

PATIENCE_S = 300
# In place of a batch size: a call takes one line of text to its written answer.
TEXT = 0


@dataclass(frozen=True)
class NativeTimer:
    """Starts a `stream` for each window, so that no one layout of memory lasts the whole run."""

    process: Process

    @staticmethod
    def command(folder: str, rows: str) -> list[str]:
        loop = 'while read -r name words; do "$1/$name" $words <"$2" || exit; done'
        return shell(loop, folder, rows)

    def check(self, name: Name) -> None:
        """Run the model's check rows. A wrong answer ends the loop, and raises."""
        self._ask(f"{name} --check")

    def clock_s(self) -> float:
        return float(self._ask("snn --clock"))

    def window(
        self, name: Name, batch: int, seconds: float, margin_s: float, calls_per_lap: int
    ) -> dict[str, Any]:
        words = f"{name} --time {batch} {seconds:.6f} {margin_s:.6f} {calls_per_lap}"
        return json.loads(self._ask(words, _deadline_s(seconds, calls_per_lap)))

    def _ask(self, words: str, deadline_s: float = PATIENCE_S) -> str:
        self.process.write(f"{words}\n".encode())
        return self.process.read_line(deadline_s)


@dataclass(frozen=True)
class PythonTimer:
    process: Process

    def ask(self, name: Name, do: str, deadline_s: float = PATIENCE_S, /, **arguments: Any) -> Any:
        self.process.write(f"{name} {json.dumps({'do': do, **arguments})}\n".encode())
        return json.loads(self.process.read_line(deadline_s))

    def clock_s(self) -> float:
        return self.ask("snn", "clock_s")

    def window(
        self, name: Name, batch: int, seconds: float, margin_s: float, calls_per_lap: int
    ) -> dict[str, Any]:
        pace = {"seconds": seconds, "margin_s": margin_s, "calls_per_lap": calls_per_lap}
        return self.ask(name, "window", _deadline_s(seconds, calls_per_lap), batch=batch, **pace)


def _deadline_s(seconds: float, calls_per_lap: int) -> float:
    return PATIENCE_S + 2 * seconds + 10 * calls_per_lap
