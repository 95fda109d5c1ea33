"""Decide which columns are features, so that an ID never silently becomes one."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from spikeldl.data.names import Selection, is_id_name, match_columns, name_key, quote_names
from spikeldl.data.readers.cells import any_number, is_number, is_text
from spikeldl.data.readers.table import Table
from spikeldl.errors import DataError
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)

_KEEP = "--features names the columns to use."


def spare_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Return the columns that are not `taken`, not IDs, not words, and not a blank margin."""
    spare: list[int] = []
    wordy: list[int] = []
    ids = []
    for column in sorted(set(range(table.width)) - set(taken)):
        cells = table.first_cells(column)
        unnamed = not table.names[column] if table.names else column == table.width - 1
        if unnamed and not any(map(str.strip, cells)):
            continue
        if _is_id(table, column, cells):
            ids.append(column)
        elif not any(map(is_number, cells)) and any(map(is_text, cells)):
            # Text with digits, such as "$12", may be meant as numbers, and is refused when read.
            (spare if any(map(str.isdigit, "".join(cells))) else wordy).append(column)
        else:
            spare.append(column)
    if ids:
        logger.info(
            "%s: left out as an ID: column %s. %s", table.source, _titles(table, ids), _KEEP
        )
    if wordy:
        logger.warning(
            "%s: left out as text: column %s. To learn from categories, encode them as numbers.",
            *(table.source, _titles(table, wordy)),
        )
    return spare


def training_columns(table: Table, features: Selection | None, taken: Collection[int]) -> list[int]:
    """Return the columns to learn from: `features`, or else all the spare ones."""
    columns = table.choose(features) if features else spare_columns(table, taken)
    if twice := sorted(set(columns) & set(taken)):
        raise DataError(
            f"Column {_titles(table, twice)} of {table.source} is named as a feature and also as "
            "a label or as ignored. Give each column one role."
        )
    if not columns:
        raise DataError(f"{table.source} has no columns left to use as features. Check --labels.")
    if table.names:
        chosen = [table.names[column] for column in columns]
        match_columns(chosen, table.names, table.source)  # `predict` must find each by its name.
    return columns


def without_counters(table: Table, columns: list[int], X: np.ndarray) -> list[int]:
    """Return the positions in `X` to keep. A row counter goes; another likely ID is reported."""
    head = X[:100]
    whole = np.flatnonzero((head == np.rint(head)).all(axis=0)) if len(X) >= 10 else ()
    counters = []
    for at in whole:
        if len(set(head[:, at])) < len(head) or len(np.unique(X[:, at])) < len(X):
            continue
        subject = table.source, table.title(columns[at])
        if np.ptp(X[:, at]) == len(X) - 1 and X.shape[1] > 1:
            counters.append(at)
            logger.info("%s: left out column %r, which numbers the rows. %s", *subject, _KEEP)
        elif len(X) >= 30:
            logger.warning(
                "%s: column %r is used as a feature, but like an ID it has a different whole "
                "number in every row. If it is one, leave it out with --ignore.",
                *subject,
            )
    return [at for at in range(X.shape[1]) if at not in counters]


def model_columns(
    table: Table,
    schema: Schema,
    n_features: int,
    features: Selection | None,
    taken: Collection[int],
) -> list[int]:
    """Return the columns to feed to a trained model, in its order."""
    if features:
        columns = table.choose(features)
    elif table.names and schema.feature_names:
        try:
            return match_columns(schema.feature_names, table.names, table.source)
        except DataError as error:
            raise DataError(
                f"{error} Or give the model's columns in order with --features."
            ) from None
    else:
        labels = set(map(name_key, schema.label_names))
        answers = [at for at, name in enumerate(table.names or ()) if name_key(name) in labels]
        columns = spare_columns(table, [*taken, *answers])
    if len(columns) != n_features:
        raise DataError(
            f"{table.source} has {len(columns):,} feature columns, but the model takes "
            f"{n_features:,}. Choose them with --features, or name the others in --id or --ignore."
        )
    return columns


def _is_id(table: Table, column: int, cells: Sequence[str]) -> bool:
    if table.names and is_id_name(table.names[column]):
        # A measurement may be called "index" or "NO" too, but IDs have no fractions.
        fractional = any((any_number(cell) or 0) % 1 > 0 for cell in cells)
        return not (fractional and table.names[column])
    return column == 0 and bool(cells) and sum(map(is_text, set(cells))) == len(cells)


def _titles(table: Table, columns: Sequence[int]) -> str:
    return quote_names([table.title(column) for column in columns])
