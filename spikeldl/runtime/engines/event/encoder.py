"""From a row of features to levels; `network.Encoding` states the rule."""

from functools import reduce

import numpy as np

from spikeldl.network.integer import IntegerNetwork
from spikeldl.network.parts import BEND_LIMIT, TOP_LEVEL
from spikeldl.runtime.engines.event.instructions import Instructions
from spikeldl.runtime.engines.event.ir import (
    FLOAT,
    I32,
    POINTER,
    Function,
    Index,
    Module,
    Value,
    Variable,
    vector,
)
from spikeldl.runtime.engines.event.memory import Memory, padded, rounded_up

_REGISTERS_AT_ONCE = 4
_CACHE_LINE = 64
# A page ahead, where the CPU's own prefetcher does not go. Past the rows' end it does no harm.
_PREFETCH_BYTES = 4096


class Encoder:
    """The features' own inputs come first, and then the further ones, each padded."""

    def __init__(self, network: IntegerNetwork, instructions: Instructions, memory: Memory) -> None:
        self.network, self.instructions, self.memory = network, instructions, memory
        encoding = network.encoding
        self.n_features = encoding.n_features
        self.own_width = rounded_up(self.n_features, instructions.granule)
        n_further = encoding.n_inputs - self.n_features
        self.width = self.own_width + rounded_up(n_further, instructions.granule)

    def arranged(self, array: np.ndarray) -> np.ndarray:
        """Return `array`, whose last axis is the inputs, with the padding of the levels."""
        own, further = np.split(array, [self.n_features], axis=-1)
        parts = padded(own, self.own_width), padded(further, self.width - self.own_width)
        return np.concatenate(parts, axis=-1)

    def write(self, module: Module) -> Function:
        """Write `encode(constants, row, levels)`, which returns whether the row is refused."""
        code = module.function("i1", POINTER, POINTER, POINTER)
        zero = code.constant(0, vector(FLOAT, self.instructions.lanes))
        # Each stays zero until it meets infinity or NaN.
        faults = [Variable(zero) for _ in range(_REGISTERS_AT_ONCE)]
        self._write_levels(code, slice(self.n_features), 0, faults)
        if self.width > self.own_width:
            self._write_levels(code, slice(self.n_features, None), self.own_width, None)
        fault = reduce(Value.__add__, (each.value for each in faults))
        refused = Variable(code.intrinsic("vector.reduce.or", "i1", fault.is_nan()))
        self._check_categories(code, refused)
        code.finish(refused.value)
        return code

    def _write_levels(
        self, code: Function, inputs: slice, start: int, faults: list[Variable] | None
    ) -> None:
        constants, row, levels = code.parameters
        lanes, granule = self.instructions.lanes, self.instructions.granule
        fields = self._fields(inputs)
        n_inputs, names = len(fields["scale"]), set(fields)
        # What all inputs have in common, as one-hot columns do, is stored and loaded once.
        common = {
            name: (constants + self.memory.place(fields.pop(name)[:1])).load(FLOAT).spread(lanes)
            for name, numbers in list(fields.items())
            if name != "source" and (numbers == numbers[0]).all()
        }
        # Field after field for each register, so that one pointer runs through them all.
        width = rounded_up(n_inputs, granule)
        table = padded(np.array(list(fields.values()), np.float32).reshape(-1, n_inputs), width)
        table = table.reshape(len(fields), width // lanes, lanes).transpose(1, 0, 2)
        table_start = constants + self.memory.place(table)

        def place(name: str, at: Index) -> Value:
            return table_start + at * (4 * len(fields)) + 4 * lanes * list(fields).index(name)

        def field(name: str, at: Index) -> Value:
            return common[name] if name in common else place(name, at).load(vector(FLOAT, lanes))

        def features(at: Index, n_real: int) -> Value:
            values = code.constant(0, vector(FLOAT, lanes))
            if "source" in fields:
                sources = place("source", at)
                for lane in range(n_real):
                    offset = (sources + 4 * lane).load(I32)
                    values = values.with_lane(lane, (row + offset).load(FLOAT))
            elif n_real > 0:
                values = (row + at * 4).load(vector(FLOAT, n_real))
                values = values.pick(min(lane, n_real) for lane in range(lanes))
            return values

        for first, size in code.tiles(n_inputs, _REGISTERS_AT_ONCE * lanes):
            results = []
            if "source" not in fields and lanes > 1:
                for line in range(0, 4 * size, _CACHE_LINE):
                    _prefetch(row + first * 4 + (line + _PREFETCH_BYTES))
            for number, offset in enumerate(range(0, rounded_up(size, granule), lanes)):
                at = first + offset
                checked = values = features(at, min(lanes, size - offset))
                level = values - field("centre", at) if "centre" in names else values
                level *= field("scale", at)
                if "bend" in names:
                    level = level.at_least(-BEND_LIMIT).at_most(BEND_LIMIT)
                    level /= level.intrinsic("fabs") * field("bend", at) + 1
                    level += field("zero", at)
                if "gap" in names:
                    level = level.is_nan().choose(field("gap", at), level)
                    checked = values.is_nan().choose(field("gap", at), values)
                if faults:
                    faults[number].value = checked.intrinsic("fmuladd", 0, faults[number].value)
                results.append(level)
            self.instructions.store_bytes(levels + start + first, results, TOP_LEVEL, nearest=True)

    def _fields(self, inputs: slice) -> dict[str, np.ndarray]:
        """Return the numbers that these inputs need, four bytes each."""
        encoding = self.network.encoding
        names = ["centre", "scale"] if encoding.centre[inputs].any() else ["scale"]
        if encoding.bend[inputs].any() or encoding.zero[inputs].any():
            names += ["bend", "zero"]
        fields = {name: getattr(encoding, name)[inputs] for name in names}
        may_lack = np.isin(encoding.source[inputs], self.network.schema.gaps)
        if may_lack.any():
            fields["gap"] = np.where(may_lack, encoding.gap[inputs], np.float32("nan"))
        if inputs.start:
            fields["source"] = (4 * encoding.source[inputs]).astype(np.int32).view(np.float32)
        return fields

    def _check_categories(self, code: Function, refused: Variable) -> None:
        constants, row, _ = code.parameters
        categories = self.network.schema.categories
        table = np.array([(4 * at, len(names) - 1) for at, names in categories.items()], np.int32)
        start = self.memory.place(table)
        for at in code.range(0, table.nbytes, 8):
            entry = constants + start + at
            value, last = (row + entry.load(I32)).load(FLOAT), (entry + 4).load(I32)
            nearest = code.intrinsic("fptosi.sat", I32, value).at_least(0).at_most(last)
            # NaN passes here, since the check for gaps has judged it.
            whole = nearest.cast("sitofp", FLOAT)
            refused.value |= (value < whole) | (value > whole)


def _prefetch(place: Value) -> None:
    to_read, into_first_cache, data = (place.code.constant(flag, I32) for flag in (0, 3, 1))
    place.code.intrinsic("prefetch", "void", place, to_read, into_first_cache, data)
