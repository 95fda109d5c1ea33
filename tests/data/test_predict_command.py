import io
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import random_network, random_rows
from onnx import TensorProto, helper
from PIL import Image

from spikeldl.cli.main import main
from spikeldl.cli.predict import PatientPredictor
from spikeldl.export import export
from spikeldl.export.graph import OPSET
from spikeldl.export.images import backbone_file
from spikeldl.native import compile_model
from spikeldl.network import Uncertainty, simulate
from spikeldl.runtime import Predictor
from spikeldl.schema import Schema

NAMES = ("heart_rate", "skin_temp", "steps")
LABELS = ("joy", "müde", "=cmd()")
HEADER = ["joy", "müde", "'=cmd()"]
NETWORK = replace(random_network(3, n_labels=3), schema=Schema(LABELS, NAMES))
X = random_rows(5, 3)
FRAME = pd.DataFrame(X, columns=NAMES)
EXPECTED = simulate(NETWORK, X)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    schemas = {
        "named": NETWORK.schema,
        "unnamed": Schema(LABELS),
        "spectra": Schema(LABELS, ("400", "450", "500")),
        "classes": Schema(LABELS, NAMES, "classes"),
        "ordered": Schema(("10", "20", "40"), NAMES, "ordered", (10, 20, 40)),
    }
    for name, schema in schemas.items():
        network = replace(NETWORK, schema=schema)
        export(network, folder / name, "float32", uncertainty=name == "classes")
    uncertainty = Uncertainty([-1, 1], np.zeros((2, 3)), np.log([[0.05, 0.1, 0.2]] * 3))
    export(replace(NETWORK, uncertainty=uncertainty), folder / "calibrated", uncertainty=True)
    return folder


@pytest.fixture(autouse=True)
def rows_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("rows.csv", index=False)


@pytest.fixture
def predict(models, capsys):
    def run(*words, model="named", fails=False):
        status = main(["predict", str(models / model), *words])
        out, err = capsys.readouterr()
        assert status == fails, err
        if fails:
            assert not out
            return err
        return pd.read_csv(io.StringIO(out), dtype={"id": str}) if out else None

    return run


def assert_expected(frame):
    np.testing.assert_allclose(
        frame, EXPECTED, atol=1e-5
    )  # The float32 head sums in its own order.


def command(models, *words):
    return [sys.executable, "-m", "spikeldl", "predict", str(models / "named"), *words]


def test_the_output_is_label_names_then_one_row_each(predict):
    found = predict("rows.csv")
    assert list(found) == HEADER
    assert_expected(found)


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_columns_match_by_name_and_an_id_is_carried(predict, writer):
    ids = ["007", "a,b", "=1+1", "-5", "é"]
    messy = FRAME.iloc[:, ::-1].set_axis(["STEPS", " Skin Temp", "heartRate"], axis=1)
    name = "in." + writer[3:].replace("excel", "xlsx")
    if writer == "to_excel":
        ids[2] = "@home"  # openpyxl would store the other as a formula.
    getattr(messy.assign(id=ids, remark="x"), writer)(name, index=False)
    found = predict(name, "--id", "ID")
    assert found.pop("id").tolist() == [*ids[:2], "'" + ids[2], *ids[3:]]
    assert_expected(found)


def test_arrays_and_bare_numbers_go_by_position(predict):
    np.save("a.npy", X)
    np.savez("a.npz", features=X, labels=EXPECTED)
    np.savetxt("a.txt", X)
    for name in ("a.npy", "a.npz", "a.txt"):
        assert_expected(predict(name))


def test_a_model_without_names_passes_over_ids_and_its_own_labels(predict):
    FRAME.set_axis(["x1", "x2", "x10"], axis=1).assign(joy=0.5).to_csv("in.csv")
    assert_expected(predict("in.csv", model="unnamed"))


@pytest.mark.parametrize("names", [NAMES, ("x2", "x1", "x3")])
def test_a_model_without_names_asks_about_a_header_that_it_cannot_check(predict, names):
    FRAME.set_axis(names, axis=1).to_csv("in.csv", index=False)
    assert "--features" in predict("in.csv", model="unnamed", fails=True)
    assert_expected(predict("in.csv", "--features", "1:3", model="unnamed"))


