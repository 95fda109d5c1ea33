"""`spikeldl plot`: the papers' pictures."""

import argparse
import json
import logging
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spikeldl import metrics
from spikeldl.benchmarks.accuracy import pictures
from spikeldl.cli.data_options import add_data_options, load_data
from spikeldl.data import model_features
from spikeldl.data.names import match_columns
from spikeldl.data.public import locate
from spikeldl.data.writing import check_output
from spikeldl.errors import DataError, FormatError, SettingError
from spikeldl.network import Network, load_network, simulate
from spikeldl.runs import files
from spikeldl.runs.reading import load_run
from spikeldl.runtime import Predictor
from spikeldl.schema import Schema
from spikeldl.train.methods.catalogue import look_up

logger = logging.getLogger(__name__)

_DIVERSITIES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
_MOST_PANELS = 24
# A curve or a correlation is settled long before this many rows.
_MOST_ROWS = 5_000


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(required=True, metavar="PICTURE")
    for draw in (_prediction, _matrix, _correlation, _masks, _steps, _scores):
        name = draw.__name__.strip("_")
        command = kinds.add_parser(name, help=draw.__doc__, description=draw.__doc__)
        command.set_defaults(draw=draw, model=None, data=None)
        add = command.add_argument
        if draw is _prediction:
            add("model", type=Path, metavar="MODEL", help="a run, its .npz or an .onnx file")
            add("--rows", default="1,2,3", metavar="A,B", help="samples, from 1 (default: 1,2,3)")
        elif draw in (_matrix, _steps):
            add("model", type=Path, metavar="RUN", help="the folder that train wrote")
        if draw is _matrix:
            add("--row", default="1", metavar="N", help="the sample, from 1 (default: 1)")
        elif draw is _correlation:
            add("--model", type=Path, metavar="RUN", help="add this run's matrix and predictions")
        elif draw is _masks:
            add("--subtasks", type=int, default=10, metavar="N", help="masks to learn (10)")
            add("--diversity", type=float, default=0.2, help="the weight λ of Eq. 1 (0.2)")
            add("--mask-bins", type=int, metavar="N", help="merge ordered labels into N bins first")
        if draw is _scores:
            add("data", metavar="RESULTS.json", help="what evaluate wrote with --out")
        if draw in (_steps, _scores):
            add("--metric", default="kl", help="default: kl")
        else:
            add("data", metavar="DATA", help="a file, or the name of a public data set")
            add_data_options(command)
        add("--out", type=Path, required=True, metavar="FILE", help=", ".join(pictures.SUFFIXES))
        add("--force", action="store_true", help="replace an existing --out file")


def run(args: argparse.Namespace) -> None:
    look_up(dict.fromkeys(pictures.SUFFIXES), args.out.suffix.lower(), "--out suffix")
    inputs = [path for path in (args.model, args.data and locate(args.data)) if path]
    check_output(args.out, inputs, args.force)
    pictures.save(args.draw(args), args.out)
    logger.info("Wrote %s.", args.out)


def _prediction(args: argparse.Namespace) -> Figure:
    """predicted distributions against the truth"""
    if args.model.suffix == ".onnx":
        predictor = Predictor(args.model, engine="onnx")
        if predictor.info.image_side:
            raise SettingError(f"{args.model} takes images. Give its run's folder, and --images.")
        schema, n_features, predict = (
            predictor.info.schema,
            predictor.info.n_features,
            predictor.predict,
        )
    else:
        network = _network(args.model)
        schema, n_features, predict = network.schema, network.n_features, partial(simulate, network)
    X, D = _aligned(args, schema, n_features)
    rows = _rows(args.rows, len(X), _MOST_PANELS)
    titles = [f"sample {row + 1}" for row in rows]
    return pictures.prediction(D[rows], predict(X[rows]), schema.label_names, titles)


def _matrix(args: argparse.Namespace) -> Figure:
    """one sample's label distribution matrix"""
    network = _network(args.model)
    X, D = _aligned(args, network.schema, network.n_features)
    (row,) = _rows(args.row, len(X), 1)
    return pictures.matrix(network, X[row], D[row], f"sample {row + 1}")


