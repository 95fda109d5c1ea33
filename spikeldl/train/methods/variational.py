"""Label enhancement through a Gaussian latent variable: LEVI and LIBLE, with optional subtasks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from spikeldl.train.methods.enhancement import Enhancer, shares
from spikeldl.train.methods.neural import batch_rows
from spikeldl.train.optim.loop import Plan, train
from spikeldl.train.subtasks import SubtaskHead, build_masks


@dataclass(eq=False, repr=False, kw_only=True)
class _Variational(Enhancer):
    n_subtasks: int = 0
    subtask_weight: float = 0.1
    diversity: float = 0.2
    width: int = 64
    epochs: int = 50
    learning_rate: float = 2e-3
    random_state: int | None = 0

    def _build(self, n_features: int, n_labels: int) -> nn.ModuleDict:
        raise NotImplementedError

    def _run(self, net: nn.ModuleDict, X: Tensor, Y: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores and the loss. Only a `net` in training mode samples its latent."""
        raise NotImplementedError

    def _scores(self, X: Tensor, Y: Tensor) -> Tensor:
        self.masks_: np.ndarray = build_masks(
            shares(Y).numpy(), self.n_subtasks, self.diversity, self.random_state
        )
        net = self._build(X.shape[1], Y.shape[1])
        if len(self.masks_):
            net["subtasks"] = SubtaskHead(self.width, self.masks_)
        plan = Plan(self.epochs, batch_rows(len(X)), self.learning_rate, one_cycle=True)
        train(net, lambda rows: self._run(net, X[rows], Y[rows])[1], len(X), plan)
        with torch.no_grad():
            return self._run(net, X, Y)[0]

    def _join(self, net: nn.ModuleDict, hidden: Tensor, Y: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return `hidden` with the subtask distributions beside it, and their weighted loss."""
        if "subtasks" not in net:
            return hidden, 0.0
        head: SubtaskHead = net["subtasks"]  # type: ignore[assignment]
        parts = head(hidden)
        joined = torch.cat([hidden, parts.flatten(1)], 1)
        return joined, self.subtask_weight * head.loss(parts, shares(Y))

    def _decoder(self, n_inputs: int, activation: nn.Module, n_outputs: int) -> nn.Module:
        hidden = nn.Linear(n_inputs, self.width)
        return nn.Sequential(hidden, activation, nn.Linear(self.width, n_outputs))


@dataclass(eq=False, repr=False, kw_only=True)
class LEVI(_Variational):
    """An autoencoder of features and labels whose latent, one value a label, stays near the labels.

    `elbo_weight` is the paper's λ.
    """

    elbo_weight: float = 1.0

    def _build(self, n_features: int, n_labels: int) -> nn.ModuleDict:
        return nn.ModuleDict(
            {
                "encoder": nn.Linear(n_features + n_labels, self.width),
                "latent": nn.Linear(self.width + self.masks_.size, 2 * n_labels),
                "features": self._decoder(n_labels, nn.Softplus(), n_features),
                "labels": self._decoder(n_labels, nn.Softplus(), n_labels),
            }
        )

    def _run(self, net: nn.ModuleDict, X: Tensor, Y: Tensor) -> tuple[Tensor, Tensor]:
        joined, subtask_loss = self._join(net, softplus(net["encoder"](torch.cat([X, Y], 1))), Y)
        z, divergence = _sample(net["latent"](joined), net.training)
        rebuilt = (net["features"](z) - X).square().mean()
        rebuilt = rebuilt + binary_cross_entropy_with_logits(net["labels"](z), Y)
        near = (Y - z).square().sum(1).mean()
        return z, near + self.elbo_weight * (divergence + rebuilt) + subtask_loss


@dataclass(eq=False, repr=False, kw_only=True)
class LIBLE(_Variational):
    """An information bottleneck from features to labels, with a learnt gap to the distribution.

    `bottleneck_weight` is the paper's α, and `gap_weight` its β.
    """

    bottleneck_weight: float = 1e-3
    gap_weight: float = 1e-3

    def _build(self, n_features: int, n_labels: int) -> nn.ModuleDict:
        return nn.ModuleDict(
            {
                "latent": self._decoder(n_features, nn.Tanh(), 2 * self.width),
                "labels": self._decoder(self.width, nn.Tanh(), n_labels),
                "scores": self._decoder(self.width + self.masks_.size, nn.Tanh(), n_labels),
                "gap": self._decoder(self.width, nn.Tanh(), 1),
            }
        )

    def _run(self, net: nn.ModuleDict, X: Tensor, Y: Tensor) -> tuple[Tensor, Tensor]:
        hidden, divergence = _sample(net["latent"](X), net.training)
        joined, subtask_loss = self._join(net, hidden, Y)
        scores, variance = net["scores"](joined), net["gap"](hidden).sigmoid().square() + 1e-6
        gap = ((Y - scores).square() / variance + variance.log()).sum(1).mean()
        assigned = (Y - net["labels"](hidden)).square().sum(1).mean()
        penalties = self.bottleneck_weight * divergence + self.gap_weight * gap
        return scores, assigned + penalties + subtask_loss


def _sample(encoded: Tensor, noisy: bool) -> tuple[Tensor, Tensor]:
    """Return a draw from the encoded Gaussian, or its mean, and its mean KL to a unit one."""
    mean, raw = encoded.chunk(2, 1)
    deviation = softplus(raw) + 1e-6
    divergence = (mean.square() + deviation.square() - 1 - 2 * deviation.log()).mean() / 2
    return mean + deviation * torch.randn_like(mean) if noisy else mean, divergence
