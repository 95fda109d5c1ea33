"""Arm's DSP instructions, which work on halves of ordinary registers: Cortex-M4, M33 and ARMv6.

Both products multiply a word of four weights as it is, and once more with two of them taken out.
The difference gives the other two, so they are never unpacked.
"""

from collections.abc import Sequence

import numpy as np

from spikeldl.runtime.engines.event.instructions.portable import QUAD, ROUNDER, Instructions
from spikeldl.runtime.engines.event.ir import I8, I32, Value, Variable, vector

# The sums of this many inputs fit the 24 bits that the upper neuron of a pair has.
_INPUTS_AT_ONCE = 512
# Makes a weight unsigned, so that neighbours in a word borrow nothing from each other.
_OFFSET = 128


def _odd_bytes(word: Value) -> Value:
    return word.intrinsic("fshr", word, 8).intrinsic("arm.uxtb16")


class ArmDsp(Instructions):
    word = I32
    lanes = 1
    granule = 4
    dense_tile = 8
    skipping_tile = 16
    skip_below = 0.6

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
        zero = code.constant(0, I32)
        sums = [Variable(zero) for _ in range(width)]
        for start, size in code.tiles(n_in, _INPUTS_AT_ONCE):
            pairs = [(Variable(zero), Variable(zero)) for _ in range(width // 2)]
            for first, length in code.tiles(size, 4 * QUAD):
                source, block = signal + start + first, weights + (start + first) * width
                for at in range(0, length, 2):
                    four = (source + at // QUAD * QUAD).load(I32)
                    two = _odd_bytes(four) if at % QUAD else four.intrinsic("arm.uxtb16")
                    for number, (lower, both) in enumerate(pairs):
                        word = (block + (at * width + 4 * number)).load(I32)
                        both.value = word.intrinsic("arm.smlad", two, both.value)
                        low = word.intrinsic("arm.sxtb16")
                        lower.value = low.intrinsic("arm.smlad", two, lower.value)
            for number, (lower, both) in enumerate(pairs):
                sums[2 * number].value += lower.value
                sums[2 * number + 1].value += (both.value - lower.value) >> 8
        return [[total.value.spread(1) for total in sums]]

    def skipping_layout(self, tile: np.ndarray) -> np.ndarray:
        return (tile.T.astype(np.int16) + _OFFSET).astype(np.uint8)

    def short_types(self, width: int) -> list[str]:
        return [I32] * (width // 2)

    def add_events(
        self, short: list[Variable], rows: list[Value], counts: Value, total: Value
    ) -> None:
        for number, (every, odd) in enumerate(zip(short[::2], short[1::2], strict=True)):
            word = (rows[0] + 4 * number).load(I32)
            every.value += word * total
            odd.value += _odd_bytes(word) * total

    def widen(self, short: list[Value], spent: Value) -> list[Value]:
        sums = []
        for every, odd in zip(short[::2], short[1::2], strict=True):
            even = every - (odd << 8)
            sums += [(word >> shift) & 0xFFFF for shift in (0, 16) for word in (even, odd)]
        return [(total - spent * _OFFSET).viewed(vector(I32, 1)) for total in sums]
