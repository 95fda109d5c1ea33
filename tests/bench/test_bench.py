"""bench on this machine, with real exports and workers. No test judges a time."""

import os
import shlex
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import random_network, random_rows
from run_folders import write_own_model, write_run

from spikeldl import metrics
from spikeldl.benchmarks.bench import bench
from spikeldl.benchmarks.measure.contenders import Setup, prepare_field
from spikeldl.benchmarks.measure.protocol import Protocol
from spikeldl.benchmarks.results import read_result
from spikeldl.benchmarks.summary import Summary
from spikeldl.benchmarks.verdict import judge
from spikeldl.cli.main import main
from spikeldl.devices.device import connect
from spikeldl.devices.profiles import load_profile
from spikeldl.devices.transports.local import LocalTransport
from spikeldl.errors import DeviceError, MeterError, SettingError
from spikeldl.export import export
from spikeldl.network import load_network, simulate
from spikeldl.network.integer import to_integers
from spikeldl.runs.reading import load_run
from spikeldl.runtime.worker import Worker
from spikeldl.schema import Schema

QUICK = Protocol(batches=[1], rounds=2, window_s=0.002)
STAND_IN_METER = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in_meter.py"))])
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in meter reads /proc")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("a run's folder"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result.json"


@pytest.fixture
def device():
    """Connect to this machine. With no Python, a bench has few contenders and is quick."""
    with ExitStack() as stack:

        def connected(name=None, **changes):
            settings = {"meter": "none", "python": False, **changes}
            found = stack.enter_context(connect(replace(load_profile("local"), **settings)))
            transport = LocalTransport()
            transport.name = name or transport.name
            return replace(found, transport=transport, meter_transport=transport)

        yield connected


def test_the_command_times_every_contender_in_alternation(run, out, capsys):
    write_own_model(own := out.with_name("mine.onnx"))
    words = ["bench", str(run), "--out", str(out), "--meter", "none", "--control"]
    assert main([*words, "--rounds", "3", "--seconds", "0.002", "--against", str(own)]) == 0
    said = capsys.readouterr().out
    assert "Energy was not measured." in said and "Against mine.onnx" in said
    (found,) = read_result(out)
    native = ["snn", "rival", "snn-stepwise", "rival-sparse", "mlp-event"]
    names = [*native, "mlp-int8", "mlp", "against", "snn-python", "snn-again"]
    assert [w.contender for w in found.windows if w.batch == 32][:20] == [*names, *names[1:], "snn"]
    assert len(found.windows) == 3 * (2 * len(names) + 2) and found.power is None
    compiled = {name for name, each in found.contenders.items() if each.compiled_bytes}
    assert compiled == {*native, "snn-text", "rival-text", "snn-again"}
    assert all(sum(w.latency_bins.values()) == w.n_calls >= 3 for w in found.windows)
    for name in ("snn", "mlp"):
        # A pooled median lies among the windows' own, give or take a bin.
        medians_s = [w.median_s for w in found.windows if (w.contender, w.batch) == (name, 1)]
        assert min(medians_s) / 1.03 < Summary(found).percentile_s(name, 1, 50)
        assert Summary(found).percentile_s(name, 1, 50) < max(medians_s) * 1.03
    assert "onnxruntime" in found.environment and found.contenders["mlp"].engines[1] == "onnx"
    assert found.contenders["snn-again"].sha256 == found.contenders["snn"].sha256
    assert (found.models["rival"].widths, found.models["mlp"].widths) == ([16] * 3, [24] * 3)
    assert [each.family for each in found.run.candidates] == ["linear", "snn"]
    D = load_run(run).D
    assert found.models["against"].scores["kl"] == pytest.approx(metrics.kl(D, 0 * D + 0.2), 1e-4)
    assert judge(Summary(found)).footing == "rival"


def test_holdout_models_are_scored_and_final_models_are_timed(run, tmp_path):
    setup = Setup("onnx", None, "float16", None, None)
    entries = prepare_field(load_run(run), setup, QUICK, tmp_path).entries
    rows = np.load(run / "validation/rows.npz")
    for name, file, schedule in (
        ("snn", "snn", "count"),
        ("snn-stepwise", "snn", "stepwise"),
        ("rival", "mlp", "count"),
        ("mlp-int8", "ann", "count"),
    ):
        holdout = to_integers(load_network(run / f"validation/{file}.npz"), schedule)
        expected = metrics.kl(rows["labels"], simulate(holdout, rows["features"]))
        assert entries[name].model.scores["kl"] == pytest.approx(expected, 1e-3)
    export(load_network(run / "mlp.npz"), tmp_path / "final.onnx", "int8")
    assert entries["rival"].path.read_bytes() == (tmp_path / "final.onnx").read_bytes()


