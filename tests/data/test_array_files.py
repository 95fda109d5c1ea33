"""NumPy and MATLAB files, damaged files of every kind, and the limits."""

import io
import zipfile
from functools import partial

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

from spikeldl.data import load_dataset
from spikeldl.errors import DataError

X = np.array([[1.5, 0, 0], [0, -2, 0], [0, 0, 0], [4, 0, 0.25]])
D = np.array([[0.25, 0.75], [1, 0], [0.5, 0.5], [0, 1]])


def save_v73(path, **arrays):
    """Write MATLAB's HDF5 layout by hand: transposed, sparse as groups, cells as references."""

    def put(name, value):
        if isinstance(value, csc_array):
            node = file.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"] = value.data
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            return node
        if isinstance(value, list):
            cells = [[put(f"#refs#/{name}{at}", text).ref] for at, text in enumerate(value)]
            kind, data = "cell", np.array(cells, h5py.ref_dtype)
        elif isinstance(value, str):
            kind, data = "char", np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
        else:
            kind, data = "double", value.T
        node = file.create_dataset(name, data=data)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            put(name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v6(path, do_compression=False, **arrays):
    cells = {name: np.array(v, object) for name, v in arrays.items() if isinstance(v, list)}
    savemat(path, arrays | cells, do_compression=do_compression)


save_v7 = partial(save_v6, do_compression=True)
WRITERS = {
    "a.npz": np.savez,
    "b.npz": np.savez_compressed,
    "v6.mat": save_v6,
    "v7.mat": save_v7,
    "v73.mat": save_v73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_and_their_names_are_read(tmp_path, name):
    names = {"label_names": ["joy", "müde"], "feature_names": ["a", "bb", "c"]}
    WRITERS[name](tmp_path / name, features=X, labels=D, **names)
    dataset = load_dataset(tmp_path / name)
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.D, D)
    assert dataset.schema.label_names == ("joy", "müde")
    assert dataset.schema.feature_names == ("a", "bb", "c")


@pytest.mark.parametrize("name", WRITERS)
def test_a_vector_of_class_names_is_read(tmp_path, name):
    WRITERS[name](tmp_path / name, X=X, y=["dog", "cat", "cat", "dog"])
    np.testing.assert_array_equal(load_dataset(tmp_path / name).D, np.eye(2)[[1, 0, 0, 1]])


@pytest.mark.parametrize("save", [save_v6, save_v7, save_v73])
def test_sparse_matrices_are_read(tmp_path, save):
    save(tmp_path / "a.mat", features=csc_array(X), labels=csc_array(D))
    dataset = load_dataset(tmp_path / "a.mat")
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.D, D)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": X, "truth": D}, "no array named 'labels'; it holds 'features', 'truth'"),
        ({"features": X.T, "labels": D}, "transposing"),
        ({"features": X * 1j, "labels": D}, "real numbers"),
        ({"features": np.where(X == 4, np.inf, X), "labels": D}, "row 4, column 1"),
        ({"features": X.astype(object), "labels": D}, "pickled"),
        ({"features": X, "labels": D, "label_names": ["one"]}, "1 label_names for 2 columns"),
    ],
)
def test_unusable_arrays_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "a.npz")


def test_a_sparse_index_outside_the_matrix_is_refused(tmp_path):
    sparse = csc_array(X)
    sparse.indices[0] = 10**6
    save_v73(tmp_path / "a.mat", features=sparse, labels=D)
    with pytest.raises(DataError, match="damaged"):
        load_dataset(tmp_path / "a.mat")


@pytest.mark.parametrize(
    ("content", "offset", "byte", "message"),
    [
        (b"features", 8, 0xF6, "damaged .*unknown type 246"),  # The type of the values.
        (b"features", -31, 0x08, "real numbers"),  # Complex, with no imaginary part stored.
        (b"sorrow", -8, 0, "damaged .*unknown type 0"),  # The type of a cell's text.
        (b"sorrow", -28, 0, "damaged .*no shape"),
    ],
)
def test_a_damaged_tag_that_would_crash_scipy_is_refused(tmp_path, content, offset, byte, message):
    path = tmp_path / "a.mat"
    save_v6(path, features=X, labels=D, label_names=["joy", "sorrow"])
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(content) + offset] = byte
    path.write_bytes(damaged)
    with pytest.raises(DataError, match=message):
        load_dataset(path)


def test_references_to_other_files_are_not_followed(tmp_path):
    save_v73(tmp_path / "other.mat", features=X)
    save_v73(tmp_path / "a.mat", labels=D)
    with h5py.File(tmp_path / "a.mat", "r+") as file:
        file["features"] = h5py.ExternalLink(tmp_path / "other.mat", "features")
    with pytest.raises(DataError, match="no array named 'features'"):
        load_dataset(tmp_path / "a.mat")


@pytest.mark.parametrize("name", [*WRITERS, "a.npy", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    path, frame = tmp_path / name, pd.DataFrame(np.hstack([X, D]), columns=list("abcde"))
    if name in WRITERS:
        WRITERS[name](path, features=X, labels=D)
    elif name == "a.npy":
        np.save(path, frame.to_numpy())
    else:
        (frame.to_excel if name == "a.xlsx" else frame.to_parquet)(path, index=False)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DataError, match=r"damaged|no array named"):
        load_dataset(path, None if name in WRITERS else "4:5")


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((10**9, 2), "1,000,000,000 rows, but the limit"),
        ((4, 200_000), "200,000 columns, but the limit"),
        ((10**7, 10**4), "unpacked bytes, but the limit"),
    ],
)
def test_a_small_file_that_unpacks_past_a_limit_is_refused(tmp_path, shape, message):
    save_v73(tmp_path / "a.mat", features=csc_array(shape), labels=D)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "a.mat")


def test_a_header_that_claims_terabytes_is_not_believed(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<U100000000", "fortran_order": False, "shape": (1000, 10)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("features.npy", header.getvalue())
    with pytest.raises(DataError, match="too short"):
        load_dataset(tmp_path / "a.npz")


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="limit"):
        load_dataset(tmp_path / "a.xlsx", "1:2")


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("1" * 8_000_000, "1", "characters, but the limit"),
        ("1," * 1001 + "1\n", "2:", "1,001 labels, but the limit"),
        ("1," * 100_002 + "1\n", "1:2", "100,001 features, but the limit"),
        ("x,y\n" + "".join(f"0.5,c{n}\n" for n in range(1001)), "y", "1,001 classes"),
    ],
    ids=["line", "labels", "features", "classes"],
)
def test_text_past_a_limit_is_refused(tmp_path, text, labels, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "a.csv", labels)
