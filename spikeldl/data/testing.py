"""Labelled rows to score a trained model on, in that model's terms."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikeldl.data.columns import FeatureReader, model_columns
from spikeldl.data.dataset import Dataset
from spikeldl.data.labels.known import known_labels
from spikeldl.data.labels.ordered import ordered_values
from spikeldl.data.labels.targets import Meaning
from spikeldl.data.labels.votes import pool_votes
from spikeldl.data.loading import FROM_FILE_NAMES, locate_all, open_labelled, read_labelled
from spikeldl.data.names import Selection, match_columns, name_key, selected_names
from spikeldl.data.readers.columnar import as_texts
from spikeldl.data.readers.joined import JoinedTable
from spikeldl.data.readers.table import FileOptions, Table
from spikeldl.data.roles.leaks import check_last_rows
from spikeldl.errors import DataError, SettingError
from spikeldl.formats import PathLike
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ScoredRows(Dataset):
    """Rows that have every label."""

    values: np.ndarray | None = None  # (n,) ordered values as recorded; `D` ends at the last bin.


def load_scored_rows(
    source: PathLike | Sequence[PathLike],
    schema: Schema,
    n_features: int,
    labels: Selection | None = None,
    *,
    features: Selection | None = None,
    ignore: Selection | None = None,
    votes_by: str | None = None,
    meaning: Meaning | None = None,
    file_options: FileOptions | None = None,
) -> ScoredRows:
    """Read features as `predict` does, and labels from the columns that held them in training."""
    paths, meaning = locate_all(source), meaning or Meaning()
    hints = schema.feature_names or selected_names(labels, features)
    by_file = not labels and any(column.reason == FROM_FILE_NAMES for column in schema.columns)
    with open_labelled(paths, file_options, hints, labels or votes_by, by_file) as (table, apart):
        targets, item = (
            [] if apart else _label_columns(table, labels, schema),
            table.choose(votes_by),
        )
        taken = [*targets, *item, *table.choose(ignore)]
        reader = FeatureReader(
            table, model_columns(table, schema, n_features, features, taken), schema
        )
        text = [*reader.text, *item]
        block, cells, places = read_labelled(table, reader.numeric, text, targets, meaning)
        check_last_rows(block.numbers, [], table.places(block.rows, reader.numeric))
        X = reader.rows(block)
    cells, places = apart or (cells, places)
    if item and meaning.spread is None and schema.label_values:
        meaning = replace(meaning, spread=0.0)
    D, values = known_labels(cells, places, schema, meaning), None
    if item:
        first, D, _ = pool_votes(block.texts[-1], D, schema, places)
        X = X[np.unique(first)]
    elif schema.label_values and cells.shape[1] == 1:
        values = ordered_values(as_texts(cells[:, 0]), places)
    kept = complete_rows(D, table.source)
    return ScoredRows(
        table.source, X[kept], D[kept], schema, values=None if values is None else values[kept]
    )


def complete_rows(D: np.ndarray, source: str) -> np.ndarray:
    """Return the rows that can be scored, and tell of the others."""
    kept = np.flatnonzero(~np.isnan(D).any(axis=1))
    if not kept.size:
        raise DataError(f"No row of {source} has every label. Check --labels.")
    if len(kept) < len(D):
        logger.warning("%s: %d rows lack labels and are not scored.", source, len(D) - len(kept))
    return kept


def _label_columns(table: Table, labels: Selection | None, schema: Schema) -> list[int]:
    if labels:
        return table.choose(labels)
    stored = [column for column in schema.columns if column.role == "label"]
    if isinstance(table, JoinedTable) and stored and stored[0].reason == FROM_FILE_NAMES:
        return [table.file_column]
    names = [column.name for column in stored] or list(schema.label_names)
    if table.names and set(map(name_key, names)) <= set(map(name_key, table.names)):
        return match_columns(names, table.names, table.source)
    filled = table.filled_columns()
    # Without names, the order of several labels could not be checked.
    if not table.names and len(stored) == 1 and len(filled) == len(schema.columns):
        return [filled[at] for at, column in enumerate(schema.columns) if column.role == "label"]
    raise SettingError(
        f"{table.source} has no column {names[0]!r}{' and so on' * bool(names[1:])} with the "
        "model's labels. Name its label columns with --labels."
    )
