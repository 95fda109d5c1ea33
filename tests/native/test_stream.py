"""`stream` answers rows as `predict -` does, and names what it refuses."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.export import export
from spikeldl.native import compile_model
from spikeldl.native.headers import stream_constants
from spikeldl.native.linking import DRIVER
from spikeldl.network import simulate
from spikeldl.network.integer import to_integers
from spikeldl.schema import Schema

SCHEMA = Schema(
    ("calm", 'say "hi"', "=sad"),
    ("Bill length", "island", "band_1.5", "band_15"),
    categories={1: ("Dream", "Torgersen, south", "NA", 'Þór "x"')},
    gaps=(1, 2),
)
NETWORK = replace(random_network(4, 16, 2, 3, key_width=0, gaps=(1, 2)), schema=SCHEMA)
HEADER = 'calm,"say ""hi""",\'=sad'
NAMES, ROW, VALUES = "Bill length,island,band_1.5,band_15", "0.5,Dream,-1,2", [0.5, 0, -1, 2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    export(NETWORK, folder / "model.onnx")
    compile_model(folder / "model.onnx", folder)
    return folder


def run(command, text):
    content = text if isinstance(text, bytes) else text.encode()
    done = subprocess.run(command, input=content, capture_output=True, timeout=60)
    return done.returncode, done.stdout.decode().splitlines(), done.stderr.decode(errors="replace")


def assert_answers(lines, rows, network=NETWORK):
    found = [list(map(float, line.split(","))) for line in lines]
    np.testing.assert_allclose(found, simulate(network, np.float32(rows)), atol=2e-6)


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"{ROW},",
        f"{NAMES}\n{ROW}\n",
        f"\ufeff{NAMES}\r\n\r\n  \r\n{ROW}\r\n\n",
        f"# {NAMES}\n 5e-1 , dream ,-1.,+2\n",
        'id,BAND 15,"bill-length",note,Band.1.5,Island\nx,2,"0.5","a,""b""",-1,"Dream"',
        f"bill_length,{NAMES}\n99,{ROW}",
    ],
)
def test_rows_as_users_write_them_give_the_same_answer(folder, text):
    status, lines, said = run(folder / "stream", text)
    assert (status, said, lines[0]) == (0, "", HEADER)
    assert_answers(lines[1:], [VALUES])


def test_output_is_that_of_predict_with_categories_gaps_and_bad_rows(folder):
    rows = ['1,"Torgersen, south",,0', "1,NA,n/a,TRUE", "1,,NaN,0", '1,"Þór ""x""",?,false']
    text = "\n".join([NAMES, *rows, "1,Moon,0,0", ",Dream,0,0", "1,Dream", ROW])
    status, lines, said = run(folder / "stream", text)
    expected = [[1, 1, np.nan, 0], [1, 2, np.nan, 1], [1, np.nan, np.nan, 0], [1, 3, np.nan, 0]]
    assert_answers(lines[1:5], expected)
    predict = [sys.executable, "-m", "spikeldl", "predict", folder / "model.onnx", "-"]
    assert (status, lines) == run([*predict, "--engine", "event"], text)[:2]
    assert status == 1 and "3 of 8 rows got no answer" in said


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"1,Dream,0", "3 comma-separated cells, not 4"),
        (b"1,Dream,0,0,0", "5 comma-separated cells"),
        (b"1;Dream;0;0", "1 comma-separated cells"),
        (b"1x,Dream,0,0", "column 'Bill length': '1x' is not a number"),
        (b"inf,Dream,0,0", "not a number"),
        (b"1e39,Dream,0,0", "too large"),
        (b"1,Dream,0,NA", "column 'band_15': 'NA' is a gap"),
        (b"1,0,0,0", "'0' is not one of its categories"),
        (b'1,"Dream,0,0', "quotation marks"),
        (b"1,Dream,\x1b[2J\xff\0,0", "'?[2J"),
        pytest.param(b"1" * 2**25 + b",Dream,0,0", "over 16 MB", id="endless"),
    ],
)
def test_bad_row_gets_an_empty_answer_and_the_stream_goes_on(folder, row, cause):
    text = b"\n".join([ROW.encode(), b"", row, ROW.encode()])
    status, lines, said = run(folder / "stream", text)
    assert status == 1 and lines[2] == ",," and "row 3" in said and cause in said
    assert_answers(lines[1::2], [VALUES, VALUES])


def test_value_far_out_of_range_is_answered_with_one_warning(folder):
    status, lines, said = run(folder / "stream", f"{ROW}\n0,Dream,0,9000\n0,Dream,0,9000")
    assert (status, len(lines)) == (0, 4)
    assert said.count("\n") == 1 and "row 2, column 'band_15': the value is far outside" in said


