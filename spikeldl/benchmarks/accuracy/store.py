"""Finished folds on disk, each named by a digest of everything that decides its result."""

import hashlib
import logging
import math
import os
from dataclasses import astuple
from functools import cache
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator

import spikeldl
from spikeldl.benchmarks.accuracy.folds import Fold, Scores
from spikeldl.data import Dataset
from spikeldl.errors import FormatError
from spikeldl.formats import PathLike, read_json, write_json

logger = logging.getLogger(__name__)

# All other source is in the digest, so a file that is added or moved cannot slip out of it.
_WITHOUT_EFFECT = ("cli", "devices", "native", "benchmarks/measure", "benchmarks/report")
_LIBRARIES = (
    *("numpy", "scipy", "scikit-learn"),
    *("torch", "torch-geometric", "spikingjelly", "onnx", "onnxruntime"),
)


def read_fold(path: PathLike) -> tuple[Scores, float]:
    """Return the metrics and the fit's CPU seconds that a fold file holds."""
    fields = read_json(path, "fold")
    try:
        scores = {k: math.nan if v is None else float(v) for k, v in fields["metrics"].items()}
        return scores, float(fields["fit_cpu_s"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise FormatError(f"{path} is damaged. Delete it.") from error


class FoldStore:
    """Keeps folds in `folder`. A fold that cannot be read or kept costs only its time."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._writable = True
        self._data_digest, self._estimator_digest = cache(_data_digest), cache(_estimator_digest)

    def get(self, fold: Fold) -> tuple[Scores, float] | None:
        """Return the kept result of `fold`, if there is one."""
        try:
            return read_fold(self._path(fold))
        except (OSError, FormatError):
            return None

    def put(self, fold: Fold, scores: Scores, fit_cpu_s: float) -> None:
        """Keep a result, with enough beside it for a person to tell what it is."""
        fields = {
            "data": fold.dataset.name,
            "method": fold.contender.title,
            "seed": fold.seed,
            "fold": fold.index,
            "metrics": {k: None if math.isnan(v) else v for k, v in scores.items()},
            "fit_cpu_s": fit_cpu_s,
        }
        try:
            write_json(self._path(fold), "fold", fields)
        except OSError as error:
            if self._writable:
                logger.warning(
                    "Finished folds cannot be kept in %s (%s), so this sweep could not resume. "
                    "Name another folder with --cache.",
                    self.folder,
                    error.strerror,
                )
            self._writable = False

    def _path(self, fold: Fold) -> Path:
        contender = fold.contender
        facts = (
            _code_digest(),
            self._data_digest(fold.dataset),
            (contender.name, self._estimator_digest(contender.estimator), contender.fixed_seed),
            (astuple(contender.hiding), sorted(contender.export_options.items())),
            (fold.n_folds, fold.index, fold.seed),
        )
        return self.folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.json"


def source_digest(package: Path) -> str:
    """Cover the source itself: an edited checkout keeps its version number."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        name = path.relative_to(package)
        if not any(map(name.is_relative_to, _WITHOUT_EFFECT)):
            digest.update(f"{name.as_posix()}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def _estimator_digest(estimator: BaseEstimator) -> str:
    """Cover each setting, and the content of a file that one names, such as a teacher's."""
    digests = {}
    for name, value in estimator.get_params().items():
        names_file = isinstance(value, str | os.PathLike) and Path(value).is_file()
        digests[name] = joblib.hash(Path(value).read_bytes() if names_file else value)
    return repr(digests)


def _data_digest(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.schema).encode())
    for array in (dataset.X, dataset.D, dataset.groups, dataset.times):
        digest.update(repr(None if array is None else (array.shape, array.dtype)).encode())
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()


@cache
def _code_digest() -> str:
    return repr([source_digest(Path(spikeldl.__file__).parent), *map(version, _LIBRARIES)])
