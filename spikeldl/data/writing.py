"""Write CSV in which text stays text when a spreadsheet opens it."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from spikeldl.data.dataset import Dataset
from spikeldl.errors import SettingError
from spikeldl.formats import PathLike, atomic_path
from spikeldl.schema import Schema

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def check_output(target: PathLike, inputs: Iterable[PathLike], force: bool) -> None:
    """Refuse to replace one of the `inputs`, or without `force` any file at all."""
    path = Path(target)
    if path.is_dir():
        raise SettingError(f"{target} is a folder. Give --out the name of a file.")
    if not path.is_file():
        return
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise SettingError(f"{target} is also an input, and would be lost. Choose another --out.")
    if not force:
        raise SettingError(f"{target} exists. Choose another --out, or replace it with --force.")


def write_table(
    target: PathLike | TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]
) -> None:
    """Write CSV to a stream, or atomically to a path. None and NaN become empty cells."""
    with open_output(target) as stream:
        stream.write(format_row(header))
        stream.writelines(map(format_row, rows))


def write_dataset(target: PathLike | TextIO, dataset: Dataset) -> None:
    """Write features, then labels, as CSV that reads back exactly."""
    numbered = [f"feature_{number}" for number in range(1, dataset.X.shape[1] + 1)]
    header = [*(dataset.schema.feature_names or numbered), *dataset.schema.label_names]
    features = with_names(dataset.X, dataset.schema)
    write_table(target, header, map(chain, features, dataset.D))


def with_names(X: np.ndarray, schema: Schema) -> np.ndarray:
    """Return features as a file holds them: each category's code gives way to its name."""
    if not schema.categories:
        return X
    cells = X.astype(str).astype(object)  # As text, a float32 keeps its short form.
    cells[np.isnan(X)] = None
    for at, names in schema.categories.items():
        cells[:, at] = np.array([*names, None])[np.nan_to_num(X[:, at], nan=-1).astype(int)]
    return cells


@contextmanager
def open_output(target: PathLike | TextIO) -> Iterator[TextIO]:
    """Yield a stream as it is, or a text file that replaces `target` once it is complete."""
    if hasattr(target, "write"):
        if isinstance(target, io.TextIOWrapper) and target is sys.stdout:
            target.reconfigure(encoding="utf-8")  # Whatever the locale, names must come through.
        yield target  # type: ignore[misc]
    elif Path(target).is_char_device() or Path(target).is_fifo():
        with Path(target).open("w", encoding="utf-8", newline="") as stream:
            yield stream
    else:
        with atomic_path(target) as path, path.open("w", encoding="utf-8", newline="") as stream:
            yield stream


def format_row(cells: Iterable[Any]) -> str:
    """Return one line of CSV."""
    return ",".join(map(_format_cell, cells)) + "\n"


def format_columns(columns: Sequence[np.ndarray | Sequence[str]]) -> str:
    """Return lines of CSV from columns of text or finite numbers, which keep seven digits."""
    cells = np.empty((len(columns[0]), len(columns)), object)
    for index, column in enumerate(columns):
        cells[:, index] = column if isinstance(column, np.ndarray) else _format_texts(column)
    line = ",".join("%.7g" if isinstance(column, np.ndarray) else "%s" for column in columns)
    # One formatting call for a whole block is several times as fast as the csv module.
    return ((line + "\n") * len(cells)) % tuple(cells.ravel().tolist())


def _format_texts(texts: Sequence[str]) -> Sequence[str]:
    plain = not re.search(r'[",;\t\r\n]|\0\s*[=+\-@]', "\0" + "\0".join(texts))
    return texts if plain else [_format_cell(text) for text in texts]


def _format_cell(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    text = str(cell)
    if isinstance(cell, str) and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text
    # A spreadsheet set to another separator would start a new cell at a bare semicolon or tab.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
