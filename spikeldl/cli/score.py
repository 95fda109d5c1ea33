"""`spikeldl score`: how well a saved model does on labelled rows."""

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from spikeldl import metrics
from spikeldl.cli.data_options import add_file_options, add_label_options, file_options
from spikeldl.data.labels.image_labels import load_image_labels
from spikeldl.data.labels.targets import Meaning
from spikeldl.data.readers.images import read_image
from spikeldl.data.testing import ScoredRows, complete_rows, load_scored_rows
from spikeldl.errors import SettingError, needs_extra
from spikeldl.runtime import ENGINES, Predictor
from spikeldl.schema import Schema

# A confusion matrix of more classes fits no terminal.
_MOST_CLASSES_SHOWN = 20
_BRIEF = ("kl", "chebyshev", "cosine", *metrics.TASK_METRICS)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add("data", nargs="+", metavar="DATA", help="labelled rows that the model has not seen")
    add("--json", action="store_true", help="print every metric, and the classes, as JSON")
    add("--engine", choices=ENGINES, default="auto")
    add_label_options(add_file_options(parser))


def run(args: argparse.Namespace) -> None:
    model = Predictor(args.model, args.engine)
    schema, values = model.info.schema, None
    if model.info.image_side:
        paths, D = _labelled_images(args.data, schema, args)
        Q = np.concatenate([model.predict(read_image(path)) for path in paths])
    else:
        rows = load_test(args.data, schema, model.info.n_features, args)
        D, Q, values = rows.D, model.predict(rows.X), rows.values
    if not args.json:
        print(describe_scores(D, Q, schema, values, brief=False))
        return
    scores = metrics.score(D, Q, schema, values)
    result = {
        "rows": len(D),
        "metrics": {k: None if math.isnan(v) else v for k, v in scores.items()},
    }
    if schema.task == "classes":
        result["classes"] = {"names": schema.label_names, **asdict(metrics.by_class(D, Q))}
    print(json.dumps(result, indent=1))


def load_test(
    source: str | Sequence[str], schema: Schema, n_features: int, args: argparse.Namespace
) -> ScoredRows:
    """Read labelled rows for a model with this `schema`. `args` holds the data options."""
    if args.images is None:
        return load_scored_rows(
            *(source, schema, n_features, args.labels),
            features=args.features,
            ignore=args.ignore,
            votes_by=args.votes_by,
            meaning=Meaning(args.label_kind, spread=args.spread),
            file_options=file_options(args),
        )
    if schema.backbone is None:
        raise SettingError("The model was not trained on images. Leave out --images.")
    paths, D = _labelled_images(source, schema, args)
    with needs_extra("vision"):
        from spikeldl.vision import extract_features

    return ScoredRows(args.images, extract_features(paths, schema.backbone), D, schema)


def describe_scores(
    D: np.ndarray,
    Q: np.ndarray,
    schema: Schema,
    values: np.ndarray | None = None,
    *,
    brief: bool = True,
) -> str:
    """Word the metrics of predictions `Q`, beside those of the best answer that never changes."""
    constant = np.tile(D.mean(axis=0), (len(D), 1))
    ours, plain = (metrics.score(D, one, schema, values) for one in (Q, constant))
    names = [name for name in ours if name in _BRIEF or not brief]
    cells = [[name, f"{ours[name]:.4f}", f"{plain[name]:.4f}"] for name in names]
    table = _table([[f"{len(D):,} rows", "model", "their mean"], *cells])
    if schema.task == "classes":
        return f"{table}\n\n{describe_classes(D, Q, schema)}"
    if ours["kl"] >= plain["kl"]:
        return f"{table}\n\nThe model is no better than always answering these rows' mean."
    return table


def describe_classes(D: np.ndarray, Q: np.ndarray, schema: Schema) -> str:
    """Word each class's count and recall, what it is taken for, and whether that beats a guess."""
    found, names = metrics.by_class(D, Q), schema.label_names
    rows = [
        [name, f"{count:,}", "" if recall is None else f"{recall:.1%}"]
        for name, count, recall in zip(names, found.counts, found.recalls, strict=True)
    ]
    if len(names) <= _MOST_CLASSES_SHOWN:
        header = ["taken for:", *(name[:12] for name in names)]
        tails = [["", *(f"{count:,}" for count in row)] for row in found.confusion]
    else:
        errors = np.array(found.confusion) * (1 - np.eye(len(names), dtype=int))
        header = ["most often taken for"]
        tails = [[f"{names[row.argmax()]} ({row.max():,})" * bool(row.any())] for row in errors]
    body = (row + tail for row, tail in zip(rows, tails, strict=True))
    text = _table([["class", "rows", "recall", *header], *body])
    top = int(np.argmax(found.counts))
    # Rows of a single class leave nothing to beat.
    if np.trace(found.confusion) <= found.counts[top] < len(D):
        text += (
            f"\n\nThe model is no better than always answering the commonest class, "
            f"{names[top]!r}: {np.trace(found.confusion) / len(D):.1%} of rows are right, "
            f"against {found.counts[top] / len(D):.1%}."
        )
    return text


def _labelled_images(
    source: str | Sequence[str], schema: Schema, args: argparse.Namespace
) -> tuple[list[Path], np.ndarray]:
    tables = [source] if isinstance(source, str) else source
    if args.images is None or len(tables) > 1:
        raise SettingError("The model takes images. Give one table of labels, and --images FOLDER.")
    found = load_image_labels(
        *(args.images, tables[0], args.labels),
        ignore=args.ignore,
        votes_by=args.votes_by,
        label_kind=args.label_kind,
        spread=args.spread,
        file_options=file_options(args),
        known=schema,
    )
    kept = complete_rows(found.D, tables[0])
    return [found.paths[row] for row in kept], found.D[kept]


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Align the first column to the left, and the others to the right."""
    rows = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)
