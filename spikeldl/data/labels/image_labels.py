"""A table of labels whose rows name the images in a folder."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.labels.targets import Meaning, to_distributions
from spikeldl.data.labels.votes import pool_votes
from spikeldl.data.loading import label_columns, read_labelled, report_labels
from spikeldl.data.names import Selection, selected_names
from spikeldl.data.public import locate
from spikeldl.data.readers.images import list_images
from spikeldl.data.readers.opening import open_table
from spikeldl.data.readers.table import FileOptions, Table
from spikeldl.errors import DataError
from spikeldl.formats import PathLike
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)

# Every way in which a table may spell an image, with the images so spelt.
Spellings = Mapping[str, set[Path]]


def load_image_labels(
    folder: PathLike,
    source: PathLike,
    labels: Selection | None,
    *,
    ignore: Selection | None = None,
    votes_by: str | None = None,
    label_kind: str | None = None,
    bins: int | None = None,
    spread: float | None = None,
    file_options: FileOptions | None = None,
) -> tuple[list[Path], np.ndarray, Schema]:
    """Return the images that the table `source` names, their distributions and the schema.

    The options are those of `load_dataset`. The column of file names is found by its content.
    """
    images, meaning = list_images(folder), Meaning(label_kind, bins, spread)
    spellings, options = _spellings(Path(folder), images), file_options or FileOptions()
    path, hints = locate(source), selected_names(labels)
    with open_table(path, options, hints) as table:
        # Rows of nothing but text look like a header.
        if any(_key(name) in spellings and Path(name).suffix for name in table.names or ()):
            options = replace(options, header=options.header or False)
    with open_table(path, options, hints) as table:
        targets = label_columns(table, labels)
        taken = [*targets, *table.choose(ignore)]
        column = table.choose(votes_by)[:1] or [_file_column(table, taken, spellings, folder)]
        block, values, places = read_labelled(table, [], column, targets, meaning)
    D, schema = to_distributions(values, places, meaning, votes=bool(votes_by))
    places = table.places(block.rows, column)
    paths = _resolve(block.texts[0], spellings, places, once=not votes_by)
    if votes_by:
        _, D, schema = pool_votes(list(map(str, paths)), D, schema, places)
        paths = list(dict.fromkeys(paths))
    if n_unused := len(images) - len(paths):
        logger.info("%s: %d images are not in %s, and are left out.", folder, n_unused, source)
    report_labels(str(source), D, schema)
    return paths, D, schema


def _key(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").casefold()


def _spellings(folder: Path, images: Sequence[Path]) -> Spellings:
    inside, other = defaultdict(set), defaultdict(set)
    for path in images:
        relative = path.relative_to(folder)
        inside[_key(str(relative))].add(path)
        with_folder = Path(folder.absolute().name, relative)
        for form in (
            path,
            path.absolute(),
            with_folder,
            relative.with_suffix(""),
            path.name,
            path.stem,
        ):
            other[_key(str(form))].add(path)
    return {**other, **inside}


def _file_column(table: Table, taken: Sequence[int], spellings: Spellings, folder: PathLike) -> int:
    def merit(column: int) -> tuple[int, int]:
        found = [cell for cell in table.first_cells(column) if _key(cell.strip()) in spellings]
        # A row counter matches 1.jpg too, so whole file names count for more.
        return sum("." in cell for cell in found), len(found)

    merits = {column: merit(column) for column in range(table.width) if column not in taken}
    best = max(merits.values(), default=(0, 0))
    columns = [column for column in merits if merits[column] == best]
    if not any(best):
        raise DataError(
            f"No column of {table.source} names the images in {folder}. Add one with their names."
        )
    if len({tuple(table.first_cells(column)) for column in columns}) > 1:
        raise DataError(
            f"Columns {table.title(columns[0])!r} and {table.title(columns[1])!r} of "
            f"{table.source} could both name the images. Leave one out with --ignore."
        )
    return columns[0]


def _resolve(
    names: Sequence[str], spellings: Spellings, places: Places, *, once: bool
) -> list[Path]:
    paths: list[Path] = []
    seen: set[Path] = set()
    for row, name in enumerate(names):
        found = spellings.get(_key(name), set())
        if len(found) != 1:
            raise DataError(
                f"{places.at(row, 0)}: {len(found)} images in the folder are named {name!r}. "
                "Give the path inside the folder, or remove the row."
            )
        if once and found <= seen:
            raise DataError(
                f"{places.at(row, 0)}: {name!r} has a row already. Remove one, or if each row "
                "is a vote, name this column in --votes-by."
            )
        paths += found
        seen |= found
    return paths