@pytest.mark.parametrize("first", ["heart_rate", "pulse"])
def test_the_models_own_names_count_in_the_features_option_too(predict, first):
    FRAME.set_axis([first, *NAMES[1:]], axis=1).to_csv("in.csv", index=False)
    assert_expected(predict("in.csv", "--features", f"steps,{first},skin_temp"))


def test_an_id_does_not_stand_in_for_a_missing_feature(predict):
    FRAME.iloc[:, 1:].to_csv("in.csv", index_label="id")
    assert "2 feature columns, but the model takes 3" in predict(
        "in.csv", model="unnamed", fails=True
    )
    assert "no column 'heart_rate'" in predict("in.csv", fails=True)


def test_feature_names_that_are_numbers_are_not_predicted_as_a_row(predict):
    FRAME.set_axis([400, 450, 500], axis=1).iloc[:, ::-1].to_csv("in.csv", index=False)
    assert_expected(predict("in.csv", model="spectra"))


def test_other_names_need_the_features_spelt_out(predict):
    FRAME.iloc[:, ::-1].set_axis(list("cba"), axis=1).to_csv("in.csv", index=False)
    assert "--features" in predict("in.csv", fails=True)
    assert_expected(predict("in.csv", "--features", "a,b,c"))


def test_the_answer_is_the_top_class_or_the_expected_value(predict):
    classes = predict("rows.csv", "--answer", model="classes")["class"]
    assert classes.tolist() == [HEADER[top] for top in EXPECTED.argmax(axis=1)]
    values = predict("rows.csv", "--answer", model="ordered")["expected"]
    np.testing.assert_allclose(values, EXPECTED @ [10, 20, 40], rtol=1e-5)


def test_deviations_and_intervals_follow_the_labels(predict):
    found = predict("rows.csv", "--uncertainty", model="calibrated")
    assert list(found)[3:] == [f"{name}_{end}" for end in ("sd", "low", "high") for name in HEADER]
    expected = [EXPECTED, 0 * EXPECTED + 0.05, EXPECTED - 0.1, EXPECTED + 0.2]
    np.testing.assert_allclose(found, np.hstack(expected).clip(0, 1), atol=1e-5)


def test_an_uncalibrated_model_adds_its_spread_alone(predict, models):
    found = predict("rows.csv", "--uncertainty", model="classes")
    assert list(found)[3:] == [f"{name}_sd" for name in HEADER]
    np.testing.assert_allclose(
        found.iloc[:, 3:], Predictor(models / "classes").uncertainty(X), 1e-6
    )
    assert "Export it again" in predict("rows.csv", "--uncertainty", fails=True)


def test_only_values_far_outside_the_training_range_are_flagged(predict, caplog):
    predict("rows.csv")
    assert not caplog.text
    FRAME.assign(steps=[0, 0, 1e6, 0, -500]).to_csv("in.csv", index=False)
    assert len(predict("in.csv")) == 5
    assert "row 4, column 'steps': 1e+06 is far outside" in caplog.text
    assert "2 rows" in caplog.text


def test_a_header_alone_gives_a_header_alone(predict):
    FRAME[:0].to_csv("in.csv", index=False)
    found = predict("in.csv")
    assert (list(found), len(found)) == (HEADER, 0)


