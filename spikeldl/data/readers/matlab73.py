"""MATLAB's v7.3 files, which are HDF5 with every array transposed."""

from typing import IO, Any

import h5py
import numpy as np
from scipy.sparse import csc_array


class Matlab73:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = h5py.File(file, "r")
        # Links could lead to other files.
        self.names = [
            name
            for name in self._file
            if name[0] != "#" and isinstance(self._file.get(name, getlink=True), h5py.HardLink)
        ]

    def shape(self, name: str) -> tuple[int, ...]:
        node = self._file[name]
        if "MATLAB_sparse" in node.attrs:
            return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return getattr(node, "shape", ())[::-1]

    def load(self, name: str) -> Any:
        """Return a matrix, a sparse matrix, or None for a struct."""
        node = self._file[name]
        if "MATLAB_sparse" in node.attrs:
            # A matrix of zeros stores neither values nor row indices.
            parts = [_stored(node[key]) if key in node else () for key in ("data", "ir", "jc")]
            return csc_array(tuple(parts), shape=self.shape(name))
        return self._matrix(node) if isinstance(node, h5py.Dataset) else None

    def _matrix(self, node: h5py.Dataset) -> np.ndarray:
        values, kind = _stored(node).T, node.attrs.get("MATLAB_class")
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        if kind == b"char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        if kind == b"cell":
            return np.frompyfunc(lambda cell: self._matrix(self._file[cell]), 1, 1)(values)
        return values


def _stored(node: h5py.Dataset) -> np.ndarray:
    if node.external or node.is_virtual:
        raise ValueError("it keeps its values in other files")
    return node[()]
