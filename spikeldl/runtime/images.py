"""Pixels: their check, and the backbone that turns them into features."""

from typing import Any

import numpy as np

from spikeldl.errors import DataError
from spikeldl.runtime.engines.onnx import in_batches, open_session

# The shorter side is scaled up before the centre is cut out, so a sliver would fill the memory.
MAX_ASPECT_RATIO = 100


def check_pixels(pixels: Any, source: str = "X") -> np.ndarray:
    """Return one RGB image, (h, w, 3), or several of one size as uint8 (n, h, w, 3)."""
    images = np.asarray(pixels)
    images = images[None] if images.ndim == 3 else images
    if images.dtype != np.uint8 or images.ndim != 4 or images.shape[-1] != 3:
        raise DataError(
            f"This model takes images, but {source} is {images.dtype} of shape {np.shape(pixels)}. "
            "Give uint8 RGB pixels as (height, width, 3) or (images, height, width, 3)."
        )
    short, long = sorted(images.shape[1:3])
    if not 0 < long <= MAX_ASPECT_RATIO * short:
        raise DataError(
            f"{source} is {long} by {short} pixels, but one side may be at most "
            f"{MAX_ASPECT_RATIO} times the other. Crop it."
        )
    return np.ascontiguousarray(images)


class Backbone:
    """Maps checked pixels to features with a graph that has that input and that output."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        self._session = open_session(content, threads)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return in_batches(lambda one: self._session.run(None, {"pixels": one})[0], pixels, 1)