def _correlation(args: argparse.Namespace) -> Figure:
    """label correlation in the data, and in a model"""
    if args.model is None:
        dataset = load_data(args.data, args)
        return pictures.correlation({dataset.name: dataset.D}, dataset.schema.label_names)
    network = _network(args.model)
    X, D = _sampled(*_aligned(args, network.schema, network.n_features))
    views = {
        "truth": D,
        "matrix rows, before attention": pictures.distribution_matrix(network, X).mean(axis=2),
        "prediction": simulate(network, X),
    }
    return pictures.correlation(views, network.schema.label_names)


def _masks(args: argparse.Namespace) -> Figure:
    """S-LDL's subtask masks, and their validity"""
    # This loads torch, which no other picture needs.
    from spikeldl.train.subtasks import build_masks, information_rate, learn_masks, mask_valid_rate

    dataset = load_data(args.data, args)
    chosen = build_masks(dataset.D, args.subtasks, args.diversity, n_bins=args.mask_bins)
    if not len(chosen):
        raise SettingError(
            "No valid mask was found. A mask needs at least two labels and must leave one out; "
            "with three labels or more, raise --subtasks or change --diversity."
        )
    learnt = {value: learn_masks(dataset.D, args.subtasks, value) for value in _DIVERSITIES}
    rates = {value: (information_rate(m), mask_valid_rate(m)) for value, m in learnt.items()}
    return pictures.masks(chosen, dataset.schema.label_names, rates)


def _steps(args: argparse.Namespace) -> Figure:
    """accuracy against the number of steps, on a run's held-out rows"""
    held = load_run(args.model)
    X, D = held.X, held.D
    look_up(metrics.score(D, D, held.snn.schema), args.metric, "metric")
    return pictures.steps(held.holdout_snn, held.holdout_mlp, X, D, args.metric)


def _scores(args: argparse.Namespace) -> Figure:
    """the scores of a sweep or an ablation"""
    table: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    try:
        for result in json.loads(Path(args.data).read_bytes())["results"]:
            found = result["metrics"].get(args.metric, {"mean": None})
            if found["mean"] is not None:
                spread = abs(float(found["std"]))
                table[str(result["data"])][str(result["method"])] = float(found["mean"]), spread
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"{args.data} is not what `evaluate --json` writes.") from error
    if not table:
        raise SettingError(f"{args.data} holds no {args.metric!r}. Choose another --metric.")
    return pictures.scores(table, args.metric)


def _network(path: Path) -> Network:
    return load_network(path / files.SNN if path.is_dir() else path)


def _aligned(
    args: argparse.Namespace, model: Schema, n_features: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return DATA's features and labels in the model's order."""
    dataset = load_data(args.data, args)
    X, D, given = dataset.X, dataset.D, dataset.schema
    rows: Any = X
    if given.feature_names and (model.feature_names or given.categories):
        # The file numbers its categories by itself, so they go back to their names.
        rows = dict(zip(given.feature_names, X.T, strict=True))
        for at, names in given.categories.items():
            codes = np.nan_to_num(X[:, at], nan=len(names)).astype(int)
            rows[given.feature_names[at]] = np.array([*names, None])[codes]
    if Schema.unnamed(D.shape[1]).label_names not in (given.label_names, model.label_names):
        D = D[:, match_columns(model.label_names, given.label_names, args.data)]
    if len(given.label_names) != len(model.label_names):
        raise DataError(
            f"{args.data} has {len(given.label_names)} labels, but the model has "
            f"{len(model.label_names)}. Give the labels that it was trained on."
        )
    return model_features(rows, model, n_features), D


def _rows(text: str, n_rows: int, most: int) -> list[int]:
    items = [item.strip() for item in text.split(",")]
    if len(items) > most or not all(i.isdecimal() and 1 <= int(i) <= n_rows for i in items):
        raise SettingError(
            f"Cannot draw {text!r}. Give at most {most} of the samples 1 to {n_rows}."
        )
    return [int(item) - 1 for item in items]


def _sampled(X: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS]
    return X[rows], D[rows]