def test_without_python_only_native_contenders_run(tmp_path, out, device):
    """The run has categories and gaps, and like one of 0.2.0 no search for its rival."""
    names = tuple(f"x {at}" for at in range(12))
    categories = {3: ("=a", 'b, "c"', "NA")}
    schema = replace(Schema.unnamed(5), feature_names=names, categories=categories, gaps=(3, 5))
    run = write_run(tmp_path / "run", schema=schema, searched=False, gaps=(3, 5))
    bare = device()
    (found,) = bench(run, out, [bare], QUICK)
    assert all(each.compiled_bytes for each in found.contenders.values())
    assert "need onnxruntime are left out" in found.notes[0]
    assert judge(Summary(found)).footing == "unsearched"
    assert main(["report", str(out), "--out", str(tmp_path / "report.html")]) == 0
    write_own_model(own := tmp_path / "mine.onnx")
    with pytest.raises(DeviceError, match="--against needs Python"):
        bench(run, out, [bare], replace(QUICK, against=own), force=True)


def test_rows_without_all_their_labels_are_not_scored(tmp_path):
    path = write_run(tmp_path) / "validation/rows.npz"
    rows = dict(np.load(path))
    rows["labels"][:10], rows["labels"][10, 2] = np.nan, np.nan
    np.savez(path, **rows)
    assert len(load_run(tmp_path).X) == 49


def test_the_paper_s_protocol_runs_whole_passes_in_float16(run, out, device):
    protocol = Protocol("paper", rounds=2, window_s=0.002)
    (found,) = bench(run, out, [device(precision="int8", python=None)], protocol)
    assert {(window.batch, window.n_calls % 500) for window in found.windows} == {(32, 0)}
    assert found.models["snn"].precision == found.models["mlp"].precision == "float16"
    assert found.contenders["rival"].engines == found.contenders["snn"].engines


def test_without_native_code_the_snn_and_its_rival_share_another_engine(run, out, device):
    (found,) = bench(run, out, [device(python=None, event_engine=False)], QUICK)
    assert {each.engines[1] for each in found.contenders.values()} == {"onnx"}
    verdict = judge(Summary(found))
    assert verdict.footing == "rival" and verdict.text_time.ratio and verdict.size is None


@needs_proc
def test_a_live_meter_s_readings_fall_in_the_right_windows(run, out, device, monkeypatch):
    monkeypatch.setenv("STAND_IN_METER", str(out))
    # The meter is on "another machine", whose clock is an hour ahead.
    date = out.with_name("date")
    date.write_text('#!/bin/sh\nexec /bin/date -d "1 hour" "$@"\n')
    date.chmod(0o755)
    near = device(meter="command", meter_options={"run": STAND_IN_METER}, meter_host="local")
    far = near.transport.through(["env", f"PATH={out.parent}:{os.environ['PATH']}"])
    protocol = Protocol(batches=[1], rounds=2, window_s=0.4)
    (found,) = bench(run, out, [replace(near, meter_transport=far)], protocol)
    clean = [each for each in Summary(found).readings if not each.left_out]
    dynamic_j = sum((each.power_w - each.idle_w) * each.window.duration_s for each in clean)
    # Windows are short, and the clocks agree only to a few hundredths of a second.
    assert dynamic_j == pytest.approx(3 * sum(each.window.cpu_s for each in clean), rel=0.35)
    assert len(clean) >= 8


def test_a_meter_that_stops_ends_the_run_without_a_result(run, out, device):
    script = "for n in $(seq 40); do echo 2.$n; sleep 0.02; done; echo unplugged >&2; exit 1"
    metered = device(meter="command", meter_options={"run": script})
    with pytest.raises(MeterError, match="unplugged"):
        bench(run, out, [metered], Protocol(window_s=0.1))
    assert not out.exists()


