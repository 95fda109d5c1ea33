"""AVX2 and AVX-512. Inputs have 7 bits, so no pair of products saturates."""

import numpy as np

from spikeldl.runtime.engines.event.instructions.masks import MaskedListing
from spikeldl.runtime.engines.event.instructions.portable import QUAD, Events, SkippingCost
from spikeldl.runtime.engines.event.ir import I8, I16, I32, Value, Variable, joined, vector

# The intrinsics for registers of 16, 32 and 64 bytes.
_MULTIPLY_PAIRS = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}
_PACK = {32: "avx2.{}", 64: "avx512.{}.512"}
# Shuffles and packs work within stretches of this many bytes.
_STRETCH = 16


def _multiply_pairs(inputs: Value, weights: Value) -> Value:
    name, result = _MULTIPLY_PAIRS[weights.lanes], vector(I16, weights.lanes // 2)
    return weights.code.intrinsic(f"x86.{name}", result, inputs.viewed(weights.kind), weights)


def _dot(sums: Value, four: Value, weights: Value) -> Value:
    kind, name = vector(I8, QUAD * sums.lanes), f"x86.avx512.vpdpbusd.{32 * sums.lanes}"
    return sums.intrinsic(name, four.viewed(kind), weights.viewed(kind))


def _interleaved(n_lanes: int, half: int, lane_bytes: int = 1) -> list[int]:
    """Return the lanes that `punpckl` (half 0) or `punpckh` takes from two registers."""
    own = [lane for lane in range(n_lanes) if lane * lane_bytes % _STRETCH // 8 == half]
    return [lane + other for lane in own for other in (0, n_lanes)]


class Avx2(MaskedListing):
    lanes = 8
    dense_tile = 32
    dense_rows = 2
    skipping_tile = 128
    events_at_once = 2
    skipping_cost = SkippingCost(weight=1.05, event=32, input=4, layer=1000, count=0.012)

    def store_bytes(self, target: Value, values: list[Value], top: int, *, nearest: bool) -> None:
        code, size = target.code, 4 * self.lanes
        # Too low a value, or NaN, converts to the lowest integer, which packs to 0.
        whole = [self.convert(value.at_most(top), nearest) for value in values]

        def pack(name: str, kind: str, parts: list[Value]) -> Value:
            return code.intrinsic("x86." + _PACK[size].format(name), kind, parts[0], parts[-1])

        for at in range(0, len(whole), 4):
            four = whole[at : at + 4]
            pairs = [four[k : k + 2] for k in range(0, len(four), 2)]
            shorts = [pack("packssdw", vector(I16, size // 2), pair) for pair in pairs]
            quads = pack("packuswb", vector(I8, size), shorts).viewed(vector(I32, self.lanes))
            order = np.arange(self.lanes).reshape(-1, 4).T[: len(four)].ravel()
            (target + at * self.lanes).store(quads.pick(order))

    def convert(self, value: Value, nearest: bool) -> Value:
        name = "cvt" if nearest else "cvtt"
        return value.code.intrinsic(f"x86.avx.{name}.ps2dq.256", value.of(I32), value)

    def dot(self, sums: Value, four: Value, block: Value, register: int) -> Value:
        size = QUAD * self.lanes
        pairs = _multiply_pairs(four, (block + register * size).load(vector(I8, size)))
        return sums + sums.code.intrinsic("x86.avx2.pmadd.wd", sums.kind, pairs, pairs.like(1))

    def masks(self, signal: Value, size: int) -> list[Value]:
        bits = signal.code.word((signal.load(vector(I8, size)) > 0).viewed(f"i{size}"))
        return [(bits >> first) & 0xFF for first in range(0, size, 8)]

    def shuffle(self, eight: Value, places: Value) -> Value:
        table, chosen = eight.pick(range(16)), places.pick(range(16))
        return table.intrinsic("x86.ssse3.pshuf.b.128", chosen).pick(range(8))

    def _pieces(self, width: int) -> list[int]:
        """Return the sizes of the registers that a row of `width` weights fills."""
        size = 4 * self.lanes
        return [size] * (width // size) + [part for part in (32, 16) if width % size & part]

    def skipping_layout(self, tile: np.ndarray) -> np.ndarray:
        # Undoes the interleaving, and the split of `widen` into even and odd lanes.
        order, start = np.empty(len(tile), int), 0
        for size in self._pieces(len(tile)):
            lanes = np.array([_interleaved(size, half)[::2] for half in (0, 1)])
            order[start + lanes.reshape(2, -1, 2).transpose(0, 2, 1).ravel()] = start + np.arange(
                size
            )
            start += size
        return tile[order].T

    def short_types(self, width: int) -> list[str]:
        return [vector(I16, size // 2) for size in self._pieces(width) for _ in range(2)]

    def add_events(
        self, short: list[Variable], rows: list[Value], counts: Value, total: Value
    ) -> None:
        low_count, high_count = ((counts + k).load(I8).cast("zext", I16) for k in (0, 1))
        pair, start = (low_count | high_count << 8).spread(2 * self.lanes), 0
        for low, high in zip(short[::2], short[1::2], strict=True):
            size = 2 * low.value.lanes
            first, second = ((row + start).load(vector(I8, size)) for row in rows)
            for half, sums in enumerate((low, high)):
                weights = first.pick(_interleaved(size, half), second)
                sums.value += _multiply_pairs(pair.pick(range(size // 2)), weights)
            start += size

    def widen(self, short: list[Value], spent: Value) -> list[Value]:
        registers, parts = [], []
        for sums in short:
            pairs = sums.viewed(vector(I32, sums.lanes // 2))
            for part in (pairs << 16 >> 16, pairs >> 16):
                parts.append(part)
                if len(parts) * part.lanes == self.lanes:
                    registers.append(joined(parts))
                    parts = []
        return registers


class AvxVnni(Avx2):
    """The dot product takes four events at once, in sums that cannot overflow."""

    dense_chains = 8
    events_at_once = QUAD
    skipping_tile = 64
    skipping_cost = SkippingCost(weight=2.2, event=32, input=8, layer=1000)
    lone_skipping_cost = SkippingCost(weight=1.3, event=32, input=8, layer=2200)

    def dot(self, sums: Value, four: Value, block: Value, register: int) -> Value:
        size = QUAD * self.lanes
        return _dot(sums, four, (block + register * size).load(vector(I8, size)))

    def skipping_layout(self, tile: np.ndarray) -> np.ndarray:
        # Undoes the interleaving of whole registers.
        size, order = QUAD * self.lanes, np.arange(len(tile))
        whole = order[: len(tile) // size * size]
        whole[:] = whole.reshape(-1, QUAD, size // _STRETCH, QUAD).transpose(0, 2, 1, 3).ravel()
        return tile[order].T

    def skipping_sums(self, weights: Value, events: Events, width: int) -> list[Value]:
        code = weights.code
        zero = code.constant(0, vector(I32, self.lanes))
        sums = [Variable(zero) for _ in range(width // self.lanes)]
        at = Variable(code.word(0))

        def goes_on() -> Value:
            return (events.counts + at.value).load(I32) >= 0

        with code.when(goes_on()), code.repeat(goes_on):
            four = (events.counts + at.value).load(I32).spread(self.lanes)
            rows = events.rows(weights, width, at.value, QUAD)
            quads, start = [], 0
            for size in self._pieces(width):
                quads += self._as_quads([(row + start).load(vector(I8, size)) for row in rows])
                start += size
            for total, quad in zip(sums, quads, strict=True):
                total.value = _dot(total.value, four, quad)
            at.value += QUAD
        return [total.value for total in sums]

    def _as_quads(self, rows: list[Value]) -> list[Value]:
        """Return registers in which each lane has a neuron's weights from all four rows."""
        size, lanes = rows[0].lanes, self.lanes
        if size < QUAD * lanes:
            together, order = joined(rows), np.arange(QUAD * size).reshape(QUAD, -1).T
            return [together.pick(order[at : at + lanes].ravel()) for at in range(0, size, lanes)]
        quads = []
        for half in (0, 1):
            lower, upper = (
                first.pick(_interleaved(size, half), second).viewed(vector(I16, size // 2))
                for first, second in (rows[:2], rows[2:])
            )
            quads += [lower.pick(_interleaved(size // 2, k, 2), upper) for k in (0, 1)]
        return quads


class Avx512(AvxVnni):
    lanes = 16
    dense_tile = 64
    dense_rows = 4
    skipping_tile = 128
    widest_whole_layer = 192

    def convert(self, value: Value, nearest: bool) -> Value:
        code, name = value.code, "cvt" if nearest else "cvtt"
        every_lane, usual_rounding = code.constant(-1, I16), code.constant(4, I32)
        options = code.constant(0, value.of(I32)), every_lane, usual_rounding
        return code.intrinsic(f"x86.avx512.mask.{name}ps2dq.512", value.of(I32), value, *options)


class Avx512Compress(Avx512):
    """With VBMI2, one instruction gathers the events of 64 inputs."""

    def append_events(self, signal: Value, events: Events, end: Variable, is_rare: bool) -> None:
        code = signal.code
        for first, size in code.tiles(events.n_in, 64):
            counts = (signal + first).load(vector(I8, size))
            counts = counts.pick(min(lane, size) for lane in range(64))
            fired = counts > 0
            kept = [
                code.intrinsic("x86.avx512.mask.compress", items.kind, items, items.like(0), fired)
                for items in (counts, code.constants(range(64), I8))
            ]
            n_fired = fired.viewed(self.word).intrinsic("ctpop")
            if is_rare:
                events.put(end.value, kept[0].pick(range(16)), kept[1].pick(range(16)), first)
                with code.when(n_fired > 16):
                    events.put(end.value, kept[0], kept[1], first)
            else:
                events.put(end.value, kept[0], kept[1], first)
            end.value += n_fired
