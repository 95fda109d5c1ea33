"""The IDR model as the paper draws it, unfolded: the reference for tests and speed benchmarks."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn.functional import grid_sample, linear

from spikeldl.schema import Schema
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import real_set
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.model.head import AttentionHead, lnf
from spikeldl.train.model.idr import IDR
from spikeldl.train.model.lookup import Lookup
from spikeldl.train.model.objective import Objective
from spikeldl.train.optim.loop import Plan, fast_products, train
from spikeldl.train.recipe import make_recipe


class LiteralHead(AttentionHead):
    """Computes the whole feature map, samples it, and attends over the matrix's rows."""

    def forward(self, features: Tensor, *, rounded: bool = False) -> tuple[Tensor, Tensor]:
        lookup, width = self.lookup, self.key_width
        assert isinstance(lookup, Lookup), "frozen coordinates have no feature map"
        points = lookup.coordinates()
        n_labels = len(points)
        maps = linear(features, lookup.weight, lookup.bias)
        maps = maps.view(-1, n_labels, lookup.side, lookup.side).transpose(0, 1)
        # With labels as the batch and rows as the channels, each label has its own points.
        matrix = grid_sample(maps, points[:, None], align_corners=True)[:, :, 0].transpose(0, 1)
        tokens = linear(matrix, self.tokens) + self.offsets.view(-1, n_labels).T
        scores = tokens[..., -1]
        if width:
            queries, keys, values, _ = tokens.split([width, width, 1, 1], dim=2)
            scores = scores + ((queries @ keys.transpose(1, 2)).softmax(2) @ values)[..., 0]
        return scores.softmax(1) if self.output == "softmax" else lnf(scores), matrix


def make_literal(model: IDR) -> IDR:
    """Return the literal model with the weights of `model`."""
    assert isinstance(model.head, AttentionHead), "only that head has a feature map"
    head = LiteralHead(model.head.lookup, model.head.key_width, model.head.output)
    head.load_state_dict(model.head.state_dict())
    return IDR(model.encoding, model.trunk, head)


def paper_epoch(X: np.ndarray, D: np.ndarray, *, literal: bool) -> Callable[[], object]:
    """Return a function that trains the paper preset for one epoch, as we do or literally.

    Only the head differs: both use the same loop, losses and precision.
    """
    trainer, model = _paper_model(X, D)
    model, recipe = make_literal(model) if literal else model, trainer.recipe
    objective = Objective(recipe, recipe.shapes[0].width, np.zeros((0, D.shape[1])))
    training_set = real_set(trainer.rows)
    batch_loss = trainer.batch_loss(model, objective, training_set)
    plan = Plan(1, recipe.batch_size, recipe.rate_for(0), recipe.decay_for(0))
    return fast_products()(lambda: train(model, batch_loss, len(X), plan))


def _paper_model(X: np.ndarray, D: np.ndarray) -> tuple[Trainer, IDR]:
    recipe = make_recipe({"preset": "paper"}, len(X), X.shape[1], D.shape[1])
    encoding, weights = fit_encoding(X), np.ones(len(X), np.float32)
    trainer = Trainer(
        recipe, Rows(to_levels(encoding, X), D, weights, encoding, Schema.unnamed(D.shape[1])), X
    )
    return trainer, trainer.new_model(recipe.shapes[0])
