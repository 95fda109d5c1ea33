"""Regular lines of delimited text, read in numpy's C parser."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

# What stands in for the usual gaps while numpy reads the line, and what it was.
_STAND_INS = {"+nAN": "", "-nAN": "NA"}


class QuickReader:
    """One `numpy.loadtxt` call that also checks the width of every row."""

    def __init__(self, width: int, numeric: Sequence[int], text: Sequence[int]) -> None:
        kinds = dict.fromkeys(range(width), "U1") | dict.fromkeys(numeric, "f8")
        kinds |= dict.fromkeys(text, "O")
        runs = [(kind, len(list(run))) for kind, run in groupby(kinds.values())]
        self._dtype = np.dtype([("", kind, (length,)) for kind, length in runs])
        self._whole = np.dtype([("", kind.replace("f", "i"), (length,)) for kind, length in runs])
        self._kinds = [kind for kind, _ in runs]
        self._order = {
            kind: np.unique(columns, return_inverse=True)[1]
            for kind, columns in (("f8", numeric), ("O", text))
        }
        self._overlaps = bool(set(numeric) & set(text))

    def read(self, content: str, separator: str) -> tuple[np.ndarray, list[list[str]]]:
        """Return the numbers and the columns of text, or raise ValueError at anything unusual."""
        if self._overlaps:
            raise ValueError("a column is wanted both as numbers and as text")
        try:
            return self._load(content, separator)
        except ValueError:
            if separator == " " or '"' in content or "nAN" in content:
                raise
        numbers, texts = self._load(_fill_gaps(content, separator), separator)
        if np.isnan(numbers).all(axis=1).any():
            raise ValueError("a row may be blank")
        return numbers, [[_STAND_INS.get(cell, cell) for cell in cells] for cells in texts]

    def _load(self, content: str, separator: str) -> tuple[np.ndarray, list[list[str]]]:
        delimiter = None if separator == " " else separator
        # Whole numbers parse faster as such. The letters are those of 1e-3, nan and inf.
        dtype = self._dtype if any(mark in content for mark in ".eEnN") else self._whole
        rows = np.loadtxt(content.split("\n"), dtype, None, delimiter, ndmin=1, quotechar='"')
        texts = self._gather(rows, "O").T.tolist() if "O" in self._kinds else []
        numbers = self._gather(rows, "f8").astype(np.float64, copy=False)
        return numbers, [list(map(str.strip, cells)) for cells in texts]

    def _gather(self, rows: np.ndarray, wanted: str) -> np.ndarray:
        runs = [rows[f"f{at}"] for at, kind in enumerate(self._kinds) if kind == wanted]
        return (np.hstack(runs) if runs[1:] else runs[0]).take(self._order[wanted], axis=1)


def _fill_gaps(content: str, separator: str) -> str:
    content = f"\n{content}\n"
    # Twice between separators, since neighbouring cells share one.
    for pair in (separator * 2, separator * 2, "\n" + separator, separator + "\n"):
        for stand_in, gap in _STAND_INS.items():
            if gap in content:
                content = content.replace(gap.join(pair), stand_in.join(pair))
    return content[1:-1]
