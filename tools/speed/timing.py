"""Time contenders in alternation, on rows that change from call to call."""

import time
from collections.abc import Callable, Mapping
from itertools import cycle, islice
from statistics import median

import numpy as np

Predict = Callable[[np.ndarray], object]

_N_ROUNDS = 9
_N_BATCHES = 512
_MOST_ROWS = 8_192
_CACHE_LINE = 64


def median_call_s(
    contenders: Mapping[str, Predict], X: np.ndarray, n_rows: int, turn_s: float
) -> dict[str, float]:
    """Return each contender's time for a call of `n_rows` rows: the median of its turns."""
    n_batches = max(2, min(_N_BATCHES, _MOST_ROWS // n_rows))
    batches = list(X[np.random.default_rng(0).integers(len(X), size=(n_batches, n_rows))])

    def turn(contender: Predict, n_calls: int) -> float:
        contender(batches[-1])  # Brings its weights back into the cache.
        calls = list(islice(cycle(batches), n_calls))
        started = time.perf_counter()
        for batch in calls:
            contender(batch)
        return (time.perf_counter() - started) / n_calls

    n_calls = {name: 1 + int(turn_s / turn(call, 2)) for name, call in contenders.items()}
    rounds = [
        {name: turn(call, n_calls[name]) for name, call in contenders.items()}
        for _ in range(_N_ROUNDS)
    ]
    return {name: median(times[name] for times in rounds) for name in contenders}


def read_rate(n_bytes: int, turn_s: float) -> float:
    """Return the bytes a second at which this core reads a buffer of `n_bytes` over and over."""
    spacious = np.ones(n_bytes + _CACHE_LINE, np.uint8)
    buffer = spacious[-spacious.ctypes.data % _CACHE_LINE :][: n_bytes // 4 * 4].view(np.uint32)
    repeated = np.broadcast_to(buffer, (1 + 2**25 // n_bytes, buffer.size))
    contender = {"read": lambda _: repeated.max(axis=1)}
    return repeated.nbytes / median_call_s(contender, buffer[:1], 1, turn_s)["read"]
