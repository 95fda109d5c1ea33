"""On the device: `MODEL ENGINE THREADS ROWS [LIBRARY]` runs the check rows.

It prints the engine and the seconds of a call of ROWS rows. With `auto`, that is the fastest one.
"""

import sys
import timeit

import numpy as np

from spikeldl.errors import SpikeLDLError
from spikeldl.runtime import Predictor, available_engines
from spikeldl.runtime.engines import fastest


def try_out(model: str, engine: str, threads: str, n_rows: str, library: str | None = None) -> str:
    # The event engine comes only as a library from the host.
    names = {*available_engines(model)} - {"event"} if engine == "auto" else {engine}
    predictors = {name: Predictor(model, name, int(threads), library=library) for name in names}
    check_rows = next(iter(predictors.values())).info.check_rows
    rows = check_rows.take(np.arange(int(n_rows)), 0, mode="wrap")
    engine = fastest({name: each.predict for name, each in predictors.items()}, rows)
    seconds = min(timeit.repeat(lambda: predictors[engine].predict(rows), number=1, repeat=5))
    return f"{engine} {seconds}"


if __name__ == "__main__":
    try:
        # Vendors' libraries print too, so the answer is a last line of its own.
        sys.stdout.write(f"\n{try_out(*sys.argv[1:])}\n")
    except SpikeLDLError as error:
        sys.exit(str(error))
