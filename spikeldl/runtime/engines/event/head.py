"""Kernels from the projection's output to a distribution; `network.Head` states their rule.

Lanes hold labels. Lanes past the last label compute with whatever follows and are never kept.
"""

import math
from typing import Any

import numpy as np
from numba import float32

from spikeldl.network import LNF_FLOOR
from spikeldl.runtime.engines.event import simd
from spikeldl.runtime.engines.event.cpu import LANES
from spikeldl.runtime.engines.event.layout import KEY_GROUP
from spikeldl.runtime.engines.event.simd import (
    filled,
    larger,
    load,
    multiply_add,
    pointer_to,
    store,
)
from spikeldl.runtime.engines.event.trunk import step_of_kernel

_LOWEST = -3e38
_LOG2_E = 1 / math.log(2)
# Lower exponents would give denormal numbers, which are slow and add nothing.
_LOWEST_EXPONENT = -100.0
# The polynomial that meets 2^x at the six Chebyshev nodes of [−½, ½]: within 2e-7 of it there.
_NODES = np.polynomial.chebyshev.chebpts1(6) / 2
_C5, _C4, _C3, _C2, _C1, _C0 = np.polyfit(_NODES, 2**_NODES, 5).tolist()


@step_of_kernel
def _exp(non_positive: Any) -> Any:
    exponent = larger(non_positive * _LOG2_E, _LOWEST_EXPONENT)
    whole = simd.nearest(exponent)
    rest = exponent - whole
    power = multiply_add(multiply_add(multiply_add(rest, _C5, _C4), rest, _C3), rest, _C2)
    return simd.times_power_of_two(multiply_add(multiply_add(power, rest, _C1), rest, _C0), whole)


@step_of_kernel
def attend(projected: Any, n_labels: int, key_width: int, affinities: Any, scores: Any) -> None:
    """Write each label's score. `affinities` has room for a register for each label."""
    keys = pointer_to(projected, 4 * key_width * n_labels, float32)
    values = pointer_to(projected, 8 * key_width * n_labels, float32)
    for label in range(0, n_labels, LANES):
        if not key_width:
            store(scores, label, load(projected, label, LANES))
            continue
        peak = filled(_LOWEST, LANES)
        for group in range(0, key_width, KEY_GROUP):
            row0 = group * n_labels
            row1, row2, row3 = row0 + n_labels, row0 + 2 * n_labels, row0 + 3 * n_labels
            query0, query1 = (
                load(projected, row0 + label, LANES),
                load(projected, row1 + label, LANES),
            )
            query2, query3 = (
                load(projected, row2 + label, LANES),
                load(projected, row3 + label, LANES),
            )
            peak = filled(_LOWEST, LANES)
            for other in range(n_labels):
                affinity = load(affinities, other * LANES, LANES) if group else filled(0.0, LANES)
                affinity = multiply_add(query0, keys[row0 + other], affinity)
                affinity = multiply_add(query1, keys[row1 + other], affinity)
                affinity = multiply_add(query2, keys[row2 + other], affinity)
                affinity = multiply_add(query3, keys[row3 + other], affinity)
                store(affinities, other * LANES, affinity)
                peak = larger(peak, affinity)
        weights = mixed = filled(0.0, LANES)
        for other in range(n_labels):
            weight = _exp(load(affinities, other * LANES, LANES) - peak)
            weights = weights + weight
            mixed = multiply_add(weight, values[other], mixed)
        store(scores, label, mixed / weights + load(values, n_labels + label, LANES))


@step_of_kernel
def normalise(scores: Any, n_labels: int, is_lnf: bool, out: Any) -> None:
    """Write the softmax or Lnf of `scores`, which are overwritten on the way."""
    sign = -1.0 if is_lnf else 1.0
    peaks = filled(_LOWEST, LANES)
    for at in range(0, n_labels, LANES):
        peaks = larger(
            peaks, simd.keep_first(load(scores, at, LANES) * sign, n_labels - at, _LOWEST)
        )
    peak = simd.largest(peaks)
    sums = filled(0.0, LANES)
    for at in range(0, n_labels, LANES):
        score = simd.keep_first(load(scores, at, LANES), n_labels - at, peak)
        mass = score + abs(peak) + LNF_FLOOR if is_lnf else _exp(score - peak)
        store(scores, at, mass)
        sums = sums + simd.keep_first(mass, n_labels - at, 0.0)
    whole = simd.total(sums)
    for at in range(0, n_labels, LANES):
        simd.store_first(out, at, n_labels - at, load(scores, at, LANES) / whole)
