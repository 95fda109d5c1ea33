"""Weka's ARFF files, dense or sparse."""

import re
from pathlib import Path

import numpy as np

from spikeldl.data.checks import check_size
from spikeldl.data.readers.columnar import ArrayTable
from spikeldl.data.readers.table import parsing
from spikeldl.errors import needs_extra

# The library knows no dates. As text, they are read like those of any other table.
_DATE = re.compile(r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.I | re.M)


def read_arff(path: Path, encoding: str) -> ArrayTable:
    with needs_extra("train"):
        import arff

    with parsing(path, "ARFF"):
        text = _DATE.sub(r"\1string", path.read_text(encoding).removeprefix("\ufeff"))
        header = arff.loads(text, return_type=arff.DENSE_GEN)  # This reads no row yet.
        names = [name for name, _ in header["attributes"]]
        check_size(str(path), (text.count("\n") - len(names), len(names)))
        cells = np.array(arff.loads(text)["data"], object).reshape(-1, len(names))
    return ArrayTable(str(path), cells, names)
