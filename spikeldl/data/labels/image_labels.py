"""A table of labels whose rows name the images in a folder."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.labels.known import known_labels
from spikeldl.data.labels.targets import Meaning, to_distributions
from spikeldl.data.labels.votes import pool_votes
from spikeldl.data.loading import label_columns, read_labelled, report_labels
from spikeldl.data.names import Selection, selected_names
from spikeldl.data.public import locate
from spikeldl.data.readers.images import list_images
from spikeldl.data.readers.opening import open_table
from spikeldl.data.readers.table import FileOptions, Table
from spikeldl.data.roles.contents import Asked, Contents, one_column, varying
from spikeldl.data.roles.held_out import find_held_out
from spikeldl.data.roles.rules import columns_to_read
from spikeldl.errors import DataError
from spikeldl.formats import PathLike
from spikeldl.schema import Column, Schema

logger = logging.getLogger(__name__)

# Every way in which a table may spell an image, with the images so spelt.
Spellings = Mapping[str, set[Path]]


@dataclass(frozen=True, eq=False)
class LabelledImages:
    paths: list[Path]
    D: np.ndarray
    schema: Schema
    groups: np.ndarray | None
    times: np.ndarray | None


def load_image_labels(
    folder: PathLike,
    source: PathLike,
    labels: Selection | None,
    *,
    ignore: Selection | None = None,
    group: str | None = None,
    time: str | None = None,
    votes_by: str | None = None,
    label_kind: str | None = None,
    bins: int | None = None,
    spread: float | None = None,
    na: str | None = None,
    file_options: FileOptions | None = None,
    known: Schema | None = None,
) -> LabelledImages:
    """Return the images that the table `source` names, with their labels.

    The options are those of `load_dataset`. The column of file names is found by its content.
    The labels are put in the terms of a trained model's schema, if one is `known`.
    """
    images, meaning = list_images(folder), Meaning(label_kind, bins, spread, na)
    if known and not labels:
        labels = [column.name for column in known.columns if column.role == "label"]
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
        named = one_column(table, group, "--group"), one_column(table, time, "--time")
        asked = Asked(targets, column, table.choose(ignore), [], *named)
        text = list(dict.fromkeys([*column, *columns_to_read(table, asked)[1]]))
        block, values, places = read_labelled(table, [], text, targets, meaning)
    contents = Contents(block.rows, [], block.numbers, dict(zip(text, block.texts, strict=True)))
    if known:
        D, schema = known_labels(values, places, known, meaning), known
    else:
        D, schema = to_distributions(values, places, meaning, votes=bool(votes_by))
    places = table.places(block.rows, column)
    paths = _resolve(block.texts[0], spellings, places, once=not votes_by)
    of_votes: Collection[int] = ()
    if votes_by:
        first, D, schema = pool_votes(list(map(str, paths)), D, schema, places)
        of_votes, contents = varying(table, contents, first), contents.take(np.unique(first))
        paths = list(dict.fromkeys(paths))
    groups, times, found = find_held_out(table, asked, contents, D, schema, of_votes)
    roles = sorted((asked.roles(table) | found).items())
    schema = replace(
        schema, columns=tuple(Column(str(table.title(at)), *role) for at, role in roles)
    )
    if n_unused := len(images) - len(paths):
        logger.info("%s: %d images are not in %s, and are left out.", folder, n_unused, source)
    report_labels(str(source), D, schema)
    return LabelledImages(paths, D, schema, groups, times)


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
