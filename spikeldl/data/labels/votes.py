"""Pool a table with one row for each vote into one row for each item."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.errors import DataError
from spikeldl.schema import Schema


def pool_votes(
    items: Sequence[str], D: np.ndarray, schema: Schema, places: Places
) -> tuple[np.ndarray, np.ndarray, Schema]:
    """Average the rows of each item, in order of first appearance; empty votes do not count.

    Returns the index of the first row of each row's item, (n,), the distributions and their schema.
    """
    if "" in items:
        raise DataError(f"{places.at(items.index(''))}: the vote names no item. Fill that in.")
    seen: dict[str, int] = {}
    first = np.array([seen.setdefault(item, row) for row, item in enumerate(items)])
    group = np.unique(first, return_inverse=True)[1]
    sums = np.column_stack([np.bincount(group, np.nan_to_num(label)) for label in D.T])
    n_votes = np.column_stack([np.bincount(group, ~np.isnan(label)) for label in D.T])
    with np.errstate(invalid="ignore"):
        means = sums / n_votes
        # Labels seen by different numbers of voters need not add up by themselves.
        totals = np.nansum(means, axis=1)
        means /= np.where(n_votes.all(axis=1), totals, np.maximum(totals, 1))[:, None]
    if schema.task == "classes":
        schema = replace(schema, task="distribution")
    return first, means.astype(np.float32), schema
