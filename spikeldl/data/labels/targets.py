"""Turn what people record (shares, counts, classes, ordered values) into distributions."""

import logging
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikeldl.data.categories import holds_numbers, report_lookalikes, usual_spellings
from spikeldl.data.checks import (
    Places,
    as_numbers,
    check_degrees,
    check_size,
    first_cell,
    frame_columns,
    normalise_shares,
)
from spikeldl.data.labels.ordered import DEFAULT_BINS, from_ordered, ordered_values
from spikeldl.data.names import DataWarning, quote_names
from spikeldl.data.readers.cells import (
    any_number,
    is_missing,
    is_number,
)
from spikeldl.data.readers.columnar import as_texts
from spikeldl.errors import DataError, SettingError
from spikeldl.limits import MAX_LABELS, check_limit
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)

LABEL_KINDS = ("shares", "counts", "classes", "ordered")
NA_MEANINGS = ("missing", "class")


@dataclass(frozen=True)
class Meaning:
    """What the labels hold. None means: tell from the values."""

    kind: str | None = None
    bins: int | None = None
    spread: float | None = None
    na: str | None = None

    def __post_init__(self) -> None:
        if self.na not in (None, *NA_MEANINGS):
            raise SettingError(f"--na is {self.na!r}. Choose {' or '.join(NA_MEANINGS)}.")
        if self.kind not in (None, *LABEL_KINDS):
            raise SettingError(
                f"Unknown label kind {self.kind!r}. Choose {', '.join(LABEL_KINDS)}."
            )
        if self.bins is not None or self.spread is not None:
            if self.kind not in (None, "ordered"):
                raise SettingError("--bins and --spread are for ordered values. Leave them out.")
            object.__setattr__(self, "kind", "ordered")
        if self.bins is not None and not 2 <= self.bins <= MAX_LABELS:
            raise SettingError(f"--bins is {self.bins}. Give 2 to {MAX_LABELS:,}.")
        if self.spread is not None and not 0 <= self.spread < np.inf:
            raise SettingError(f"--spread is {self.spread}. Give 0 or more.")


def make_labels(
    y: Any,
    kind: str | None = None,
    *,
    bins: int | None = None,
    spread: float | None = None,
    na: str | None = None,
) -> tuple[np.ndarray, Schema]:
    """Return float32 distributions, (n, L), and their schema, for `SpikingLDL.fit`.

    Parameters
    ----------
    y
        (n, L) shares, percentages or counts; or (n,) classes or ordered values. NaN, None and ""
        mark missing labels, and come back as NaN.
    kind
        "shares", "counts", "classes" or "ordered", where the values do not show it.
    bins, spread
        For ordered values: the number of labels, and the Gaussian's standard deviation.
    na
        Whether "NA" among classes is "missing" or a "class", where it looks like the others.
    """
    values = np.asarray(y)
    if values.ndim not in (1, 2) or not values.size:
        raise DataError(f"y has shape {values.shape}. Give one value or one row for each sample.")
    places = Places("y", columns=frame_columns(y))
    return to_distributions(
        values.reshape(len(values), -1), places, Meaning(kind, bins, spread, na)
    )


def to_distributions(
    values: np.ndarray, places: Places, meaning: Meaning, *, votes: bool = False
) -> tuple[np.ndarray, Schema]:
    """Convert a matrix of labels, whose columns `places` may name. `votes` are pooled later."""
    n_columns = values.shape[1]
    if meaning.kind and (meaning.kind in ("classes", "ordered")) != (n_columns == 1):
        raise DataError(
            f"{places.source} has {n_columns} label column(s), which cannot hold {meaning.kind}. "
            "Classes and ordered values take one column; shares and counts one for each label."
        )
    if n_columns > 1:
        D = _from_degrees(as_numbers(values, places), places, meaning.kind)
        names = [name for name in places.columns or () if isinstance(name, str)]
        return D, Schema(tuple(names)) if len(names) == n_columns else Schema.unnamed(n_columns)
    cells = as_texts(values[:, 0])
    counts = Counter(cells)
    distinct = {cell: count for cell, count in counts.items() if not is_missing(cell)}
    if "NA" in counts and _is_na_a_class(list(distinct), meaning, places):
        distinct["NA"] = counts["NA"]
    if len(distinct) < 2:
        raise DataError(
            f"{places.at(column=0)}: the labels take {len(distinct)} different value(s), which "
            "leaves nothing to learn. Check --labels."
        )
    if (meaning.kind or _kind_of_column(distinct, places, votes)) == "classes":
        return _from_classes(cells, distinct, places)
    # Several people's ratings are a distribution already.
    spread = 0.0 if votes and meaning.spread is None else meaning.spread
    return from_ordered(ordered_values(cells, places), places, meaning.bins, spread)


