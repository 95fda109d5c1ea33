import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
from toy_data import toy_rows

from spikeldl import metrics
from spikeldl.benchmarks.accuracy.summary import summarise
from spikeldl.benchmarks.accuracy.tables import render
from spikeldl.cli.main import main
from spikeldl.data import write_table

QUICK = ["--folds", "3", "--jobs", "1"]


def results(capsys, *words):
    assert main(["evaluate", *words, *QUICK, "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["results"]


def test_json_has_the_fixed_shape_and_snn_is_the_default(toy_file, capsys):
    (result,) = results(capsys, toy_file, "--first", "1", "--epochs", "2", "--width", "16")
    assert (result["data"], result["method"]) == ("toy", "snn")
    assert list(result["metrics"]) == list(metrics.METRICS)
    assert result["metrics"]["kl"]["mean"] > 0 == result["metrics"]["kl"]["std"]


def test_every_file_format_holds_the_same_figures(toy_file, tmp_path, capsys):
    paths = [tmp_path / f"table.{suffix}" for suffix in ("json", "csv", "md", "tex")]
    outs = [word for path in paths for word in ("--out", str(path))]
    command = ["evaluate", toy_file, "--method", "mean", "--method", "aa-knn", *QUICK, *outs]
    assert main(command) == 0
    as_json, as_csv, markdown, latex = (path.read_text() for path in paths)
    kl = json.loads(as_json)["results"][1]["metrics"]["kl"]
    assert float(list(csv.DictReader(io.StringIO(as_csv)))[1]["kl_mean"]) == kl["mean"]
    cell = f"{kl['mean']:.4f} ± {kl['std']:.4f} (1) +"
    assert cell in markdown
    assert cell in capsys.readouterr().out
    assert cell.replace("±", r"$\pm$") in latex
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0


@pytest.mark.parametrize(
    ("kind", "names"), [("classes", {"accuracy", "auc"}), ("ordered", {"mae", "epsilon_error"})]
)
def test_classes_and_ordered_values_get_their_own_metrics(tmp_path, capsys, kind, names):
    X, path = toy_rows()[0], tmp_path / "rated.csv"
    write_table(path, [*"vwxyz", "grade"], np.column_stack([X, X[:, 0].round().clip(-1, 1)]))
    options = ["--labels", "grade", "--label-kind", kind, "--method", "mean", "--method", "ridge"]
    _, ridge = results(capsys, str(path), *options)
    assert set(ridge["metrics"]) - set(metrics.METRICS) == names
    assert ridge["metrics"]["accuracy" if kind == "classes" else "mae"]["verdict"] == "better"


def test_an_experiment_runs_on_the_users_data(toy_file, capsys):
    found = results(
        capsys, toy_file, "--experiment", "s-ldl-count", "--repeats", "1", "--first", "1"
    )
    assert [result["against"] for result in found] == [None] + ["ldsvr"] * 5


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "aaknn"], "Did you mean aa-knn"),
        (["--method", "mean", "--folds", "1"], "--folds is 1"),
        (["--method", "mean", "--folds", "500"], "too few"),
        (["--method", "mean", "--first", "11"], "--first is 11"),
        (["--method", "mean", "--seed", "-1"], "--seed"),
        (["--method", "mean", "--epochs", "3"], "snn, ann, converted, mlp only"),
        (["--metrics", "kld"], "Did you mean kl"),
        (["--out", "table.pdf"], "suffix"),
        (["--experiment", "table-8"], "s-ldl-ordered"),
    ],
)
def test_mistakes_are_named(toy_file, capsys, words, cause):
    assert main(["evaluate", toy_file, *words]) == 1
    assert cause in capsys.readouterr().err


def named(data, form):
    outcomes = {"a": [({"kl": 0.5, "auc": np.nan}, 1.0)]}
    return render(summarise(data, outcomes, {"a": None}), form)


def test_names_stay_text_in_latex():
    row = named("[1] \\input{x} & 5% $^~_#\n", "latex").splitlines()[4]
    assert row.startswith(
        r" {[}1{]} \textbackslash{}input\{x\} \& 5\% \$\textasciicircum{}\textasciitilde{}\_\# "
    )


def test_names_stay_text_in_markdown():
    header, _, row = named("a|b\n<img> [x](y) *z* _w_ SBU_3DFE", "markdown").splitlines()
    assert row.startswith(r"| a\|b \<img\> \[x\](y) \*z\* \_w\_ SBU_3DFE ")
    assert len(re.findall(r"(?<!\\)\|", row)) == header.count("|")


def test_names_stay_text_in_a_spreadsheet_and_a_terminal():
    assert list(csv.reader(io.StringIO(named("=SUM(1,2)", "csv"))))[1][0] == "'=SUM(1,2)"
    assert "\x1b" not in named("\x1b[2Jname", "text")
    assert "1e5 " in named("1e5", "text")


def test_a_metric_that_no_fold_defines_is_null():
    assert json.loads(named("x", "json"))["results"][0]["metrics"]["auc"]["mean"] is None


def test_files_of_one_name_go_by_their_paths_and_get_mean_ranks(toy_file, tmp_path, capsys):
    (tmp_path / "other").mkdir()
    twin = shutil.copy(toy_file, tmp_path / "other")
    methods = ["--method", "mean", "--method", "aa-knn", "--metrics", "kl"]
    assert main(["evaluate", toy_file, twin, *methods, *QUICK]) == 0
    table = capsys.readouterr().out
    assert table.count(toy_file) == table.count(twin) == 2
    assert re.search(r"\nmean +2\.00\naa-knn +1\.00\n", table)
