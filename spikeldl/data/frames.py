"""Arrays and data frames of any library as a model's rows, by name wherever there are names."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spikeldl.data.categories import find_categories, holds_numbers, to_codes
from spikeldl.data.checks import (
    Places,
    as_numbers,
    check_distributions,
    find_gaps,
    frame_columns,
    narrow_features,
)
from spikeldl.data.labels.known import known_labels
from spikeldl.data.names import DataWarning, match_columns, shows_order
from spikeldl.data.readers.cells import is_missing, is_number
from spikeldl.data.readers.columnar import as_texts
from spikeldl.errors import DataError
from spikeldl.limits import MAX_ROWS, check_limit
from spikeldl.schema import Schema


def model_features(X: Any, schema: Schema, n_features: int) -> np.ndarray:
    """Return the float32 rows, (n, P), that a model with this `schema` takes.

    Parameters
    ----------
    X
        An array, nested lists or a sparse matrix, where a flat sequence is one row; or named
        columns: a pandas, polars or Arrow table, a Series, records, a dict or a list of dicts.
        A category is given by its name, or in a column of numbers by its code.
    """
    if schema.feature_names is None and (names := frame_columns(X)) and not shows_order(names):
        warnings.warn(
            "The model was trained without column names, so those of X cannot be checked, and "
            "its columns go by position. Train with a data frame or a schema.",
            DataWarning,
            stacklevel=3,
        )
    values, places = _matrix(X, schema.feature_names, n_features)
    numbers = _coded(values, schema.categories, places)
    return narrow_features(numbers, places, gaps=schema.gaps, categories=schema.categories)


def check_features(
    X: Any,
    n_features: int | None = None,
    names: Sequence[str] | None = None,
    *,
    training: bool = False,
) -> np.ndarray:
    """Return features that are all numbers as a finite float32 C array of shape (n, P).

    Parameters
    ----------
    n_features
        The width that `X` must have. A flat sequence is then one row.
    names
        The columns to take from a data frame, whatever their order, case or spacing.
    training
        Also refuse a column whose variation float32 cannot hold.
    """
    values, places = _matrix(X, names, n_features)
    return narrow_features(_coded(values, {}, places), places, training=training)


def training_data(
    X: Any, D: Any, schema: Schema | None = None
) -> tuple[np.ndarray, np.ndarray, Schema]:
    """Return float32 features and distributions, and the schema that describes them.

    Frames give their names, text becomes categories, and NaN in `X` a gap. A given `schema` is
    kept, apart from further gaps and any names of features that it lacks.
    """
    values, places = _matrix(X, schema.feature_names if schema else None, None)
    check_limit("X", len(values), MAX_ROWS, "rows")
    if schema is None:
        label_names = frame_columns(D)
        D = check_distributions(D, allow_missing=True)
        schema = Schema(tuple(label_names)) if label_names else Schema.unnamed(D.shape[1])
    else:
        D = model_labels(D, schema, allow_missing=True)
    if not schema.fits(values.shape[1]):
        raise DataError(
            f"The schema names {len(schema.feature_names or ())} features, but X has "
            f"{values.shape[1]}. Give one name for each column."
        )
    categories = schema.categories or _text_columns(values, places)
    numbers = _coded(values, categories, places)
    gaps = tuple(sorted({*schema.gaps, *find_gaps(numbers)}))
    X = narrow_features(numbers, places, training=True, gaps=gaps, categories=categories)
    names = schema.feature_names or (tuple(map(str, places.columns)) if places.columns else None)
    return X, D, replace(schema, feature_names=names, categories=categories, gaps=gaps)


def model_labels(D: Any, schema: Schema, *, allow_missing: bool = False) -> np.ndarray:
    """Return float32 distributions, (n, L), over the labels of `schema` and in their order.

    `D` may also be one column of the schema's classes, or of its ordered values.
    """
    if schema.task != "distribution" and (np.ndim(D) == 1 or np.shape(D)[1:] == (1,)):
        D = known_labels(np.asarray(D).reshape(-1, 1), Places("D"), schema)
    elif frame_columns(D) and schema.label_names != _numbered(schema):
        D, places = _matrix(D, schema.label_names, None, "D")
        D = _coded(D, {}, places)
    D = check_distributions(D, allow_missing)
    if D.shape[1] != len(schema.label_names):
        raise DataError(
            f"The schema names {len(schema.label_names)} labels, but D has {D.shape[1]}. "
            "Give one column for each label."
        )
    return D


def _numbered(schema: Schema) -> tuple[str, ...]:
    return Schema.unnamed(len(schema.label_names)).label_names


def _matrix(
    X: Any, wanted: Sequence[str] | None, n_features: int | None, source: str = "X"
) -> tuple[np.ndarray, Places]:
    """Return the `wanted` columns of `X` as a matrix of numbers, or else of objects."""
    names = frame_columns(X)
    if names is None and wanted and hasattr(X, "iloc") and X.ndim == 2:
        # Numbers such as wavelengths are names too, if the model has them.
        labels = list(map(str, X.columns))
        names = labels if set(wanted) <= set(labels) else None
    if names is None:
        values = _as_array(X, source)
    else:
        same = wanted is None or names == list(wanted)
        chosen = None if same else match_columns(wanted or (), names, source)
        values, names = _take(X, chosen, source), list(wanted or names)
    if values.ndim == 1 and n_features is not None:
        values = values[None]
    if values.ndim != 2 or not values.shape[1]:
        raise DataError(
            f"{source} has shape {values.shape}, but it needs rows and feature columns. "
            "Reshape your data to (rows, features)."
        )
    if n_features is not None and values.shape[1] != n_features:
        raise DataError(
            f"{source} has {values.shape[1]} features, but the model takes {n_features}. "
            "Pass the columns that it was trained on."
        )
    named = names or (wanted if wanted and len(wanted) == values.shape[1] else None)
    return values, Places(source, columns=named)


def _as_array(X: Any, source: str) -> np.ndarray:
    if hasattr(X, "toarray"):
        return as_numbers(X, Places(source))
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise DataError(
            f"The rows of {source} differ in length. Give every row the same columns."
        ) from error
    # numpy makes text of the numbers in a list that holds any.
    return np.array(X, object) if values.dtype.kind in "UST" else values


def _take(X: Any, chosen: Sequence[int] | None, source: str) -> np.ndarray:
    """Return the `chosen` columns of anything that `frame_columns` finds names in."""
    if hasattr(X, "iloc"):
        part = X if chosen is None else X.iloc[:, chosen] if X.ndim == 2 else X.iloc[chosen]
        return np.atleast_2d(part.to_numpy())
    if isinstance(X, list | tuple):
        keys = [list(X[0])[at] for at in (range(len(X[0])) if chosen is None else chosen)]
        return _as_array([[row.get(key) for key in keys] for row in X], source)
    keys = list(X) if isinstance(X, Mapping) else frame_columns(X) or []
    keys = keys if chosen is None else [keys[at] for at in chosen]
    columns = [np.atleast_1d(_as_array(X[key], source)) for key in keys]
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise DataError(f"The columns of {source} differ in length. Give each the same rows.")
    if any(column.dtype.kind not in "fiub" for column in columns):
        columns = [column.astype(object) for column in columns]
    return np.column_stack(columns)


def _is_textual(column: np.ndarray) -> bool:
    return column.dtype == object and any(isinstance(cell, str | bytes) for cell in column)


def _text_columns(values: np.ndarray, places: Places) -> dict[int, tuple[str, ...]]:
    categories = {}
    for at, column in enumerate(values.T if values.dtype == object else ()):
        if _is_textual(column) and not holds_numbers(cells := as_texts(column)):
            if (names := find_categories(cells)) is None:
                raise DataError(
                    f"{places.at(column=at)} is text whose values are all the same, too many, or "
                    "repeat too little, to be a category. Leave it out."
                )
            categories[at] = names
    return categories


def _coded(
    values: np.ndarray, categories: Mapping[int, Sequence[str]], places: Places
) -> np.ndarray:
    """Return a matrix as numbers, with the names of categories as their codes."""
    by_name = [
        at
        for at, names in categories.items()
        if _is_textual(values[:, at]) or (values.dtype == object and any(map(is_number, names)))
    ]
    if values.dtype != object:
        return as_numbers(values, places)
    values = values.copy()
    for at in by_name:
        values[:, at] = to_codes(as_texts(values[:, at]), categories[at], places, at)
    try:
        return values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        # pandas' NA is no float, and neither is an empty string.
        values[np.vectorize(lambda cell: is_missing(str(cell)), [bool])(values)] = np.nan
        return as_numbers(values, places)
