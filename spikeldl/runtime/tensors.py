"""Read the `IntegerNetwork` back from the named constants of a model's graph.

Compiled code trusts the result, so every tensor is checked here. A fault raises ValueError.
"""

import numpy as np

from spikeldl.limits import MAX_INPUTS, MAX_WIDTH
from spikeldl.network.integer import TOP_WEIGHT, IntegerLayer, IntegerNetwork
from spikeldl.network.parts import Encoding, head_rows
from spikeldl.runtime import wire
from spikeldl.runtime.info import ModelInfo

# Field and type numbers of onnx.proto.
INITIALIZER, TENSOR_NAME = 5, 8
_DIMS, _DATA_TYPE, _RAW_DATA = 1, 2, 9
_TYPES = {b"\x01": "<f4", b"\x03": "i1", b"\x06": "<i4", b"\x0a": "<f2"}


class Tensors:
    """The constants of a graph, by name."""

    def __init__(self, graph: memoryview) -> None:
        stored = wire.payloads(graph, INITIALIZER)
        self._stored = {wire.joined(tensor, TENSOR_NAME).decode(): tensor for tensor in stored}

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def read(self, name: str) -> np.ndarray:
        tensor = self._stored.get(name, b"")
        dtype, content = _TYPES.get(wire.joined(tensor, _DATA_TYPE)), wire.joined(tensor, _RAW_DATA)
        if not (dtype and content):
            raise ValueError(f"it does not hold {name} by itself")
        return np.frombuffer(content, dtype).reshape(wire.integers(wire.joined(tensor, _DIMS)))

    def real(self, name: str, *shape: int) -> np.ndarray:
        array = self.read(name).astype(np.float32)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} is not {shape} finite numbers")
        return array


def read_encoding(tensors: Tensors) -> Encoding:
    """`mean` is not stored, since the first layer's bias includes it. It reads as zero."""
    centre, scale = tensors.read("encoding.centre"), tensors.read("encoding.scale")
    if centre.size > MAX_INPUTS:
        raise ValueError("it has too many inputs")
    parts = {name: np.zeros(centre.size) for name in ("bend", "zero", "mean")}
    for name in ("bend", "zero", "source", "gap"):
        if f"encoding.{name}" in tensors:
            parts[name] = tensors.read(f"encoding.{name}")
    return Encoding(centre, scale, **parts)


def read_network(tensors: Tensors, encoding: Encoding, info: ModelInfo) -> IntegerNetwork:
    schedule = info.schedule if info.n_steps and info.schedule else "count"
    n_in, projection, views = encoding.n_inputs, None, None
    if "projection.weight" in tensors:
        n_out = min(tensors.read("projection.gain").size, MAX_WIDTH)
        projection, n_in = _layer(tensors, "projection", n_in, n_out), n_out
    elif schedule == "stepwise" and "views" in tensors:
        views = tensors.real("views", info.n_steps or 0, 1, n_in)[:, 0]
        if not np.isin(views, (0, 1)).all():
            raise ValueError("its views are not masks")

    sizes = [n_in, *info.widths, head_rows(info.key_width) * info.n_labels]
    layers = []
    for index in range(len(sizes) - 1):
        n_views = len(views) if views is not None and index == 0 else 0
        may_add = 2 <= index < len(info.widths) and sizes[index - 1] == sizes[index + 1]
        n_in, n_out = sizes[index : index + 2]
        layers.append(_layer(tensors, f"layer{index}", n_in, n_out, n_views, may_add))
    *trunk, readout = layers
    return IntegerNetwork(
        encoding,
        projection,
        tuple(trunk),
        readout,
        info.key_width,
        info.output,
        info.schema,
        info.n_steps,
        schedule,
        views,
        info.densities,
    )


def _layer(
    tensors: Tensors, name: str, n_in: int, n_out: int, n_views: int = 0, may_add: bool = False
) -> IntegerLayer:
    weight = tensors.real(f"{name}.weight", n_in, n_out)
    if not (np.abs(weight).max() <= TOP_WEIGHT and np.array_equal(weight, np.rint(weight))):
        raise ValueError(f"{name}.weight is not on the 8-bit grid")
    if n_views:
        bias = tensors.real(f"{name}.bias", n_views, 1, n_out)[:, 0]
    else:
        bias = tensors.real(f"{name}.bias", n_out)
    shortcut = None
    if f"{name}.shortcut" in tensors:
        if not may_add:
            raise ValueError(f"{name}.shortcut has no source")
        shortcut = tensors.real(f"{name}.shortcut", n_out)
    grid = np.ascontiguousarray(weight.T, np.int8)
    return IntegerLayer(grid, tensors.real(f"{name}.gain", n_out), bias, shortcut)
