"""The whole network as one compiled call, cached on disk."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import float32, int32, int64, njit, types, uint8

from spikeldl.runtime.engines.event import head, simd, trunk
from spikeldl.runtime.engines.event.cpu import LANES
from spikeldl.runtime.engines.event.layout import ABSENT, CACHE_LINE, LAYER, MODEL
from spikeldl.runtime.engines.event.simd import pointer_to, record_at
from spikeldl.runtime.engines.event.trunk import Events, step_of_kernel

# Signals that pass through a layer together. More reuse its weights better, but fill the cache.
_CHUNK = 128
_HEADER_BYTES, _LAYER_BYTES = MODEL.itemsize, LAYER.itemsize
_SIGNATURE = types.boolean(
    types.Array(uint8, 1, "C"),
    types.Array(float32, 2, "C", readonly=True, aligned=False),
    types.Array(float32, 2, "C"),
)


@cache
def compiled(is_stepwise: bool, *, cached: bool = True) -> Any:
    """Return `predict(packed, X, out)`, which is False where X holds NaN or infinity.

    It holds no state and releases the GIL, so threads may call it at once.
    """
    # numba watches only this file, but keys its cache on what a closure holds.
    sources = _digest_of_sources()

    def predict(packed: np.ndarray, X: np.ndarray, out: np.ndarray) -> bool:
        model = record_at(packed, 0 * sources, MODEL)
        n_steps, n_labels, projection = (
            model.n_steps,
            model.n_labels,
            _layer(packed, model.n_layers),
        )
        n_passes = n_steps if is_stepwise else 1
        chunk = min(len(X), max(1, _CHUNK // n_passes))

        signal_bytes = _room(chunk * n_passes * model.widest)
        end_bytes = _room(8 * chunk * n_passes)
        projected_bytes = _room(4 * chunk * projection.n_out)
        score_bytes = _room(4 * n_labels)
        head_bytes = projected_bytes + chunk * score_bytes + 4 * LANES * n_labels
        scratch = np.empty(5 * signal_bytes + end_bytes + head_bytes + CACHE_LINE, np.uint8)
        start = pointer_to(scratch, -np.intp(scratch.ctypes.data) % CACHE_LINE, uint8)
        events = Events(
            pointer_to(start, 3 * signal_bytes, int32),
            pointer_to(start, 4 * signal_bytes, int32),
            pointer_to(start, 5 * signal_bytes, int64),
        )
        projected = pointer_to(events.ends, end_bytes, float32)
        scores = pointer_to(projected, projected_bytes, float32)
        affinities = pointer_to(scores, chunk * score_bytes, float32)

        fault = simd.filled(0.0, LANES)
        for first in range(0, len(X), chunk):
            n_rows = min(chunk, len(X) - first)
            latest = start
            earlier = pointer_to(start, signal_bytes, uint8)
            spare = pointer_to(start, 2 * signal_bytes, uint8)
            width = _layer(packed, 0).n_in
            for row in range(n_rows):
                features = pointer_to(X, 4 * (first + row) * model.n_features, float32)
                levels = pointer_to(latest, row * width, uint8)
                fault = fault + trunk.encode(packed, model, features, width, levels)
            has_views = is_stepwise and model.views != ABSENT
            if has_views:
                views = pointer_to(packed, model.views, uint8)
                trunk.apply_views(views, latest, width, n_rows, n_steps, spare)
                latest, spare = spare, latest

            for index in range(model.n_layers):
                layer = _layer(packed, index)
                if is_stepwise:
                    is_steady = index == 0 and not has_views
                    n_signals = n_rows if is_steady else n_rows * n_steps
                    trunk.list_events(latest, layer.n_in, n_signals, events)
                    stride = layer.n_out if index == 0 else 0
                    trunk.fire_steps(
                        packed, layer, events, n_rows, n_steps, earlier, spare, is_steady, stride
                    )
                else:
                    trunk.list_events(latest, layer.n_in, n_rows, events)
                    trunk.fire_counts(
                        packed, layer, events, n_rows, n_steps, latest, earlier, spare
                    )
                earlier, latest, spare = latest, spare, earlier
            if is_stepwise:
                trunk.count_spikes(latest, projection.n_in, n_rows, n_steps, spare)
                latest = spare
            trunk.list_events(latest, projection.n_in, n_rows, events)
            trunk.project(packed, projection, events, n_rows, projected)

            simd.store(projected, n_rows * projection.n_out, simd.filled(0.0, LANES))
            for row in range(n_rows):
                source = pointer_to(projected, 4 * row * projection.n_out, float32)
                target = pointer_to(scores, row * score_bytes, float32)
                head.attend(source, n_labels, model.key_width, affinities, target)
            for row in range(n_rows):
                source = pointer_to(scores, row * score_bytes, float32)
                target = pointer_to(out, 4 * (first + row) * n_labels, float32)
                head.normalise(source, n_labels, model.is_lnf != 0, target)
        # The last use of `scratch` keeps it allocated for as long as the pointers into it live.
        return simd.total(fault) == 0 and scratch.size > 0

    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(_SIGNATURE, cache=cached, **options)(predict)
    except (RuntimeError, OSError):
        # No folder can be written, so this process compiles for itself.
        return njit(_SIGNATURE, **options)(predict)


def kernel_assembly() -> str:
    """Return the machine code of the `count` kernel, to see which instructions it uses."""
    kernel = compiled(False, cached=False)
    return kernel.inspect_asm(kernel.signatures[0])


@step_of_kernel
def _layer(packed: Any, index: int) -> Any:
    return record_at(packed, _HEADER_BYTES + index * _LAYER_BYTES, LAYER)


@step_of_kernel
def _room(n_bytes: int) -> int:
    """Return whole cache lines that hold `n_bytes` and a register written past them."""
    return (n_bytes // CACHE_LINE + 2) * CACHE_LINE


def _digest_of_sources() -> int:
    package = Path(__file__).parents[3]
    files = sorted([*package.glob("runtime/engines/event/*.py"), *package.glob("network/*.py")])
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
    return int.from_bytes(digest[:7])
