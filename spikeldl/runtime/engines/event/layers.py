"""One layer for a chunk of rows; `network.simulation` states the rule.

All rows pass over one tile of neurons before the next, so that the tile's weights stay cached.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spikeldl.network.integer import IntegerLayer
from spikeldl.runtime.engines.event.instructions import Instructions
from spikeldl.runtime.engines.event.instructions.portable import Events
from spikeldl.runtime.engines.event.ir import FLOAT, POINTER, Function, Index, Module, Value, vector
from spikeldl.runtime.engines.event.memory import padded


@dataclass(frozen=True)
class Shape:
    """All that decides a layer's code, so that like layers share it. Widths are padded."""

    n_in: int
    n_out: int
    # Bytes up to `top`; floats; or one step's spikes, from potentials that it updates.
    gives: Literal["counts", "currents", "spikes"]
    top: int
    has_shortcut: bool
    skips: bool
    is_rare: bool  # Whether nearly all inputs are zero.


def layer_constants(
    layer: IntegerLayer, weight: np.ndarray, shape: Shape, instructions: Instructions
) -> list[np.ndarray]:
    """Return the gains, shortcuts if any, and tiles of `weight`, as the layer reads them."""
    weight = padded(weight, shape.n_out, shape.n_in)
    size = _tile_size(shape, instructions)
    layout = instructions.skipping_layout if shape.skips else instructions.dense_layout
    tiles = [layout(weight[first : first + size]) for first in range(0, shape.n_out, size)]
    factors = [layer.gain] if layer.shortcut is None else [layer.gain, layer.shortcut]
    return [*(padded(factor.astype(np.float32), shape.n_out) for factor in factors), *tiles]


def write_layer(module: Module, instructions: Instructions, shape: Shape, chunk: int) -> Function:
    """Write `layer(constants, bias, signals, earlier, out, potentials, lists, n_rows)`."""
    code = module.function("void", *[POINTER] * 7, module.word)
    constants, bias, signals, earlier, out, potentials, lists, given_rows = code.parameters
    n_rows: Index = given_rows if chunk > 1 else 1
    n_in, n_out, lanes = shape.n_in, shape.n_out, instructions.lanes
    floats = vector(FLOAT, lanes)

    def events(row: Index) -> Events:
        return Events(lists + row * Events.size(n_in), n_in)

    def finish(sums: list[Value], row: Index, first: Index) -> None:
        at = row * n_out + first
        gains, biases, before = constants + first * 4, bias + first * 4, earlier + at
        # Four registers at a time, which fill one with bytes.
        for start in range(0, len(sums) * lanes, 4 * lanes):
            currents = []
            for number, total in enumerate(sums[start // lanes :][:4]):
                offset = start + number * lanes
                current = total.cast("sitofp", FLOAT) * (gains + 4 * offset).load(floats)
                current += (biases + 4 * offset).load(floats)
                if shape.has_shortcut:
                    shortcut = (gains + 4 * (n_out + offset)).load(floats)
                    current += instructions.load_bytes(before + offset) * shortcut
                currents.append(current)
            if shape.gives == "counts":
                instructions.store_bytes(out + at + start, currents, shape.top, nearest=False)
            elif shape.gives == "spikes":
                fire(instructions, currents, potentials + at * 4 + 4 * start, out + at + start)
            else:
                for number, current in enumerate(currents):
                    (out + at * 4 + 4 * (start + number * lanes)).store(current)

    if shape.skips:
        for row in code.range(0, n_rows):
            instructions.list_events(signals + row * n_in, events(row), shape.is_rare)
    for first, width in code.tiles(n_out, _tile_size(shape, instructions)):
        weights = constants + 4 * n_out * (1 + shape.has_shortcut) + first * n_in
        if shape.skips:
            for row in code.range(0, n_rows):
                finish(instructions.skipping_sums(weights, events(row), width), row, first)
            continue
        together = min(instructions.dense_rows, chunk)
        n_grouped = given_rows & -together if together > 1 else 0
        for start, stop, step in ((0, n_grouped, together), (n_grouped, n_rows, 1)):
            for row in code.range(start, stop, step):
                rows = [signals + row * n_in + k * n_in for k in range(step)]
                for k, sums in enumerate(instructions.dense_sums(weights, rows, n_in, width)):
                    finish(sums, row + k, first)
    code.finish()
    return code


def fire(instructions: Instructions, currents: list[Value], potentials: Value, out: Value) -> None:
    """Advance some registers of neurons one step, and store their spikes."""
    spikes = []
    for number, current in enumerate(currents):
        potential = potentials + 4 * number * instructions.lanes
        charged = potential.load(current.kind) + current
        spikes.append((charged >= 1).choose(1, current.like(0)))
        potential.store(charged - spikes[-1])
    instructions.store_bytes(out, spikes, 1, nearest=False)


def _tile_size(shape: Shape, instructions: Instructions) -> int:
    if not shape.skips:
        return instructions.dense_tile
    is_whole = shape.n_out <= instructions.widest_whole_layer
    return shape.n_out if is_whole else instructions.skipping_tile