def test_no_file_is_replaced_unasked_and_no_input_at_all(predict, models, tmp_path):
    before = (tmp_path / "rows.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to("rows.csv")
    for target in ("rows.csv", "link.csv", str(models / "named")):
        assert "also an input" in predict("rows.csv", "--out", target, "--force", fails=True)
    assert (tmp_path / "rows.csv").read_bytes() == before
    (tmp_path / "out.csv").write_text("earlier")
    assert "--force" in predict("rows.csv", "--out", "out.csv", fails=True)
    predict("rows.csv", "--out", "out.csv", "--force")
    assert_expected(pd.read_csv("out.csv"))


def test_a_bad_row_late_in_the_input_leaves_the_earlier_output(predict, tmp_path):
    (tmp_path / "in.csv").write_text("0.125,0.25,0.5\n" * 50_000 + "1,,1\n")
    (tmp_path / "out.csv").write_text("earlier")
    assert "row 50001, column 2" in predict("in.csv", "--out", "out.csv", "--force", fails=True)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_a_disk_that_fills_gives_a_message_and_loses_nothing(models, tmp_path):
    def cap_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "out.csv").write_text("earlier")
    words = command(models, "rows.csv", "--out", "out.csv", "--force")
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=cap_files, env=env)
    assert done.returncode == 1
    assert done.stderr.startswith("spikeldl: out.csv: File too large")
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("header", [True, False])
def test_each_streamed_row_is_answered_before_the_next_is_sent(models, header):
    lines = FRAME.to_csv(index=False, header=header).splitlines(keepends=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    env = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command(models, "-"), bufsize=1, env=env, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.write(lines.pop(0) if header else "")
        answers = []
        for line in lines:
            process.stdin.write(line)
            answers += [process.stdout.readline() for _ in range(1 if answers else 2)]
        watchdog.cancel()
    assert process.returncode == 0
    found = pd.read_csv(io.StringIO("".join(answers)))
    assert list(found) == HEADER
    assert_expected(found)


@pytest.mark.parametrize("name", ["rows.csv", "a.npy", "a.npz"])
def test_a_small_input_loads_nothing_beyond_the_base_install(models, name):
    np.save("a.npy", X)
    np.savez("a.npz", X)
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "HOME": os.devnull}
    done = subprocess.run(command(models, name), capture_output=True, text=True, env=env)
    assert_expected(pd.read_csv(io.StringIO(done.stdout)))
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"llvmlite", "onnx", "torch", "scipy", "pandas", "pyarrow", "h5py", "PIL"}


def test_a_compiled_library_runs_on_numpy_alone(models, tmp_path):
    library = compile_model(models / "named", tmp_path / "compiled").library
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    words = command(models, "-", "--library", str(library))
    done = subprocess.run(words, input=FRAME.to_csv(), capture_output=True, text=True, env=env)
    assert_expected(pd.read_csv(io.StringIO(done.stdout)))
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"onnxruntime", "llvmlite", "onnx", "scipy", "pandas"}


def test_a_long_input_goes_on_to_the_faster_engine(models):
    model = PatientPredictor(models / "named", "auto", 1, patience_s=0)
    first = model.predictor
    assert_expected(model.predict(X))
    assert model.predictor is first
    assert_expected(model.predict(X))
    assert model.predictor is not first


def test_an_image_model_takes_files_folders_and_streamed_paths(
    predict, models, tmp_path, monkeypatch, capsys
):
    mean_colour = helper.make_graph(
        [
            helper.make_node("GlobalAveragePool", ["x"], ["p"]),
            helper.make_node("Flatten", ["p"], ["y"]),
        ],
        "mean colour",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 3])],
    )
    body = helper.make_model(mean_colour, opset_imports=[helper.make_opsetid("", OPSET)])
    backbone = tmp_path / "backbone.onnx"
    backbone.write_bytes(backbone_file(body.SerializeToString(), 8, 1, [0.5] * 3, [0.25] * 3))
    network = replace(NETWORK, schema=Schema(LABELS, backbone="mean colour"))
    export(network, models / "images", "float32", backbone=backbone)
    colours = {"pets/a.png": (250, 10, 10), "pets/b.bmp": (10, 250, 10), "c.png": (10, 10, 250)}
    (tmp_path / "pets").mkdir()
    for side, (name, colour) in enumerate(colours.items(), start=9):
        Image.new("RGB", (side, 20), colour).save(name)
    expected = simulate(NETWORK, (np.float32(list(colours.values())) / 255 - 0.5) / 0.25)

    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(colours)))
    for words in (["pets", "c.png"], ["-"]):
        found = predict(*words, model="images")
        assert found.pop("file").tolist() == list(colours)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    monkeypatch.setattr(sys, "stdin", io.StringIO("gone.png\nc.png"))
    assert main(["predict", str(models / "images"), "-"]) == 1
    assert capsys.readouterr().out.splitlines()[1] == "gone.png,,,"

    (tmp_path / "labels.csv").write_text("file,mood\na.png,müde\nb.bmp,joy\n")
    words = ["labels.csv", "--labels", "mood", "--images", "pets", "--json"]
    assert main(["score", str(models / "images"), *words]) == 0
    found = json.loads(capsys.readouterr().out)["metrics"]["kl"]
    assert found == pytest.approx(-np.log(expected[[0, 1], [1, 0]]).mean(), 1e-3)
    assert "not images" in predict("c.png", fails=True)
    assert "no image" in predict("rows.csv", model="images", fails=True)
