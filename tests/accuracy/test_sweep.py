import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score
from toy_data import toy_dataset

from spikeldl import metrics
from spikeldl.benchmarks.accuracy import sweep
from spikeldl.benchmarks.accuracy.contenders import Hiding, make_contender
from spikeldl.benchmarks.accuracy.experiments import EXPERIMENTS
from spikeldl.benchmarks.accuracy.folds import Splits, group_by_fit, hide_labels, plan_folds
from spikeldl.benchmarks.accuracy.store import read_fold, source_digest
from spikeldl.benchmarks.accuracy.summary import choose_rivals, summarise
from spikeldl.benchmarks.accuracy.sweep import evaluate
from spikeldl.data import Dataset, load_dataset
from spikeldl.data.public import CHECKSUMS
from spikeldl.errors import DataError, SettingError
from spikeldl.schema import Schema
from spikeldl.train import SpikingLDL
from spikeldl.train.methods import LP, AAkNN
from spikeldl.train.methods.logical import to_logical

TOY, THREE = toy_dataset(), Splits(3)


def kl_folds(*methods, data=TOY, splits=THREE, n_jobs=1, **options):
    results = evaluate([data], methods, splits, n_jobs=n_jobs, **options)
    return [result.metrics["kl"].folds for result in results]


@pytest.fixture
def fitted(monkeypatch):
    """A fold for each fit that was really run."""
    folds, score = [], sweep.score_folds
    monkeypatch.setattr(sweep, "score_folds", lambda group: folds.append(group[0]) or score(group))
    return folds


def test_folds_are_scikit_learns_with_the_next_seed_for_each_repeat():
    expected = [
        -cross_val_score(AAkNN(), TOY.X, TOY.D, cv=KFold(5, shuffle=True, random_state=seed))[:2]
        for seed in (7, 8)
    ]
    assert kl_folds("aa-knn", splits=Splits(5, 2, 2, 7))[0] == pytest.approx(np.ravel(expected))


def test_the_snn_is_scored_through_its_file_under_the_chosen_schedule(fitted):
    settings, first = "width=16,depth=2,epochs=3,n_steps=4,n_subtasks=0,graph=none", Splits(3, 1)
    count, stepwise, ann = kl_folds(
        f"snn:{settings}", f"snn:{settings},schedule=stepwise", f"ann:{settings}", splits=first
    )
    training, test = next(KFold(3, shuffle=True, random_state=0).split(TOY.X))
    model = SpikingLDL(width=16, depth=2, epochs=3, n_steps=4, n_subtasks=0, graph="none")
    model.fit(TOY.X[training], TOY.D[training])
    # The file stores the head's weights more coarsely than the estimator holds them.
    assert count[0] == pytest.approx(-model.score(TOY.X[test], TOY.D[test]), rel=1e-3)
    assert len({count[0], stepwise[0], ann[0]}) == 3
    assert len(fitted) == 1


def test_the_papers_ann_is_the_same_without_spikes_and_serves_every_conversion(fitted, monkeypatch):
    paper, first = "preset=paper,width=16,depth=2,epochs=20,graph=none", Splits(3, 1)
    beside_snn = kl_folds(f"ann:{paper}", f"snn:{paper}", splits=first)[0]
    monkeypatch.delattr("spikeldl.train.fit.pipeline.choose_snn")
    changes = ("n_steps=127,mode=max", "n_steps=2,mode=max", "n_steps=127,mode=1/5")
    ann, *converted = kl_folds(
        f"ann:{paper}", *(f"converted:{paper},{change}" for change in changes), splits=first
    )
    assert (ann, len(fitted)) == (beside_snn, 2)
    fine, coarse, clipped = (abs(each[0] - ann[0]) for each in converted)
    assert fine < min(coarse, clipped) / 3


def test_only_methods_with_the_same_labels_seed_and_settings_share_a_fit():
    methods = ("snn", "ann", "snn:missing_rows=.5", "snn:random_state=0", "snn:mode=max", "mlp")
    folds = [fold for m in methods for fold in plan_folds(TOY, make_contender(m), Splits(2))]
    assert [len(group) for group in group_by_fit(folds)] == [2, 2, *[1] * 8]


def test_groups_are_held_out_whole_and_few_groups_make_few_folds():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X = rng.normal(size=(40, 4))[groups] + rng.normal(size=(200, 4)) / 100
    D = rng.dirichlet(np.ones(3), 40)[groups]
    copies = Dataset("copies", X.astype("f4"), D.astype("f4"), Schema.unnamed(3))
    mean, nearest = np.mean(kl_folds("mean", "aa-knn:n_neighbors=1", data=copies), axis=1)
    assert nearest < mean / 2
    grouped = replace(copies, groups=groups)
    mean, nearest = np.mean(kl_folds("mean", "aa-knn:n_neighbors=1", data=grouped), axis=1)
    assert nearest > mean
    assert len(kl_folds("mean", data=replace(copies, groups=groups % 4), splits=Splits())[0]) == 4


