"""An entry that CPython calls directly, since a call through ctypes outlasts a small model.

It links against nothing: the loader writes the addresses that it needs into a table, `Api`.
"""

import ctypes
import hashlib

import numpy as np

from spikeldl.network.integer import IntegerNetwork
from spikeldl.runtime.engines.event.ir import I32, POINTER, Function, Value

PYTHON_FUNCTIONS = (
    "PyObject_Vectorcall",
    "Py_DecRef",
    "PyErr_NoMemory",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyMem_RawMalloc",
    "PyMem_RawFree",
)
_API_FIELDS = ("object_bytes", "ndarray", "float32", "PyArray_New", *PYTHON_FUNCTIONS)

# The words of a numpy array after its object header, and the flags of a plain one.
_ARRAY_FIELDS = ("data", "nd", "dimensions", "strides", "base", "descr", "flags")
_CONTIGUOUS_AND_ALIGNED = 0x101
_MOST_STACK_BYTES = 2**16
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

    It is a METH_FASTCALL | METH_KEYWORDS function that answers a C-ordered float32 matrix. Any
    other call, and one with a refused row, goes to the callable that is its `self`.
    """
    module = predict.module
    word, word_bytes = module.word, module.word_bytes
    code = module.function(POINTER, POINTER, POINTER, word, POINTER, export=f"{prefix}_python")
    fallback, arguments, n_arguments, keywords = code.parameters
    table = code.address("api", f"global [{len(_API_FIELDS)} x ptr] zeroinitializer")
    for name, target in (("python_api", table.name), ("digest", "@constants")):
        getter = module.function(POINTER, export=f"{prefix}_{name}")
        getter.finish(Value(getter, POINTER, target))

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
    is_odd |= field(X, "nd", I32).differs(2) | field(X, "descr").differs(api("float32"))
    code.finish_if(is_odd, hand_on)
    n_rows, n_columns = ((field(X, "dimensions") + at).load(word) for at in (0, word_bytes))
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

    if scratch_bytes <= _MOST_STACK_BYTES:
        scratch = code.reserve(f"[{scratch_bytes} x i8]")
    else:
        scratch = code.call(api("PyMem_RawMalloc"), POINTER, code.word(scratch_bytes))
        with code.when(scratch.equals(0)):
            code.call(api("Py_DecRef"), "void", out)
        code.finish_if(scratch.equals(0), lambda: code.call(api("PyErr_NoMemory"), POINTER))
    rows, answers = field(X, "data"), field(out, "data")
    is_long, thread = n_rows > _LONG_CALL // n_weights, code.reserve(POINTER)
    with code.when(is_long):
        thread.store(code.call(api("PyEval_SaveThread"), POINTER))
    status = code.run(predict, rows, answers, n_rows, scratch)
    with code.when(is_long):
        code.call(api("PyEval_RestoreThread"), "void", thread.load(POINTER))
    if scratch_bytes > _MOST_STACK_BYTES:
        code.call(api("PyMem_RawFree"), "void", scratch)
    code.finish_if(status.equals(0), lambda: out)
    code.call(api("Py_DecRef"), "void", out)
    code.finish(hand_on())
