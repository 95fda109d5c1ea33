"""What `auto` chooses: the shape, the spikes and the rival."""

from dataclasses import replace

import numpy as np
import pytest
from learnable import QUICK, learnable, trainer_for

from spikeldl import metrics
from spikeldl.cli.train_summary import describe_run
from spikeldl.errors import SettingError
from spikeldl.network import measure_activity, simulate
from spikeldl.train import SpikingLDL
from spikeldl.train.fit.candidates import compiled_kb
from spikeldl.train.fit.rival import choose_rival
from spikeldl.train.fit.search import Candidate, Search, choose_shape
from spikeldl.train.fit.validation import Validation
from spikeldl.train.shapes import LADDER, Shape, projected_if_cheaper

X, D = learnable()
X_NEW, D_NEW = learnable(seed=1)
MEAN_KL = metrics.kl(D_NEW, np.tile(D.mean(axis=0), (len(D_NEW), 1)))


@pytest.fixture(scope="module")
def easy():
    return SpikingLDL(epochs=20).fit_with_baseline(X, D)


def test_an_easy_problem_gets_a_small_shape_and_learns_it_well(easy):
    assert sum(easy.summary_["teacher"].values()) == pytest.approx(1, abs=0.01)
    assert easy.summary_["models"]["snn"]["weights_read"] < 10_000
    assert -easy.score(X_NEW, D_NEW) < 0.03 * MEAN_KL and easy.summary_["within_budget"]


def test_the_rival_is_no_larger_than_the_snn_and_about_as_accurate(easy):
    models = easy.summary_["models"]
    assert models["mlp"]["weights_read"] <= models["ann"]["weights_read"]
    assert metrics.kl(D_NEW, simulate(easy.mlp_network_, X_NEW)) < 0.03 * MEAN_KL
    assert {"linear", "mlp", "ann", "converted"} <= {one["stage"] for one in easy.summary_["tried"]}


def test_labels_that_are_noise_give_the_smallest_model_and_say_so():
    noise = np.random.default_rng(0).dirichlet(np.ones(4), len(X))
    model = SpikingLDL(epochs=10).fit(X, noise)
    assert not model.summary_["beats_mean"] and model.network_.widths == [16, 16]


def test_many_features_are_projected_first():
    wide, labels = learnable(200, n_features=150)
    network = SpikingLDL(epochs=4, batch_size=32, depth=2).fit(wide, labels).network_
    assert network.projection.n_in >= 150 > 2 * network.projection.n_out
    assert projected_if_cheaper(Shape(32, 2, 16), n_inputs=20).projection == 0


class KnownRisks(Search):
    """A search whose candidates have the risks of `curve`, a function of their cost."""

    def train(self, shape, *_):
        cost = shape.n_weights(200)
        return Candidate("mlp", shape, self.network, self.curve(cost), cost)


def search_with(curve, network):
    validation = Validation(X, D, np.ones(len(D)), np.float32([0.97, 0.01, 0.01, 0.01]))
    trainer = trainer_for(X, D)
    trainer.recipe = replace(trainer.recipe, additions=())
    search = KnownRisks(trainer, None, validation)
    vars(search).update(curve=curve, network=network)
    return search


def test_noise_does_not_tip_the_choice_between_far_apart_sizes(easy):
    """Large nets are 2% better here, which sat on the edge of a fixed margin."""
    rng, chosen = np.random.default_rng(0), set()
    for _ in range(20):
        search = search_with(lambda w: 0.1 + 4 / w + rng.normal(0, 3e-4), easy.mlp_network_)
        chosen.add(LADDER.index(choose_shape(search, LADDER).best.shape))
    assert LADDER[max(chosen)].width <= 32


def test_the_search_climbs_while_size_pays(easy):
    search = search_with(lambda weights: 3 * weights**-0.3, easy.mlp_network_)
    assert choose_shape(search, LADDER).best.shape == LADDER[-1]


def test_the_rival_is_the_cheapest_rung_that_ties(easy):
    risk = search_with(None, None).validation.risk(easy.network_)
    enough = LADDER[3].n_weights(200)
    search = search_with(lambda weights: risk * (1 if weights >= enough else 2), easy.mlp_network_)
    own = search.train(LADDER[8])
    snn = replace(own, network=easy.network_)
    assert choose_rival(search, snn, [own], LADDER[:8]).best.shape == LADDER[3]
    assert not choose_rival(search, snn, [search.train(LADDER[2])], LADDER[:2]).is_met


def test_the_rival_of_the_papers_preset_is_trained_as_auto_would():
    model = SpikingLDL(preset="paper", epochs=20).fit_with_baseline(X, D)
    costs = model.summary_["models"]
    assert 10 * costs["mlp"]["weights_read"] < costs["ann"]["weights_read"]
    assert metrics.kl(D_NEW, simulate(model.mlp_network_, X_NEW)) < 0.2 * MEAN_KL


def test_a_larger_accuracy_budget_buys_fewer_spikes():
    settings = QUICK | {"width": 64, "depth": 4, "n_steps": 15}
    tight, loose = (SpikingLDL(**settings, accuracy_budget=b).fit(X, D) for b in (0, 10))
    shares = [measure_activity(model.network_, X_NEW).firing_share for model in (tight, loose)]
    assert shares[1] < 0.7 * shares[0]


def test_an_snn_far_behind_its_mlp_gets_more_steps_or_is_called_so():
    free, starved = (SpikingLDL(**QUICK, n_steps=n).fit_with_baseline(X, D) for n in (None, 1))
    assert free.summary_["within_budget"] and free.network_.n_steps > 7
    assert "misses the accuracy budget" not in describe_run(free.summary_, "run")
    assert "misses the accuracy budget" in describe_run(starved.summary_, "run")


def test_max_kb_caps_the_compiled_size():
    rows, labels = learnable(200, n_features=60)
    model = SpikingLDL(epochs=2, batch_size=32, accuracy_budget=0, max_kb=10).fit(rows, labels)
    assert compiled_kb(model.network_) <= 10
    assert max(one["widths"][0] for one in model.summary_["tried"]) <= 32
    with pytest.raises(SettingError, match=r"The smallest model .* takes \d+\.\d kB"):
        SpikingLDL(max_kb=0.5).fit(rows, labels)


def test_the_recipe_for_wide_layers_learns():
    model = SpikingLDL(width=400, depth=2, epochs=2, distil=True).fit(X, D)
    assert model.summary_["recipe"]["optimiser"] == "adamw"
    assert -model.score(X_NEW, D_NEW) < 0.15 * MEAN_KL


def test_the_recipe_for_many_rows_learns_without_a_teacher():
    model = SpikingLDL(width=16, depth=2, epochs=None).fit(*learnable(50_001))
    assert model.summary_["teacher"] is None and model.summary_["n_validation"] <= 8_000
    assert -model.score(X_NEW, D_NEW) < 0.02 * MEAN_KL
