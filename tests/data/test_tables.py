"""However a table was saved, it gives the clean file's result or a message that names the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from spikeldl.data import FileOptions, load_dataset
from spikeldl.data.readers.opening import text_table
from spikeldl.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::spikeldl.data.DataWarning")

X = np.array([[1234.5, -2], [0.25, 7], [3, 0.001]], np.float32)
D = np.array([[0.25, 0.75], [1, 0], [0.5, 0.5]], np.float32)
FRAME = pd.DataFrame(np.hstack([X, D]), columns=["size", "tilt", "joy", "fear"])
HEADER = "size,tilt,joy,fear\n"
BODY = "1234.5,-2,0.25,0.75\n0.25,7,1,0\n3,0.001,0.5,0.5\n"
CLEAN = HEADER + BODY


@pytest.fixture
def load(tmp_path, caplog):
    caplog.set_level("INFO")

    def load_text(text, labels="joy,fear", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_dataset(path, labels, **options)

    return load_text


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def with_first_column(*cells):
    rows = iter(cells)
    return each_line(lambda line: next(rows) + line)


def assert_clean(dataset, names=("size", "tilt")):
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.D, D)
    assert dataset.schema.feature_names == names
    assert dataset.schema.label_names == (("joy", "fear") if names else ("label_1", "label_2"))


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": each_line(lambda line: "  " + line.replace(",", "   ")),
    "space after the comma": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(";", '","') + '"', EUROPEAN),
    "thousands with a point": EUROPEAN.replace("1234", "1.234"),
    "thousands with a comma": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands with a space": EUROPEAN.replace("1234", "1\xa0234"),
    "typographic minus": CLEAN.replace("-", "−"),
    "per cent signs": HEADER + "1234.5,-2,25%,75 %\n0.25,7,100%,0\n3,0.001,50%,50%\n",
    "true and false": CLEAN.replace("7,1,0", "7,TRUE,FALSE"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "row of dashes": HEADER + "-,--,,-\n" + BODY,
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded titles": "Survey,,,\nMay,,,\n,,,\n" + CLEAN,
    "title with a comma": "Survey, spring\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "numpy header": "# " + CLEAN,
    "separator after every line": each_line(lambda line: line + ","),
    "separator after the data": HEADER + each_line(lambda line: line + ",", BODY),
    "separator after the header": HEADER.replace("\n", ",\n") + BODY,
    "pandas index": with_first_column(",", "0,", "1,", "2,"),
    "row names of R": with_first_column("", '"51",', '"7",', '"53",'),
    "semicolon after every row": HEADER + each_line(lambda line: line + ";", BODY),
    "numeric ID": with_first_column("PatientID,", "17,", "4,", "90,"),
    "text ID": with_first_column("who,", "a1,", '"b,\n2",', "c3,"),
    "remarks": with_first_column("note,", "fine,", ",", "fine,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(load, form):
    assert_clean(load(FORMS[form]))


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("numeric ID", "left out column 'PatientID' (an ID)"),
        ("text ID", "left out column 'who' (an ID)"),
        ("remarks", "left out column 'note' (remarks)"),
        ("empty rows", "skipped 12 empty rows"),
        ("title", "starts in row 3"),
    ],
)
def test_whatever_is_left_out_is_reported(load, caplog, recwarn, form, note):
    load(FORMS[form])
    assert note in caplog.text + "".join(str(warning.message) for warning in recwarn)


@pytest.mark.parametrize("above", ["", "# made, by hand\n", "A title\n"])
def test_a_table_without_a_header_keeps_its_first_row(load, above):
    assert_clean(load(above + BODY, "3:4"), names=None)


def test_a_first_row_of_categories_is_no_header(load):
    rows = "low,wet,yes\nhigh,dry,no\nlow,dry,yes\nhigh,wet,yes\n" * 2
    assert len(load(rows, "3").X) == len(load("price,road,buy\n" + rows, "3").X) == 8


def test_the_numbered_header_of_pandas_is_not_a_row(load):
    np.testing.assert_array_equal(load("0,1,2,3\n" + BODY, "2,3").X, X)


def test_a_first_row_that_may_be_data_needs_a_decision(load):
    text = "400,450,500,joy\n1,2,3,0.5\n4,5,6,0.7\n"
    with pytest.raises(DataError, match="--header or --no-header"):
        load(text, "4")
    assert len(load(text, "4", file_options=FileOptions(header=True)).X) == 2
    assert load(text, "joy").schema.feature_names == ("400", "450", "500")


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_number_that_reads_two_ways_is_not_guessed(load, cell):
    text = f"size;joy;fear\n{cell};1;0\n7;0;1\n"
    with pytest.raises(DataError, match=r"row 2, column 'size'.*--decimal"):
        load(text)
    found = {mark: load(text, file_options=FileOptions(decimal=mark)).X[0, 0] for mark in ".,"}
    assert found.pop(cell[1]) == np.float32(1.234)
    assert list(found.values()) == [1234]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(load, encoding):
    content = CLEAN.replace("size", "größe").encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        load(content)
    assert_clean(load(content, file_options=FileOptions(encoding=encoding)), ("größe", "tilt"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",7,", ",7%,"), "row 3, column 'tilt': '7%' has a per cent sign"),
        (CLEAN.replace(",-2,", ",-2%,"), "row 3, column 'tilt': '7' has no per cent sign"),
        (HEADER + "1,2,0,1,0\n2,2,5,1,0\n3,2,5,1,0\n", "row 2 .* has 5 cells"),
        (HEADER + '1,",1,0\n2,5,1,0\n3,",1,0\n', "rows 2 and 4 each have a lone quotation mark"),
        (
            CLEAN.replace("1234.5", "$12")
            .replace("\n0.25", "\n$3")
            .replace("\n3", "\n$3.5")
            .replace("size,tilt", "n,size,tilt")
            .replace("\n$", "\n1,$"),
            "'\\$12' is not a number",
        ),
        (CLEAN.replace(",7,", ",inf,"), "row 3, column 'tilt': the value is infinite"),
        (CLEAN.replace(",7,", ",1e60,"), "row 3, column 'tilt'.*too large"),
        (CLEAN.replace(",7,", ",#DIV/0!,"), "row 3, column 'tilt': '#DIV/0!' is not a number"),
        (CLEAN.replace(",7,", ",1_2,"), "row 3, column 'tilt': '1_2' is not a number"),
        (EUROPEAN.replace(";7;", ";7.5;"), "row 3, column 'tilt'.*decimal mark"),
        ("Title\n\n" + CLEAN.replace("\n3,", "\n\nx,"), "row 7, column 'size'"),
        (CLEAN.replace(",7,", ",7,8,"), "row 3 .* has 5 cells, but the header has 4"),
        (CLEAN[:-5], "row 4 .* has 3 cells"),
        (each_line(lambda line: line + ",x").replace("75,x", '75,"x'), "row 2: a quotation mark"),
        (CLEAN.replace("tilt", "size"), "2 columns named 'size'"),
        (CLEAN.replace("fear", "feer"), "no column 'fear'.*'feer' meant"),
        (HEADER, "no rows"),
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not utf-8 text"),
        (HEADER + BODY * 2 + "2475.5,10.002,1,0\n", "row 8 is the total"),
    ],
)
def test_a_fault_is_named_with_its_place(load, text, message):
    with pytest.raises(DataError, match=message):
        load(text)


@pytest.mark.parametrize(
    "labels", ["JOY, Fear", "3,4", "joy:fear", "3:", "j*,F?ar", ["joy", "fear"]]
)
def test_columns_are_chosen_by_name_position_range_or_pattern(load, labels):
    assert_clean(load(CLEAN, labels))


def test_a_table_needs_its_labels_named(load):
    with pytest.raises(SettingError, match=r"--labels.*'size', 'tilt', 'joy', 'fear'"):
        load(CLEAN, None)


def test_a_label_cannot_also_be_a_feature(load):
    with pytest.raises(DataError, match=r"'joy'.*one role"):
        load(CLEAN, features="size,joy")


def test_patterns_and_ranges_are_literal(load):
    assert load("year,y_a,Y_b\n1991,1,0\n2013,0,1\n", "y_*").schema.label_names == ("y_a", "Y_b")
    assert load("x,a [1],a 1,a [2]\n5,1,7,0\n6,0,8,1\n", "a [*]").X.shape == (2, 2)
    numbered = load("x,13,1,2,3\n5,6,1,0,0\n7,8,0,1,0\n", "1:3", file_options=FileOptions(True))
    assert numbered.schema.label_names == ("1", "2", "3")


@pytest.mark.parametrize("rows", ["4.234\t1\t0\n2,5\t0\t1\n", "2,5\t0\t1\n4.234\t1\t0\n"])
def test_a_neighbour_never_changes_what_a_cell_means(load, rows):
    assert np.float32(4.234) == load("size\tjoy\tfear\n4.234\t1\t0\n").X
    with pytest.raises(DataError, match="decimal mark"):
        load("size\tjoy\tfear\n" + rows)
    assert 4234 in load("size\tjoy\tfear\n" + rows, file_options=FileOptions(decimal=",")).X


def test_a_per_cent_sign_far_below_plain_numbers_is_refused(load):
    with pytest.raises(DataError, match="row 50002, column 'tilt'"):
        load(HEADER + "1.5,80,1,0\n" * 50_000 + "1,80%,1,0\n")


def test_a_number_is_read_exactly():
    cells = ["0.12345678901234567", "123456789012345678", "1.0000000596046448"]
    table = text_table("a,b,c\n" + ",".join(cells) + "\n", "text")
    assert table.read([0, 1, 2]).numbers.tolist() == [list(map(float, cells))]


@pytest.mark.parametrize(
    "rows",
    [
        "1234.5,-2,0.25,0.75\n% A remark\n0.25,7,1,0\n3,0.001,0.5,0.5",
        "{0 1234.5,1 -2,2 0.25,3 0.75}\n{0 0.25,1 7,2 1}\n{0 3,1 0.001,2 0.5,3 0.5}",
    ],
    ids=["dense", "sparse"],
)
def test_arff_gives_the_clean_result(tmp_path, rows):
    head = "".join(f"@ATTRIBUTE '{name}' numeric\n" for name in FRAME)
    (tmp_path / "a.arff").write_text(f"% size, tilt, and so on\n@relation a\n{head}@data\n{rows}\n")
    assert_clean(load_dataset(tmp_path / "a.arff", "joy,fear"))
    (tmp_path / "a.arff").write_text(f"@relation a\n{head}@data\n1,2,x,0\n")
    with pytest.raises(DataError, match="line 7"):
        load_dataset(tmp_path / "a.arff", "joy,fear")


def test_a_feature_that_looks_like_an_id_is_reported(load, caplog):
    load("account,joy,fear\n" + "".join(f"{1000 + n * n},1,0\n" for n in range(40)))
    assert "'account' is used as a feature, but like an ID" in caplog.text


def test_a_measurement_named_like_an_id_stays_a_feature(load):
    assert_clean(load(CLEAN.replace("size", "NO")), ("NO", "tilt"))


@pytest.mark.parametrize("cell", ["7", "1e-3", "99999999999999999999"])
def test_a_file_without_decimal_marks_keeps_its_values(load, cell):
    assert load(f"a,joy,fear\n-3,1,0\n{cell},0,1\n").X.tolist() == [[-3], [np.float32(cell)]]


def test_constant_huge_and_tiny_features_are_kept(load):
    dataset = load("a,b,c,joy,fear\n5,1e9,1e-9,1,0\n5,3e9,4e-9,0,1\n")
    np.testing.assert_array_equal(dataset.X, np.float32([[5, 1e9, 1e-9], [5, 3e9, 4e-9]]))


def test_variation_that_float32_would_lose_is_refused(load):
    with pytest.raises(DataError, match=r"column 'a'.*Subtract a constant"):
        load("a,joy,fear\n1000000000.25,1,0\n1000000001.5,0,1\n")


def test_rows_far_into_a_long_file_keep_their_numbers(load):
    cell = '"' + "line\n" * 9 + 'end"'  # So that some block ends inside a cell.
    rows = [f"{cell},{n / 4},1,0\n" for n in range(30_000)]
    dataset = load("id,size,joy,fear\n" + "".join(rows))
    np.testing.assert_array_equal(dataset.X[:, 0], np.arange(30_000) / 4)
    with pytest.raises(DataError, match="row 300002, column 'size'"):
        load("id,size,joy,fear\n" + "".join(rows) + "a,b,1,0\n")


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet_give_the_clean_result(tmp_path, suffix, index):
    path = tmp_path / f"data.{suffix}"
    frame = FRAME.set_axis([5, 2, 9])
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=index)
    assert_clean(load_dataset(path, "joy,fear"))


def test_a_workbook_with_a_cover_a_title_and_a_margin(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="Cover", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=4, startcol=2, index=False)
        book.sheets["Data"]["C3"] = "Survey"
    assert_clean(load_dataset(path, "joy,fear"))
    with pytest.raises(DataError, match="'Cover', 'Data'"):
        load_dataset(path, "joy,fear", file_options=FileOptions(sheet="Third"))

    book = openpyxl.load_workbook(path)
    book["Data"]["D7"] = "seven"
    book.save(path)
    with pytest.raises(DataError, match="row 7, column 'tilt'"):
        load_dataset(path, "joy,fear", file_options=FileOptions(sheet="Data"))


def test_parquet_nulls_are_missing_values(tmp_path):
    path = tmp_path / "data.parquet"
    FRAME.assign(tilt=pd.array([1, None, 3], "Int64")).to_parquet(path)
    np.testing.assert_array_equal(load_dataset(path, "joy,fear").X[:, 1], [1, np.nan, 3])


def test_a_stray_cell_far_from_the_table_is_refused_before_the_sheet_is_loaded(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, index=False)
        book.sheets["Sheet1"]["BZ900000"] = "x"
    with pytest.raises(DataError, match=r"column BZ and row 900,000.*stray"):
        load_dataset(tmp_path / "a.xlsx", "joy,fear")


def test_npy_is_a_table_with_or_without_names(tmp_path):
    np.save(tmp_path / "plain.npy", FRAME.to_numpy())
    np.save(tmp_path / "named.npy", FRAME.to_records(index=False))
    assert_clean(load_dataset(tmp_path / "plain.npy", "3:4"), names=None)
    assert_clean(load_dataset(tmp_path / "named.npy", "joy,fear"))
