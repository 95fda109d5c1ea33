"""Rows to predict, read in batches that a trained model takes."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikeldl.data.checks import first_cell
from spikeldl.data.columns import FeatureReader
from spikeldl.data.readers.delimited import DelimitedTable
from spikeldl.data.readers.images import list_images, read_image
from spikeldl.data.readers.opening import STANDARD_INPUT
from spikeldl.data.readers.table import Block
from spikeldl.errors import DataError

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Batch:
    X: np.ndarray
    texts: list[list[str]]  # The columns that go with it to the output.


@dataclass(frozen=True)
class BadRow:
    """A row of a stream that gets no answer."""

    message: str
    cells: list[str]  # Those that go to the output; empty where they cannot be told.


def table_batches(
    reader: FeatureReader, carried: Sequence[int], feature_range: np.ndarray
) -> Iterator[Batch | BadRow]:
    """Yield checked features. Warn of values over a whole `feature_range` outside that range."""
    table, n_far = reader.table, 0
    low, high = feature_range.astype(np.float64)
    reach = np.where(high > low, high - low, np.inf)
    lowest, highest = low - reach, high + reach
    for piece in _pieces(reader, carried):
        if isinstance(piece, BadRow):
            yield piece
            continue
        X, block = piece
        far = (lowest > X) | (highest < X)
        if far.any():
            if not n_far:
                row, column = first_cell(far)
                logger.warning(
                    "%s: %.6g is far outside the range of usual training values, about %.3g to "
                    "%.3g, and counts as its edge. Check the unit and the order of the columns.",
                    table.places(block.rows, reader.columns).at(row, column),
                    *(X[row, column], low[column], high[column]),
                )
            n_far += int(far.any(axis=1).sum())
        yield Batch(X, block.texts[len(block.texts) - len(carried) :])
    if n_far > 1:
        logger.warning("%s: %d rows have values far outside that range.", table.source, n_far)


def image_batches(
    sources: Sequence[Path], check: Callable[[np.ndarray, str], np.ndarray]
) -> Iterator[Batch | BadRow]:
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
            name = str(path).encode(errors="replace").decode()
            try:
                yield Batch(check(read_image(path), name), [[name]])
            except (DataError, OSError) as error:
                if source != STANDARD_INPUT:
                    raise
                yield BadRow(str(error), [name])


def _pieces(
    reader: FeatureReader, carried: Sequence[int]
) -> Iterator[tuple[np.ndarray, Block] | BadRow]:
    table, numeric, text = reader.table, reader.numeric, [*reader.text, *carried]
    if not (isinstance(table, DelimitedTable) and table.is_live):
        yield from ((reader.rows(block), block) for block in table.blocks(numeric, text))
        return
    for arrival in table.arrivals():
        waiting = [arrival]
        while waiting:
            first_row, lines = waiting.pop()
            try:
                with table.on_trial():
                    block = table.parse(first_row, lines, numeric, text)
                    piece = block and (reader.rows(block), block)
            except DataError as error:
                if half := len(lines) // 2:  # Halving finds a bad row in few passes.
                    waiting += [(first_row + half, lines[half:]), (first_row, lines[:half])]
                else:
                    yield BadRow(str(error), _carried_cells(table, lines, carried))
                continue
            if piece:
                yield piece


def _carried_cells(table: DelimitedTable, lines: list[str], carried: Sequence[int]) -> list[str]:
    try:
        block = table.parse(0, lines, [], carried)
    except DataError:
        block = None
    return [cells[0] for cells in block.texts] if block else [""] * len(carried)
