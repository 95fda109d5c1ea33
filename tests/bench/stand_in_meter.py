"""A STAND-IN meter that follows the load: 2 W, and 3 W for each core that contenders keep busy.

It counts the timed processes that share its STAND_IN_METER variable, and needs Linux's /proc.
"""

import os
import random
import time
from contextlib import suppress
from pathlib import Path

# A `stream` that has only just been started still bears the command line of its shell.
SIGNS = (b"spikeldl.runtime.worker", b"\0--time\0", b"read -r name words")

if __name__ == "__main__":
    mark = f"STAND_IN_METER={os.environ['STAND_IN_METER']}\0".encode()
    seen, cpu_s = set(), {}

    def now():
        for process in set(Path("/proc").glob("[0-9]*")) - seen:
            with suppress(OSError):
                if words := (process / "cmdline").read_bytes():
                    seen.add(process)
                if any(s in words for s in SIGNS) and mark in (process / "environ").read_bytes():
                    cpu_s[process] = 0
        for process in cpu_s:
            with suppress(OSError):
                cpu_s[process] = int((process / "schedstat").read_text().split()[0]) / 1e9
        return time.monotonic(), sum(cpu_s.values())

    before = now()
    while True:
        time.sleep(0.02)
        after = now()
        busy = (after[1] - before[1]) / (after[0] - before[0])
        print(f"{2 + 3 * busy + random.gauss(0, 0.01):.3f}", flush=True)
        before = after
