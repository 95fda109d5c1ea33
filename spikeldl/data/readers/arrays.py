"""Files of named arrays: NumPy's .npz and MATLAB's .mat. Sizes are checked before loading."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from spikeldl.data.checks import check_size
from spikeldl.data.names import name_key, quote_names
from spikeldl.data.readers.columnar import as_texts
from spikeldl.data.readers.table import MAX_COLUMNS, parsing
from spikeldl.errors import DataError, needs_extra
from spikeldl.limits import MAX_ROWS, check_limit, open_zip

SUFFIXES = (".npz", ".mat")
_ALIASES = {"features": ("features", "feature", "x"), "labels": ("labels", "label", "d", "y")}


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file, each loaded when it is asked for."""

    _path: Path
    _names: list[str]
    _shape: Callable[[str], tuple[int, ...]]
    _load: Callable[[str], Any]

    def get(self, role: str, *, or_only: bool = False) -> np.ndarray:
        """Return "features" or "labels"; with `or_only`, a file's one array under any name."""
        name = self._find(*_ALIASES[role])
        if name is None and or_only and len(self._names) == 1:
            (name,) = self._names
        if name is None:
            raise DataError(
                f"{self._path} has no array named {role!r}; it holds "
                f"{quote_names(self._names) or 'none'}. Save it again with that name."
            )
        return self._read(name)

    def names(self, name: str, width: int) -> list[str] | None:
        """Return the optional list of names for `width` columns."""
        if (found := self._find(name_key(name))) is None:
            return None
        cells = self._read(found).ravel()
        if len(cells) != width:
            raise DataError(
                f"{self._path} has {len(cells)} {name} for {width} columns. Give one for each."
            )
        return as_texts(cells)

    def _find(self, *keys: str) -> str | None:
        return next((name for key in keys for name in self._names if name_key(name) == key), None)

    def _read(self, name: str) -> np.ndarray:
        source = f"{name!r} in {self._path}"
        with parsing(self._path, self._path.suffix):
            shape = self._shape(name)
            check_limit(source, max(shape, default=0), MAX_ROWS, "rows")
            if len(shape) == 2 and shape[0] > 1:
                check_limit(source, shape[1], MAX_COLUMNS, "columns")
            check_size(source, shape)
            array = self._load(name)
            if hasattr(array, "toarray"):
                array = array.tocsc()
                array.check_format()  # Damaged indices would write outside the matrix.
                return array.toarray()
        if not isinstance(array, np.ndarray) or array.dtype.kind in "cV":
            raise DataError(f"{source} is not a plain matrix. Save it as real numbers.")
        if array.dtype == object:
            # A MATLAB cell array holds each value in an array of its own.
            if any(np.size(cell) > 1 for cell in array.flat):
                raise DataError(f"{source} is a cell array of arrays. Save it as one matrix.")
            cells = [np.ravel(cell)[0] if np.size(cell) else "" for cell in array.flat]
            return np.array(cells).reshape(array.shape)
        return array


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    with path.open("rb") as file:
        with parsing(path, path.suffix):
            arrays = (
                _open_npz(path, file) if path.suffix.lower() == ".npz" else _open_mat(path, file)
            )
        yield arrays


def read_npy(path: Path) -> np.ndarray:
    """Map a .npy file into memory, so that its rows are loaded as they are used."""
    with parsing(path, ".npy"):
        with path.open("rb") as file:
            _npy_shape(file, path.stat().st_size, str(path))
        return np.load(path, mmap_mode="r")


def _npy_shape(file: IO[bytes], n_bytes: int, source: str) -> tuple[int, ...]:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise DataError(
            f"{source} holds pickled Python objects, which could run code when loaded. "
            "Save it with .astype(float), or names with .astype(str)."
        )
    if math.prod(shape) * dtype.itemsize > n_bytes:
        raise ValueError(f"it is too short for an array of shape {shape}")
    return shape


def _open_npz(path: Path, file: IO[bytes]) -> Arrays:
    archive = open_zip(file, str(path))

    def shape(name: str) -> tuple[int, ...]:
        entry = archive.getinfo(f"{name}.npy")
        with archive.open(entry) as member:
            return _npy_shape(member, entry.file_size, f"{name!r} in {path}")

    def load(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    return Arrays(path, [name.removesuffix(".npy") for name in archive.namelist()], shape, load)


def _open_mat(path: Path, file: IO[bytes]) -> Arrays:
    with needs_extra("train"):
        from scipy.io import matlab

        if matlab.matfile_version(file)[0] == 2:
            from spikeldl.data.readers.matlab73 import Matlab73

            hdf = Matlab73(file)
            return Arrays(path, hdf.names, hdf.shape, hdf.load)
        from spikeldl.data.readers.matlab5 import Matlab5
    tagged = Matlab5(file)
    return Arrays(path, tagged.names, tagged.shape, tagged.load)