def _from_degrees(values: np.ndarray, places: Places, kind: str | None) -> np.ndarray:
    missing = np.isnan(values)
    if missing.all():
        raise DataError(f"Every label in {places.source} is empty. Check --labels.")
    whole = ((values == np.rint(values)) | missing).all()
    has_gaps = (missing.any(axis=1) & ~missing.all(axis=1)).any()
    silent = (values == 0).all(axis=1)
    are_votes = kind == "counts" or (kind is None and whole and np.nanmax(values) > 1)
    if are_votes and silent.any() and not silent.all():
        warnings.warn(
            f"{places.at(int(silent.argmax()))} has no votes, so it is unlabelled "
            f"({silent.sum():,} of {len(silent):,} rows are).",
            DataWarning,
            stacklevel=5,
        )
        values, missing = np.where(silent[:, None], np.nan, values), missing | silent[:, None]
    degrees = check_degrees(values, places)
    sums, complete = np.nansum(degrees, axis=1), ~missing.any(axis=1)
    totals = sums[complete] if complete.any() else sums.max(keepdims=True)
    # About a hundred votes are no percentages, unless nearly every row has just that many.
    percent = np.mean(np.abs(totals - 100) <= (1 if whole and not has_gaps else 5)) > 0.8
    if kind is None and whole and not percent and sums.max() > 1:
        logger.info("%s: the labels are whole numbers, and are read as counts.", places.source)
        kind = "counts"
    if kind != "counts":
        remedy = (
            "If they are counts or scores, give --label-kind counts to divide rows by their sum."
        )
        total = 100 if percent or np.median(totals) > 50 else 1
        return normalise_shares(degrees, total, places, remedy)
    if (gaps := missing & ~missing.all(axis=1, keepdims=True)).any():
        raise DataError(
            f"{places.at(*first_cell(gaps))}: a count is missing, so the row's total is unknown. "
            "Write 0 for no votes, or leave all of the row's labels empty."
        )
    return (degrees / np.where(complete, sums, 1)[:, None]).astype(np.float32)


def _is_na_a_class(others: Sequence[str], meaning: Meaning, places: Places) -> bool:
    """R writes NA for a missing class. Beside EU and APAC it may as well be North America."""
    like_codes = all(re.fullmatch("[A-Z]{1,5}", name) for name in others)
    if meaning.na is None and like_codes and any(len(name) in (2, 3) for name in others):
        raise DataError(
            f"{places.at(column=0)}: beside {quote_names(others)}, 'NA' may be a class or a "
            "missing label. Say which with --na class or --na missing."
        )
    return meaning.na == "class"


def _kind_of_column(counts: Mapping[str, int], places: Places, votes: bool) -> str:
    # One slip of the keyboard must not turn a column of ages into classes.
    if len(counts) == 2 or not holds_numbers(list(counts)):
        return "classes"
    found = "whole numbers"
    if any((any_number(cell) or 0) % 1 > 0 for cell in counts):
        few_repeat = len(counts) <= min(DEFAULT_BINS, sum(counts.values()) / 3)
        # Halves are ratings, but 250.01 and 401.9 may be diagnoses.
        if not (few_repeat and any((any_number(cell) or 0) % 0.5 > 0 for cell in counts)):
            return "ordered"
        found = f"{len(counts)} numbers that repeat"
    elif votes:
        return "classes"
    raise DataError(
        f"{places.at(column=0)}: {found} may be classes, or ordered values such as ages "
        "and ratings. Say which with --label-kind classes or --label-kind ordered."
    )


def _from_classes(
    cells: Sequence[str], counts: Mapping[str, int], places: Places
) -> tuple[np.ndarray, Schema]:
    spelling = usual_spellings(counts)
    names = sorted(set(spelling.values()))
    if all(map(is_number, names)):
        names.sort(key=lambda name: any_number(name) or 0)
    check_limit(places.at(column=0), len(names), MAX_LABELS, "classes")
    check_size(places.source, (len(cells), len(names)))
    logger.info("%s: %d classes, %s.", places.source, len(names), quote_names(names))
    report_lookalikes(names, places.source, "classes")
    index = {cell: names.index(name) for cell, name in spelling.items()}
    rows = np.vstack([np.eye(len(names)), np.full(len(names), np.nan)]).astype(np.float32)
    return rows[[index.get(cell, -1) for cell in cells]], Schema(tuple(names), task="classes")
