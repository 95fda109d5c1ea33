"""Rows to predict, read in batches that a trained model takes."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places, first_cell, narrow_features
from spikeldl.data.readers.images import list_images, read_image
from spikeldl.data.readers.opening import STANDARD_INPUT
from spikeldl.data.readers.table import Table

logger = logging.getLogger(__name__)

# The model's input, and the columns of text that go with it.
Batch = tuple[np.ndarray, list[list[str]]]


def table_batches(
    table: Table, columns: Sequence[int], carried: Sequence[int], feature_range: np.ndarray
) -> Iterator[Batch]:
    """Yield checked features. Warn of values over a whole `feature_range` outside that range."""
    low, high = feature_range.astype(np.float64)
    reach = np.where(high > low, high - low, np.inf)
    n_far = 0
    for block in table.blocks(columns, carried):
        places = table.places(block.rows, columns)
        X = narrow_features(block.numbers, places)
        far = (low - reach > X) | (high + reach < X)
        if far.any():
            if not n_far:
                _warn_of_range(X, far, feature_range, places)
            n_far += int(far.any(axis=1).sum())
        yield X, block.texts
    if n_far > 1:
        logger.warning("%s: %d rows have values far outside that range.", table.source, n_far)


def image_batches(sources: Sequence[Path]) -> Iterator[Batch]:
    """Yield the pixels and name of each file, each image in a folder, and each path on stdin."""
    for source in sources:
        if source == STANDARD_INPUT:
            paths: Iterable[Path] = (
                Path(line.rstrip("\r\n")) for line in sys.stdin if line.strip()
            )
        else:
            paths = list_images(source) if source.is_dir() else [source]
        for path in paths:
            # A name that is not UTF-8 could not be written.
            yield read_image(path), [[str(path).encode(errors="replace").decode()]]


def _warn_of_range(X: np.ndarray, far: np.ndarray, known: np.ndarray, places: Places) -> None:
    row, column = first_cell(far)
    logger.warning(
        "%s: %.6g is far outside the range of usual training values, about %.3g to %.3g, and "
        "counts as its edge. Check the unit and the order of the columns.",
        *(places.at(row, column), X[row, column], *known[:, column]),
    )
