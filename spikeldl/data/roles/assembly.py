"""From the columns of a training table to a Dataset in which each has its role."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spikeldl.data.categories import find_categories, report_lookalikes, to_codes
from spikeldl.data.checks import find_gaps, narrow_features
from spikeldl.data.columns import REORDERED
from spikeldl.data.dataset import Dataset
from spikeldl.data.names import DataWarning, match_columns, quote_names
from spikeldl.data.readers.table import Table
from spikeldl.data.roles import rules
from spikeldl.data.roles.contents import Asked, Contents, Role, varying
from spikeldl.data.roles.held_out import find_held_out
from spikeldl.data.roles.leaks import label_copies
from spikeldl.errors import DataError
from spikeldl.schema import Column, Schema

logger = logging.getLogger(__name__)

_INPUTS = ("feature", "category")
_SEQUELS = {
    "unused": "--features names the columns to use.",
    "group": "Each is held out whole for scoring; --group none turns that off.",
    "time": "Stretches of it are held out for scoring; --time none turns that off.",
}


def assemble(
    table: Table,
    asked: Asked,
    contents: Contents,
    D: np.ndarray,
    schema: Schema,
    first_votes: np.ndarray | None = None,
) -> Dataset:
    """Decide the roles and gather the features. `first_votes` has the first on each vote's item."""
    decided, of_votes = asked.roles(table), {}
    if not asked.features and len(contents.columns()) > 1:
        for at in rules.row_counters(contents.numbers):
            decided[contents.numeric[at]] = "unused", "numbers the rows"
    if first_votes is not None:
        of_votes = varying(table, contents, first_votes)
        contents = contents.take(np.unique(first_votes))

    groups, times, found = find_held_out(table, asked, contents, D, schema, of_votes)
    decided |= found
    decided |= _own_roles(table, asked, contents, decided, of_votes)

    columns = asked.features or sorted(at for at, role in decided.items() if role[0] in _INPUTS)
    values, categories = _values(table, contents, columns, decided)
    if not asked.features:
        decided |= _without_use(values, columns, D, schema)
        kept = [at for at, one in enumerate(columns) if decided[one][0] in _INPUTS]
        if len(kept) < len(columns):
            values, columns = values[:, kept], [columns[at] for at in kept]
    _report_left_out(table, asked, decided, has_features=bool(columns))

    gaps = tuple(find_gaps(values))
    X = narrow_features(values, table.places(contents.rows, columns), training=True, gaps=gaps)
    _report_doubts(table, asked, columns, values, gaps)
    schema = replace(
        schema,
        feature_names=_feature_names(table, columns),
        categories={at: categories[one] for at, one in enumerate(columns) if one in categories},
        gaps=gaps,
        columns=_listed(table, decided, columns, gaps),
    )
    return Dataset(table.source, X, D, schema, groups, times)


def _own_roles(
    table: Table,
    asked: Asked,
    contents: Contents,
    decided: Mapping[int, Role],
    of_votes: Mapping[int, str],
) -> dict[int, Role]:
    """Return the roles of the columns that are not `decided`."""
    cells, chosen, found = contents.columns(), set(asked.features), {}
    for column in sorted({*table.filled_columns(), *chosen} - set(decided)):
        if chosen and column not in chosen:
            role = "unused", "not in --features"
        elif column not in cells:
            role = "unused", "has no name, like the index of pandas or R"
        else:
            role = rules.judge(table, column, cells[column], chosen=bool(chosen))
        if column in of_votes and role[0] in _INPUTS:
            if chosen or role[0] == "feature":
                raise DataError(
                    f"{of_votes[column]}, a vote on the same item. If the column describes the "
                    "vote and not the item, leave it out with --ignore."
                )
            role = "unused", "describes the vote, not the item"
        found[column] = role
    return found


def _values(
    table: Table, contents: Contents, columns: list[int], decided: Mapping[int, Role]
) -> tuple[np.ndarray, dict[int, tuple[str, ...]]]:
    """Return the `columns` as numbers, and the names in those that are categories."""
    if columns == contents.numeric:
        return contents.numbers, {}
    places = {column: at for at, column in enumerate(contents.numeric)}
    values, categories = np.empty((len(contents.rows), len(columns))), {}
    if places:  # One pass for all; the columns of text are then written over.
        contents.numbers.take([places.get(one, 0) for one in columns], 1, values, "clip")
    for at, column in enumerate(columns):
        if (cells := contents.texts.get(column)) is None:
            continue
        if decided[column][0] == "category":
            categories[column] = names = find_categories(cells) or ()
            own = table.places(contents.rows, [column])
            values[:, at] = to_codes(cells, names, own, 0)
            report_lookalikes(names, own.at(column=0), "categories")
        else:
            values[:, at] = table.to_numbers([cells], contents.rows, [column])[:, 0]
    return values, categories


def _without_use(
    values: np.ndarray, columns: list[int], D: np.ndarray, schema: Schema
) -> dict[int, Role]:
    unknown = [at for at in np.flatnonzero(np.isnan(values[0])) if np.isnan(values[:, at]).all()]
    copies = label_copies(values, D, schema)
    found = {columns[at]: ("unused", "empty") for at in unknown}
    return found | {columns[at]: ("unused", "a copy of the label") for at in copies}


def _report_left_out(
    table: Table, asked: Asked, decided: Mapping[int, Role], *, has_features: bool
) -> None:
    """Warn of each column that is no feature, unless the user has said so."""
    settled = asked.roles(table)
    left_out: dict[Role, list[str | int]] = {}
    for column, role in sorted(decided.items()):
        if column not in settled and role[0] not in ("unused" if asked.features else "", *_INPUTS):
            left_out.setdefault(role, []).append(table.title(column))
    notes = [f"left out column {quote_names(of)} ({why})." for (_, why), of in left_out.items()]
    if not has_features:
        raise DataError(
            f"{table.source} has no columns left to use as features"
            f"{': ' + ' '.join(notes) if notes else '.'} Check --labels, or give --features."
        )
    for (kind, _), note in zip(left_out, notes, strict=True):
        warnings.warn(f"{table.source}: {note} {_SEQUELS[kind]}", DataWarning, stacklevel=5)


def _report_doubts(
    table: Table, asked: Asked, columns: list[int], values: np.ndarray, gaps: tuple[int, ...]
) -> None:
    if gaps:
        titles = quote_names([table.title(columns[at]) for at in gaps])
        logger.info("%s: column %s has gaps, which the model will accept.", table.source, titles)
    for at in rules.like_ids(values) if not asked.features else ():
        logger.warning(
            "%s: column %r is used as a feature, but like an ID it has a different whole "
            "number in every row. If it is one, leave it out with --ignore.",
            *(table.source, table.title(columns[at])),
        )


def _feature_names(table: Table, columns: list[int]) -> tuple[str, ...] | None:
    if not table.names:
        return None
    names = tuple(table.names[column] for column in columns)
    match_columns(names, table.names, table.source)  # `predict` must find each by its name.
    return names


def _listed(
    table: Table, decided: Mapping[int, Role], columns: list[int], gaps: tuple[int, ...]
) -> tuple[Column, ...]:
    listed, with_gaps = [], {columns[at] for at in gaps}
    is_reordered = not table.names and columns != sorted(columns)
    for column, (role, reason) in sorted(decided.items()):
        if is_reordered and role in _INPUTS:
            reason = REORDERED
        elif column in with_gaps:
            reason += ", with gaps"
        listed.append(Column(str(table.title(column)), role, reason))
    return tuple(listed)
