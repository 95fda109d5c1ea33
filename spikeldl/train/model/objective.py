"""IDR's loss (Eq. 5 and 6) with S-LDL's subtask term, and masked mixup (Eq. 4)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from spikeldl.network import Network, simulate
from spikeldl.network.simulation import trunk_outputs
from spikeldl.train.losses import LOSSES
from spikeldl.train.model.idr import Outputs
from spikeldl.train.model.trunk import to_affine
from spikeldl.train.recipe import VISIBLE_SHARE, Recipe
from spikeldl.train.subtasks import SubtaskHead

_PRIOR_VARIANCE = 0.5
_SUBTASK_WEIGHT = 0.1


def gaussian_prior(D: Tensor, n_points: int) -> Tensor:
    """Return the (n, L, n_points) quantiles of N(d, 0.5), clipped to [0, 1].

    The paper draws samples. Fresh samples would pull every point to their mean, and leave the row
    no spread; quantiles are what sorted samples come to.
    """
    shares = (torch.arange(n_points, device=D.device) + 0.5) / n_points
    return (D[..., None] + (2 * _PRIOR_VARIANCE) ** 0.5 * (2 * shares - 1).erfinv()).clamp_(0, 1)


def with_matrix(network: Network, X: np.ndarray, n_points: int) -> Network:
    """Give a head without a lookup the label distribution matrix that the prior would teach it."""
    if network.head.matrix is not None:
        return network
    outputs = torch.from_numpy(trunk_outputs(network, X)[-1] / (network.n_steps or 1)).double()
    prior = gaussian_prior(torch.from_numpy(simulate(network, X)), n_points).flatten(1)
    centred = outputs - outputs.mean(0)
    gram = centred.T @ centred
    gram.diagonal().add_(1e-3 * gram.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(gram, centred.T).float() @ prior
    matrix = to_affine(weight.T, prior.mean(0) - outputs.mean(0).float() @ weight)
    return replace(network, head=replace(network.head, matrix=matrix))


def mixup(levels: Tensor, D: Tensor, mean: Tensor | None) -> tuple[Tensor, Tensor]:
    """Mix each row with another of the batch; with a `mean`, also hide a fifth of the features.

    Visible features are scaled up, so that inference needs no mask. The mixed labels already sum
    to one, so Eq. 4's Lnf, which would flatten them, is left out.
    """
    partners = torch.randperm(len(D), device=D.device)
    shares = torch.rand(len(D), 1, device=D.device)
    levels, D = levels.lerp(levels[partners], shares), D.lerp(D[partners], shares)
    if mean is not None:
        levels = mean + (levels - mean) * (torch.rand_like(levels) < VISIBLE_SHARE) / VISIBLE_SHARE
    return levels, D


class Objective(nn.Module):
    """The weighted sum of a recipe's loss terms, each a mean over rows."""

    def __init__(self, recipe: Recipe, width: int, masks: np.ndarray) -> None:
        super().__init__()
        self.recipe = recipe
        self.subtasks = SubtaskHead(width, masks) if len(masks) else None
        self.perceiver = _perceiver(masks.shape[1]) if recipe.perceptual_weight else None

    def forward(self, outputs: Outputs, D: Tensor) -> Tensor:
        recipe, Q = self.recipe, outputs.distribution
        loss = recipe.loss_weight * LOSSES[recipe.loss](Q, D)
        if recipe.l1_weight:
            loss = loss + recipe.l1_weight * (Q - D).abs().sum(1).mean()
        if recipe.prior_weight and outputs.matrix is not None:
            prior = gaussian_prior(D, outputs.matrix.shape[2])
            error = nn.functional.mse_loss(outputs.matrix, prior)
            loss = loss + recipe.prior_weight * D.shape[1] * error
        if self.perceiver is not None:
            gaps = self.perceiver(Q) - self.perceiver(D)
            loss = loss + recipe.perceptual_weight * gaps.abs().sum(1).mean()
        if self.subtasks is not None:
            loss = loss + _SUBTASK_WEIGHT * self.subtasks.loss(self.subtasks(outputs.layers[-1]), D)
        return loss


def _perceiver(n_labels: int) -> nn.Module:
    """Return the fixed random MLP of the perceptual term."""
    layers = nn.Sequential()
    for _ in range(3):
        linear = nn.Linear(n_labels, n_labels, bias=False)
        nn.init.kaiming_normal_(linear.weight)
        layers.extend([linear, nn.ReLU()])
    return layers.requires_grad_(False)
