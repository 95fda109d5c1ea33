"""The tables in ../shared/cases, each of which was once misread or refused."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import random_network

from spikeldl.cli.main import main
from spikeldl.data import load_dataset
from spikeldl.errors import DataError
from spikeldl.export import export

pytestmark = pytest.mark.filterwarnings("ignore::spikeldl.data.DataWarning")

MOODS = "joy,anger,fear"


@pytest.fixture(autouse=True)
def among_the_cases(shared, monkeypatch):
    if not (shared / "cases/tables").is_dir():
        pytest.skip("needs ../shared/cases")
    monkeypatch.chdir(shared / "cases/tables")


@pytest.mark.parametrize(
    ("source", "labels", "options", "n_rows", "features", "n_labels"),
    [
        ("pattern_year.csv", "y_*", {}, 60, "year temp wind", 3),
        ("range_header.csv", "1:3", {}, 60, "0 4 5 6 7 8 9 10 11 12 13 14 15", 3),
        ("label_twice.csv", "target_name", {}, 300, "ax ay az", 3),
        ("no_gas.csv", MOODS, {}, 60, "CO NO NO2 ID_mm index row", 3),
        ("age.csv", MOODS, {}, 60, "age x", 3),
        ("class_na.csv", "region", {"na": "class"}, 60, "a", 3),
        ("counts100.csv", MOODS, {}, 60, "a", 3),
        ("remark_digit.csv", MOODS, {}, 60, "temp humid wind income", 3),
        ("date2.csv", MOODS, {}, 60, "x", 3),
        ("r_row_numbers.csv", "busy", {}, 30, "temp light", 2),
        ("sensor.arff", "class", {}, 30, "hum heat", 2),
        ("votes_some_zero.csv", "calm:sad", {"ignore": "unclear"}, 30, "f1 f2", 3),
        ("code2.csv", MOODS, {}, 60, "x site", 3),
        (["by_class/lime.csv", "by_class/plum.csv"], None, {}, 40, "Red Green Blue", 2),
        ("repeats.csv", "a,b,c", {}, 300, "f0 f1 f2 f3 f4 f5 f6 f7", 3),
        ("ids_kept.csv", MOODS, {}, 60, "x", 3),
        ("session_with_clock.csv", "activity", {}, 480, "ax ay az", 3),
    ],
)
def test_a_case_is_read(source, labels, options, n_rows, features, n_labels):
    dataset = load_dataset(source, labels, **options)
    assert (dataset.D.shape, " ".join(dataset.schema.feature_names)) == (
        (n_rows, n_labels),
        features,
    )


def test_the_cases_with_more_to_check():
    assert load_dataset("semicolon_ends.txt", "2", features="4:6").X.shape == (30, 3)
    assert load_dataset("code2.csv", MOODS).schema.categories == {1: ("S1", "S2")}
    assert np.isnan(load_dataset("votes_some_zero.csv", "calm:sad", ignore="unclear").D).sum() == 6
    assert load_dataset("repeats.csv", "a,b,c").groups.max() == 59
    assert load_dataset("ids_kept.csv", MOODS).groups.max() == 19
    assert load_dataset("session_with_clock.csv", "activity").times[1] == 0.52


@pytest.mark.parametrize(
    ("source", "labels", "kind", "message"),
    [
        ("forgot_label.csv", "happy:contempt", None, "'neutral'"),
        ("class_na.csv", "region", None, "--na class"),
        ("class_codes.csv", "icd", None, "may be classes"),
        ("age_999.csv", "age", "ordered", "row 9, column 'age': 999"),
        ("avg_row.csv", MOODS, None, "row 62"),
    ],
)
def test_a_case_is_refused(source, labels, kind, message):
    with pytest.raises(DataError, match=message):
        load_dataset(source, labels, label_kind=kind)


def test_the_cases_for_predict(tmp_path, capsys):
    schema = load_dataset("base.csv", MOODS).schema
    network = random_network(4, n_labels=3)
    spread = replace(network.encoding, scale=np.float32([2, 1, 5, 0.01]))
    export(replace(network, encoding=spread, schema=schema), tmp_path / "model.onnx")

    def predict(*words):
        status = main(["predict", str(tmp_path / "model.onnx"), *words])
        out, err = capsys.readouterr()
        return err if status else pd.read_csv(io.StringIO(out)).to_numpy().tolist()

    assert predict("reordered.csv", "--features", "wind,humid,temp,income") == predict(
        "reordered.csv"
    )
    assert predict("de_one.tsv") == predict("de_one.tsv", "--decimal=.")
    assert "--decimal" in predict("de_two.tsv")
    assert "rows 6 and 41" in predict("ditto.csv")
    assert "per cent sign" in predict("pct.csv")
    assert "stray" in predict("stray_cell.xlsx")
