"""Cross-validate the model and its peers on the same folds, and word the result."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from tabulate import tabulate

from spikeldl import metrics
from spikeldl.data import Dataset
from spikeldl.data.splits import assign_folds
from spikeldl.formats import atomic_path
from tools.accuracy import peers

logger = logging.getLogger(__name__)

N_FOLDS = 5
OURS = "spikeldl"
# A subject's accuracy means little below this many rows.
_LEAST_SUBJECT_ROWS = 30


@dataclass(frozen=True, eq=False)
class Comparison:
    data: Dataset
    tested: np.ndarray  # The numbers of the rows that were answered.
    answers: dict[str, np.ndarray]  # Each method's distributions for them.
    printed: list[dict[str, float]]  # The validation scores that `train` prints, for each fold.

    def kl(self, method: str) -> float:
        return metrics.kl(self.data.D[self.tested], self.answers[method])

    def hits(self, method: str) -> np.ndarray:
        return self.data.D[self.tested].argmax(axis=1) == self.answers[method].argmax(axis=1)

    @property
    def best_peer(self) -> str:
        return min((name for name in self.answers if name in peers.PEERS), key=self.kl)

    @property
    def ratio(self) -> float:
        return self.kl(OURS) / self.kl(self.best_peer)


def compare(
    data: Dataset,
    make_model: Callable[[], Any] | None,
    cache: Path,
    first: int = N_FOLDS,
    rivals: Sequence[str] = tuple(peers.PEERS),
) -> Comparison:
    """Answer the `first` folds with the training mean, the `rivals`, and the model if any."""
    folds = assign_folds(data.D, N_FOLDS, data.groups)
    tested, answers, printed = [], [], []
    for fold in range(min(first, folds.max() + 1)):
        logger.info("%s, fold %d", data.name, fold + 1)
        held = folds == fold
        X, D, rows = data.X[~held], data.D[~held], data.X[held]
        groups = None if data.groups is None else data.groups[~held]
        found = {"mean": np.tile(D.mean(axis=0), (len(rows), 1))}
        for peer in rivals:
            path = cache / f"{data.name}-{fold}-{peer}-{_digest(data, held)}.npy"
            if not path.exists():
                cache.mkdir(parents=True, exist_ok=True)
                Q = peers.answer(peer, X, D, data.schema, groups, rows)
                with atomic_path(path) as hidden, hidden.open("wb") as file:
                    np.save(file, Q)
            found[peer] = np.load(path)
        if make_model:
            model = make_model().fit(X, D, data.schema, groups=groups)
            found[OURS] = model.predict(rows)
            printed.append(model.summary_["scores"]["snn"])
        tested.append(np.flatnonzero(held))
        answers.append(found)
    pooled = {name: np.vstack([found[name] for found in answers]) for name in answers[0]}
    return Comparison(data, np.concatenate(tested), pooled, printed)


def _digest(data: Dataset, held: np.ndarray) -> str:
    """Return what changes with the rows, the folds or the peers' code."""
    arrays = [data.X, data.D, held, *([] if data.groups is None else [data.groups])]
    content = b"".join(array.tobytes() for array in arrays) + Path(peers.__file__).read_bytes()
    return hashlib.sha256(content).hexdigest()[:12]


def report(comparisons: Sequence[Comparison]) -> str:
    """Return Markdown: KL with the accuracy for classes, then the accuracy by subject."""
    rows = [_row(one) for one in comparisons]
    if all(one.printed for one in comparisons):
        mean = geometric_mean(one.ratio for one in comparisons)
        rows.append({"Table": "Geometric mean", "Ratio to best peer": f"{mean:.3f}"})
    parts = [tabulate(rows, "keys", "github", disable_numparse=True)]
    return "\n\n".join(parts + [_by_subject(one) for one in comparisons if _has_subjects(one.data)])


def _row(one: Comparison) -> dict[str, str]:
    data = one.data
    row = {"Table": data.name, "Rows × features": "{:,} × {}".format(*data.X.shape)}
    row["Labels"] = f"{data.D.shape[1]} {data.schema.task}".replace("distribution", "shares")
    for name in one.answers:
        accuracy = f" ({one.hits(name).mean():.1%})" if data.schema.task == "classes" else ""
        row[name] = f"{one.kl(name):#.3g}{accuracy}"
    return row | ({"Ratio to best peer": f"{one.ratio:.3f}"} if one.printed else {})


def _has_subjects(data: Dataset) -> bool:
    if data.groups is None or data.schema.task != "classes":
        return False
    return bool(np.unique(data.groups, return_counts=True)[1].min() >= _LEAST_SUBJECT_ROWS)


def _by_subject(one: Comparison) -> str:
    subjects = np.asarray(one.data.groups)[one.tested]
    lines = [f"Accuracy on {one.data.name}, for {len(set(subjects))} new subjects:\n"]
    for name, title in ((OURS, OURS), ("linear", "logistic regression")):
        if name in one.answers:
            hits = one.hits(name)
            each = [hits[subjects == subject].mean() for subject in np.unique(subjects)]
            lines.append(
                f"- {title}: {hits.mean():.1%}; by subject {min(each):.1%} to {max(each):.1%}, "
                f"standard deviation {np.std(each):.1%}"
            )
    if one.printed:
        shown = ", ".join(f"{scores['accuracy']:.1%}" for scores in one.printed)
        lines.append(f"- printed by `train`, fold by fold: {shown}")
    return "\n".join(lines)
