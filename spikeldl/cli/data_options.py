"""The options that say how to read DATA, shared by every command that takes it."""

import argparse
from dataclasses import replace
from pathlib import Path

from spikeldl.data import Dataset, FileOptions, load_dataset
from spikeldl.data.labels.image_labels import load_image_labels
from spikeldl.data.labels.targets import LABEL_KINDS
from spikeldl.errors import SettingError, needs_extra


def add_file_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options for a table's form and feature columns, and return their group."""
    group = parser.add_argument_group(
        "reading DATA",
        "COLUMNS are names or positions from 1, with commas between; "
        "first:last is a range and 'joy_*' a pattern.",
    )
    add = group.add_argument
    add("--features", metavar="COLUMNS", help="the feature columns, if not all but the IDs")
    add("--ignore", metavar="COLUMNS", help="columns to leave out")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the largest)")
    return group


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add --labels and the other options that `load_data` reads."""
    add = add_file_options(parser).add_argument
    add("--labels", metavar="COLUMNS", help="a table's label columns")
    add(
        "--label-kind",
        choices=LABEL_KINDS,
        help="what the labels hold, where that is not clear from them",
    )
    add("--votes-by", metavar="COLUMN", help="each row is a vote on the item in this column")
    add("--bins", type=int, metavar="N", help="labels to spread an ordered value over")
    add("--spread", type=float, metavar="SD", help="width of that spread, in the value's unit")
    add("--images", metavar="FOLDER", help="take features from the images that DATA names")
    add("--backbone", metavar="NAME", help="timm model for --images (default: resnet18)")


def file_options(args: argparse.Namespace) -> FileOptions:
    return FileOptions(args.header, args.decimal, args.encoding, args.sheet)


def load_data(source: str, args: argparse.Namespace) -> Dataset:
    """Read `source` as the options of `add_data_options` say."""
    shared = ("labels", "ignore", "votes_by", "label_kind", "bins", "spread")
    options = {name: getattr(args, name) for name in shared}
    options["file_options"] = file_options(args)
    if args.images is None:
        if args.backbone is not None:
            raise SettingError("--backbone turns images into features. Add --images FOLDER.")
        return load_dataset(source, features=args.features, **options)
    if args.features:
        raise SettingError("With --images, the features come from them. Leave out --features.")
    paths, D, schema = load_image_labels(args.images, source, **options)
    with needs_extra("vision"):
        from spikeldl.vision import DEFAULT_BACKBONE, extract_features, resolve_backbone

    backbone = resolve_backbone(args.backbone or DEFAULT_BACKBONE)
    X = extract_features(paths, backbone)
    return Dataset(Path(source).stem, X, D, replace(schema, backbone=backbone))
