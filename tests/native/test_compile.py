"""`spikeldl compile`, and programs in C that use what it writes."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.cli.main import main
from spikeldl.export import export
from spikeldl.network import simulate
from spikeldl.network.integer import to_integers
from spikeldl.schema import Schema

NAMES = ('"}; int broken; /*', "*/ a\\", "??/\n#error", "é1\t%s")
SNN = replace(random_network(width=16, depth=2, n_labels=4), schema=Schema(NAMES))
MLP = random_network(width=16, depth=2, n_labels=4, n_steps=None)

PROGRAM = r"""
#include <stdio.h>
#include "model.h"
#include "rival.h"
#include "model.h"

int main(void) {
    static char scratch[1 + MODEL_SCRATCH_BYTES + RIVAL_SCRATCH_BYTES];
    float rows[3][MODEL_N_FEATURES], answers[2][3][MODEL_N_LABELS];
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 10;
    if (model_predict(rows[0], answers[0][0], 3, scratch + 1)) return 11;
    if (rival_predict(rows[0], answers[1][0], 3, scratch + 1)) return 12;
    fwrite(answers, sizeof answers, 1, stdout);
    for (const char *const *name = model_label_names; *name; name++) printf("%s|", *name);
    rows[1][0] = 1e30f * 1e30f;
    return model_predict(rows[0], answers[0][0], 3, scratch);
}
"""


def compile_(model, out, *options):
    return main(["compile", str(model), "--out", str(out), *options])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compile")
    export(SNN, folder / "snn.onnx")
    export(MLP, folder / "mlp.onnx", "int8")
    assert compile_(folder / "snn.onnx", folder / "snn") == 0
    assert compile_(folder / "mlp.onnx", folder / "mlp", "--prefix", "rival") == 0
    return folder


@pytest.mark.parametrize("suffix", ["a", "so"])
def test_c_program_links_two_models_and_finds_the_users_names(folder, tmp_path, cc, suffix):
    (tmp_path / "main.c").write_text(PROGRAM)
    snn, mlp, X = folder / "snn", folder / "mlp", random_rows(3)
    cc(
        *("-std=c99", "-pedantic", "-Wextra", "-Wl,--fatal-warnings", "-o", tmp_path / "main"),
        *("-I", snn, "-I", mlp, f"-Wl,-rpath,{snn}:{mlp}", tmp_path / "main.c"),
        *(snn / f"libmodel.{suffix}", mlp / f"librival.{suffix}"),
    )
    done = subprocess.run(tmp_path / "main", input=X.tobytes(), capture_output=True)
    assert done.returncode == 2  # The second row was refused.
    expected = np.stack([simulate(SNN, X), simulate(to_integers(MLP), X)])
    found = np.frombuffer(done.stdout[: expected.nbytes], np.float32)
    np.testing.assert_allclose(found, expected.ravel(), atol=2e-6)
    assert done.stdout[expected.nbytes :].decode().split("|") == [*NAMES, ""]


def test_model_of_version_1_compiles(tmp_path):
    assert compile_(Path(__file__).parents[1] / "samples/model-v1.onnx", tmp_path) == 0
    output = subprocess.check_output(tmp_path / "stream", input="0.5,-1,2,0", text=True)
    found = np.float32(output.split()[1].split(","))
    np.testing.assert_allclose(found, [0.243073, 0.422633, 0.334295], atol=1e-5)


def test_products_replace_files_only_when_forced_and_leave_none_stale(folder, tmp_path, capsys):
    (tmp_path / "model.h").write_text("mine")
    assert compile_(folder / "snn.onnx", tmp_path) == 1
    assert "--force" in capsys.readouterr().err and (tmp_path / "model.h").read_text() == "mine"
    assert compile_(folder / "snn.onnx", tmp_path, "--cpu", "apple-m1", "--force") == 0
    mach_o = b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"  # For arm64.
    assert {(tmp_path / name).read_bytes()[:8] for name in ("stream", "libmodel.dylib")} == {mach_o}
    assert compile_(folder / "snn.onnx", tmp_path, "--cpu", "cortex-m4", "--force") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["libmodel.a", "model.h"]


def test_refusals_name_the_remedy_and_write_nothing(folder, tmp_path, capsys):
    export(MLP, tmp_path / "float.onnx")
    assert compile_(tmp_path / "float.onnx", tmp_path / "out") == 1
    assert "--precision int8" in capsys.readouterr().err
    assert compile_(folder / "snn.onnx", tmp_path / "out", "--prefix", "../my model") == 1
    assert "Give a letter" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["float.onnx"]