def test_empty_input_is_a_failure(folder):
    assert run(folder / "stream", "\n")[:2] == (1, [])


def test_glitch_in_the_first_row_is_no_header(folder):
    status, lines, _ = run(folder / "stream", f"eam,-1,2\n{ROW}")
    assert (status, lines[:2]) == (1, [HEADER, ",,"])
    assert_answers(lines[2:], [VALUES])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"Bill length,island,band_15,other", "no column 'band_1.5'"),
        (NAMES.encode() + b",island", "'island' twice"),
        (NAMES.replace(",", ";").encode(), "with commas"),
        (NAMES.encode("utf-16"), "UTF-8"),
        (b"0,1,2,3", "may be a header"),
    ],
)
def test_header_that_does_not_fit_is_refused_with_no_output(folder, header, cause):
    status, lines, said = run(folder / "stream", header + f"\n{ROW}".encode())
    assert (status, lines) == (1, []) and cause in said


def test_each_line_is_answered_as_it_arrives(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "20", folder / "stream"], **pipes) as stream:
        print(f"{ROW}\n{ROW[:5]}", end="", file=stream.stdin, flush=True)
        assert stream.stdout.readline() == f"{HEADER}\n"
        first = stream.stdout.readline()
        print(ROW[5:], file=stream.stdin, flush=True)
        assert_answers([first, stream.stdout.readline()], [VALUES, VALUES])
    assert stream.returncode == 0


def test_model_without_names_goes_by_position_over_many_reads(tmp_path):
    network, X = random_network(width=16, depth=1), random_rows(3000)
    stream = compile_model(to_integers(network), tmp_path).stream
    header = ",".join(["", *"abcdefghijkl", "Label 1"])
    rows = [",".join(map(repr, [at, *row, 0])) for at, row in enumerate(X.tolist())]
    assert_answers(run(stream, "\n".join([header, *rows]))[1][1:], X, network)
    status, _, said = run(stream, f"id{header}")
    assert status == 1 and "13 comma-separated feature columns" in said


def test_check_rows_notice_a_changed_weight(folder, tmp_path):
    assert run([folder / "stream", "--check"], "")[0] == 0
    bias = to_integers(NETWORK).readout.bias[:1]
    program = (folder / "stream").read_bytes().replace(bias.tobytes(), (bias + 1).tobytes())
    (tmp_path / "stream").write_bytes(program)
    (tmp_path / "stream").chmod(0o755)
    status, _, said = run([tmp_path / "stream", "--check"], "")
    assert status == 1 and "fails on this CPU" in said


@pytest.mark.parametrize("batch", ["0", "2"])
def test_timed_window_adds_up(folder, batch):
    before = time.time()
    status, (line,), _ = run(
        [folder / "stream", "--time", batch, "0.02", "0.01", "50"], f"{ROW}\n" * 4
    )
    window = json.loads(line)
    assert status == 0 and before + 0.01 <= window["start_s"] < window["end_s"] <= time.time()
    laps = window["laps_ns"]
    assert 50 * sum(laps.values()) == window["n_calls"]
    total_s = 1e-9 * sum(float(ns) * count for ns, count in laps.items())
    assert 0.0199 <= total_s <= 1.002 * window["duration_s"]
    assert window["cpu_s"] > 0 and 0 < window["peak_memory_bytes"] < 3e6


def test_unknown_option_prints_the_usage(folder):
    status, lines, said = run([folder / "stream", "--time", "x", "1", "0", "1"], "")
    assert (status, lines) == (2, []) and "usage" in said


def test_damaged_text_stays_inside_the_buffers_of_a_build_with_a_c_library(folder, tmp_path, cc):
    """This is also how the driver is built for macOS."""
    (tmp_path / "constants.h").write_text(stream_constants(to_integers(NETWORK), None))
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie"
    cc(
        *checks,
        "-I",
        folder,
        "-I",
        tmp_path,
        DRIVER,
        folder / "libmodel.a",
        "-o",
        tmp_path / "stream",
    )
    rng = np.random.default_rng(0)
    body = np.frombuffer(f"{ROW}\n".encode() * 20000, np.uint8).copy()
    places = rng.integers(len(body), size=len(body) // 20)
    body[places] = rng.choice(np.frombuffer(b'",,\n\r\0\xff e.-9', np.uint8), len(places))
    text = f"{NAMES}\n".encode() + body.tobytes()
    status, lines, said = run(["env", "ASAN_OPTIONS=detect_leaks=0", tmp_path / "stream"], text)
    assert (status, lines, said) == run(folder / "stream", text)
    assert len(lines) == sum(bool(line.strip(b" \r")) for line in text.split(b"\n"))
