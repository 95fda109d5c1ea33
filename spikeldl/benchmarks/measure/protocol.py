"""How long, how often and in which order the contenders run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from spikeldl.errors import SettingError

MAX_BATCH_ROWS = 4096
MAX_ROUNDS = 1000
MAX_WINDOW_S = 600
# MLPerf Tiny's rule for energy: five runs, each of ten seconds and ten calls or more.
ENERGY_ROUNDS, ENERGY_WINDOW_S, ENERGY_CALLS = 5, 10.0, 10
# Time alone is best measured in many short windows, which share the machine's slow changes.
SPEED_ROUNDS, SPEED_WINDOW_S, SPEED_CALLS = 10, 0.04, 3
# The IDR paper, section 5: a model of the Gene data set (features, labels), 500 calls of 32 rows.
GENE_SHAPE, PAPER_CALLS, PAPER_BATCH = (36, 68), 500, 32
_IDLE_SHARE = 0.4

T = TypeVar("T")


@dataclass(frozen=True)
class Protocol:
    """What the user asked for. None stands for the default, which depends on the meter."""

    name: Literal["standard", "paper"] = "standard"
    batches: Sequence[int] | None = None
    rounds: int | None = None
    window_s: float | None = None
    control: bool = False  # Also run the SNN against itself.
    against: Path | None = None  # Also run this ONNX model of the user's own.

    def __post_init__(self) -> None:
        if self.name not in ("standard", "paper"):
            raise SettingError(f"Unknown protocol {self.name!r}. Choose standard or paper.")
        if not all(1 <= size <= MAX_BATCH_ROWS for size in self.batch_sizes):
            raise SettingError(f"A batch has 1 to {MAX_BATCH_ROWS} rows, as in --batch 1,32.")
        if self.name == "paper" and self.batch_sizes != [PAPER_BATCH]:
            raise SettingError(f"The paper's batches have {PAPER_BATCH} rows. Leave out --batch.")
        if self.rounds is not None and not 2 <= self.rounds <= MAX_ROUNDS:
            raise SettingError(f"An interval needs 2 to {MAX_ROUNDS} rounds, not {self.rounds}.")
        if self.window_s is not None and not 0 < self.window_s <= MAX_WINDOW_S:
            raise SettingError(
                f"A window lasts more than 0 and up to {MAX_WINDOW_S} seconds, not {self.window_s}."
            )

    @property
    def batch_sizes(self) -> list[int]:
        return sorted(set(self.batches or ([PAPER_BATCH] if self.name == "paper" else [1, 32])))

    def pace(self, metered: bool) -> "Pace":
        rounds, window_s, least_calls = (
            (ENERGY_ROUNDS, ENERGY_WINDOW_S, ENERGY_CALLS)
            if metered
            else (SPEED_ROUNDS, SPEED_WINDOW_S, SPEED_CALLS)
        )
        calls_per_pass = 1
        if self.name == "paper":
            rounds, calls_per_pass = ENERGY_ROUNDS, PAPER_CALLS
        window_s = self.window_s or window_s
        idle_s = _IDLE_SHARE * window_s if metered else 0
        return Pace(self.rounds or rounds, window_s, idle_s, least_calls, calls_per_pass)


@dataclass(frozen=True)
class Pace:
    rounds: int
    window_s: float
    idle_s: float  # Between windows.
    least_calls: int
    calls_per_pass: int

    @property
    def margin_s(self) -> float:
        """How long the load is steady before a window counts, and half that after it."""
        return self.window_s / 10

    @property
    def sampling_interval_s(self) -> float:
        return min(max(self.window_s / 50, 0.01), 0.1)

    def minutes(self, windows_per_round: int) -> int:
        """Return about how long a measurement with a meter takes."""
        each_s = self.window_s + self.idle_s + 3 * self.margin_s
        return math.ceil(self.rounds * windows_per_round * each_s / 60)


def turns(contenders: Sequence[T], round_number: int) -> list[T]:
    """Rotate the order, and reverse every other cycle, so that no place favours a contender."""
    cycle, first = divmod(round_number - 1, len(contenders))
    rotated = [*contenders[first:], *contenders[:first]]
    return rotated[::-1] if cycle % 2 else rotated
