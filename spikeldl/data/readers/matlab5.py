"""MATLAB's files up to v7, read by SciPy once their tags are known to be sound.

SciPy looks up a tag's type without checking it, so one damaged byte could crash the process.
"""

import math
import os
import struct
from typing import IO, Any

import numpy as np
from scipy.io import loadmat, matlab, whosmat

_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX = 14
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _TEXT, _SPARSE, _NUMBERS = 1, 4, 5, range(6, 16)
_COMPLEX_FLAG = 0x800


class Matlab5:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._variables = whosmat(file)
        self.names = [name for name, _, _ in self._variables]
        self._has_tags = matlab.matfile_version(file)[0] == 1  # Unlike v4.
        file.seek(_HEADER_BYTES - 2)
        self._byte_order = "<" if file.read(2) == b"IM" else ">"

    def shape(self, name: str) -> tuple[int, ...]:
        return self._variables[self.names.index(name)][1]

    def load(self, name: str) -> Any:
        """Return a matrix, a sparse matrix, or None for a struct or complex numbers."""
        if self._has_tags:
            self._file.seek(_HEADER_BYTES)
            for _ in range(self.names.index(name)):
                self._file.seek(self._pair()[1], os.SEEK_CUR)
            # A compressed variable is left to zlib's own checks.
            if self._pair()[0] == _MATRIX and not self._is_plain_matrix():
                return None
        return loadmat(self._file, variable_names=[name])[name]

    def _is_plain_matrix(self) -> bool:
        """Step over a matrix as SciPy will, and raise at the first damaged tag."""
        self._pair()  # The tag of the flags.
        flags, _ = self._pair()
        shape = np.frombuffer(self._values(keep=True), f"{self._byte_order}i4")
        if not len(shape):
            raise ValueError("a matrix has no shape")
        self._values()  # The name.
        kind = flags & 0xFF
        if kind == _CELL:
            tags = (self._pair() for _ in range(math.prod(shape.tolist())))
            return all(n_bytes == 0 or self._is_plain_matrix() for _, n_bytes in tags)
        if flags & _COMPLEX_FLAG or kind not in (_TEXT, _SPARSE, *_NUMBERS):
            return False
        for _ in range(3 if kind == _SPARSE else 1):
            self._values()
        return True

    def _values(self, *, keep: bool = False) -> bytes:
        value_type, n_bytes = self._pair()
        if value_type & 0xFFFF not in _VALUE_TYPES:
            raise ValueError(f"it holds values of the unknown type {value_type & 0xFFFF}")
        if n_inline := value_type >> 16:  # Up to four bytes lie in the tag itself.
            self._file.seek(-4, os.SEEK_CUR)
            return self._file.read(4)[:n_inline]
        values = self._file.read(n_bytes) if keep else b""
        self._file.seek(n_bytes - len(values) + -n_bytes % _TAG_BYTES, os.SEEK_CUR)
        return values

    def _pair(self) -> tuple[int, int]:
        return struct.unpack(f"{self._byte_order}II", self._file.read(_TAG_BYTES))
