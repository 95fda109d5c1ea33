"""Load a data set for training or evaluation."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places, check_size
from spikeldl.data.dataset import Dataset
from spikeldl.data.labels.targets import Meaning, to_distributions
from spikeldl.data.labels.votes import pool_votes
from spikeldl.data.names import Selection, name_key, quote_names, selected_names
from spikeldl.data.public import locate
from spikeldl.data.readers import arrays
from spikeldl.data.readers.columnar import ArrayTable
from spikeldl.data.readers.joined import JoinedTable
from spikeldl.data.readers.opening import open_table
from spikeldl.data.readers.table import Block, FileOptions, Table
from spikeldl.data.roles.assembly import assemble
from spikeldl.data.roles.contents import Asked, Contents, one_column
from spikeldl.data.roles.leaks import check_labels_are_whole, check_last_rows
from spikeldl.data.roles.rules import columns_to_read
from spikeldl.errors import DataError, SettingError
from spikeldl.formats import PathLike
from spikeldl.limits import MAX_FEATURES, MAX_LABELS, MAX_ROWS, check_limit
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)

# The label cells, with their places, of a file that keeps them apart from its features.
Apart = tuple[np.ndarray, Places]

FROM_FILE_NAMES = "the name of each row's file"


def load_dataset(
    source: PathLike | Sequence[PathLike],
    labels: Selection | None = None,
    *,
    features: Selection | None = None,
    ignore: Selection | None = None,
    group: str | None = None,
    time: str | None = None,
    votes_by: str | None = None,
    label_kind: str | None = None,
    bins: int | None = None,
    spread: float | None = None,
    na: str | None = None,
    file_options: FileOptions | None = None,
) -> Dataset:
    """Read features and labels. `schema.columns` has each column's role, and the reason for it.

    Parameters
    ----------
    source
        A CSV, TSV, ARFF, spreadsheet, Parquet, .npy, .npz or .mat file, or a public set's name.
        Or a list of tables with the same columns; without `labels`, their names are the classes.
    labels, features, ignore
        Columns of a table, by name, position from 1, range ``first:last`` or pattern ``joy_*``.
        The default features are the other numbers and categories; a `DataWarning` names the rest.
    group, time
        The column of subjects, sessions or devices, and that of times; or "none". By default, one
        that plainly is so.
    votes_by
        The column that names the item, where each row is one vote.
    label_kind, bins, spread, na
        What the labels hold; see `make_labels`.
    """
    paths, meaning = locate_all(source), Meaning(label_kind, bins, spread, na)
    hints = selected_names(labels, features)
    with open_labelled(paths, file_options, hints, labels or votes_by) as (table, apart):
        by_file = isinstance(table, JoinedTable) and not labels
        asked = Asked(
            [] if apart else label_columns(table, labels),
            table.choose(features),
            table.choose(ignore),
            one_column(table, votes_by, "--votes-by") or [],
            one_column(table, group, "--group"),
            one_column(table, time, "--time"),
        )
        if by_file:
            _check_no_label_column(table, asked)
            meaning = replace(meaning, kind=meaning.kind or "classes", na="class")
        dataset = _from_table(table, asked, apart, meaning)
    schema = dataset.schema
    if by_file:
        from_names = replace(schema.columns[-1], reason=FROM_FILE_NAMES)
        schema = replace(schema, columns=(*schema.columns[:-1], from_names))
    elif apart and all(column.role == "feature" for column in schema.columns) and not features:
        schema = replace(schema, columns=())  # A matrix that was taken whole has nothing to tell.
    report_labels(table.source, dataset.D, schema)
    name = paths[0].resolve().parent.name if paths[1:] else paths[0].stem
    return replace(dataset, name=name, schema=schema)


def locate_all(source: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return the files that one source, or several, mean."""
    paths = [locate(one) for one in (source if isinstance(source, list | tuple) else [source])]  # type: ignore[arg-type]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise SettingError("Give at least one file, and each file once.")
    return paths


@contextmanager
def open_labelled(
    paths: Sequence[Path],
    options: FileOptions | None,
    hints: Sequence[str],
    columns: object,
    join: bool = False,
) -> Iterator[tuple[Table, Apart | None]]:
    """Open tables as one, or a file of arrays with its labels, for which `columns` are refused.

    With `join`, even a single table gets the column that holds its file's name.
    """
    of_arrays = next((path for path in paths if path.suffix.lower() in arrays.SUFFIXES), None)
    if of_arrays and paths[1:]:
        raise SettingError(
            f"{of_arrays} holds arrays, but only tables can be joined. Give it alone."
        )
    if of_arrays and columns:
        raise SettingError(
            f"{of_arrays} holds its labels as an array of their own. "
            "Leave out --labels and --votes-by, which are for tables."
        )
    if of_arrays:
        yield _read_arrays(of_arrays)
    elif paths[1:] or join:
        yield JoinedTable(paths, options or FileOptions(), hints), None
    else:
        with open_table(paths[0], options or FileOptions(), hints) as table:
            yield table, None


def label_columns(table: Table, labels: Selection | None) -> list[int]:
    columns = table.choose(labels)
    if not columns and isinstance(table, JoinedTable):
        return [table.file_column]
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
    check_size(table.source, (n_rows, len(numeric) + len(text) + len(labels)))
    if len(labels) == 1 and (meaning.kind != "ordered" or isinstance(table, JoinedTable)):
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


def _from_table(table: Table, asked: Asked, apart: Apart | None, meaning: Meaning) -> Dataset:
    numeric, text = columns_to_read(table, asked)
    block, values, places = read_labelled(table, numeric, text, asked.labels, meaning)
    contents = Contents(
        block.rows, numeric, block.numbers, dict(zip(text, block.texts, strict=True))
    )
    everywhere = table.places(block.rows, range(table.width))
    check_last_rows(block.numbers, block.texts, everywhere)
    if len(asked.labels) > 1:
        check_labels_are_whole(values, asked.labels, block.numbers, numeric, everywhere)
    values, places = apart or (values, places)
    D, schema = to_distributions(values, places, meaning, votes=bool(asked.item))
    first_votes = None
    if asked.item:
        first_votes, D, schema = pool_votes(contents.texts[asked.item[0]], D, schema, places)
    return assemble(table, asked, contents, D, schema, first_votes)


def _read_arrays(path: Path) -> tuple[Table, Apart]:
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
    return table, (values, places)


def _check_no_label_column(table: Table, asked: Asked) -> None:
    for column, name in enumerate(table.names or ()):
        is_spoken_for = column in asked.ignored or asked.features
        if name_key(name) in ("label", "class", "target") and not is_spoken_for:
            raise SettingError(
                f"{table.source} has a column {name!r}. Give --labels {name}, or "
                f"--ignore {name} to take the classes from the files' names."
            )
