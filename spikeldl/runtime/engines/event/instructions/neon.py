"""NEON: on ARMv7, and on 64-bit Arm with and without the dot product."""

import numpy as np

from spikeldl.runtime.engines.event.instructions.masks import MaskedListing
from spikeldl.runtime.engines.event.instructions.portable import QUAD, Instructions, SkippingCost
from spikeldl.runtime.engines.event.ir import I8, I16, I32, Value, joined, vector

_BYTES, _SHORTS = vector(I8, 16), vector(I16, 8)


class Neon64(MaskedListing):
    dense_tile = 64
    skipping_tile = 128
    skipping_cost = SkippingCost(weight=0.9, event=32, input=4, layer=300, count=0.003)

    def store_bytes(self, target: Value, values: list[Value], top: int, *, nearest: bool) -> None:
        code = target.code
        convert = "aarch64.neon.fcvtns" if nearest else "fptosi.sat"
        whole = [code.intrinsic(convert, value.of(I32), value) for value in values]

        def narrowed(name: str, element: str, parts: list[Value]) -> list[Value]:
            halves = [code.intrinsic(f"aarch64.neon.{name}", p.of(element), p) for p in parts]
            return [joined(halves[at : at + 2]) for at in range(0, len(halves), 2)]

        for at, sixteen in enumerate(narrowed("sqxtun", I8, narrowed("sqxtn", I16, whole))):
            (target + 16 * at).store(sixteen.intrinsic("umin", top))

    def dense_layout(self, tile: np.ndarray) -> np.ndarray:
        # For each eight neurons, a register for the first two inputs and one for the others.
        return tile.reshape(-1, 8, tile.shape[1] // QUAD, 2, 2).transpose(2, 0, 3, 1, 4)

    def spread_quad(self, source: Value, quad: int) -> Value:
        return source.load(_SHORTS).pick([2 * quad] * 8 + [2 * quad + 1] * 8)

    def dot(self, sums: Value, four: Value, block: Value, register: int) -> Value:
        eight, half = divmod(register, 2)
        products = []
        for pair in (0, 1):
            weights = (block + 16 * (2 * eight + pair)).load(_BYTES)
            inputs = four.pick(range(8 * pair, 8 * pair + 8)).viewed(_BYTES)
            left, right = (v.pick(range(8 * half, 8 * half + 8)) for v in (weights, inputs))
            products.append(left.cast("sext", I16) * right.cast("sext", I16))
        return self.add_pairs(sums, products[0] + products[1])

    def add_pairs(self, sums: Value, products: Value) -> Value:
        return sums + sums.code.intrinsic("aarch64.neon.saddlp", sums.kind, products)

    def masks(self, signal: Value, size: int) -> list[Value]:
        bits = [self._bits(signal + first) for first in range(0, size, 16)]
        sums = bits[0].intrinsic("aarch64.neon.addp", bits[-1])
        for _ in range(2):
            sums = sums.intrinsic("aarch64.neon.addp", sums)
        return [signal.code.word(sums.lane(group)) for group in range(size // 8)]

    def _bits(self, signal: Value) -> Value:
        weights = signal.code.constants([1 << lane % 8 for lane in range(16)], I8)
        return (signal.load(_BYTES) > 0).cast("sext", I8) & weights

    def shuffle(self, eight: Value, places: Value) -> Value:
        return eight.code.intrinsic("aarch64.neon.tbl1", eight.kind, eight.pick(range(16)), places)


class NeonDot(Neon64):
    dense_tile = 32
    dense_rows = 2
    dense_chains = 8
    skipping_cost = SkippingCost(weight=2.1, event=32, input=8, layer=1000, count=0.003)
    dense_layout = Instructions.dense_layout

    def spread_quad(self, source: Value, quad: int) -> Value:
        return source.load(vector(I32, 4)).pick([quad] * 4)

    def dot(self, sums: Value, four: Value, block: Value, register: int) -> Value:
        weights = (block + 16 * register).load(_BYTES)
        name = "aarch64.neon.sdot"
        return sums.code.intrinsic(name, sums.kind, sums, weights, four.viewed(_BYTES))


class Neon32(Neon64):
    word = I32
    dense_tile = 32
    skipping_tile = 64
    quads_at_once = 1  # With more, LLVM runs out of registers.
    store_bytes = Instructions.store_bytes

    def spread_quad(self, source: Value, quad: int) -> Value:
        return joined([(source + at).load(I16).spread(8) for at in (0, 2)])

    def add_pairs(self, sums: Value, products: Value) -> Value:
        return sums.intrinsic("arm.neon.vpadals", products)

    def masks(self, signal: Value, size: int) -> list[Value]:
        bits = [self._bits(signal + first) for first in range(0, size, 16)]
        halves = [b.pick(range(8)).intrinsic("arm.neon.vpadd", b.pick(range(8, 16))) for b in bits]
        sums = halves[0].intrinsic("arm.neon.vpadd", halves[-1])
        sums = sums.intrinsic("arm.neon.vpadd", sums)
        return [signal.code.word(sums.lane(group)) for group in range(size // 8)]

    def shuffle(self, eight: Value, places: Value) -> Value:
        return eight.intrinsic("arm.neon.vtbl1", places)
