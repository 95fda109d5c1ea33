"""Check a model file's tensors and pack them into the one buffer that the kernel reads.

The buffer starts with a `MODEL` record and a `LAYER` record for each layer, the projection last.
Their fields in bytes point into the buffer. The kernel trusts all of it, so every tensor is
checked here against the sizes in `ModelInfo`.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from spikeldl.network import BLOCK
from spikeldl.network.integer import TOP_WEIGHT
from spikeldl.network.parts import head_rows
from spikeldl.runtime.engines.event.cpu import TILE
from spikeldl.runtime.info import ModelInfo, damaged
from spikeldl.runtime.model_file import ModelFile

CACHE_LINE = 64
# Queries and keys are padded with zeros to a multiple of this, which the head unrolls.
KEY_GROUP = 4
ABSENT = 0


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names])


MODEL = _record(
    *("n_features", "n_labels", "n_layers", "n_steps", "key_width", "widest"),
    "is_lnf",
    *("centre", "scale", "bend", "zero", "views"),  # In bytes.
)
LAYER = _record("n_in", "n_out", "weights", "gain", "bias", "shortcut")


def pack(model: ModelFile) -> np.ndarray:
    """Return the kernel's buffer for `model`, aligned to a cache line."""
    graph = onnx.load_model_from_string(model.content).graph
    try:
        return _Packer({tensor.name: tensor for tensor in graph.initializer}, model.info).pack()
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(model.path, f"its tensors do not fit its description: {error}") from error


def backbone_of(model: ModelFile) -> bytes:
    """Return the part of an image model that makes the features, which no kernel here runs."""
    whole = onnx.load_model_from_string(model.content)
    front = onnx.utils.Extractor(whole).extract_model(["pixels"], ["features"])
    return front.SerializeToString()


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _padded(array: np.ndarray, n_axes: int = 1) -> np.ndarray:
    """Pad the last `n_axes` axes with zeros to whole tiles."""
    gaps = [(0, -size % TILE) for size in array.shape[-n_axes:]]
    return np.pad(array, [(0, 0)] * (array.ndim - n_axes) + gaps)


class _Packer:
    def __init__(self, tensors: dict[str, onnx.TensorProto], info: ModelInfo) -> None:
        self.tensors, self.info = tensors, info
        self.n_steps = int(info.n_steps or 0)
        self.has_views = info.schedule == "stepwise" and "views" in tensors
        self.widths = [info.n_features, *info.widths, head_rows(info.key_width) * info.n_labels]
        self.parts: dict[int, np.ndarray] = {}
        self.size = MODEL.itemsize + LAYER.itemsize * (len(self.widths) - 1)

    def pack(self) -> np.ndarray:
        info = self.info
        layers = np.array([self._layer(index) for index in range(len(info.widths) + 1)], LAYER)
        header = np.zeros(1, MODEL)
        header["n_features"], header["n_labels"] = info.n_features, info.n_labels
        header["n_layers"], header["n_steps"] = len(info.widths), self.n_steps
        header["key_width"] = _rounded_up(info.key_width, KEY_GROUP)
        header["widest"] = layers["n_in"].max()
        header["is_lnf"] = info.output == "lnf"
        is_bent = "encoding.bend" in self.tensors
        for name in ("centre", "scale", "bend", "zero") if is_bent else ("centre", "scale"):
            header[name] = self._place(_padded(self._real(f"encoding.{name}", info.n_features)))
        if self.has_views:
            views = self._real("views", self.n_steps, 1, info.n_features)
            header["views"] = self._place(_padded(views != 0))

        self.parts |= {0: header, MODEL.itemsize: layers}
        spacious = np.zeros(self.size + CACHE_LINE, np.uint8)
        buffer = spacious[-spacious.ctypes.data % CACHE_LINE :][: self.size]
        for start, part in self.parts.items():
            buffer[start : start + part.nbytes] = part.ravel().view(np.uint8)
        return buffer

    def _layer(self, index: int) -> tuple[int, ...]:
        name, (n_in, n_out) = f"layer{index}", self.widths[index : index + 2]
        stored = self._real(f"{name}.weight", n_in, n_out)
        if not (np.abs(stored).max() <= TOP_WEIGHT and np.array_equal(stored, np.rint(stored))):
            raise ValueError(f"{name}.weight is not on the 8-bit grid")
        steps = (self.n_steps, 1) if index == 0 and self.has_views else ()
        weight, gain = stored.astype(np.int8), self._real(f"{name}.gain", n_out)
        bias = self._real(f"{name}.bias", *steps, n_out)
        shortcut = ABSENT
        if index == len(self.info.widths):
            weight, gain, bias = map(self._with_whole_key_groups, (weight, gain, bias))
        elif f"{name}.shortcut" in self.tensors:
            if index < 2 or self.widths[index - 1] != n_out:
                raise ValueError(f"{name}.shortcut has no source")
            shortcut = self._place(_padded(self._real(f"{name}.shortcut", n_out)))

        weight = _padded(weight, n_axes=2)
        # As (tile, block of inputs, neuron, input), the order in which the kernel reads them.
        tiles = weight.reshape(len(weight) // BLOCK, BLOCK, -1, TILE).transpose(2, 0, 3, 1)
        places = map(self._place, (tiles, _padded(gain), _padded(bias)))
        return *weight.shape, *places, shortcut

    def _with_whole_key_groups(self, outputs: np.ndarray) -> np.ndarray:
        key_size = self.info.key_width * self.info.n_labels
        n_missing = -self.info.key_width % KEY_GROUP * self.info.n_labels
        return np.insert(outputs, np.repeat([key_size, 2 * key_size], n_missing), 0, axis=-1)

    def _real(self, name: str, *shape: int) -> np.ndarray:
        tensor = self.tensors[name]
        if tuple(tensor.dims) != shape or tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError(name)
        return numpy_helper.to_array(tensor).astype(np.float32)

    def _place(self, array: np.ndarray) -> int:
        start = _rounded_up(self.size, CACHE_LINE)
        self.parts[start], self.size = array, start + array.nbytes
        return start
