"""`spikeldl predict`: a header of label names, then one row of CSV for each input row."""

import argparse
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from spikeldl.cli.data_options import add_file_options, file_options
from spikeldl.data.columns import FeatureReader, model_columns
from spikeldl.data.inputs import BadRow, Batch, image_batches, table_batches
from spikeldl.data.names import selected_names
from spikeldl.data.public import locate
from spikeldl.data.readers import images
from spikeldl.data.readers.opening import BINARY_SUFFIXES, STANDARD_INPUT, open_table
from spikeldl.data.readers.records import RecordTable
from spikeldl.data.writing import check_output, format_columns, format_row, open_output
from spikeldl.errors import DataError, SettingError
from spikeldl.runtime import ENGINES, ModelInfo, Predictor
from spikeldl.runtime.engines import cpu_engines
from spikeldl.runtime.images import check_pixels

logger = logging.getLogger(__name__)

_ANSWER_COLUMNS = {"distribution": "top_label", "classes": "class", "ordered": "expected"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add(
        "data",
        nargs="+",
        metavar="DATA",
        help="a file of rows, or - for standard input; for an image model, images and folders",
    )
    add("--out", type=Path, metavar="FILE", help="CSV file to write (default: standard output)")
    add("--force", action="store_true", help="replace an existing --out file")
    add("--engine", choices=ENGINES, default="auto")
    add(
        "--library", type=Path, metavar="PATH", help="run the libmodel.so that `compile` made of it"
    )
    add("--threads", type=int, default=1, metavar="N", help="cores to use (default: 1)")
    add("--id", metavar="COLUMNS", help="columns to copy to the front of the output")
    add("--answer", action="store_true", help="add the top class, or the expected ordered value")
    add(
        "--uncertainty",
        action="store_true",
        help="add LABEL_sd, and the 90%% interval from LABEL_low to LABEL_high",
    )
    add_file_options(parser)


def run(args: argparse.Namespace) -> None:
    model = PatientPredictor(args.model, args.engine, args.threads, args.library)
    info = model.predictor.info
    if args.uncertainty and not info.has_uncertainty:
        raise SettingError(
            f"{args.model} has no uncertainty output. Export it again with --uncertainty."
        )
    if args.uncertainty and not info.has_interval:
        logger.warning(
            "%s was never calibrated: it has no interval, and its spreads are no guide.", args.model
        )
    sources = _sources(args.data, info)
    if args.out is not None:
        if args.out.suffix.lower() in {*BINARY_SUFFIXES, *images.SUFFIXES}:
            raise SettingError(f"predict writes CSV, not {args.out.suffix}. Name a .csv file.")
        redirected = [Path("/dev/stdin")] if STANDARD_INPUT in sources else []
        check_output(args.out, [args.model, *sources, *redirected], args.force)
    if info.schema.task != "distribution" and not args.answer:
        logger.info("--answer adds the column %r.", _ANSWER_COLUMNS[info.schema.task])

    with (
        _read(sources, info, args) as (carried, batches),
        open_output(args.out or sys.stdout) as out,
    ):
        # The header waits for the first row, so that a refused input prints nothing.
        answer_names = _header(info, args)
        header = format_row([*carried, *answer_names])
        n_rows = n_bad = 0
        for batch in batches:
            if isinstance(batch, BadRow):
                logger.error("%s", batch.message)
                lines = format_row([*batch.cells, *[None] * len(answer_names)])
                n_rows, n_bad = n_rows + 1, n_bad + 1
            else:
                lines = format_columns([*batch.texts, *_answers(model, batch.X, args)])
                n_rows += 1 if info.image_side else len(batch.X)
            out.write(header + lines)
            out.flush()
            header = ""
        out.write(header)
    if n_bad:
        raise DataError(f"{n_bad:,} of {n_rows:,} rows got no answer.")


class PatientPredictor:
    """A Predictor that under `auto` loads the event engine only once the input proves long.

    `patience_s` is about what that loading costs, so waiting for it at most doubles the time lost.
    """

    def __init__(
        self,
        path: Path,
        engine: str,
        threads: int,
        library: Path | None = None,
        patience_s: float = 1.0,
    ) -> None:
        waits = engine == "auto" and library is None
        self.predictor = Predictor(path, "onnx" if waits else engine, threads, library=library)
        info = self.predictor.info
        self._may_switch = waits and "event" in cpu_engines(info) and not info.image_side
        self._threads, self._patience_s = threads, patience_s

    def predict(self, X: np.ndarray) -> np.ndarray:
        if self._may_switch and self._patience_s < 0:
            self._may_switch = False
            self.predictor = Predictor(self.predictor.path, "auto", self._threads)
        started = time.perf_counter()
        D = self.predictor.predict(X)
        self._patience_s -= time.perf_counter() - started
        return D


def _sources(words: list[str], info: ModelInfo) -> list[Path]:
    paths = [Path(word) for word in words]
    if info.image_side:
        return paths
    if any(path.suffix.lower() in images.SUFFIXES or path.is_dir() for path in paths):
        raise SettingError(
            f"This model takes rows of {info.n_features} features, not images or folders. "
            "Give a table, or a model that was trained with --images."
        )
    if len(paths) > 1:
        raise SettingError(f"DATA names {len(paths)} files. Give one table at a time.")
    return paths if paths == [STANDARD_INPUT] else [locate(words[0])]


@contextmanager
def _read(
    sources: list[Path], info: ModelInfo, args: argparse.Namespace
) -> Iterator[tuple[list[str], Iterator[Batch | BadRow]]]:
    """Yield the names of the columns that are carried through, and the batches."""
    if info.image_side:
        yield [args.id or "file"], image_batches(sources, check_pixels)
        return
    hints = info.schema.feature_names or selected_names(args.id, args.features)
    with open_table(sources[0], file_options(args), hints) as table:
        carried = table.choose(args.id)
        taken = [*carried, *table.choose(args.ignore)]
        try:
            columns = model_columns(table, info.schema, info.n_features, args.features, taken)
        except DataError:
            is_bare = not (table.names or taken or args.features)
            if not (isinstance(table, RecordTable) and table.is_live and is_bare):
                raise
            # A stream that is joined in mid-line starts with a row of the wrong width.
            table.expect(info.n_features)
            columns = list(range(info.n_features))
        reader = FeatureReader(table, columns, info.schema)
        names = [title if isinstance(title, str) else "id" for title in map(table.title, carried)]
        yield names, table_batches(reader, carried, info.feature_range)


def _header(info: ModelInfo, args: argparse.Namespace) -> list[str]:
    names = list(info.schema.label_names)
    if args.uncertainty:
        suffixes = ["sd" if output == "uncertainty" else output for output in info.spread_outputs]
        names += [f"{name}_{suffix}" for suffix in suffixes for name in names]
    return [*names, _ANSWER_COLUMNS[info.schema.task]] if args.answer else names


def _answers(
    model: PatientPredictor, X: np.ndarray, args: argparse.Namespace
) -> list[np.ndarray | list[str]]:
    """Return the columns under `_header`."""
    D, schema = model.predict(X), model.predictor.info.schema
    tables = [D, *(model.predictor.spread(X) if args.uncertainty else ())]
    columns = [column for table in tables for column in table.T]
    if args.answer and schema.label_values:
        columns.append(D @ np.array(schema.label_values))
    elif args.answer:
        columns.append([schema.label_names[top] for top in D.argmax(axis=1).tolist()])
    return columns
