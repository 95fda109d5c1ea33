"""The method, on synthetic traces of known energy."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats
from synthetic_results import COSTS, IDLE_W, measurement

from spikeldl.benchmarks.measure.energy import estimate_j
from spikeldl.benchmarks.measure.intervals import Interval, mean_interval, ratio_interval
from spikeldl.benchmarks.measure.protocol import Protocol, turns
from spikeldl.benchmarks.results import Trouble
from spikeldl.benchmarks.summary import Summary

PAIR = {"snn": COSTS["snn"], "mlp": COSTS["mlp"]}
FIVE = {name: COSTS[name] for name in ("snn", "snn-stepwise", "mlp", "rival", "rival-sparse")}


@pytest.mark.parametrize("seed", range(3))
def test_known_energy_is_recovered_through_noise_drift_and_a_wrap(seed):
    summary = Summary(measurement(FIVE, (1, 16), noise=0.1, drift_w=1.0, seed=seed))
    for name, (call_s, above_idle_w) in FIVE.items():
        for batch, row_s in ((1, call_s), (16, call_s / 4)):
            # The true total depends on the idle power when this contender had its turns.
            turns_s = [each.window.middle_s for each in summary.clean(name, batch)]
            idle_w = IDLE_W + np.mean(turns_s) / summary.measurement.power.edges_s[-1] - 0.5
            total, net = (summary.mean(name, batch, each).value for each in ("total_j", "net_j"))
            assert total == pytest.approx((idle_w + above_idle_w) * row_s, rel=0.02)
            assert net == pytest.approx(above_idle_w * row_s, rel=0.02)


def test_steady_drift_cancels_in_the_energy_above_idle():
    summary = Summary(measurement(PAIR, drift_w=3.0))
    assert [each.net_j for each in summary.clean("snn", 1)] == pytest.approx([60e-6] * 5, rel=1e-3)


def test_a_model_against_itself_shows_no_significant_difference():
    same = dict.fromkeys(PAIR, COSTS["snn"])
    for seed in range(20):
        summary = Summary(measurement(same, noise=0.1, drift_w=0.5, seed=seed))
        for quantity in ("total_j", "net_j", "latency_s"):
            assert summary.ratio("snn", "mlp", 1, quantity).side == "level"


def test_a_tenth_less_energy_is_noticed():
    summary = Summary(measurement({"snn": (45e-6, 3), "mlp": (50e-6, 3)}, noise=0.1, drift_w=0.5))
    ratio = summary.ratio("snn", "mlp", 1, "total_j")
    assert ratio.side == "below" and ratio.low < 0.9 < ratio.high


def test_a_throttled_window_is_left_out_with_its_pair():
    clean = measurement(PAIR)
    first, *others = clean.windows
    slowed = replace(first, n_calls=first.n_calls // 2)
    trouble = Trouble(first.end_s - 0.5, 1.0, "throttling")
    summary = Summary(replace(clean, windows=[slowed, *others], troubles=[trouble]))
    assert [each.left_out for each in summary.readings] == [("throttling",), *[()] * 9]
    assert summary.mean("snn", 1, "total_j").value == pytest.approx(5 * 20e-6, rel=1e-3)
    assert summary.ratio("snn", "mlp", 1, "total_j").value == pytest.approx(100 / 4320, rel=1e-3)


def test_missing_and_frozen_readings_are_never_a_number():
    clean = measurement(PAIR, noise=0.05)
    edges_s, power_w = clean.power.edges_s, clean.power.power_w
    cut = Summary(
        replace(clean, power=replace(clean.power, edges_s=edges_s[:101], power_w=power_w[:100]))
    )
    assert {each.left_out for each in cut.readings} == {("too few power readings",)}
    assert cut.mean("snn", 1, "total_j") is None
    frozen = [*power_w[:800], *[4.0] * (len(power_w) - 800)]
    readings = Summary(replace(clean, power=replace(clean.power, power_w=frozen))).readings
    assert not readings[0].left_out and "did not change" in readings[-1].left_out[0]


def test_percentiles_pool_the_calls_of_all_rounds():
    clean = measurement(PAIR, metered=False)
    windows = [
        replace(w, latency_bins={400: 97, 600: 3 * (w.round > 2) + 1}) for w in clean.windows
    ]
    summary = Summary(replace(clean, windows=windows))
    assert summary.percentile_s("snn", 1, 90) == pytest.approx(1.02**400 / 1e9)
    assert summary.percentile_s("snn", 1, 99) == pytest.approx(1.02**600 / 1e9)


def test_intervals_agree_with_scipy_s_t_tests():
    tops, bottoms = np.random.default_rng(0).normal([[3], [5]], 0.5, (2, 5))
    mean = mean_interval(tops)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(tops, 0).confidence_interval())
    ratio = ratio_interval(tops, bottoms)
    for end in (ratio.low, ratio.high):
        assert stats.ttest_rel(tops, end * bottoms).pvalue == pytest.approx(0.05)


def test_a_ratio_without_evidence_claims_nothing():
    assert ratio_interval([1], [2]) is None
    assert ratio_interval([1, 1], [-1, 0.5]) is None
    assert ratio_interval([1, 1, 1], [-3, 9, 6]).side == "level"
    assert Interval(0.99, 0.989, 0.991).side == "level"


def test_each_contender_takes_each_place_once_in_a_cycle():
    orders = [turns("abcde", number) for number in range(1, 11)]
    for cycle in (orders[:5], orders[5:]):
        assert all(sorted(place) == list("abcde") for place in zip(*cycle, strict=True))


def test_the_default_with_a_meter_is_five_rounds_of_ten_seconds_with_rests():
    pace = Protocol().pace(metered=True)
    assert (pace.rounds, pace.window_s, pace.least_calls, pace.idle_s) == (5, 10, 10, 4)


def test_the_estimate_prices_each_kind_of_operation():
    estimates = {
        name: estimate_j(model) * 1e12 for name, model in measurement(metered=False).models.items()
    }
    assert estimates == pytest.approx(
        {"snn": 900, "snn-stepwise": 900, "mlp": 23000, "mlp-int8": 1500, "rival": 1500}
    )


def test_a_day_is_idle_power_and_each_row_s_energy_above_it():
    day = Summary(measurement(PAIR)).day("snn", 1, rows_per_s=1000)
    # 2 W throughout, and 3 W more for a fiftieth of the time.
    assert (day.busy_share, day.total_j) == pytest.approx((0.02, 2.06 * 86_400), rel=1e-3)
    assert day.model_share == pytest.approx(0.06 / 2.06, rel=1e-3)
    assert Summary(measurement(PAIR, metered=False)).day("snn", 1, 1000) is None
