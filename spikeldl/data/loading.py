"""Load a data set for training or evaluation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places, check_size, first_cell, narrow_features
from spikeldl.data.columns import training_columns, without_counters
from spikeldl.data.dataset import Dataset
from spikeldl.data.labels.targets import Meaning, to_distributions
from spikeldl.data.labels.votes import pool_votes
from spikeldl.data.names import Selection, quote_names, selected_names
from spikeldl.data.public import locate
from spikeldl.data.readers import arrays
from spikeldl.data.readers.columnar import ArrayTable
from spikeldl.data.readers.opening import open_table
from spikeldl.data.readers.table import Block, FileOptions, Table
from spikeldl.errors import DataError, SettingError
from spikeldl.formats import PathLike
from spikeldl.limits import MAX_FEATURES, MAX_LABELS, MAX_ROWS, check_limit
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)


def load_dataset(
    source: PathLike,
    labels: Selection | None = None,
    *,
    features: Selection | None = None,
    ignore: Selection | None = None,
    votes_by: str | None = None,
    label_kind: str | None = None,
    bins: int | None = None,
    spread: float | None = None,
    file_options: FileOptions | None = None,
) -> Dataset:
    """Read features and labels from a file or a public data set.

    Parameters
    ----------
    source
        A CSV, TSV, spreadsheet, Parquet, .npy, .npz or .mat file, or a public set's name.
    labels, features, ignore
        Columns of a table, by name, position from 1, range ``first:last`` or pattern ``joy_*``.
        By default the features are all other columns but IDs.
    votes_by
        The column that names the item, where each row is one vote.
    label_kind, bins, spread
        What the labels hold; see `make_labels`.
    """
    path, meaning = locate(source), Meaning(label_kind, bins, spread)
    if path.suffix.lower() in arrays.SUFFIXES:
        if labels or votes_by:
            raise SettingError(
                f"{path} holds its labels as an array of their own. "
                "Leave out --labels and --votes-by, which are for tables."
            )
        X, D, schema = _from_arrays(path, features, ignore, meaning)
    else:
        hints = selected_names(labels, features)
        with open_table(path, file_options or FileOptions(), hints) as table:
            X, D, schema = _from_table(table, labels, features, ignore, votes_by, meaning)
    report_labels(str(path), D, schema)
    return Dataset(path.stem, X, D, schema)


def label_columns(table: Table, labels: Selection | None) -> list[int]:
    columns = table.choose(labels)
    if not columns:
        found = quote_names(table.names) if table.names else f"numbered 1 to {table.width}"
        raise SettingError(
            f"Name the label columns of {table.source} with --labels. Its columns are {found}."
        )
    check_limit(table.source, len(columns), MAX_LABELS, "labels")
    return columns


def read_labelled(
    table: Table,
    numeric: Sequence[int],
    text: Sequence[int],
    labels: Sequence[int],
    meaning: Meaning,
) -> tuple[Block, np.ndarray, Places]:
    """Read a whole table. Return its other columns, its label cells, and their places."""
    n_rows = table.count_rows()
    check_limit(table.source, n_rows, MAX_ROWS, "rows")
    check_limit(table.source, len(numeric), MAX_FEATURES, "features")
    check_size(table.source, (n_rows, len(numeric) + len(labels)))
    if len(labels) == 1 and meaning.kind != "ordered":
        block = table.read(numeric, [*text, *labels])
        values = np.array(block.texts.pop(), object)[:, None]
    else:
        block = table.read([*numeric, *labels], text)
        values = block.numbers[:, len(numeric) :]
        block = replace(block, numbers=block.numbers[:, : len(numeric)])
    return block, values, table.places(block.rows, labels)


def report_labels(source: str, D: np.ndarray, schema: Schema) -> None:
    """Tell the user what is unusual about labels that are fit for training."""
    missing = np.isnan(D)
    n_unlabelled = int(missing.all(axis=1).sum())
    if n_unlabelled:
        logger.info("%s: %d of %d rows have no labels.", source, n_unlabelled, len(D))
    if n_partial := int(missing.any(axis=1).sum()) - n_unlabelled:
        logger.info("%s: %d rows have empty labels, read as unknown, not 0.", source, n_partial)
    unused = [schema.label_names[at] for at in np.flatnonzero(~(D > 0).any(axis=0))]
    if unused:
        logger.info("%s: label %s is never above zero.", source, quote_names(unused))


def _from_table(
    table: Table,
    labels: Selection | None,
    features: Selection | None,
    ignore: Selection | None,
    votes_by: str | None,
    meaning: Meaning,
) -> tuple[np.ndarray, np.ndarray, Schema]:
    targets, item = label_columns(table, labels), table.choose(votes_by)
    if len(item) > 1:
        raise SettingError(f"--votes-by names {len(item)} columns. Give the one with the item.")
    columns = training_columns(table, features, [*targets, *item, *table.choose(ignore)])
    block, values, places = read_labelled(table, columns, item, targets, meaning)
    D, schema = to_distributions(values, places, meaning, votes=bool(item))
    X, schema, places = _features(table, columns, block, schema, chosen=bool(features))
    if item:
        first, D, schema = pool_votes(block.texts[0], D, schema, places)
        if (differs := X[first] != X).any():
            row, column = first_cell(differs)
            raise DataError(
                f"{places.at(row, column)}: the value differs from that in row "
                f"{block.rows[first[row]]}, a vote on the same item. If the column describes the "
                "vote and not the item, leave it out with --ignore."
            )
        X = X[np.unique(first)]
    return X, D, schema


def _from_arrays(
    path: Path, features: Selection | None, ignore: Selection | None, meaning: Meaning
) -> tuple[np.ndarray, np.ndarray, Schema]:
    with arrays.open_arrays(path) as named:
        matrix, values = named.get("features"), named.get("labels")
        if values.ndim == 1 or values.shape == (1, len(matrix)):
            values = values.reshape(-1, 1)
        if (matrix.ndim, values.ndim) != (2, 2) or len(matrix) != len(values) or not values.size:
            raise DataError(
                f"{path} has features of shape {matrix.shape} and labels of shape {values.shape}. "
                "Give both one row for each sample; one of them may need transposing."
            )
        table = ArrayTable(str(path), matrix, named.names("feature_names", matrix.shape[1]))
        names = named.names("label_names", values.shape[1]) if values.shape[1] > 1 else None
    rows = range(1, len(matrix) + 1)
    places = Places(f"The labels of {path}", rows, names or range(1, values.shape[1] + 1))
    D, schema = to_distributions(values, places, meaning)
    columns = training_columns(table, features, table.choose(ignore))
    X, schema, _ = _features(table, columns, table.read(columns), schema, chosen=bool(features))
    return X, D, schema


def _features(
    table: Table, columns: list[int], block: Block, schema: Schema, *, chosen: bool
) -> tuple[np.ndarray, Schema, Places]:
    """Check and name the features. Unless the user has `chosen` them, row counters go."""
    numbers = block.numbers
    if not chosen and len(kept := without_counters(table, columns, numbers)) < len(columns):
        columns, numbers = [columns[at] for at in kept], numbers[:, kept]
    places = table.places(block.rows, columns)
    names = tuple(table.names[column] for column in columns) if table.names else None
    X = narrow_features(numbers, places, training=True)
    if _ends_with_totals(numbers):
        raise DataError(f"{places.at(len(X) - 1)} is the total of the rows above. Remove it.")
    return X, replace(schema, feature_names=names), places


def _ends_with_totals(numbers: np.ndarray) -> bool:
    above, last = numbers[:-1], numbers[-1]
    if len(above) < 5:
        return False
    # In a column that is mostly zero, the last value may equal the sum by chance.
    is_total = np.isclose(last, above.sum(axis=0), 1e-3, 0) & (last != above).all(axis=0)
    return bool(is_total.mean() > 0.5)
