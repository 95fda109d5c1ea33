"""Random tables, written by the standard library, must read back; random damage must not crash."""

import csv
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spikeldl.data import FileOptions, load_dataset, write_table
from spikeldl.data.readers.delimited import DelimitedTable
from spikeldl.data.readers.opening import open_table
from spikeldl.data.writing import format_columns
from spikeldl.errors import SpikeLDLError

matrices = arrays(
    np.float64,
    st.tuples(st.integers(1, 6), st.integers(2, 5)),
    elements=st.floats(-1e30, 1e30, allow_subnormal=False),
)
texts = st.text("ab1 ,;.\t\n\"'=+-@é語", max_size=6)


class Trickle(io.RawIOBase):
    """A pipe that delivers a few bytes at a time."""

    def __init__(self, content, step):
        self.pieces = (content[at : at + step] for at in range(0, len(content), step))

    def read1(self, _):
        return next(self.pieces, b"")


@settings(max_examples=200)
@given(
    matrices,
    st.none() | st.lists(texts, min_size=6, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
    st.sampled_from([1, 7, 50, 10**6]),
)
def test_any_dialect_reads_back_however_it_arrives(
    X, ids, separator, mark, end, quoting, top, step
):
    names, front = [f"x{at}" for at in range(X.shape[1])], int(ids is not None)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(["id"][:front] + names)
    for at, row in enumerate(X):
        writer.writerow((ids or [])[at : at + 1] + [f"{v:.17e}".replace(".", mark) for v in row])
    stream = Trickle((top + text.getvalue()).encode(), step)

    table = DelimitedTable(stream, "stream", FileOptions(), ())
    block = table.read(table.choose(names[::-1]), [0][:front])
    np.testing.assert_array_equal(block.numbers, X[:, ::-1])
    assert block.texts == [[cell.strip() for cell in (ids or [])[: len(X)]]][:front]


@given(matrices, st.sampled_from([".xlsx", ".parquet", ".npy", ".npz"]))
def test_every_binary_format_reads_back(tmp_path_factory, X, suffix):
    path, frame = tmp_path_factory.mktemp("any") / f"a{suffix}", pd.DataFrame(X).add_prefix("x")
    if suffix.startswith(".np"):
        (np.save if suffix == ".npy" else np.savez)(path, X)
    else:
        (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path, index=False)
    with open_table(path, FileOptions()) as table:
        found = table.read(list(range(X.shape[1]))).numbers
    np.testing.assert_allclose(found, X, rtol=1e-15)  # A workbook keeps 16 digits.


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spikeldl.data.DataWarning")
@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 45), st.text('01.,;"\n\t #%-xe', max_size=3)), max_size=6),
    st.sampled_from(["a,b", "b", "1:2"]),
)
def test_damaged_text_gives_a_result_or_a_message(tmp_path_factory, edits, labels):
    text = list("x,y,a,b\n1.5,2,0.5,0.5\n3,4,1,0\n5,6.5,0.25,0.75\n")
    for at, replacement in edits:
        text[at] = replacement
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text("".join(text))
    with suppress(SpikeLDLError):
        dataset = load_dataset(path, labels)
        assert np.isfinite(np.delete(dataset.X, dataset.schema.gaps, axis=1)).all()
        assert (np.nansum(dataset.D, axis=1) < 1.0001).all()


@given(st.lists(texts, min_size=1, max_size=4))
def test_written_text_is_never_a_formula_and_both_writers_agree(cells):
    stream = io.StringIO()
    write_table(stream, ["text", "n"], [[cell, -1] for cell in cells])
    body = stream.getvalue().removeprefix("text,n\n")
    assert body == format_columns([cells, -np.ones(len(cells))])
    for cell, (found, number) in zip(cells, csv.reader(io.StringIO(body)), strict=True):
        assert (found, number) in ((cell, "-1"), ("'" + cell, "-1"))
        if found.lstrip().startswith(tuple("=+-@")):
            assert np.isfinite(float(found))
