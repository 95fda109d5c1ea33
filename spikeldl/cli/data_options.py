"""The options that say how to read DATA, shared by every command that takes it."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spikeldl.data import Dataset, FileOptions, load_dataset
from spikeldl.data.labels.image_labels import load_image_labels
from spikeldl.data.labels.targets import LABEL_KINDS, NA_MEANINGS
from spikeldl.data.names import quote_names
from spikeldl.errors import SettingError, needs_extra
from spikeldl.schema import ROLES, Schema


def add_file_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options for a table's form and feature columns, and return their group."""
    group = parser.add_argument_group(
        "reading DATA",
        "COLUMNS are names or positions from 1, with commas between; "
        "first:last is a range and 'joy_*' a pattern.",
    )
    add = group.add_argument
    add("--features", metavar="COLUMNS", help="the feature columns, if not all that can be")
    add("--ignore", metavar="COLUMNS", help="columns to leave out")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the largest)")
    return group


def add_label_options(group: argparse._ArgumentGroup) -> None:
    """Add the options that say where the labels are, and how they are recorded."""
    add = group.add_argument
    add("--labels", metavar="COLUMNS", help="a table's label columns")
    add(
        "--label-kind",
        choices=LABEL_KINDS,
        help="what the labels hold, where that is not clear from them",
    )
    add("--votes-by", metavar="COLUMN", help="each row is a vote on the item in this column")
    add(
        "--spread", type=float, metavar="SD", help="width of an ordered value's spread, in its unit"
    )
    add("--images", metavar="FOLDER", help="take features from the images that DATA names")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add --labels and the other options that `load_data` reads."""
    group = add_file_options(parser)
    add_label_options(group)
    add = group.add_argument
    add("--bins", type=int, metavar="N", help="labels to spread an ordered value over")
    add("--na", choices=NA_MEANINGS, help="what NA is among classes, where that is not clear")
    add("--backbone", metavar="NAME", help="timm model for --images (default: mobilenetv3-small)")
    found = "(default: a column that plainly is that)"
    add("--group", metavar="COLUMN|none", help=f"subjects or sessions, held out whole {found}")
    add("--time", metavar="COLUMN|none", help=f"times, held out in stretches {found}")


def file_options(args: argparse.Namespace) -> FileOptions:
    return FileOptions(args.header, args.decimal, args.encoding, args.sheet)


def load_data(source: str | Sequence[str], args: argparse.Namespace) -> Dataset:
    """Read one source, or several as one, as the options of `add_data_options` say."""
    shared = ("labels", "ignore", "votes_by", "label_kind", "bins", "spread", "na", "group", "time")
    options = {name: getattr(args, name) for name in shared}
    options["file_options"] = file_options(args)
    if args.images is None:
        if args.backbone is not None:
            raise SettingError("--backbone turns images into features. Add --images FOLDER.")
        return load_dataset(source, features=args.features, **options)
    if args.features:
        raise SettingError("With --images, the features come from them. Leave out --features.")
    table, *others = [source] if isinstance(source, str) else source
    if others:
        raise SettingError("With --images, DATA is one table of labels. Give only that.")
    found = load_image_labels(args.images, table, **options)
    with needs_extra("vision"):
        from spikeldl.vision import DEFAULT_BACKBONE, extract_features, resolve_backbone

    backbone = resolve_backbone(args.backbone or DEFAULT_BACKBONE)
    X, schema = extract_features(found.paths, backbone), replace(found.schema, backbone=backbone)
    return Dataset(Path(table).stem, X, found.D, schema, found.groups, found.times)


def describe_columns(schema: Schema) -> str:
    """Word each column's role and the reason: a line for the columns that share both."""
    alike: dict[tuple[str, str], list[str]] = {}
    for column in sorted(schema.columns, key=lambda one: ROLES.index(one.role)):
        alike.setdefault((column.role, column.reason), []).append(column.name)
    return "\n".join(
        f"{role:<9} {quote_names(names)}: {reason}" for (role, reason), names in alike.items()
    )
