"""Find a trained model's features in a table, and read them as the model takes them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from spikeldl.data.categories import to_codes
from spikeldl.data.checks import narrow_features
from spikeldl.data.names import (
    Selection,
    is_id_name,
    match_columns,
    name_key,
    quote_names,
    shows_order,
)
from spikeldl.data.readers.cells import is_text
from spikeldl.data.readers.table import Block, Table
from spikeldl.errors import DataError
from spikeldl.schema import Schema

# The reason of features that have no names and are out of their file's order.
REORDERED = "numbered in --features, in another order"


def model_columns(
    table: Table,
    schema: Schema,
    n_features: int,
    features: Selection | None,
    taken: Collection[int],
) -> list[int]:
    """Return the columns to feed to a trained model, in its order."""
    wanted, names = schema.feature_names, table.names
    if wanted and names and not features:
        try:
            return match_columns(wanted, names, table.source)
        except DataError as error:
            raise DataError(
                f"{error} Or give the model's columns in order with --features."
            ) from None
    columns = table.choose(features) or _by_position(table, schema, n_features, taken)
    if len(columns) != n_features:
        raise DataError(
            f"{table.source} has {len(columns):,} feature columns, but the model takes "
            f"{n_features:,}. Choose them with --features, or name the others in --id or --ignore."
        )
    found = [names[column] for column in columns] if names else []
    if wanted and found:
        return [columns[at] for at in match_columns(wanted, found, table.source, renamed=True)]
    if found and not features and not shows_order(found):
        raise DataError(
            f"The model was trained without column names, so it cannot check the order of "
            f"{quote_names(found)} in {table.source}. Give them in the model's order, such as "
            f"--features '{found[0]}:{found[-1]}', or train with names: fit(X, D, schema)."
        )
    return columns


@dataclass(frozen=True, eq=False)
class FeatureReader:
    """Turns blocks of the columns `numeric` and `text` into a model's rows."""

    table: Table
    columns: Sequence[int]
    schema: Schema

    @property
    def numeric(self) -> list[int]:
        return np.delete(self.columns, self._named).tolist()

    @property
    def text(self) -> list[int]:
        return [self.columns[at] for at in self._named]

    @property
    def _named(self) -> list[int]:
        return [] if self.table.is_numeric else sorted(self.schema.categories)

    def rows(self, block: Block) -> np.ndarray:
        """Return checked float32 features. Further columns, after these, are passed over."""
        named, categories = self._named, self.schema.categories
        places = self.table.places(block.rows, self.columns)
        values = block.numbers[:, : len(self.columns) - len(named)]
        if named:
            values = np.insert(values, np.array(named) - np.arange(len(named)), 0, axis=1)
        for at, cells in zip(named, block.texts, strict=False):
            values[:, at] = to_codes(cells, categories[at], places, at)
        return narrow_features(values, places, gaps=self.schema.gaps, categories=categories)


def _by_position(
    table: Table, schema: Schema, n_features: int, taken: Collection[int]
) -> list[int]:
    filled = table.filled_columns()
    spare = [column for column in filled if column not in taken]
    if table.names:
        known = [one.name for one in schema.columns if one.role not in ("feature", "category")]
        others = set(map(name_key, ["", *schema.label_names, *known]))
        names = {column: table.names[column] for column in spare}
        spare = [at for at in spare if not (name_key(names[at]) in others or is_id_name(names[at]))]
    elif len(spare) != n_features and (stored := _stored_places(schema, len(filled))):
        return [filled[at] for at in stored]
    if len(spare) > n_features and not schema.categories:
        spare = [at for at in spare if not all(map(is_text, table.first_cells(at)))]
    return spare


def _stored_places(schema: Schema, width: int) -> list[int]:
    """Return where the features stood in the training file, if `width` is that file's."""
    for layout in (schema.columns, [one for one in schema.columns if one.role != "label"]):
        if len(layout) == width and all(one.reason != REORDERED for one in layout):
            used = {
                one.name: at for at, one in enumerate(layout) if one.role in ("feature", "category")
            }
            return [used[name] for name in schema.feature_names or used]
    return []
