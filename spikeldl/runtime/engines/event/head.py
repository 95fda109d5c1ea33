"""From the readout's output to a distribution; `network.Head` states the rule.

Lanes hold labels. Lanes past the last label compute with whatever follows and are never kept.
"""

import math
from collections.abc import Callable

import numpy as np

from spikeldl.network.integer import IntegerNetwork
from spikeldl.network.parts import LNF_FLOOR
from spikeldl.runtime.engines.event.instructions.portable import ROUNDER
from spikeldl.runtime.engines.event.ir import FLOAT, I32, Index, Value, Variable, vector

_LOWEST = -3e38
# Lower exponents would give denormal numbers, which are slow and add nothing.
_LOWEST_EXPONENT = -100.0
# The polynomial that meets 2^x at the six Chebyshev nodes of [−½, ½]: within 2e-7 of it there.
_NODES = np.cos(np.pi * (np.arange(6) + 0.5) / 6) / 2
_COEFFICIENTS = np.polyfit(_NODES, 2**_NODES, 5).tolist()
_MANTISSA_BITS = 23
_LOG2_E = 1 / math.log(2)
_QUERIES_HELD = 16
_KEYS_REDONE = 2


def head_lanes(network: IntegerNetwork, lanes: int) -> int:
    """Return the narrowest useful register, since fewer lanes add up sooner."""
    return min(lanes, max(4, 1 << (network.n_labels - 1).bit_length()))


def attend(
    network: IntegerNetwork, lanes: int, readout: Value, affinities: Value, scores: Value
) -> None:
    """Write each label's score. `affinities` has room for a register for each label."""
    code, floats = readout.code, vector(FLOAT, lanes)
    n_labels, key_width = network.n_labels, network.key_width
    row_bytes = 4 * n_labels
    keys, values = readout + key_width * row_bytes, readout + 2 * key_width * row_bytes
    # Few keys are quicker to multiply twice than their products are to store and load.
    is_stored = key_width > _KEYS_REDONE

    def query(label: Index, number: Index) -> Value:
        return (readout + number * row_bytes + label).load(floats) * _LOG2_E

    def affinity(held: list[Value], label: Index, other: Index) -> Value:
        def key(number: Index) -> Value:
            return (keys + number * row_bytes + other).load(FLOAT).spread(lanes)

        total = Variable(held[0] * key(0))
        for number in range(1, len(held)):
            total.value = held[number].intrinsic("fmuladd", key(number), total.value)
        for further in code.range(len(held), key_width):
            total.value = query(label, further).intrinsic("fmuladd", key(further), total.value)
        return total.value

    for label in code.range(0, row_bytes, 4 * lanes):
        held = [query(label, number) for number in range(min(key_width, _QUERIES_HELD))]
        peak = Variable(code.constant(_LOWEST, floats))
        for other in code.range(0, row_bytes, 4):
            found = affinity(held, label, other)
            peak.value = peak.value.at_least(found)
            if is_stored:
                (affinities + other * lanes).store(found)
        total, mixed = (Variable(code.constant(0, floats)) for _ in range(2))
        for other in code.range(0, row_bytes, 4):
            if is_stored:
                found = (affinities + other * lanes).load(floats)
            else:
                found = affinity(held, label, other)
            weight = _exp2(found - peak.value)
            total.value += weight
            value = (values + other).load(FLOAT).spread(lanes)
            mixed.value = weight.intrinsic("fmuladd", value, mixed.value)
        direct = (values + row_bytes + label).load(floats)
        (scores + label).store(mixed.value / total.value + direct)


def normalise(network: IntegerNetwork, lanes: int, scores: Value, out: Value) -> None:
    """Write the softmax or Lnf of `scores`, which are overwritten on the way."""
    code, floats, is_lnf = scores.code, vector(FLOAT, lanes), network.output == "lnf"

    def kept(register: Value, size: int, filler: float) -> Value:
        mixed = (lane if lane < size else lanes + lane for lane in range(lanes))
        return register.pick(mixed, register.like(filler))

    def load(first: Index) -> Value:
        return (scores + first * 4).load(floats)

    peaks = Variable(code.constant(_LOWEST, floats))
    for first, size in code.tiles(network.n_labels, lanes):
        signed = load(first) * -1 if is_lnf else load(first)
        peaks.value = peaks.value.at_least(kept(signed, size, _LOWEST))
    peak = _across_lanes(peaks.value, Value.at_least)
    totals = Variable(code.constant(-0.0, floats))
    for first, size in code.tiles(network.n_labels, lanes):
        if is_lnf:
            mass = load(first) + peak.intrinsic("fabs") + LNF_FLOOR
        else:
            mass = _exp2((load(first) - peak) * _LOG2_E)
        mass = kept(mass, size, 0)
        (scores + first * 4).store(mass)
        totals.value += mass
    total = _across_lanes(totals.value, Value.__add__)
    for first, size in code.tiles(network.n_labels, lanes):
        (out + first * 4).store((load(first) / total).pick(range(size)))


def _across_lanes(register: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Return, in every lane, all lanes combined."""
    for bit in range(register.lanes.bit_length() - 1):
        partners = register.pick(lane ^ 1 << bit for lane in range(register.lanes))
        register = combine(register, partners)
    return register


def _exp2(non_positive: Value) -> Value:
    exponent = non_positive.at_least(_LOWEST_EXPONENT)
    rounded = exponent + ROUNDER
    rest = exponent - (rounded - ROUNDER)
    power = rest.like(_COEFFICIENTS[0])
    for coefficient in _COEFFICIENTS[1:]:
        power = power.intrinsic("fmuladd", rest, coefficient)
    bits = rest.of(I32)
    return (power.viewed(bits) + (rounded.viewed(bits) << _MANTISSA_BITS)).viewed(rest.kind)
