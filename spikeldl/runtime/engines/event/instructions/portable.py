"""Each step in plain LLVM vectors, for any CPU. The other families replace what they do better.

A signal is one row of bytes up to 127: levels, activations, spike counts or one step's spikes.
A layer's sums are made a tile of neurons at a time, in one of two ways. The dense way reads all
weights. The skipping way lists the inputs that are not zero, and reads only their weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from spikeldl.runtime.engines.event.ir import (
    FLOAT,
    I8,
    I16,
    I32,
    I64,
    Index,
    Value,
    Variable,
    joined,
    vector,
)

# Adding this rounds a float32 of modest size to a whole number, and leaves that in the low bits.
ROUNDER = 1.5 * 2**23
# A dense step takes this many neighbouring inputs, as dot product instructions do.
QUAD = 4
# Counts that add up to no more than this cannot overflow a 16-bit sum of 8-bit weights.
BUDGET = 254
# Ends a list. It is over any budget, so one test ends both a run of short sums and the list.
END = 255
# Lists are written a whole register at a time.
_LIST_SLACK = 64


@dataclass(frozen=True)
class Events:
    """The inputs of one signal that are not zero: their counts, and then their indices."""

    counts: Value
    n_in: int

    @staticmethod
    def index_bytes(n_in: int) -> int:
        return 1 if n_in <= 2**8 else 2 if n_in <= 2**16 else 4

    @classmethod
    def size(cls, n_in: int) -> int:
        return (n_in + _LIST_SLACK) * (1 + cls.index_bytes(n_in))

    @property
    def index_type(self) -> str:
        return f"i{8 * self.index_bytes(self.n_in)}"

    def indices(self, at: Index) -> Value:
        return self.counts + (self.n_in + _LIST_SLACK) + at * self.index_bytes(self.n_in)

    def rows(self, weights: Value, width: int, at: Value, n_events: int) -> list[Value]:
        """Return where a tile has the weights of the events from `at` on."""
        places = [self.indices(at + k).load(self.index_type) for k in range(n_events)]
        return [weights + at.code.word(place) * width for place in places]

    def put(self, at: Value, counts: Value, offsets: Value, first: Index) -> None:
        """Write entries from `at` on, for the inputs that lie `offsets` bytes after `first`."""
        base = at.code.word(first).cast("trunc", self.index_type)
        base = base.spread(offsets.lanes) if offsets.lanes else base
        (self.counts + at).store(counts)
        self.indices(at).store(offsets.cast("zext", self.index_type) + base)


@dataclass(frozen=True)
class SkippingCost:
    """The parts of the skipping way, in multiply-adds of the dense way.

    They are fitted to x86's times and to Arm's instruction counts.
    """

    weight: float  # For each weight that is read.
    event: float  # Fetching an event takes as long as this many of its weights.
    input: float  # For each input, to list the events.
    layer: float  # Once: mostly a mispredicted branch and the wait for the list.
    count: float = 0.0  # The share that each unit of the largest count adds, in shorter runs.

    def pays(self, n_in: int, n_out: int, density: float, top: int) -> bool:
        """Return whether to skip, if a share `density` of the inputs, up to `top`, is not zero."""
        events = density * n_in * (n_out + self.event) * self.weight * (1 + self.count * top)
        return events + n_in * self.input + self.layer < n_in * n_out


class Instructions:
    word = I64
    lanes = 4  # Of 32 bits, in a register.
    granule = 16  # Every width is padded to a multiple of this.
    dense_tile = 16
    quads_at_once = 4
    dense_rows = 1  # Rows that share each load of weights.
    dense_chains = 1  # Separate sums that it takes to hide the dot product's latency.
    skipping_tile = 32
    widest_whole_layer = 0  # Up to here, a skipping layer is one tile, however wide.
    events_at_once = 1
    skipping_cost = SkippingCost(weight=1.2, event=32, input=8, layer=500, count=0.003)
    # For a lone row, where that differs much: the dense way then waits for the cache.
    lone_skipping_cost: SkippingCost | None = None

    def store_bytes(self, target: Value, values: list[Value], top: int, *, nearest: bool) -> None:
        """Store floats rounded down, or to the nearest, and clipped to [0, top]. NaN gives 0."""
        for at in range(0, len(values), 4):
            whole = joined([self.to_whole(value, top, nearest) for value in values[at : at + 4]])
            (target + at * self.lanes).store(whole.cast("trunc", I8))

    def to_whole(self, value: Value, top: int, nearest: bool) -> Value:
        clipped = (value > 0).choose(value, value.like(0)).at_most(top)
        return (clipped + ROUNDER).viewed(value.of(I32)) if nearest else clipped.cast("fptosi", I32)

    def load_bytes(self, source: Value) -> Value:
        """Return a register of floats from as many bytes."""
        return source.load(vector(I8, self.lanes)).cast("zext", I32).cast("sitofp", FLOAT)

    def dense_layout(self, tile: np.ndarray) -> np.ndarray:
        """Order a tile's (neurons, inputs) weights as `dense_sums` reads them."""
        return tile.reshape(len(tile), -1, QUAD).transpose(1, 0, 2)

    def dense_sums(
        self, weights: Value, signals: Sequence[Value], n_in: int, width: int
    ) -> list[list[Value]]:
        """Return, for each signal, the registers of 32-bit sums of a tile's `width` neurons."""
        code, n_registers = weights.code, width // self.lanes
        n_quads = self.quads_at_once
        n_chains = min(n_quads, -(-self.dense_chains // (len(signals) * n_registers)))
        zero = code.constant(0, vector(I32, self.lanes))
        sums = [
            [[Variable(zero) for _ in range(n_chains)] for _ in range(n_registers)] for _ in signals
        ]
        for first in code.range(0, n_in, n_quads * QUAD):
            start, sources = weights + first * width, [signal + first for signal in signals]
            for quad in range(n_quads):
                inputs = [self.spread_quad(source, quad) for source in sources]
                for register in range(n_registers):
                    for row, four in zip(sums, inputs, strict=True):
                        chain = row[register][quad % n_chains]
                        block = start + quad * QUAD * width
                        chain.value = self.dot(chain.value, four, block, register)
        return [[reduce(Value.__add__, (c.value for c in each)) for each in row] for row in sums]

    def spread_quad(self, source: Value, quad: int) -> Value:
        """Return a register that holds the four inputs numbered `quad` in every lane."""
        return (source + QUAD * quad).load(I32).spread(self.lanes)

    def dot(self, sums: Value, four: Value, block: Value, register: int) -> Value:
        """Add four inputs' products to one register of a tile, whose weights are at `block`."""
        kind = vector(I8, QUAD * self.lanes)
        weights = (block + register * QUAD * self.lanes).load(kind)
        products = four.viewed(kind).cast("zext", I16) * weights.cast("sext", I16)
        pairs = products.viewed(vector(I32, 2 * self.lanes))
        pairs = (pairs << 16 >> 16) + (pairs >> 16)
        return sums + pairs.pick(range(0, pairs.lanes, 2)) + pairs.pick(range(1, pairs.lanes, 2))

    def list_events(self, signal: Value, events: Events, is_rare: bool) -> None:
        """Write the list of a signal, padded with silent entries to whole steps, and end it."""
        code, step = signal.code, self.events_at_once
        end = Variable(code.word(0))
        self.append_events(signal, events, end, is_rare)
        if step > 1:
            silent = code.constant(0, vector(I8, step))
            events.put(end.value, silent, silent, 0)
            end.value = (end.value + (step - 1)) & -step
        (events.counts + end.value).store(code.constant(END, vector(I8, step)))

    def append_events(self, signal: Value, events: Events, end: Variable, is_rare: bool) -> None:
        code = signal.code
        for first in code.range(0, events.n_in, QUAD):
            four = (signal + first).load(I32)
            with code.when(four.differs(0)):
                for offset in range(QUAD):
                    count = (four >> 8 * offset) & 0xFF
                    with code.when(count.differs(0)):
                        byte = count.cast("trunc", I8)
                        events.put(end.value, byte, byte.like(offset), first)
                        end.value += 1

    def skipping_layout(self, tile: np.ndarray) -> np.ndarray:
        """Order a tile's (neurons, inputs) weights as `add_events` reads them."""
        return tile.T

    def skipping_sums(self, weights: Value, events: Events, width: int) -> list[Value]:
        """Return the registers of 32-bit sums of a tile, from the listed inputs alone.

        Products gather in 16 bits, twice as many to a register, for as long as the counts so far
        rule out an overflow. Short spike counts seldom need a second run.
        """
        code, step = weights.code, self.events_at_once
        zero = code.constant(0, vector(I32, self.lanes))
        sums = [Variable(zero) for _ in range(width // self.lanes)]
        at = Variable(code.word(0))

        def next_counts() -> Value:
            counts = [code.word((events.counts + at.value + k).load(I8)) for k in range(step)]
            return reduce(Value.__add__, counts)

        coming = Variable(next_counts())
        with code.repeat(lambda: coming.value < END):
            short = [Variable(code.constant(0, kind)) for kind in self.short_types(width)]
            left = Variable(code.word(BUDGET) - coming.value)
            with code.when(left.value >= 0), code.repeat(lambda: left.value >= 0):
                rows = events.rows(weights, width, at.value, step)
                self.add_events(short, rows, events.counts + at.value, coming.value)
                at.value += step
                coming.value = next_counts()
                left.value -= coming.value
            spent = code.word(BUDGET) - left.value - coming.value
            for total, part in zip(sums, self.widen([s.value for s in short], spent), strict=True):
                total.value += part
        return [total.value for total in sums]

    def short_types(self, width: int) -> list[str]:
        """Return the registers that hold a tile's 16-bit sums."""
        return [vector(I16, 8)] * (width // 8)

    def add_events(
        self, short: list[Variable], rows: list[Value], counts: Value, total: Value
    ) -> None:
        """Add the weights at `rows`, times the bytes at `counts`, which add up to `total`."""
        count = total.cast("trunc", I8).spread(16).cast("sext", I16)
        for at in range(0, len(short), 2):
            products = (rows[0] + 8 * at).load(vector(I8, 16)).cast("sext", I16) * count
            short[at].value += products.pick(range(8))
            short[at + 1].value += products.pick(range(8, 16))

    def widen(self, short: list[Value], spent: Value) -> list[Value]:
        """Return 16-bit sums as 32-bit ones, in the neurons' order. The counts came to `spent`."""
        halves = range(4), range(4, 8)
        return [sums.pick(half).cast("sext", I32) for sums in short for half in halves]
