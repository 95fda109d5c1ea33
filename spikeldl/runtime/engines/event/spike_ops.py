"""The two steps that use a CPU's own instructions: listing blocks that fired, and adding them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from spikeldl.network import BLOCK
from spikeldl.runtime.engines.event.cpu import INSTRUCTION_SET, LANES, TILE
from spikeldl.runtime.engines.event.simd import INT32, Vector, call, pick, read, spread, write

_SUMS = ir.VectorType(INT32, LANES)
_PAIRS = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), BLOCK * LANES)

# Each function below adds, to every lane of `sums`, the dot product of that lane's four counts
# and four weights. Counts stay below 128, so they may be read as signed and no pair saturates.


def _vnni(builder: Any, sums: Any, counts: Any, weights: Any) -> ir.Value:
    operands = (builder.bitcast(operand, _SUMS) for operand in (counts, weights))
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", _SUMS, sums, *operands)


def _avx2(builder: Any, sums: Any, counts: Any, weights: Any) -> ir.Value:
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", _PAIRS, counts, weights)
    ones = ir.Constant(_PAIRS, [1] * _PAIRS.count)
    return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", _SUMS, pairs, ones))


def _neon_dot(builder: Any, sums: Any, counts: Any, weights: Any) -> ir.Value:
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _SUMS, sums, counts, weights)


def _portable(builder: Any, sums: Any, counts: Any, weights: Any) -> ir.Value:
    wide = ir.VectorType(ir.IntType(16), _BYTES.count)
    products = builder.mul(builder.sext(counts, wide), builder.sext(weights, wide))
    for member in range(BLOCK):
        column = pick(builder, products, range(member, _BYTES.count, BLOCK))
        sums = builder.add(sums, builder.sext(column, _SUMS))
    return sums


_DOT_PRODUCTS = {"avx512-vnni": _vnni, "avx2-vnni": _vnni, "avx2": _avx2, "neon-dot": _neon_dot}


def _add_pair(builder: Any, side: int, sums: Any, counts: list, rows: list) -> ir.Value:
    """Add two blocks to one of the two registers that hold the sums of LANES neurons.

    Each register takes one block, because a dot product's result needs several cycles. Plain NEON
    has no dot product; there each takes both blocks for half of the neurons, in two lanes apiece.
    """
    if INSTRUCTION_SET != "neon":
        add = _DOT_PRODUCTS.get(INSTRUCTION_SET, _portable)
        return add(builder, sums, counts[side], read(builder, rows[side], _BYTES))
    half = ir.VectorType(ir.IntType(8), 8)
    products = []
    for sent, row in zip(counts, rows, strict=True):
        weights = read(builder, builder.gep(row, [INT32(half.count * side)]), half)
        operands = pick(builder, sent, range(half.count)), weights
        products.append(call(builder, "llvm.aarch64.neon.smull.v8i16", _PAIRS, *operands))
    pairs = builder.add(*products)
    return builder.add(sums, call(builder, "llvm.aarch64.neon.saddlp.v4i32.v8i16", _SUMS, pairs))


def _registers(builder: Any, vector: ir.Value) -> list[ir.Value]:
    starts = range(0, vector.type.count, LANES)
    return [pick(builder, vector, range(start, start + LANES)) for start in starts]


def _joined(builder: Any, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [pick(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return parts[0]


@intrinsic
def add_blocks(_: Any, partial: Vector, weights: Any, counts: Any, offsets: Any) -> Any:
    """Add what a pair of blocks sends to the 2·TILE partial sums of a tile.

    `counts` and `offsets` are pairs. A block's four counts are packed in an int32. From
    weights[offset] on lie its four weights for each neuron of the tile.
    """

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        packed, places = (cgutils.unpack_tuple(builder, pair) for pair in values[2:])
        sent = [builder.bitcast(spread(builder, four, LANES), _BYTES) for four in packed]
        starts = [builder.gep(values[1], [place]) for place in places]
        parts = []
        for number, sums in enumerate(_registers(builder, values[0])):
            rows = [builder.gep(start, [INT32(number // 2 * _BYTES.count)]) for start in starts]
            parts.append(_add_pair(builder, number % 2, sums, sent, rows))
        return _joined(builder, parts)

    return partial(partial, weights, counts, offsets), generate


@intrinsic
def whole_sums(_: Any, partial: Vector) -> Any:
    """Return each neuron's sum, as a real number, from what `add_blocks` gathered."""
    real = Vector(types.float32, TILE)

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        registers, parts = _registers(builder, values[0]), []
        for one, other in zip(registers[::2], registers[1::2], strict=True):
            if INSTRUCTION_SET == "neon":
                parts.append(call(builder, "llvm.aarch64.neon.addp.v4i32", _SUMS, one, other))
            else:
                parts.append(builder.add(one, other))
        return builder.sitofp(_joined(builder, parts), real.llvm)

    return real(partial), generate


@intrinsic
def append_active(_: Any, blocks: Any, first: Any, counts: Any, offsets: Any, length: Any) -> Any:
    """Append the non-zero ones among LANES blocks to two lists, and return their new length.

    `counts` gets the packed counts and `offsets` where that block's weights lie in a tile. Up to
    LANES places past the end of each list may be overwritten.
    """

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        source, start, count_list, offset_list, end = values
        packed = read(builder, builder.gep(source, [start]), _SUMS)
        lanes = ir.Constant(_SUMS, list(range(LANES)))
        numbers = builder.add(spread(builder, builder.trunc(start, INT32), LANES), lanes)
        places = builder.mul(numbers, ir.Constant(_SUMS, [TILE * BLOCK] * LANES))
        lists = (count_list, packed), (offset_list, places)
        if INSTRUCTION_SET == "avx512-vnni":
            fired = builder.icmp_signed("!=", packed, _SUMS(None))
            for target, items in lists:
                name = "llvm.x86.avx512.mask.compress.v16i32"
                kept = call(builder, name, _SUMS, items, items, fired)
                write(builder, builder.gep(target, [end]), kept)
            n_fired = builder.ctpop(builder.bitcast(fired, ir.IntType(LANES)))
            return builder.add(end, builder.zext(n_fired, end.type))
        # Always write, and move on only after a block that fired: no branch to mispredict.
        for lane in range(LANES):
            number = builder.add(start, end.type(lane))
            block = read(builder, builder.gep(source, [number]), INT32)
            place = builder.mul(builder.trunc(number, INT32), INT32(TILE * BLOCK))
            write(builder, builder.gep(count_list, [end]), block)
            write(builder, builder.gep(offset_list, [end]), place)
            end = builder.add(
                end, builder.zext(builder.icmp_signed("!=", block, INT32(0)), end.type)
            )
        return end

    return types.intp(blocks, types.intp, counts, offsets, types.intp), generate
