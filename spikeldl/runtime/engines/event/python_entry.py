"""An entry that CPython calls directly, since a call through ctypes outlasts a small model.

It links against nothing: the loader writes the addresses that it needs into a table, `Api`.
"""

import ctypes
import hashlib

import numpy as np

from spikeldl.network.integer import IntegerNetwork
from spikeldl.runtime.engines.event.ir import FLOAT, I32, POINTER, Function, Value, Variable, vector

PYTHON_FUNCTIONS = (
    "PyObject_Vectorcall",
    "Py_DecRef",
    "PyErr_NoMemory",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyMem_RawMalloc",
    "PyMem_RawFree",
)
_API_FIELDS = ("object_bytes", "ndarray", "float32", "float64", "PyArray_New", *PYTHON_FUNCTIONS)

# The words of a numpy array after its object header, and the flags of a plain one.
_ARRAY_FIELDS = ("data", "nd", "dimensions", "strides", "base", "descr", "flags")
_CONTIGUOUS_AND_ALIGNED = 0x101
_MOST_STACK_BYTES = 96 * 2**10
# float64 rows are narrowed this many numbers at a time, which stay in the cache.
_NUMBERS_AT_ONCE = 2**12
# Rows times weights from which other threads may run meanwhile: some tens of microseconds.
_LONG_CALL = 2**23


class Api(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in _API_FIELDS]


def network_digest(network: IntegerNetwork) -> bytes:
    """Return a hash of all that decides the answers, by which a library names its model."""
    schema, encoding = network.schema, network.encoding
    sizes = sorted((at, len(names)) for at, names in schema.categories.items())
    facts = network.key_width, network.output, network.n_steps, network.schedule, schema.gaps, sizes
    digest = hashlib.sha256(repr((_API_FIELDS, facts)).encode())
    arrays = [getattr(encoding, name) for name in ("centre", "scale", "bend", "zero", "gap")]
    arrays += [encoding.source, network.views]
    for layer in (network.projection, *network.trunk, network.readout):
        arrays += [layer.weight, layer.gain, layer.bias, layer.shortcut] if layer else []
    for array in arrays:
        digest.update(repr(np.shape(array)).encode())
        digest.update(b"" if array is None else array.tobytes())
    return digest.digest()


def write_python_entry(
    predict: Function, prefix: str, network: IntegerNetwork, scratch_bytes: int, n_weights: int
) -> None:
    """Write `PREFIX_python`, and the functions that return where its table and the digest lie.

    It is a METH_FASTCALL | METH_KEYWORDS function that answers a row, or a C-ordered matrix, of
    float32 or float64. Any other call, and one with a refused row, goes to its `self`.
    """
    module = predict.module
    word, word_bytes = module.word, module.word_bytes
    code = module.function(POINTER, POINTER, POINTER, word, POINTER, export=f"{prefix}_python")
    fallback, arguments, n_arguments, keywords = code.parameters
    table = code.address("api", f"global [{len(_API_FIELDS)} x ptr] zeroinitializer")
    for name, symbol in (("python_api", table.name), ("digest", "@constants")):
        getter = module.function(POINTER, export=f"{prefix}_{name}")
        getter.finish(Value(getter, POINTER, symbol))

    def api(name: str, kind: str = POINTER) -> Value:
        return (table + word_bytes * _API_FIELDS.index(name)).load(kind)

    def field(array: Value, name: str, kind: str = POINTER) -> Value:
        return (array + object_bytes + word_bytes * _ARRAY_FIELDS.index(name)).load(kind)

    def hand_on() -> Value:
        call = api("PyObject_Vectorcall")
        return code.call(call, POINTER, fallback, arguments, n_arguments, keywords)

    code.finish_if(n_arguments.differs(1) | keywords.differs(0), hand_on)
    X, object_bytes = arguments.load(POINTER), api("object_bytes", word)
    code.finish_if((X + object_bytes + -word_bytes).load(POINTER).differs(api("ndarray")), hand_on)
    is_odd = (field(X, "flags", I32) & _CONTIGUOUS_AND_ALIGNED).differs(_CONTIGUOUS_AND_ALIGNED)
    is_double = field(X, "descr").equals(api("float64"))
    is_odd |= field(X, "descr").differs(api("float32")) & field(X, "descr").differs(api("float64"))
    n_axes = code.word(field(X, "nd", I32))
    is_odd |= (n_axes < 1) | (n_axes > 2)
    code.finish_if(is_odd, hand_on)
    n_rows = n_axes.equals(1).choose(1, field(X, "dimensions").load(word))
    n_columns = (field(X, "dimensions") + (n_axes - 1) * word_bytes).load(word)
    code.finish_if(n_columns.differs(network.encoding.n_features), hand_on)

    shape, null, zero = (
        code.reserve(f"[2 x {word}]"),
        code.constant(0, POINTER),
        code.constant(0, I32),
    )
    shape.store(n_rows)
    (shape + word_bytes).store(code.word(network.n_labels))
    kind = api("ndarray"), zero.like(2), shape, zero.like(np.dtype(np.float32).num)
    out = code.call(api("PyArray_New"), POINTER, *kind, null, null, zero, zero, null)
    code.finish_if(out.equals(0), lambda: null)

    n_features = network.encoding.n_features
    n_narrowed = max(4, _NUMBERS_AT_ONCE // n_features // 4 * 4)
    narrowed_bytes = 4 * n_narrowed * n_features
    scratch_bytes += narrowed_bytes
    if scratch_bytes <= _MOST_STACK_BYTES:
        scratch = code.reserve(f"[{scratch_bytes // 4 + 1} x float]")
    else:
        scratch = code.call(api("PyMem_RawMalloc"), POINTER, code.word(scratch_bytes))
        with code.when(scratch.equals(0)):
            code.call(api("Py_DecRef"), "void", out)
        code.finish_if(scratch.equals(0), lambda: code.call(api("PyErr_NoMemory"), POINTER))
    rows, answers = field(X, "data"), field(out, "data")
    is_long, thread = n_rows > _LONG_CALL // n_weights, code.reserve(POINTER)
    with code.when(is_long):
        thread.store(code.call(api("PyEval_SaveThread"), POINTER))
    status, done = Variable(zero), Variable(code.word(0))
    with code.loop(lambda: (done.value < n_rows) & status.value.equals(0)):
        n_now = is_double.choose((n_rows - done.value).at_most(n_narrowed), n_rows)
        with code.when(is_double):
            _narrow(rows + done.value * (8 * n_features), scratch, n_now * n_features)
        source, target = (
            is_double.choose(scratch, rows),
            answers + done.value * (4 * network.n_labels),
        )
        status.value = code.run(predict, source, target, n_now, scratch + narrowed_bytes)
        done.value += n_now
    with code.when(is_long):
        code.call(api("PyEval_RestoreThread"), "void", thread.load(POINTER))
    if scratch_bytes > _MOST_STACK_BYTES:
        code.call(api("PyMem_RawFree"), "void", scratch)
    code.finish_if(status.value.equals(0), lambda: out)
    code.call(api("Py_DecRef"), "void", out)
    code.finish(hand_on())


def _narrow(source: Value, target: Value, n_numbers: Value) -> None:
    """Too large a number becomes infinity, which the kernel refuses."""
    n_whole = n_numbers & -8
    for start, stop, lanes in ((0, n_whole, 8), (n_whole, n_numbers, 1)):
        for at in source.code.range(start, stop, lanes):
            numbers = (source + at * 8).load(vector("double", lanes))
            (target + at * 4).store(numbers.cast("fptrunc", FLOAT))
