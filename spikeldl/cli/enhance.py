"""`spikeldl enhance`: turn 0/1 labels into distributions."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from spikeldl.cli.data_options import add_data_options, load_data
from spikeldl.data import write_dataset, write_table
from spikeldl.data.checks import has_labels
from spikeldl.data.plain import PlainFeatures
from spikeldl.data.public import locate
from spikeldl.data.writing import check_output
from spikeldl.errors import SettingError
from spikeldl.train.methods.catalogue import ENHANCERS, look_up, make_method, parse_method
from spikeldl.train.methods.logical import from_shares, to_logical


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="features and 0/1 labels")
    add(
        "--method",
        default="lp",
        metavar="NAME[:SETTING=VALUE,...]",
        help=f"{', '.join(ENHANCERS)} (default: lp)",
    )
    add("--out", type=Path, metavar="FILE.csv", help="default: standard output")
    add("--labels-only", action="store_true", help="leave the features out of the output")
    add("--binarise", action="store_true", help="DATA holds distributions: make them 0/1 first")
    add("--seed", type=int, default=0, metavar="N")
    add("--force", action="store_true", help="replace an existing --out file")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    name, settings = parse_method(args.method)
    look_up(ENHANCERS, name, "enhancement method")
    if args.out is not None:
        if args.out.suffix.lower() not in (".csv", ""):
            raise SettingError(f"enhance writes CSV, not {args.out.suffix}. Name a .csv file.")
        check_output(args.out, [locate(args.data)], args.force)
    enhancer = make_method(name, **{"random_state": args.seed} | settings)
    dataset = load_data(args.data, args)

    labelled = has_labels(dataset.D)
    Y = to_logical(dataset.D) if args.binarise else from_shares(dataset.D, args.data)
    D = dataset.D.copy()
    X = PlainFeatures.fit(dataset.X, dataset.schema).transform(dataset.X)
    D[labelled] = enhancer.fit_transform(X[labelled], Y[labelled])
    target = args.out or sys.stdout
    if args.labels_only:
        write_table(target, dataset.schema.label_names, D)
    else:
        write_dataset(target, replace(dataset, D=D))
