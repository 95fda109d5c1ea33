"""The IDR model as the paper draws it, unfolded: the reference for tests and speed benchmarks."""

import io
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, linear

from spikeldl.schema import Schema
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet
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
    head = LiteralHead(model.head.lookup, model.head.key_width, model.head.output)
    head.load_state_dict(model.head.state_dict())
    return IDR(model.encoding, model.trunk, head)


def paper_epoch(X: np.ndarray, D: np.ndarray, *, literal: bool) -> Callable[[], object]:
    """Return a function that trains the paper preset for one epoch, as we do or literally.

    Only the head differs: both use the same loop, losses and precision.
    """
    trainer, model = _paper_model(X, D, {})
    model, recipe = make_literal(model) if literal else model, trainer.recipe
    objective = Objective(recipe, recipe.shapes[0][0], np.zeros((0, D.shape[1])))
    training_set = TrainingSet(to_levels(trainer.encoding, X), D, len(X), is_real=True)
    batch_loss = trainer.batch_loss(model, objective, training_set)
    plan = Plan(1, recipe.batch_size, recipe.learning_rate, recipe.weight_decay)
    return fast_products()(lambda: train(model, batch_loss, len(X), plan))


def unfolded_onnx(n_features: int, width: int, depth: int, n_labels: int) -> bytes:
    """Return an untrained literal baseline as `torch.onnx.export` writes it, to be timed."""
    X = np.random.default_rng(0).random((8, n_features), np.float32)
    D = np.full((8, n_labels), 1 / n_labels, np.float32)
    model = _paper_model(X, D, {"width": width, "depth": depth, "graph": "none"})[1]
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _DistributionOnly(make_literal(model)).eval(),
            (torch.from_numpy(X),),
            file,  # type: ignore[arg-type]
            input_names=["features"],
            dynamic_axes={"features": {0: "n"}},
            dynamo=False,
        )
    return file.getvalue()


class _DistributionOnly(nn.Module):
    def __init__(self, model: IDR) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> Tensor:
        return self.model(features).distribution


def _paper_model(X: np.ndarray, D: np.ndarray, settings: dict) -> tuple[Trainer, IDR]:
    recipe = make_recipe({"preset": "paper", **settings}, len(X), X.shape[1], D.shape[1])
    encoding = fit_encoding(X)
    trainer = Trainer(recipe, Schema.unnamed(D.shape[1]), encoding, X, D)
    return trainer, trainer.new_model(*recipe.shapes[0], recipe.graph)