def test_a_fold_in_time_is_a_stretch_and_its_method_gets_the_times():
    seen = []

    class Spy(AAkNN):
        def fit(self, X, D, times):
            seen.append(times)
            return super().fit(X, D)

    n_rows = len(TOY.X)
    D = np.tile(np.float32([[0.2, 0.8], [0.6, 0.4]]), (n_rows // 2, 1))
    timed = Dataset("timed", TOY.X, D, Schema.unnamed(2), times=np.arange(n_rows) * 1.0)
    kl_folds(replace(make_contender("aa-knn"), estimator=Spy()), data=timed, splits=Splits(2))
    np.testing.assert_array_equal(np.concatenate(seen[::-1]), timed.times)


def test_comparison_methods_get_categories_and_gaps_as_numbers():
    codes = np.arange(90) % 3
    X = np.float32([codes, np.where(np.arange(90) % 7, 1, np.nan)]).T
    schema = Schema(("a", "b"), categories={0: ("x", "y", "z")}, gaps=(1,))
    D = np.float32([[0.9, 0.1], [0.2, 0.8], [0.9, 0.1]])[codes]
    assert max(kl_folds("aa-knn:n_neighbors=1", data=Dataset("mixed", X, D, schema))[0]) < 0.01


def test_groups_and_times_are_part_of_what_a_kept_fold_depends_on(tmp_path, fitted):
    keys = np.arange(len(TOY.X)) // 5
    for data in (
        TOY,
        replace(TOY, groups=keys),
        replace(TOY, times=keys),
        replace(TOY, times=keys),
    ):
        kl_folds("mean", data=data, cache=tmp_path)
    assert len(fitted) == 9


def test_source_counts_wherever_it_is_moved_unless_it_is_known_to_have_no_effect(tmp_path):
    digests = [source_digest(tmp_path)]
    for name in ("cli/main.py", "new/place/loss.py", "client.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x = 1")
        digests.append(source_digest(tmp_path))
    assert (digests[0] == digests[1], len(set(digests))) == (True, 3)


def test_enhancers_are_scored_by_recovery_once_for_each_repeat():
    expected = metrics.kl(TOY.D, LP().fit_transform(TOY.X, to_logical(TOY.D)))
    assert kl_folds("lp", splits=Splits(n_repeats=2))[0] == pytest.approx([expected] * 2)


def test_hiding_takes_the_same_training_labels_whether_or_not_rows_are_dropped():
    _, hidden = hide_labels(TOY.X, TOY.D, Hiding(missing_rows=0.5), 0)
    X, D = hide_labels(TOY.X, TOY.D, Hiding(missing_rows=0.5, drop_unlabelled=True), 0)
    labelled = ~np.isnan(hidden).all(axis=1)
    assert labelled.sum() == 60
    assert (TOY.X[labelled] == X).all()
    assert (TOY.D[labelled] == D).all()
    assert np.isnan(hide_labels(TOY.X, TOY.D, Hiding(missing_cells=0.2), 0)[1]).mean() == 0.2
    whole, fewer = kl_folds("aa-knn", "aa-knn:missing_rows=0.8")
    assert np.mean(fewer) > 1.3 * np.mean(whole)


def test_rows_without_labels_are_not_scored_and_the_user_is_told(caplog):
    D = TOY.D.copy()
    D[:30] = np.nan
    with caplog.at_level(logging.INFO, "spikeldl"):
        assert np.isfinite(kl_folds("aa-knn", data=replace(TOY, D=D))).all()
    assert "30 rows lack labels" in caplog.text
    D[:, 0] = np.nan
    with pytest.raises(DataError, match="mean on toy: fold 1 has no row"):
        kl_folds("mean", data=replace(TOY, D=D))


def test_an_interrupted_sweep_resumes_with_the_same_result(tmp_path, fitted, monkeypatch):
    counting = sweep.score_folds

    def interrupted(group):
        if group[0].index == 2:
            raise KeyboardInterrupt
        return counting(group)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweep, "score_folds", interrupted)
        kl_folds("aa-knn", cache=tmp_path)
    resumed = kl_folds("aa-knn", cache=tmp_path)
    assert [fold.index for fold in fitted] == [0, 1, 2]
    assert resumed == kl_folds("aa-knn")


NUDGED = TOY.X.copy()
NUDGED[5, 0] += 1e-3


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("s-shallow:estimator=aa-knn,n_subtasks=2", {}),
        ("s-shallow:estimator=aa-knn,estimator__n_neighbors=3", {}),
        ("s-shallow:estimator=mean", {}),
        ("s-shallow:estimator=aa-knn,missing_rows=0.1", {}),
        (None, {"data": replace(TOY, X=NUDGED)}),
        (None, {"data": replace(TOY, D=TOY.D[::-1])}),
        (None, {"data": replace(TOY, schema=Schema(tuple("abcd"), task="classes"))}),
        (None, {"splits": Splits(4, 1)}),
        (None, {"splits": Splits(3, 1, seed=1)}),
        (None, {"fresh": True}),
    ],
)
def test_a_changed_file_or_setting_never_reuses_a_fold(tmp_path, fitted, method, options):
    same = {"cache": tmp_path, "splits": Splits(3, 1)}
    for _ in range(2):
        kl_folds("s-shallow:estimator=aa-knn", **same)
    assert len(fitted) == 1
    kl_folds(method or "s-shallow:estimator=aa-knn", **same | options)
    assert len(fitted) == 2


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, caplog):
    expected = kl_folds("mean", cache=tmp_path)
    damages = ["{", '{"format": "spikeldl-fold", "version": 1}', "[]"]
    for path, text in zip(tmp_path.glob("*.json"), damages, strict=True):
        path.write_text(text)
    assert kl_folds("mean", cache=tmp_path) == expected
    assert kl_folds("mean", cache=next(tmp_path.glob("*.json")) / "below a file") == expected
    assert caplog.text.count("cannot be kept") == 1


