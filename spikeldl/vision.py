"""Features from image files, through the very backbone graph that is later deployed."""

import hashlib
import io
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from spikeldl.data.readers.images import read_image
from spikeldl.errors import DataError, needs_extra
from spikeldl.formats import PathLike, cache_folder, write_bytes
from spikeldl.runtime.images import Backbone, check_pixels

logger = logging.getLogger(__name__)

DEFAULT_BACKBONE = "mobilenetv3-small"
_WEIGHTS = {
    "mobilenetv3-small": "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3-large": "mobilenetv3_large_100.ra_in1k",
    "mobilenetv4-small": "mobilenetv4_conv_small.e2400_r224_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
}
# Raise this with any change to the graph, or the cache would serve the old one.
_GRAPH_REVISION = 2


def resolve_backbone(name: str) -> str:
    """Return timm's full name for `name`, so that a model records which weights it used."""
    name = name.removeprefix("timm/")
    return _WEIGHTS.get(name, name)


def save_backbone(name: str, path: PathLike) -> None:
    """Write the backbone with its preprocessing, for `export(..., backbone=path)`."""
    write_bytes(path, _backbone(resolve_backbone(name)))


def extract_features(paths: Sequence[PathLike], name: str = DEFAULT_BACKBONE) -> np.ndarray:
    """Return the (n, P) features of image files. Each is cached under its file's content."""
    with needs_extra("vision"):
        from tqdm import tqdm

    content = _backbone(resolve_backbone(name))
    backbone = Backbone(content, threads=os.cpu_count() or 1)
    folder = cache_folder("features") / _digest(content)
    rows = []
    for path in tqdm(paths, "Reading images", unit="image", disable=None, leave=False):
        entry = folder / f"{_digest(Path(path).read_bytes())}.npy"
        try:
            rows.append(np.load(entry, allow_pickle=False))
        except (OSError, EOFError, ValueError):
            rows.append(backbone(check_pixels(read_image(path), str(path)))[0])
            buffer = io.BytesIO()
            np.save(buffer, rows[-1])
            _keep(entry, buffer.getvalue())
    if not rows:
        raise DataError("No image was given. Name at least one.")
    return np.stack(rows)


@cache
def _backbone(name: str) -> bytes:
    entry = cache_folder("backbones") / f"{_digest(name.encode())}-{_GRAPH_REVISION}.onnx"
    if entry.is_file():
        return entry.read_bytes()
    with needs_extra("vision"):
        from spikeldl.export.graph import OPSET
        from spikeldl.export.images import backbone_file
        from spikeldl.train.backbone import pretrained_graph

        body, config = pretrained_graph(name, OPSET)
    side = config["input_size"][-1]
    content = backbone_file(body, side, config["crop_pct"], config["mean"], config["std"])
    _keep(entry, content)
    return content


def _keep(entry: Path, content: bytes) -> None:
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        write_bytes(entry, content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
