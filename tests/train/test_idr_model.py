from dataclasses import replace

import numpy as np
import pytest
import torch
from learnable import learnable, trainer_for
from scipy.stats import norm

from spikeldl.network import simulate
from spikeldl.network.simulation import trunk_outputs
from spikeldl.train.literal import make_literal, paper_epoch
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.model.head import lnf
from spikeldl.train.model.idr import Outputs
from spikeldl.train.model.lookup import Coordinates, label_graph
from spikeldl.train.model.objective import Objective, gaussian_prior, mixup
from spikeldl.train.optim.loop import seeded
from spikeldl.train.recipe import make_recipe
from spikeldl.train.spiking.conversion import convert, equalise

X, D = learnable(64)
ENCODING = fit_encoding(X)
LEVELS = torch.from_numpy(to_levels(ENCODING, X)).float()
# Raw features that lie exactly on their levels, so that an ANN and torch see the same input.
X = LEVELS.numpy() / ENCODING.scale + ENCODING.centre


def new_model(graph="correlation", **settings):
    trainer = trainer_for(X, D, preset="paper", width=16, depth=5, graph=graph, **settings)
    trainer.rows = replace(trainer.rows, encoding=ENCODING)
    with seeded(0):
        model = trainer.new_model(trainer.recipe.shapes[0])
        for parameter in model.head.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        model.head.tokens.data *= 4
    return trainer, model


@pytest.mark.parametrize("output", ["softmax", "lnf"])
@pytest.mark.parametrize("key_width", [0, 3])
def test_folded_network_equals_the_literal_model_with_grid_sample(output, key_width):
    trainer, model = new_model(output=output, key_width=key_width)
    network = model.fold(trainer.rows.schema, LEVELS)
    with torch.no_grad():
        literal = make_literal(model)(LEVELS)
    assert literal.distribution.std(0).min() > 0.01
    # The two differ only in the order of float32 sums.
    np.testing.assert_allclose(simulate(network, X), literal.distribution, atol=1e-5)
    matrix = trunk_outputs(network, X)[-1] @ network.head.matrix.weight.T + network.head.matrix.bias
    np.testing.assert_allclose(matrix.reshape(64, 4, 8), literal.matrix, atol=1e-4)


def test_without_the_lookup_a_linear_layer_alone_gives_the_matrix():
    _, model = new_model(lookup=False)
    assert [tuple(each.shape) for each in model.head.lookup.parameters()] == [(4, 8, 16), (32,)]
    assert model.head.key_width and model(LEVELS).matrix.shape == (64, 4, 8)


def test_looking_up_cells_gives_the_gradients_of_grid_sample():
    _, model = new_model()
    gradients = []
    for variant in (model, make_literal(model)):
        loss = variant(LEVELS).distribution.square().sum()
        gradients.append(torch.autograd.grad(loss, list(model.head.lookup.parameters())))
    for ours, literal in zip(*gradients, strict=True):
        assert literal.abs().max() > 0
        torch.testing.assert_close(ours, literal, atol=1e-3 * float(literal.abs().max()), rtol=0)


@pytest.mark.parametrize(
    ("views", "projection"), [(None, 0), (None, 4), (np.arange(90).reshape(15, 6) % 7 > 0, 0)]
)
def test_training_runs_a_spiking_network_as_it_is_deployed(views, projection):
    trainer, model = new_model(output="softmax", projection=projection)
    ann = model.fold(trainer.rows.schema, LEVELS)
    np.testing.assert_allclose(simulate(ann, X), model(LEVELS).distribution.detach(), atol=1e-5)
    snn = convert(equalise(ann, X), X, views=views)
    unfolded = trainer.unfold(snn)
    with torch.no_grad():
        outputs = unfolded(LEVELS)
    for rates, counts in zip(outputs.layers, trunk_outputs(snn, X), strict=True):
        # A charge within float32 rounding of a whole number may fall on either side.
        assert np.mean(np.rint(15 * rates.numpy()) != counts) < 0.005
    assert np.abs(outputs.distribution.numpy() - simulate(snn, X)).mean() < 1e-4
    again = unfolded.fold(trainer.rows.schema, LEVELS)
    assert np.abs(simulate(again, X) - simulate(snn, X)).mean() < 1e-4


def test_complete_graph_gives_all_labels_one_set_of_points_and_correlation_does_not():
    spreads = {}
    for kind in ("complete", "correlation"):
        with seeded(0), torch.no_grad():
            spreads[kind] = Coordinates(4, 8, label_graph(D, kind))().std(0).max()
    assert spreads["complete"] < 1e-6 < 0.05 < spreads["correlation"]


def test_lnf_lifts_by_the_smallest_score_and_keeps_a_floor():
    expected = torch.tensor([[0.01, 1.01, 4.01], [1, 1, 1]]) / torch.tensor([[5.03], [3]])
    torch.testing.assert_close(lnf(torch.tensor([[-1.0, 0, 3], [0, 0, 0]])), expected)


def test_prior_holds_the_quantiles_of_the_clipped_gaussian():
    expected = norm.ppf((np.arange(8) + 0.5) / 8, loc=0.3, scale=0.5**0.5).clip(0, 1)
    np.testing.assert_allclose(gaussian_prior(torch.tensor([[0.3]]), 8)[0, 0], expected, atol=1e-6)


def test_paper_loss_is_equation_5_and_many_labels_add_the_perceptual_term():
    recipe = make_recipe({"preset": "paper"}, 100, 6, 2)
    truth, guess = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.25, 0.75]])
    outputs = Outputs(guess, gaussian_prior(truth, 4) + 0.1, [])
    expected = 0.5 + 0.01 * 0.5 * np.log(4 / 3) + 0.1 * 2 * 0.1**2
    no_masks = np.zeros((0, 2))
    assert float(Objective(recipe, 8, no_masks)(outputs, truth)) == pytest.approx(expected, 1e-5)

    many = make_recipe({"preset": "paper"}, 17_892, 36, 68)
    assert (many.perceptual_weight, many.prior_weight, many.shapes[0].width) == (0.01, 0.08, 64)
    with seeded(1):
        objective = Objective(replace(recipe, perceptual_weight=1), 8, np.zeros((0, 30)))
        truth, guess = torch.rand(2, 1, 30).softmax(2)
    outputs = Outputs(guess, gaussian_prior(truth, 4), [])
    extra = objective(outputs, truth) - Objective(recipe, 8, np.zeros((0, 30)))(outputs, truth)
    gap = (objective.perceiver(guess) - objective.perceiver(truth)).abs().sum()
    assert float(extra) == pytest.approx(float(gap), rel=1e-4) and gap > 0


def test_masked_mixup_mixes_features_and_labels_alike_and_hides_a_fifth():
    with seeded(0):
        shares = torch.rand(2_000, 1)
        levels, mixed = mixup(
            (10 + shares).expand(-1, 50), torch.cat([shares, 1 - shares], 1), torch.zeros(50)
        )
    assert float((levels == 0).float().mean()) == pytest.approx(0.2, abs=0.01)
    torch.testing.assert_close(levels.amax(1) * 0.8, 10 + mixed[:, 0])
    assert mixed[:, 0].std() < 0.9 * shares.std()


def test_both_benchmarked_epochs_run():
    assert paper_epoch(X, D, literal=True)() == paper_epoch(X, D, literal=False)() == 1
