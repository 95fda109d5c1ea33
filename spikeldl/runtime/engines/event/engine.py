"""The event engine in Python: a loaded kernel, and the threads that share large batches."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from spikeldl.errors import FormatError, needs_extra
from spikeldl.formats import PathLike
from spikeldl.network.integer import IntegerNetwork
from spikeldl.runtime.engines.event.python_entry import PYTHON_FUNCTIONS, Api, network_digest

# Waking a thread takes about as long as this many weights times rows.
_WORK_PER_THREAD = 2**26
_FASTCALL_WITH_KEYWORDS = 0x82
_PYARRAY_NEW = 93  # Its place in numpy's C API.

Address = ctypes.c_void_p


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", Address),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


class EventEngine:
    """Maps float32 rows to distributions, with the kernel from `library` or else the compiler."""

    def __init__(
        self,
        network: IntegerNetwork,
        threads: int = 1,
        library: PathLike | None = None,
        skip_zeros: bool | None = None,
    ) -> None:
        if library is None:
            with needs_extra("fast"):
                from spikeldl.runtime.engines.event.compiler import compile_object, load_object
            compiled = compile_object(network, "host", skip_zeros=skip_zeros)
            self._address_of = load_object(compiled.content)
        else:
            self._address_of = _open_library(Path(library), network)
        _fill_api(Api.from_address(_returned_by(self._address_of("model_python_api"))))
        # An array may be unaligned or, if it was pickled, have a float32 of its own.
        strict = self.entry(_refuse)
        self._run = self.entry(lambda X: strict(np.array(X, np.float32, order="C").view("f4")))
        self._threads = threads
        layers = [network.projection, *network.trunk]
        n_weights = sum(layer.weight.size for layer in layers if layer)
        self._rows_per_thread = max(1, _WORK_PER_THREAD // n_weights)
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def entry(self, fallback: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        """Return a built-in function that answers plain float rows itself, on one thread.

        It hands `fallback` every other call, and those with a refused row.
        """
        holder: Any = partial(fallback)
        holder.code = self._address_of  # Keeps the code loaded.
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, Address, ctypes.py_object, Address)
        new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
        definition = _definition(self._address_of("model_python"), fallback.__doc__)
        return new_function(ctypes.addressof(definition), holder, None)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        n_parts = min(self._threads, len(X) // self._rows_per_thread)
        if n_parts < 2:
            return self._run(X)
        # A forked child has none of its parent's threads, so it starts its own.
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = ThreadPoolExecutor(self._threads - 1)
        own, *others = np.array_split(X, n_parts)
        jobs = [self._pools[process].submit(self._run, part) for part in others]
        return np.concatenate([self._run(own), *(job.result() for job in jobs)])


def _refuse(_: np.ndarray) -> np.ndarray:
    raise FloatingPointError


@cache
def _definition(function: int, doc: str | None) -> _MethodDef:
    """Cached for good, since Python reads it even while it frees the built-in function."""
    return _MethodDef(b"predict", function, _FASTCALL_WITH_KEYWORDS, (doc or "").encode())


def _open_library(path: Path, network: IntegerNetwork) -> Callable[[str], int]:
    remedy = "Make it from this model with `spikeldl compile`, for this CPU, with no --prefix."
    path.stat()  # A missing file is reported as such.
    try:
        # An absolute path, so that the loader searches nowhere.
        library = ctypes.CDLL(str(path.resolve()))
        found = _returned_by(_address(library.model_digest))
    except (OSError, AttributeError) as error:
        raise FormatError(f"{path} cannot be loaded as a model ({error}). {remedy}") from error
    expected = network_digest(network)
    if ctypes.string_at(found, len(expected)) != expected:
        raise FormatError(f"{path} was compiled from another model. {remedy}")
    return lambda name: _address(library[name])


def _fill_api(api: Api) -> None:
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(Address), ctypes.py_object, Address)
    capsule = _multiarray_umath._ARRAY_API
    numpy_api = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    api.object_bytes, api.PyArray_New = object.__basicsize__, numpy_api[_PYARRAY_NEW]
    api.ndarray, api.float32, api.float64 = map(id, (np.ndarray, np.dtype("f4"), np.dtype("f8")))
    for name in PYTHON_FUNCTIONS:
        setattr(api, name, _address(ctypes.pythonapi[name]))


def _address(function: Any) -> int:
    return ctypes.cast(function, Address).value or 0


def _returned_by(function: int) -> int:
    return ctypes.CFUNCTYPE(Address)(function)()
