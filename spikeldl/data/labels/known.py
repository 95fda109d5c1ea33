"""New labels in the terms of a trained model: its classes, its bins and its order."""

import numpy as np

from spikeldl.data.categories import to_codes
from spikeldl.data.checks import Places
from spikeldl.data.labels.ordered import ordered_values, spread_values
from spikeldl.data.labels.targets import Meaning, to_distributions
from spikeldl.data.names import match_columns
from spikeldl.data.readers.columnar import as_texts
from spikeldl.errors import DataError
from spikeldl.schema import Schema


def known_labels(
    values: np.ndarray, places: Places, schema: Schema, meaning: Meaning | None = None
) -> np.ndarray:
    """Return label cells, (n, 1) or (n, L), as distributions over the labels of `schema`."""
    names, meaning = schema.label_names, meaning or Meaning()
    if values.shape[1] == 1 and schema.label_values:
        grid = np.array(schema.label_values)
        found = ordered_values(as_texts(values[:, 0]), places)
        step = (grid[-1] - grid[0]) / (len(grid) - 1)
        width = 1.0 if meaning.spread is None else meaning.spread / step
        return spread_values(np.interp(found, grid, np.arange(len(grid))), len(grid), width)
    if values.shape[1] == 1:
        codes = to_codes(as_texts(values[:, 0]), names, places, 0, "class")
        rows = np.vstack([np.eye(len(names)), np.full(len(names), np.nan)]).astype(np.float32)
        return rows[np.nan_to_num(codes, nan=-1).astype(int)]
    if values.shape[1] != len(names):
        raise DataError(
            f"{places.source} has {values.shape[1]} label columns, but the model has "
            f"{len(names)} labels. Name one column for each with --labels."
        )
    D, found_schema = to_distributions(values, places, meaning)
    if Schema.unnamed(len(names)).label_names in (names, found_schema.label_names):
        return D
    return D[:, match_columns(names, found_schema.label_names, places.source, renamed=True)]
