"""Time contenders in alternation, on rows that change from call to call."""

import time
from collections.abc import Callable, Mapping
from itertools import cycle, islice
from statistics import median

import numpy as np

Predict = Callable[[np.ndarray], object]

_N_ROUNDS = 9
# Too many for a branch predictor to learn which neurons fire in which order.
_N_ROWS = 2_048


def call_s(
    contenders: Mapping[str, tuple[Predict, np.ndarray]], n_rows: int, turn_s: float
) -> dict[str, float]:
    """Return each contender's time for a call of `n_rows` of its rows: the median of its turns.

    Those named `kind/form` count as one `kind`, at the time of its fastest form.
    """
    batches = {}
    for _, X in contenders.values():
        if id(X) not in batches:
            shape = max(2, _N_ROWS // n_rows), n_rows
            batches[id(X)] = list(X[np.random.default_rng(0).integers(len(X), size=shape)])

    def turn(name: str, n_calls: int) -> float:
        call, X = contenders[name]
        call(batches[id(X)][-1])  # Brings its weights back into the cache.
        calls = list(islice(cycle(batches[id(X)]), n_calls))
        started = time.perf_counter()
        for batch in calls:
            call(batch)
        return (time.perf_counter() - started) / n_calls

    n_calls = {name: 1 + int(turn_s / turn(name, 2)) for name in contenders}
    rounds = [{name: turn(name, n_calls[name]) for name in contenders} for _ in range(_N_ROUNDS)]
    best_s: dict[str, float] = {}
    for name in contenders:
        kind, time_s = name.partition("/")[0], median(times[name] for times in rounds)
        best_s[kind] = min(time_s, best_s.get(kind, time_s))
    return best_s
