"""Reports on synthetic results."""

import csv
import json
import re
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from synthetic_results import COSTS, measurement, with_error

from spikeldl.benchmarks.markup import escape_markdown
from spikeldl.benchmarks.report import write_report
from spikeldl.benchmarks.report.headline import headlines
from spikeldl.benchmarks.report.wording import amount
from spikeldl.benchmarks.results import Run, Trouble, read_result, write_result
from spikeldl.benchmarks.summary import Summary
from spikeldl.benchmarks.verdict import judge
from spikeldl.cli.main import main
from spikeldl.errors import FormatError

SAMPLE = Path(__file__).parents[1] / "samples" / "result-1.json"
NEWER_SAMPLE = SAMPLE.with_name("result-2.json")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    """The text and the tags that a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.pieces = set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture
def report(tmp_path):
    def write(*measurements, ending="html"):
        results = [tmp_path / f"{at}.json" for at in range(len(measurements))]
        for path, each in zip(results, measurements, strict=True):
            write_result(path, [each])
        write_report(results, out := tmp_path / f"report.{ending}")
        text = out.read_text(encoding="utf-8")
        if ending == "csv":
            return list(csv.DictReader(text.splitlines(keepends=True)))
        return Page(MARKDOWN.render(text) if ending == "md" else text)

    return write


def headline(found):
    return " ".join(headlines(Summary(found)))


@pytest.mark.parametrize("ending", ["html", "md"])
def test_the_verdict_is_against_the_rival(report, ending):
    text = report(measurement(batches=(1, 32)), ending=ending).text
    # 5 W for 20 µs, against 5.5 W for 50 µs.
    assert (
        "Spikes pay here: against the cheapest int8 MLP that tied with it in training, on the same "
        "engine, the spiking model uses 64% less energy on single rows and batches of 32."
    ) in text
    assert "equally accurate, to within 5%" in text and "Deploy snn.onnx." in text
    assert "is 2.50× as fast on single rows" in text and "100 µJ" in text and "60.0 µJ" in text
    assert "from a line of text to its answer, the spiking model is 1.25× as fast." in text
    assert "covers the RAPL zones" in text and "Read with care" not in text
    assert re.search(r"paper's claims, and were not measured.*34\.6%.*41\.2%.*40\.8%", text)


def test_a_loss_is_the_headline_and_names_the_mlp(report):
    found = measurement({**COSTS, "rival": (10e-6, 3)}, metered=False)
    assert re.fullmatch(
        r"Spikes lose here: .* is 2\.00× as slow on single rows\. .* Deploy mlp\.onnx\.",
        headline(found),
    )
    text = report(found).text
    assert "Where the SNN loses Time per call, single rows: 2.00× as slow as the rival" in text
    assert "Run step by step, as in the paper, it is 9.00× as slow" in text


def test_equal_models_show_no_significant_difference(report):
    found = measurement(dict.fromkeys(COSTS, (20e-6, 3)), noise=0.1)
    assert re.fullmatch(
        r"Spikes gain nothing measurable .* no significant difference in energy.* mlp\.onnx\.",
        headline(found),
    )
    assert "less energy" not in report(found).text.partition("What the paper claims")[0]


def test_noise_is_no_tie(report):
    found = measurement(metered=False, rounds=2)
    windows = [
        replace(w, median_s=50 * w.round * w.median_s) if w.contender == "snn" else w
        for w in found.windows
    ]
    said = headline(noisy := replace(found, windows=windows))
    assert said.startswith("There is no verdict") and "Deploy" not in said
    assert re.search("more --rounds.*too noisy to tell", report(noisy).text)


def test_each_batch_size_may_have_its_own_file():
    found = measurement(batches=(1, 32), metered=False)
    windows = [
        replace(w, median_s=5 * w.median_s) if (w.contender, w.batch) == ("snn", 32) else w
        for w in found.windows
    ]
    said = headline(replace(found, windows=windows))
    assert "only in part" in said and "2.50× as fast on single rows and 2.00× as slow on" in said
    assert said.endswith("On single rows, deploy snn.onnx; on batches of 32, deploy mlp.onnx.")


@pytest.mark.parametrize(
    ("factors", "sentence", "advice"),
    [
        (1.01, "equally accurate, to within 5% (error +1.0% to +1.0%)", "snn.onnx."),
        (2, "is less accurate (error +100% to", "snn.onnx to save cost or mlp.onnx for accuracy."),
        (0.5, "is more accurate (error −50% to", "snn.onnx."),
        ([0.85, 1.08] * 10, "as accurate, to within 5%, or better", "snn.onnx."),
        ([0.5, 1.5] * 10, "not shown: 100 validation rows are too few to tell", "snn.onnx."),
    ],
)
def test_equal_accuracy_has_to_be_shown(factors, sentence, advice):
    said = headline(with_error(measurement(metered=False), "snn", factors))
    assert sentence in said and said.endswith(f"Deploy {advice}")
    assert said.startswith("Spikes pay here") == (factors != 2)


def test_an_mlp_that_was_never_searched_supports_no_claim(report):
    old = measurement(metered=False, run=Run("old", 12, 5, 100))
    said = headline(old)
    assert "does not show what spikes gain: both ran on the event engine, but the MLP was" in said
    assert "×" not in said and "Deploy" not in said
    assert "is owed to spiking" not in report(old).text
    lost = measurement({**COSTS, "snn": (1e-4, 3)}, metered=False, run=old.run)
    assert re.search("Spikes lose here.*own shape.*spikeldl export RUN/mlp.npz", report(lost).text)


def test_the_steps_from_the_paper_s_baseline_multiply_to_the_whole(report):
    costs = {**COSTS, "rival": (60e-6, 3), "rival-sparse": (50e-6, 3)}
    text = report(measurement(costs, metered=False)).text.partition("How much is owed")[2]
    steps = {
        "8-bit integers": "2.00",
        "Our engine": "3.00",
        "A search for size": "2.00",
        "own zeros skipped": "1.20",
        "Spikes": "2.50",
        "All together": "36.0",
    }
    assert re.search(".*?".join(f"{name}[^×]* {x}× as fast" for name, x in steps.items()), text)


def test_spikes_get_no_credit_for_zeros_that_the_mlp_could_skip_too(report):
    said = headline(measurement({**COSTS, "rival-sparse": (20e-6, 3)}, metered=False))
    assert said.startswith("Spikes pay only in part") and said.endswith("Deploy snn.onnx.")
    assert "own zeros skipped, it shows no significant difference in speed" in said
    slower = report(measurement(metered=False)).text
    assert re.search("zeros skipped 1.20× as slow.*?Spikes[^×]* 2.50× as fast", slower)


def test_spikes_get_no_credit_for_a_smaller_shape():
    said = headline(measurement({**COSTS, "mlp-event": (20e-6, 3)}, metered=False))
    assert said.startswith("The gain here is owed to the shape, not to spikes")
    assert "MLP of its own shape, it shows no significant difference in speed" in said


def test_sizes_are_compared_in_one_precision(report):
    assert "8-bit weights 800 B 800 B about the same" in report(measurement(metered=False)).text
    old = read_result(SAMPLE)[0]
    assert judge(Summary(old)).size.against == "mlp" and old.models["snn"].precision == "float16"


def test_every_candidate_is_shown_with_the_linear_model(report):
    text = report(measurement(metered=False), ending="md").text
    assert "Linear model no hidden layer 60 0.0900 MLP 8 → 2×32 neurons 1,500" in text


def test_a_day_s_energy_follows_the_rate(tmp_path, capsys):
    write_result(result := tmp_path / "result.json", [measurement()])
    words = ["report", str(result), "--out", str(out := tmp_path / "report.md"), "--rate"]
    assert main([*words, "1000,30000"]) == 0
    # 2 W is 48 Wh a day. A thousand rows a second add 60 mW, or the rival's 175 mW.
    text = out.read_text(encoding="utf-8")
    assert "| SNN (single rows) | 49.4 Wh (model 1.44 Wh, 2.9%) | 91.2 Wh (model 43.2 Wh, 4" in text
    assert "| Rival MLP (single rows) | 52.2 Wh (model 4.20 Wh, 8.0%) | cannot keep up |" in text
    assert main([*words, "0"]) == 1 and "rows a second" in capsys.readouterr().err


def test_the_paper_s_protocol_has_the_rival_beside_the_paper_s_baseline(report):
    text = report(measurement(batches=(32,), metered=False, protocol="paper")).text
    measured = text.partition("The same comparison, measured")[2]
    assert re.search(r"stepwise.*? 8\.00× as fast.*?onnxruntime.*? 1\.80× as slow", measured)


def test_the_user_s_model_is_compared_with_both_called_from_python(report):
    costs = {**COSTS, "against": (300e-6, 3), "snn-python": (30e-6, 3)}
    text = report(with_error(measurement(costs, metered=False), "against", 0.5)).text
    assert "Against forest.onnx, with both called from Python, it is 10.0× as fast" in text
    assert re.search("100% more error.*may have trained on", text)


def test_latex_holds_every_table_and_keeps_names_as_text(tmp_path):
    write_result(result := tmp_path / "result.json", [measurement(board=r"50%_\input{x}")])
    for ending in ("tex", "md"):
        write_report([result], tmp_path / f"report.{ending}")
    text = (tmp_path / "report.tex").read_text(encoding="utf-8")
    n_tables = (tmp_path / "report.md").read_text(encoding="utf-8").count("\n| --- |")
    assert text.count(r"\begin{tabular}") == n_tables - 1  # All but the machine's facts.
    assert r"50\%\_\textbackslash{}input\{x\}" in text and r"2.50$\times$ as fast" in text
    assert "Spikes pay here" in text and not re.search("[^\0-\x7f“”–]", text)


def test_without_a_meter_joules_appear_only_as_an_estimate(report):
    text = report(measurement(metered=False)).text
    verdict, estimate = text.split("This is an estimate, not a measurement")
    assert "Energy was not measured." in verdict and not re.search(r"\d [pnµm]?J", verdict)
    assert "900 pJ" in estimate and "Horowitz" in estimate
    assert {row["total_j"] for row in report(measurement(metered=False), ending="csv")} == {""}


def test_the_backbone_s_share_is_shown(report):
    text = report(measurement({**COSTS, "backbone": (980e-6, 3)})).text
    assert "backbone, which does not spike, takes 98% of the time" in text
    # 30 of 1,030 µs are saved.
    assert "Time 980 µs" in text and "98% 2.9% less" in text


@pytest.mark.parametrize(
    ("changes", "caution"),
    [
        ({"troubles": [Trouble(7.0, 1.0, "undervoltage")]}, "1 of 45 windows were left out: under"),
        ({"troubles": [Trouble(0.0, 1e4, "throttling")]}, "could not be compared in energy"),
        ({"rounds": 3}, "indicative only"),
        ({"costs": dict.fromkeys(COSTS, (2e-5, 0)), "noise": 0.1}, "no significant rise above"),
        ({"costs": {**COSTS, "snn-again": (3e-5, 3)}}, "The control failed"),
        ({"protocol": "paper"}, "36 features and 68 labels, but this one has 12"),
        ({"run": Run("x", 36, 68, 9, synthetic=True)}, "stand-ins"),
    ],
)
def test_reasons_for_doubt_come_before_the_figures(report, changes, caution):
    assert caution in report(measurement(**changes)).text.partition("The SNN is the spiking")[0]


def test_several_devices_are_compared(report):
    pi, mac = measurement(batches=(1, 32), board="Pi"), measurement(metered=False, board="Mac")
    overview = report(pi, mac).text.partition("Meters cover different parts")[0]
    assert "1. synthetic on Pi nowhere, batches of 32 64% less energy" in overview
    assert "2. synthetic on Mac nowhere, single rows not measured 2.50× as fast" in overview
    rows = report(pi, mac, ending="csv")
    assert len(rows) == 25 and float(rows[0]["net_j"]) == pytest.approx(60e-6, rel=1e-3)
    assert float(rows[0]["latency_to_rival"]) == pytest.approx(0.4)
    assert float(rows[0]["latency_to_mlp_int8"]) == pytest.approx(20 / 360)


def test_the_page_needs_no_other_file_and_has_its_charts(report):
    page = report(measurement())
    assert {"rect", "polyline", "circle"} <= page.tags
    assert not {"script", "link", "img"} & page.tags and "src" not in page.attributes


@pytest.mark.parametrize(
    "name", ['=1+1"><script>alert(1)</script>', "@me | *a* [b](c) `d` &amp; {{ 2 }} </style>"]
)
def test_names_stay_text(report, name):
    plain = measurement({**COSTS, "against": (1e-3, 3)}, notes=["note"])
    odd = replace(
        plain,
        run=replace(plain.run, name=name, against=name),
        power=replace(plain.power, meter=name, covers=name),
        **dict.fromkeys(("host", "board", "profile"), name),
        environment={name: name},
        notes=[name],
    )
    for ending in ("html", "md"):
        page, usual = report(odd, odd, ending=ending), report(plain, plain, ending=ending)
        assert (page.tags, page.attributes) == (usual.tags, usual.attributes)
        assert f"1. {name} on {name}" in page.text
    row = report(odd, ending="csv")[0]
    assert row["run"] == row["host"] == row["meter"] == f"'{name}"


@settings(max_examples=300)
@given(st.text("ab1 \n\\`*_[]()<>|#&~!$@:.;-+=/", min_size=1, max_size=12).filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    page = Page(MARKDOWN.render(escape_markdown(text)))
    assert page.tags == {"p"} and page.text == " ".join(text.split())


@pytest.mark.parametrize(
    ("value", "text"),
    [(999.96e-6, "1.00 mJ"), (12.34e-9, "12.3 nJ"), (0, "0 J"), (-0.05, "−50.0 mJ")],
)
def test_amounts_keep_three_digits(value, text):
    assert amount(value, "J") == text


def test_the_sample_of_format_1_is_read(tmp_path):
    """`bench` made it from random networks, with a stand-in meter."""
    (found,) = read_result(SAMPLE)
    assert (found.run.n_features, found.batches, found.power.meter) == (12, [1], "command")
    assert len(found.windows) == 10
    assert main(["report", str(SAMPLE), "--out", str(tmp_path / "report.html")]) == 0
    said = headline(found)
    assert said.startswith("This result does not show what spikes gain") and "×" not in said
    assert re.search("on the event engine, and its MLP, which was never .* in onnxruntime", said)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1, 2]", "not a spikeldl result"),
        (lambda text: text.replace("spikeldl-result", "spikeldl-summary"), "not a spikeldl result"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade spikeldl"),
        (lambda text: re.sub(r'"median_s": [^,]+', '"median_s": NaN', text), "windows[0].median_s"),
        (lambda text: re.sub(r'"n_calls": \d+', '"n_calls": 0', text), "n_calls"),
        (lambda text: text.replace('"edges_s": [', '"edges_s": [-9,'), "do not fit"),
    ],
)
def test_a_bad_result_is_named_and_the_old_report_is_kept(tmp_path, capsys, damage, cause):
    bad, out = tmp_path / "bad.json", tmp_path / "report.md"
    write_report([SAMPLE], out)
    before = out.read_bytes()
    bad.write_text(damage(SAMPLE.read_text()))
    assert main(["report", str(SAMPLE), str(bad), "--out", str(out)]) == 1
    said = capsys.readouterr().err
    assert "bad.json" in said and cause in said and out.read_bytes() == before


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_changed_field_gives_a_report_or_a_message(tmp_path, data):
    fields = json.loads(data.draw(st.sampled_from([SAMPLE, NEWER_SAMPLE])).read_text())
    owner, key = fields["measurements"], 0
    for _ in range(data.draw(st.integers(1, 5))):
        if isinstance(inner := owner[key], dict | list) and inner:
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            owner, key = inner, data.draw(st.sampled_from(keys))
    owner[key] = data.draw(st.sampled_from([None, 0, -1, 1e-300, 10**15, "", "\ud800", [], {}]))
    (path := tmp_path / "changed.json").write_text(json.dumps(fields))
    with suppress(FormatError):
        write_report([path], out := tmp_path / "report.md")
        assert not re.search(r"\b(nan|inf)\b", out.read_text(encoding="utf-8"))


@pytest.mark.parametrize("ending", ["html", "md", "tex", "csv"])
def test_only_an_earlier_report_is_replaced_unasked(tmp_path, ending):
    out = tmp_path / f"mine.{ending}"
    out.write_text("my own notes")
    words = ["report", str(SAMPLE), "--out", str(out)]
    assert main(words) == 1 and out.read_text() == "my own notes"
    assert main([*words, "--force"]) == 0 and main(words) == 0
    assert main(["report", str(SAMPLE), "--out", str(tmp_path / "report.pdf")]) == 1


def test_the_sample_of_format_2_is_read():
    """`bench --against` made it from random networks, with a stand-in meter."""
    (found,) = read_result(NEWER_SAMPLE)
    assert found.run.rival == "ties" and found.run.candidates[0].family == "linear"
    assert found.contenders["rival"].compiled_bytes and judge(Summary(found)).footing == "rival"
