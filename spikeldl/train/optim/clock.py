"""A time budget, handed out in parts."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Clock:
    budget_s: float | None  # None for no limit.
    start: float = field(default_factory=time.monotonic)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.start

    def part(self, share: float) -> float | None:
        """Return the `time.monotonic` value at which `share` of what is left will be used."""
        if self.budget_s is None:
            return None
        return time.monotonic() + share * (self.budget_s - self.elapsed_s)

    def is_past(self, share: float) -> bool:
        """Return whether more than `share` of the whole budget is used."""
        return self.budget_s is not None and self.elapsed_s > share * self.budget_s


def is_late(deadline: float | None) -> bool:
    """Return whether a value that `Clock.part` gave has passed."""
    return deadline is not None and time.monotonic() > deadline
