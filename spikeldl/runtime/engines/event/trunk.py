"""Kernels from features to the projection's output; `network.simulation` states their rules.

A signal is one row of bytes: levels, spike counts, or one step's spikes. Each layer handles all
the signals of a chunk for one tile of neurons before the next, so the tile's weights stay cached.
"""

from typing import Any, NamedTuple

from numba import float32, int8, int32, njit

from spikeldl.network import BLOCK, TOP_LEVEL
from spikeldl.network.integer import START_POTENTIAL
from spikeldl.network.parts import BEND_LIMIT
from spikeldl.runtime.engines.event import simd
from spikeldl.runtime.engines.event.cpu import DENSE_SHARE, LANES, TILE
from spikeldl.runtime.engines.event.layout import ABSENT
from spikeldl.runtime.engines.event.simd import filled, larger, load, pointer_to, smaller, store
from spikeldl.runtime.engines.event.spike_ops import add_blocks, append_active, whole_sums

_PARTIAL_SUMS = 2 * TILE

step_of_kernel = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class Events(NamedTuple):
    """For each signal, the blocks that fired. Signal i's entries lie from ends[i] to ends[i+1]."""

    counts: Any
    offsets: Any
    ends: Any


@step_of_kernel
def encode(packed: Any, model: Any, row: Any, n_padded: int, levels: Any) -> Any:
    """Write a row's levels. Return a vector that is zero unless the row has NaN or infinity."""
    centre, scale = (
        pointer_to(packed, model.centre, float32),
        pointer_to(packed, model.scale, float32),
    )
    bend, zero = pointer_to(packed, model.bend, float32), pointer_to(packed, model.zero, float32)
    n_features, is_bent = model.n_features, model.bend != ABSENT
    fault = filled(0.0, LANES)
    for at in range(0, n_features, LANES):
        if at + LANES <= n_features:
            values = load(row, at, LANES)
        else:
            values = simd.load_first(row, at, n_features - at, 0.0)
        fault = fault + (values - values)
        level = (values - load(centre, at, LANES)) * load(scale, at, LANES)
        if is_bent:
            level = smaller(larger(level, -BEND_LIMIT), BEND_LIMIT)
            divisor = simd.absolute(level) * load(bend, at, LANES) + 1.0
            level = level / divisor + load(zero, at, LANES)
        store(levels, at, simd.nearest(smaller(larger(level, 0.0), TOP_LEVEL)))
    for at in range(-(-n_features // LANES) * LANES, n_padded, LANES):
        store(levels, at, filled(0.0, LANES))
    return fault


@step_of_kernel
def apply_views(views: Any, levels: Any, width: int, n_rows: int, n_steps: int, seen: Any) -> None:
    """Give each step of each row its own masked copy of the levels."""
    for row in range(n_rows):
        for step in range(n_steps):
            for at in range(0, width, LANES):
                masked = load(levels, row * width + at, LANES) * load(
                    views, step * width + at, LANES
                )
                store(seen, (row * n_steps + step) * width + at, masked)


@step_of_kernel
def count_spikes(spikes: Any, width: int, n_rows: int, n_steps: int, counts: Any) -> None:
    """Add up each row's steps."""
    for row in range(n_rows):
        for at in range(0, width, LANES):
            count = filled(0.0, LANES)
            for step in range(n_steps):
                count = count + load(spikes, (row * n_steps + step) * width + at, LANES)
            store(counts, row * width + at, count)


@step_of_kernel
def list_events(signals: Any, width: int, n_signals: int, events: Events) -> None:
    """Note which blocks of each signal are not silent."""
    end = events.ends[0] = 0
    for signal in range(n_signals):
        blocks = pointer_to(signals, signal * width, int32)
        for first in range(0, width // BLOCK, LANES):
            end = append_active(blocks, first, events.counts, events.offsets, end)
        # Blocks are added in pairs, so an odd one gets a silent partner.
        events.counts[end] = events.offsets[end] = 0
        end += end & 1
        events.ends[signal + 1] = end


@step_of_kernel
def _weighted_sums(weights: Any, events: Events, signal: int) -> Any:
    partial = filled(0, _PARTIAL_SUMS)
    at, end = events.ends[signal], events.ends[signal + 1]
    while at < end:
        counts = events.counts[at], events.counts[at + 1]
        partial = add_blocks(partial, weights, counts, (events.offsets[at], events.offsets[at + 1]))
        at += 2
    return whole_sums(partial)


@step_of_kernel
def _dense_sums(weights: Any, signals: Any, width: int, row: int) -> tuple[Any, Any]:
    """Return the sums of two rows. No block is skipped, but each weight is loaded only once."""
    upper, lower = (
        pointer_to(signals, row * width, int32),
        pointer_to(signals, (row + 1) * width, int32),
    )
    first = second = filled(0, _PARTIAL_SUMS)
    for at in range(0, width // BLOCK, 2):
        offsets = at * TILE * BLOCK, (at + 1) * TILE * BLOCK
        first = add_blocks(first, weights, (upper[at], upper[at + 1]), offsets)
        second = add_blocks(second, weights, (lower[at], lower[at + 1]), offsets)
    return whole_sums(first), whole_sums(second)


@step_of_kernel
def _tile_of(packed: Any, layer: Any, tile: int) -> tuple[Any, Any, Any, Any]:
    """Return pointers to the weights, gains, biases and shortcuts of the neurons from `tile`."""
    skipped = 4 * tile
    return (
        pointer_to(packed, layer.weights + tile * layer.n_in, int8),
        pointer_to(packed, layer.gain + skipped, float32),
        pointer_to(packed, layer.bias + skipped, float32),
        pointer_to(packed, layer.shortcut + skipped, float32),
    )


@step_of_kernel
def fire_counts(
    packed: Any,
    layer: Any,
    events: Events,
    n_rows: int,
    n_steps: int,
    latest: Any,
    earlier: Any,
    out: Any,
) -> None:
    """Run one layer of the `count` schedule. `earlier` holds the counts of two layers back."""
    n_in, width, has_shortcut = layer.n_in, layer.n_out, layer.shortcut != ABSENT
    is_dense = events.ends[n_rows] * BLOCK > DENSE_SHARE * n_rows * n_in
    n_paired = n_rows - n_rows % 2 if is_dense else 0
    for tile in range(0, width, TILE):
        weights, gain, bias, shortcut = _tile_of(packed, layer, tile)
        neurons = gain, bias, shortcut, has_shortcut, n_steps
        for row in range(0, n_paired, 2):
            first, second = _dense_sums(weights, latest, n_in, row)
            _fire(first, neurons, earlier, out, row * width + tile)
            _fire(second, neurons, earlier, out, (row + 1) * width + tile)
        for row in range(n_paired, n_rows):
            _fire(_weighted_sums(weights, events, row), neurons, earlier, out, row * width + tile)


@step_of_kernel
def _fire(sums: Any, neurons: Any, earlier: Any, out: Any, at: int) -> None:
    gain, bias, shortcut, has_shortcut, n_steps = neurons
    charge = sums * load(gain, 0, TILE) + load(bias, 0, TILE)
    if has_shortcut:
        charge = charge + load(earlier, at, TILE) * load(shortcut, 0, TILE)
    store(out, at, smaller(larger(charge, 0.0), n_steps))


@step_of_kernel
def fire_steps(
    packed: Any,
    layer: Any,
    events: Events,
    n_rows: int,
    n_steps: int,
    earlier: Any,
    out: Any,
    is_steady: bool,
    bias_stride: int,
) -> None:
    """Run all steps of one `stepwise` layer. A steady input is one signal for all steps."""
    width, has_shortcut = layer.n_out, layer.shortcut != ABSENT
    for tile in range(0, width, TILE):
        weights, gain, bias, shortcut = _tile_of(packed, layer, tile)
        for row in range(n_rows):
            potential = current = filled(START_POTENTIAL, TILE)
            for step in range(n_steps):
                signal = row * n_steps + step
                at = signal * width + tile
                if step == 0 or not is_steady:
                    sums = _weighted_sums(weights, events, row if is_steady else signal)
                    current = sums * load(gain, 0, TILE) + load(bias, step * bias_stride, TILE)
                    if has_shortcut:
                        current = current + load(earlier, at, TILE) * load(shortcut, 0, TILE)
                charged = potential + current
                spikes = simd.at_least(charged, 1.0)
                potential = charged - spikes
                store(out, at, spikes)


@step_of_kernel
def project(packed: Any, layer: Any, events: Events, n_rows: int, out: Any) -> None:
    """Run the projection, which does not spike."""
    width = layer.n_out
    for tile in range(0, width, TILE):
        weights, gain, bias, _ = _tile_of(packed, layer, tile)
        for row in range(n_rows):
            sums = _weighted_sums(weights, events, row)
            store(out, row * width + tile, sums * load(gain, 0, TILE) + load(bias, 0, TILE))
