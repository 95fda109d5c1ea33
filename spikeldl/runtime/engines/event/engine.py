"""The event engine: a packed model, its kernel, and the threads that share large batches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spikeldl.runtime.engines.event.kernel import compiled
from spikeldl.runtime.engines.event.layout import pack
from spikeldl.runtime.model_file import ModelFile

# Waking a thread takes about as long as this many weights times rows.
_WORK_PER_THREAD = 2**25


class EventEngine:
    """Maps float32 rows to distributions, touching only the weights of blocks that fired."""

    def __init__(self, model: ModelFile, threads: int = 1) -> None:
        self._packed = pack(model)
        self._kernel = compiled(model.info.schedule == "stepwise")
        self._n_labels = model.info.n_labels
        self._threads = threads
        self._rows_per_thread = max(1, _WORK_PER_THREAD // self._packed.size)
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        out = np.empty((len(X), self._n_labels), np.float32)
        if self._pool is None or len(X) < 2 * self._rows_per_thread:
            all_finite = self._kernel(self._packed, X, out)
        else:
            n_parts = min(self._threads, len(X) // self._rows_per_thread)
            size = -(-len(X) // n_parts)
            own, *others = (
                (X[at : at + size], out[at : at + size]) for at in range(0, len(X), size)
            )
            jobs = [self._pool.submit(self._kernel, self._packed, *part) for part in others]
            all_finite = self._kernel(self._packed, *own) & all([job.result() for job in jobs])  # noqa: C419
        if not all_finite:
            raise FloatingPointError
        return out