def test_a_throttled_round_is_left_out_and_made_up(run, out, device, tmp_path, monkeypatch):
    """A stand-in vcgencmd reports a brief spell of throttling between its first two polls."""
    tool = tmp_path / "vcgencmd"
    tool.write_text(
        '#!/bin/sh\n[ "$1" = measure_temp ] && exec echo "temp=71.5\'C"\necho >>"$0.log"\n'
        '[ $(wc -l <"$0.log") -le 2 ] && echo throttled=0x0 || echo throttled=0x40000\n'
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (found,) = bench(run, out, [device()], Protocol(batches=[1], rounds=3, window_s=0.15))
    readings = Summary(found).readings
    spoilt = {each.window.round for each in readings if each.left_out == ("throttling",)}
    assert 1 in spoilt and readings[-1].window.round == 3 + len(spoilt)
    assert found.environment["Highest temperature"] == "71.5 °C"


def test_a_device_that_fails_does_not_cost_the_others_their_results(run, out, device):
    devices = [
        device("a"),
        device("b", meter="command", meter_options={"run": "exit 1"}),
        device("c"),
    ]
    with pytest.raises(DeviceError, match=r"(?s)b: The command meter stopped.*other devices"):
        bench(run, out, devices, QUICK)
    assert [each.host for each in read_result(out)] == ["a", "c"]


def test_two_measurements_may_not_share_a_device_or_a_meter(run, out, device):
    first, second = device("a"), device("b")
    with pytest.raises(SettingError, match="share the device"):
        bench(run, out, [first, first])
    with pytest.raises(SettingError, match="share the meter"):
        bench(run, out, [first, replace(second, meter_transport=first.transport)])


def test_an_image_run_also_times_its_backbone(tmp_path, out, device):
    run = write_run(tmp_path / "run", schema=replace(Schema.unnamed(5), backbone="stand-in"))
    backbone = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        stand_in (uint8[n, h, w, 3] pixels) => (float[n, 3] features) {
            numbers = Cast<to = 1>(pixels)
            features = ReduceMean<axes = [1, 2], keepdims = 0>(numbers)
        }""")
    onnx.save(backbone, run / "backbone.onnx")
    (found,) = bench(run, out, [device(python=None)], replace(QUICK, batches=[4]))
    assert {w.batch for w in found.windows if w.contender == "backbone"} == {1}
    assert Summary(found).mean("backbone", 1, "row_s").value > 0


def test_the_worker_feeds_every_row_in_turn(tmp_path):
    export(random_network(), model := tmp_path / "model.onnx")
    np.save(rows := tmp_path / "rows.npy", X := random_rows(10))
    worker, seen = Worker(), []
    worker.load(str(model), str(rows), "onnx", 1, None)
    worker.call = seen.append
    assert worker.window(batch=4, seconds=0, margin_s=0, calls_per_lap=7)["n_calls"] == 21
    np.testing.assert_array_equal(np.concatenate(seen[:3])[:10], X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--batch", "0"], "A batch has 1 to"),
        (["--rounds", "1"], "An interval needs"),
        (["--seconds", "nan"], "A window lasts"),
        (["--protocol", "paper", "--batch", "1"], "32 rows"),
        (["--against", "{run}/none.onnx"], "Give --against an ONNX file"),
        (["--against", "{run}/snn.npz", "--meter", "none"], "cannot be used"),
        (["--meter", "watts"], "no meter 'watts'"),
        (["--meter", "none", "--meter-option", "a=1"], "Name the meter"),
        (["--out", "{run}/snn.npz", "--force"], ".json"),
        (["--out", "{run}/snn.npz/result.json"], "Check the path"),
    ],
)
def test_a_wrong_option_is_refused(run, out, capsys, options, cause):
    options = [option.format(run=run) for option in options]
    assert main(["bench", str(run), "--out", str(out), *options]) == 1
    assert cause in capsys.readouterr().err and not out.exists()


def test_an_earlier_result_is_kept(run, out, capsys):
    out.write_text("earlier")
    assert main(["bench", str(run), "--out", str(out)]) == 1
    assert "--force" in capsys.readouterr().err and out.read_text() == "earlier"


@pytest.mark.parametrize(
    ("part", "replacement", "cause"),
    [
        ("mlp.npz", None, "Give the folder"),
        ("mlp.npz", "snn.npz", "not of one run"),
        ("validation/rows.npz", "snn.npz", "rows.npz"),
        ("snn.npz", "validation/rows.npz", "not a spikeldl network"),
    ],
)
def test_a_damaged_run_is_refused(tmp_path, out, capsys, part, replacement, cause):
    run = write_run(tmp_path / "run")
    (run / part).unlink()
    if replacement:
        (run / part).write_bytes((run / replacement).read_bytes())
    assert main(["bench", str(run), "--out", str(out)]) == 1
    assert cause in capsys.readouterr().err
