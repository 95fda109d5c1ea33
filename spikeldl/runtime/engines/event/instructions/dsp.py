"""Arm's DSP instructions, which work on halves of ordinary registers: Cortex-M4, M33 and ARMv6.

Both products multiply a word of four weights as it is, and once more with two of them taken out.
The difference gives the other two, so they are never unpacked. The inner loops need every
register, and so are functions of their own.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spikeldl.runtime.engines.event.instructions.portable import (
    BUDGET,
    END,
    QUAD,
    ROUNDER,
    Events,
    Instructions,
    SkippingCost,
)
from spikeldl.runtime.engines.event.ir import (
    I8,
    I32,
    POINTER,
    Function,
    Module,
    Value,
    Variable,
    vector,
)

# The sums of this many inputs fit the 24 bits that the upper neuron of a pair has.
_INPUTS_AT_ONCE = 512
_DENSE_STEP = 32
# Makes a weight unsigned, so that neighbours in a word borrow nothing from each other.
_OFFSET = 128


def _odd_bytes(word: Value) -> Value:
    return word.intrinsic("fshr", word, 8).intrinsic("arm.uxtb16")


class ArmDsp(Instructions):
    word = I32
    lanes = 1
    granule = QUAD
    dense_tile = 6
    skipping_tile = 12
    skipping_cost = SkippingCost(weight=1.15, event=4, input=4, layer=50, count=0.004)

    def store_bytes(self, target: Value, values: list[Value], top: int, *, nearest: bool) -> None:
        for at, register in enumerate(values):
            value = register.lane(0)
            value = value + ROUNDER - ROUNDER if nearest else value
            whole = target.code.intrinsic("fptosi.sat", I32, value)
            (target + at).store(whole.intrinsic("smax", 0).intrinsic("smin", top).cast("trunc", I8))

    def dense_layout(self, tile: np.ndarray) -> np.ndarray:
        # A half holds two neurons' weights. A word holds inputs 0 and 2 of a quad, or 1 and 3.
        halves = tile[::2] + 256 * tile[1::2].astype("<i2")
        return halves.reshape(len(halves), -1, 2, 2).transpose(1, 3, 0, 2)

    def dense_sums(
        self, weights: Value, signals: Sequence[Value], n_in: int, width: int
    ) -> list[list[Value]]:
        code, (signal,) = weights.code, signals
        sums, more = (code.reserve(f"[{width} x i32]") for _ in range(2))
        run = code.module.shared(_write_dense_run, width)
        code.run(run, weights, signal, signal + min(n_in, _INPUTS_AT_ONCE), sums)
        for first in code.range(_INPUTS_AT_ONCE, n_in, _INPUTS_AT_ONCE):
            end = code.word(first + _INPUTS_AT_ONCE).at_most(n_in)
            code.run(run, weights + first * width, signal + first, signal + end, more)
            code.run(code.module.shared(_write_addition, width), sums, more)
        return [_registers(sums, width)]

    def skipping_layout(self, tile: np.ndarray) -> np.ndarray:
        return (tile.T.astype(np.int16) + _OFFSET).astype(np.uint8)

    def skipping_sums(self, weights: Value, events: Events, width: int) -> list[Value]:
        code = weights.code
        sums, more = (code.reserve(f"[{width} x i32]") for _ in range(2))
        run = code.module.shared(_write_skipping_run, width, events.n_in)
        rest = Variable(code.run(run, weights, events.counts, events.indices(0), sums))

        with code.loop(lambda: code.word(rest.value.load(I8)) < END):
            done = rest.value.cast("ptrtoint", I32) - events.counts.cast("ptrtoint", I32)
            rest.value = code.run(run, weights, rest.value, events.indices(done), more)
            code.run(code.module.shared(_write_addition, width), sums, more)
        return _registers(sums, width)


def _write_dense_run(module: Module, width: int) -> Function:
    """Write `run(weights, signal, end, sums)`."""
    code = module.function("void", *[POINTER] * 4)
    first_weights, first_inputs, end, sums = code.parameters
    weights, inputs = Variable(first_weights), Variable(first_inputs)
    pairs = [[Variable(code.constant(0, I32)) for _ in range(2)] for _ in range(width // 2)]
    for step in (_DENSE_STEP, QUAD):
        last = (end + -step).opaque()
        has_room = partial(lambda limit: inputs.value <= limit, last)
        with code.when(has_room()), code.repeat(has_room):
            for at in range(0, step, 2):
                four = (inputs.value + at // QUAD * QUAD).load(I32)
                two = _odd_bytes(four) if at % QUAD else four.intrinsic("arm.uxtb16")
                for number, (lower, both) in enumerate(pairs):
                    word = (weights.value + (at * width + 4 * number)).load(I32)
                    both.value = word.intrinsic("arm.smlad", two, both.value)
                    low = word.intrinsic("arm.sxtb16")
                    lower.value = low.intrinsic("arm.smlad", two, lower.value)
            weights.value = weights.value.opaque() + step * width
            inputs.value = inputs.value.opaque() + step
    for number, (lower, both) in enumerate(pairs):
        (sums + 8 * number).store(lower.value)
        (sums + (8 * number + 4)).store((both.value - lower.value) >> 8)
    code.finish()
    return code


def _write_skipping_run(module: Module, width: int, n_in: int) -> Function:
    """Write `run(weights, counts, indices, sums)`, which returns where the budget ran out."""
    code = module.function(POINTER, *[POINTER] * 4)
    weights, first_counts, first_indices, sums = code.parameters
    counts, indices = Variable(first_counts + -1), Variable(first_indices)
    pairs = [[Variable(code.constant(0, I32)) for _ in range(2)] for _ in range(width // 4)]
    count, left = Variable(code.word(0)), Variable(code.word(BUDGET))
    # LLVM spends a register on a load at offset zero, so these start at 4.
    before = (weights + -4).opaque()

    def fits() -> Value:
        counts.value = counts.value.opaque() + 1
        count.value = code.word(counts.value.load(I8))
        left.value -= count.value
        return left.value >= 0

    with code.loop(fits):
        events, size = Events(counts.value, n_in), Events.index_bytes(n_in)
        # Indices of one byte lie at a fixed distance from their counts, which frees a register.
        index = (events.indices(0) if size == 1 else indices.value).load(events.index_type)
        row = before + code.word(index) * width
        for number, (every, odd) in enumerate(pairs, 1):
            word = (row + 4 * number).load(I32)
            every.value += word * count.value
            odd.value += _odd_bytes(word) * count.value
        indices.value += size
    correction = ((left.value + count.value - BUDGET) * _OFFSET).opaque()
    for number, (every, odd) in enumerate(pairs):
        even = every.value - (odd.value << 8)
        halves = [(word >> shift) & 0xFFFF for shift in (0, 16) for word in (even, odd.value)]
        for at, half in enumerate(halves):
            (sums + 4 * (4 * number + at)).store(half + correction)
    code.finish(counts.value)
    return code


def _write_addition(module: Module, width: int) -> Function:
    """Write `add(sums, more)`."""
    code = module.function("void", POINTER, POINTER)
    sums, more = code.parameters
    for at in range(0, 4 * width, 4):
        (sums + at).store((sums + at).load(I32) + (more + at).load(I32))
    code.finish()
    return code


def _registers(sums: Value, width: int) -> list[Value]:
    return [(sums + at).load(vector(I32, 1)) for at in range(0, 4 * width, 4)]