def test_the_sample_fold_is_read():
    scores, fit_cpu_s = read_fold(Path(__file__).parents[1] / "samples" / "fold-1.json")
    assert scores["kl"] == pytest.approx(kl_folds("aa-knn")[0][0])
    assert 0 < fit_cpu_s < 1


def test_local_processes_and_a_dask_cluster_give_the_local_result():
    methods = ("aa-knn", "s-kld:epochs=2")
    expected = kl_folds(*methods)
    assert kl_folds(methods[0], n_jobs=2) == expected[:1]
    # The scheduler serves its health page even with no dashboard, so that needs an address too.
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=no_dashboard,
    ) as cluster:
        address = cluster.scheduler_address
        assert kl_folds(*methods, scheduler=address) == expected
        with Client(cluster) as client:
            executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert sum(executed.values()) == 6
            with pytest.raises(SettingError, match="ridge:loss=mse on toy: Unknown loss"):
                kl_folds("ridge:loss=mse", scheduler=address)
            client.run(lambda: setattr(__import__("spikeldl"), "__version__", "0.0"))
            with pytest.raises(SettingError, match="pip install"):
                kl_folds("mean", scheduler=address)


def test_means_ranks_and_paired_tests_agree_with_scipy():
    values = {"a": [0.5, 0.7, 0.6], "b": [0.4, 0.61, 0.49], "c": [0.7, 0.5, 0.6]}
    outcomes = {m: [({"kl": v, "cosine": v}, 1.0) for v in own] for m, own in values.items()}
    a, b, c = summarise("toy", outcomes, choose_rivals(list(values), None))
    assert (b.metrics["kl"].mean, b.metrics["kl"].std) == pytest.approx((0.5, np.std(values["b"])))
    assert b.metrics["kl"].p == pytest.approx(stats.ttest_rel(values["a"], values["b"]).pvalue)
    assert [r.metrics["kl"].verdict for r in (a, b, c)] == [None, "better", None]
    assert b.metrics["cosine"].verdict == "worse"
    assert (b.metrics["kl"].rank, b.metrics["cosine"].rank) == (1, 3)


def test_a_method_with_subtasks_is_tested_against_its_plain_form():
    methods = ["mean", "bfgs-lld", "s-kld", "ldl-lrr", "deep-lrr", "s-lrr"]
    rivals = [None, "mean", "bfgs-lld", "mean", "mean", "deep-lrr"]
    assert list(choose_rivals(methods, None).values()) == rivals
    assert set(choose_rivals(methods, "s-lrr").values()) == {"s-lrr", None}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_names_real_methods_settings_and_data(name):
    experiment = EXPERIMENTS[name]
    assert len({make_contender(title).enhances for title in experiment.methods}) == 1
    assert set(experiment.data) <= set(CHECKSUMS)


@pytest.mark.parametrize(
    ("methods", "options", "cause"),
    [
        (["mean", "mean"], {}, "twice"),
        (["mean", "lp"], {}, "separately"),
        (["mean"], {"against": "ridge"}, "not in the sweep"),
        (["mean:missing_rows=1"], {}, "below 1"),
        (["lp:missing_cells=0.5"], {}, "every label"),
        (["snn:precision=int4"], {}, "float16"),
        (["snn:width=0"], {}, "width"),
        (["converted:mode=1/9"], {}, "1/5"),
    ],
)
def test_an_impossible_sweep_is_refused_before_any_fit(fitted, methods, options, cause):
    with pytest.raises(SettingError, match=cause):
        kl_folds(*methods, **options)
    assert not fitted


def test_the_published_baselines_are_reproduced_and_subtasks_reach_their_target(shared):
    faces = load_dataset(shared / "datasets" / "SBU_3DFE.mat")
    folds = kl_folds("aa-knn", "bfgs-lld", "s-kld", data=faces, splits=Splits(first=3))
    knn, bfgs, subtasks = np.mean(folds, axis=1)
    assert knn == pytest.approx(0.0796, rel=0.02)
    assert bfgs < 1.05 * 0.0637
    assert subtasks < 0.0512
