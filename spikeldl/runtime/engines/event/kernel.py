"""Write the whole kernel of a network: its LLVM IR, and the constants that it reads.

The kernel keeps no state and calls nothing outside itself. It takes the rows in chunks, each of
which passes through one layer after another in the caller's scratch.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spikeldl.network.integer import START_POTENTIAL, IntegerLayer, IntegerNetwork
from spikeldl.network.parts import TOP_LEVEL
from spikeldl.runtime.engines.event import head
from spikeldl.runtime.engines.event.cpus import Cpu
from spikeldl.runtime.engines.event.encoder import Encoder
from spikeldl.runtime.engines.event.instructions import instructions_of
from spikeldl.runtime.engines.event.instructions.portable import Events
from spikeldl.runtime.engines.event.ir import (
    FLOAT,
    I8,
    I32,
    POINTER,
    Index,
    Module,
    Value,
    Variable,
    vector,
)
from spikeldl.runtime.engines.event.layers import Shape, fire, layer_constants, write_layer
from spikeldl.runtime.engines.event.memory import Memory, padded, rounded_up
from spikeldl.runtime.engines.event.python_entry import network_digest, write_python_entry

# Stands for the constants in the IR, which so depends on shapes alone and stays small.
PLACEHOLDER = b"spikeldl: the constants go here."
_LISTS_OFFSET = "<lists>"

# More rows reuse a tile's weights more often, but crowd them out of the first cache.
_SMALL_CHUNK, _LARGE_CHUNK = 16, 128
_LARGE_WEIGHTS = 2**19
_MOST_CHUNK_INPUTS = 2**18
# Below this share of events, most groups of eight inputs are silent.
_RARE = 0.06
# Assumed of a spiking layer where the file does not say.
_USUAL_FIRING = 0.3
_MANY_INPUTS = 500


@dataclass(frozen=True)
class Kernel:
    ir: str
    constants: bytes
    scratch_bytes: int


def write_kernel(
    network: IntegerNetwork, cpu: Cpu, prefix: str, skip_zeros: bool | None = None
) -> Kernel:
    """Return the kernel that exports `PREFIX_predict`; see `compile_object`."""
    return _Writer(network, cpu, skip_zeros).write(prefix)


class _Writer:
    def __init__(self, network: IntegerNetwork, cpu: Cpu, skip_zeros: bool | None) -> None:
        self.network, self.has_os, self.skip_zeros = network, cpu.has_os, skip_zeros
        self.instructions = instructions_of(cpu)
        self.module, self.memory = Module(self.instructions.word), Memory(self.instructions)
        self.memory.place(np.frombuffer(network_digest(network), np.uint8))
        self.encoder = Encoder(network, self.instructions, self.memory)
        self.list_bytes = 0

        layers = [network.projection, *network.trunk, network.readout]
        self.n_weights = sum(layer.weight.size for layer in layers if layer)
        chunk = _LARGE_CHUNK if self.n_weights > _LARGE_WEIGHTS else _SMALL_CHUNK
        chunk = min(chunk, max(4, _MOST_CHUNK_INPUTS // self.encoder.width // 4 * 4))
        self.chunk = chunk if self.instructions.lanes > 1 else 1
        self.densities = network.densities or self._guessed_densities()

    def write(self, prefix: str) -> Kernel:
        module, memory, network = self.module, self.memory, self.network
        code = module.function(
            I32, POINTER, POINTER, module.word, POINTER, export=f"{prefix}_predict"
        )
        features, out, n_rows, scratch = code.parameters
        self.code, self.constants = code, Value(code, POINTER, "@constants")
        self.scratch = scratch + (scratch.cast("ptrtoint", module.word) * -1 & memory.alignment - 1)
        # The lists lie last, since their size is known only once the layers are written.
        self.lists = self.scratch + Value(code, module.word, _LISTS_OFFSET)

        status, done = Variable(code.constant(0, I32)), Variable(code.word(0))
        encode, levels = self.encoder.write(module), self._buffer(self.encoder.width)
        end = Variable(n_rows)
        with code.when(n_rows > 0), code.repeat(lambda: done.value < end.value):
            first = done.value
            stop = Variable((first + self.chunk).at_most(n_rows))
            with code.repeat(lambda: done.value < stop.value):
                row = features + done.value * (4 * self.encoder.n_features)
                target = levels + (done.value - first) * self.encoder.width
                with code.when(code.run(encode, self.constants, row, target)):
                    status.value = (done.value + 1).at_most(2**31 - 1).cast("trunc", I32)
                    stop.value = end.value = done.value
                done.value += 1
            self.n_rows = stop.value - first
            with code.when(self.n_rows > 0):
                self._answer(levels, out + first * (4 * network.n_labels))
        code.finish(status.value)

        lists_offset = memory.reserve(self.chunk * self.list_bytes)
        scratch_bytes = memory.scratch_bytes + memory.alignment - 1
        if self.has_os:
            write_python_entry(code, prefix, network, scratch_bytes, self.n_weights)
        rest = f"[{len(memory.constants) - len(PLACEHOLDER)} x i8]"
        marker = f"[{len(PLACEHOLDER)} x i8]"
        code.address(
            "constants",
            f"externally_initialized constant {{{marker}, {rest}}} "
            f'{{{marker} c"{PLACEHOLDER.decode()}", {rest} zeroinitializer}}, '
            f"align {memory.alignment}",
        )
        ir = str(module).replace(_LISTS_OFFSET, str(lists_offset))
        return Kernel(ir, bytes(memory.constants), scratch_bytes)

    def _answer(self, levels: Value, out: Value) -> None:
        network = self.network
        if network.projection is not None:
            projected = self._buffer(self._padded(len(network.projection.gain)))
            self._layer(network.projection, self.densities[0], "counts", levels, projected)
            levels = projected
        # A layer reads the two before it, so three buffers take turns.
        widest = self._padded(max(network.widths))
        turns = [self._buffer(widest) for _ in network.trunk[:3]]
        signals = [levels, *(turns[index % 3] for index in range(len(network.trunk)))]
        if network.schedule == "stepwise":
            counts = self._run_steps(signals)
        else:
            for index, layer in enumerate(network.trunk):
                before, source, target = (signals[index + k] for k in (-1, 0, 1))
                self._layer(layer, self._density(index), "counts", source, target, before)
            counts = signals[-1]
        row_bytes = 4 * self._padded(len(network.readout.gain))
        readout = self._buffer(row_bytes)
        self.memory.reserve(self.memory.alignment)  # The head reads whole registers.
        self._layer(network.readout, self.densities[-1], "currents", counts, readout)

        lanes = head.head_lanes(network, self.instructions.lanes)
        for row in self.code.range(0, self.n_rows):
            scores = readout + row * row_bytes
            if network.key_width:
                affinities = self.scratch + self.memory.reserve(4 * lanes * network.n_labels)
                source, scores = scores, self.scratch + self.memory.reserve(4 * network.n_labels)
                head.attend(network, lanes, source, affinities, scores)
            head.normalise(network, lanes, scores, out + row * (4 * network.n_labels))

    def _run_steps(self, signals: list[Value]) -> Value:
        """Run the trunk step by step, and return the last layer's spike counts."""
        code, network, granule = self.code, self.network, self.instructions.granule
        floats, bytes_ = vector(FLOAT, self.instructions.lanes), vector(I8, granule)
        widths = [self._padded(width) for width in network.widths]
        potentials, counts = [self._buffer(4 * w) for w in widths], self._buffer(widths[-1])
        for width, potential in zip(widths, potentials, strict=True):
            for at in code.range(0, self.n_rows * (4 * width), 4 * self.instructions.lanes):
                (potential + at).store(code.constant(START_POTENTIAL, floats))
        for at in code.range(0, self.n_rows * widths[-1], granule):
            (counts + at).store(code.constant(0, bytes_))
        if network.views is None:
            steady = self._buffer(4 * widths[0])
            self._layer(network.trunk[0], self._density(0), "currents", signals[0], steady)

        for step in code.range(0, network.top):
            if network.views is None:
                for at in code.range(0, self.n_rows * widths[0], granule):
                    offsets = range(0, 4 * granule, 4 * self.instructions.lanes)
                    currents = [(steady + at * 4 + offset).load(floats) for offset in offsets]
                    fire(self.instructions, currents, potentials[0] + at * 4, signals[1] + at)
            else:
                seen = self._view(network.views, signals[0], step)
                first, density = network.trunk[0], self._density(0)
                self._layer(first, density, "spikes", seen, signals[1], None, potentials[0], step)
            for index, layer in enumerate(network.trunk[1:], 1):
                before, source, target = (signals[index + k] for k in (-1, 0, 1))
                # A neuron that fires at all does so in few of the steps.
                density = self._density(index) / 2
                self._layer(layer, density, "spikes", source, target, before, potentials[index])
            for at in code.range(0, self.n_rows * widths[-1], granule):
                (counts + at).store((counts + at).load(bytes_) + (signals[-1] + at).load(bytes_))
        return counts

    def _view(self, views: np.ndarray, levels: Value, step: Index) -> Value:
        """Return the levels as `step` sees them."""
        width, granule = self.encoder.width, self.instructions.granule
        masks = self.memory.place(self.encoder.arranged(-(views != 0).astype(np.int8)))
        seen, bytes_ = self._buffer(width), vector(I8, granule)
        for row in self.code.range(0, self.n_rows * width, width):
            for at in self.code.range(0, width, granule):
                mask = (self.constants + masks + step * width + at).load(bytes_)
                (seen + row + at).store((levels + row + at).load(bytes_) & mask)
        return seen

    def _layer(
        self,
        layer: IntegerLayer,
        density: float,
        gives: Literal["counts", "currents", "spikes"],
        source: Value,
        target: Value,
        before: Value | None = None,
        potentials: Value | None = None,
        step: Index = 0,
    ) -> None:
        """Place a layer's constants, and call its code. `density` is that of its input."""
        network = self.network
        reads_features = layer is (network.projection or network.trunk[0])
        weight = self.encoder.arranged(layer.weight) if reads_features else layer.weight
        n_out, n_in = map(self._padded, weight.shape)
        top = TOP_LEVEL if layer is network.projection else network.top
        bias = self.constants + self.memory.place(padded(layer.bias.astype(np.float32), n_out))
        bias += step * (4 * n_out * (layer.bias.ndim - 1))
        buffers = source, before or source, target, potentials or target, self.lists

        def run(skips: bool) -> None:
            has_shortcut, is_rare = layer.shortcut is not None, skips and density < _RARE
            shape = Shape(n_in, n_out, gives, top, has_shortcut, skips, is_rare)
            self.list_bytes = max(self.list_bytes, skips * Events.size(n_in))
            start = self.memory.place(*layer_constants(layer, weight, shape, self.instructions))
            function = self.module.shared(write_layer, self.instructions, shape, self.chunk)
            self.code.run(function, self.constants + start, bias, *buffers, self.n_rows)

        if reads_features or (network.n_steps and self.skip_zeros is None):
            largest = TOP_LEVEL if reads_features else 1 if gives == "spikes" else network.top
            costs = self.instructions.lone_skipping_cost, self.instructions.skipping_cost
            alone, together = ((c or costs[1]).pays(n_in, n_out, density, largest) for c in costs)
        else:
            alone = together = bool(self.skip_zeros) and density < 1
        if alone == together:
            run(together)
        else:  # The weights are then kept in both layouts.
            with self.code.when(self.n_rows < self.instructions.dense_rows):
                run(alone)
            with self.code.when(self.n_rows >= self.instructions.dense_rows):
                run(together)

    def _density(self, index: int) -> float:
        """Return the share that is not zero of the input of the trunk's layer `index`."""
        return 1.0 if index == 0 and self.network.projection else self.densities[index]

    def _guessed_densities(self) -> tuple[float, ...]:
        """For version 1 files. Very many features that all start at zero are mostly zero."""
        encoding = self.network.encoding
        inputs = float(np.mean((encoding.centre != 0) | (encoding.zero != 0)))
        inputs = max(inputs, _RARE / 2) if encoding.n_inputs > _MANY_INPUTS else 1.0
        return inputs, *[_USUAL_FIRING] * len(self.network.trunk)

    def _buffer(self, row_bytes: int) -> Value:
        return self.scratch + self.memory.reserve(self.chunk * row_bytes)

    def _padded(self, width: int) -> int:
        return rounded_up(width, self.instructions.granule)
