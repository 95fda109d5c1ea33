"""The base of the methods that train a small network in the one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from spikeldl.train.losses import Loss, fill_unobserved, kl
from spikeldl.train.methods.tensors import TensorMethod
from spikeldl.train.methods.tuning import best_candidate
from spikeldl.train.optim.loop import Plan, seed_of, seeded, train

MAX_EPOCHS = 300
# A step costs little more on this many rows than on one.
_MOST_BATCHES = 12
_LEAST_BATCH_ROWS, _MOST_BATCH_ROWS = 96, 1_024
_PATIENCE_STEPS = 200
# The refit's rate rises and falls, so it needs more epochs to go as far as a constant one.
_REFIT_STRETCH = 1.5


class Net(nn.Module):
    """Maps scaled features to distributions. `criterion` compares those with the truth."""

    criterion: Loss = staticmethod(kl)

    def loss(self, X: Tensor, D: Tensor, rows: Tensor) -> Tensor:
        """Return the training loss of a batch, whose row numbers are `rows`."""
        return self.error(self(X), D)

    def error(self, Q: Tensor, D: Tensor) -> Tensor:
        """Return the criterion, on the observed cells where `D` holds NaN."""
        return self.criterion(Q, fill_unobserved(Q, D) if D.isnan().any() else D)


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralMethod(TensorMethod):
    """A subclass builds a `Net`. With `epochs` None, their number is chosen on inner splits.

    `noise` is the deviation of the Gaussian noise that is added to the scaled features.
    """

    epochs: int | None = None
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    noise: float = 0.6
    random_state: int | None = 0

    reads_unobserved = True

    def _build(self, X: Tensor, D: Tensor) -> Net:
        raise NotImplementedError

    def _learn(self, X: Tensor, D: Tensor) -> None:
        seed = seed_of(self.random_state)
        batch_size = batch_rows(len(X))
        patience = max(math.ceil(_PATIENCE_STEPS / math.ceil(len(X) / batch_size)), 3)
        search = Plan(MAX_EPOCHS, batch_size, self.learning_rate, self.weight_decay)

        def curve(kept: np.ndarray, held: np.ndarray) -> list[float]:
            X_held, D_held, scores = X[held], D[held], []
            net = self._build(X[kept], D[kept])
            # A running average of the weights shows what the refit's falling rate will reach.
            average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.5), use_buffers=True)

            def validate() -> float:
                average.update_parameters(net)
                scores.append(net.error(average(X_held), D_held).item())
                return scores[-1]

            plan = replace(search, patience=patience)
            train(net, self._batch_loss(net, X[kept], D[kept]), len(kept), plan, validate=validate)
            return scores

        with seeded(seed):
            best = 0 if self.epochs else best_candidate(curve, len(X), seed)
            self.epochs_ = self.epochs or math.ceil(_REFIT_STRETCH * (best + 0.5))
            self.net_ = self._build(X, D)
            refit = replace(search, epochs=self.epochs_, one_cycle=True)
            train(self.net_, self._batch_loss(self.net_, X, D), len(X), refit)

    def _forward(self, X: Tensor) -> Tensor:
        return self.net_(X)

    def _batch_loss(self, net: Net, X: Tensor, D: Tensor) -> Callable[[Tensor], Tensor]:
        # Drawing fresh noise would cost as much as the rest of a step.
        pool = self.noise * torch.randn(4 * batch_rows(len(X)) + 1_024, X.shape[1])

        def batch_loss(rows: Tensor) -> Tensor:
            noisy = X.index_select(0, rows)
            if self.noise:
                noisy += pool.index_select(0, torch.randint(len(pool), rows.shape))
            return net.loss(noisy, D.index_select(0, rows), rows)

        return batch_loss


def batch_rows(n_rows: int) -> int:
    """Return the batch size for a data set."""
    return min(max(math.ceil(n_rows / _MOST_BATCHES), _LEAST_BATCH_ROWS), _MOST_BATCH_ROWS)


def log_mean(D: Tensor) -> Tensor:
    """Return logits whose softmax is the mean of the observed cells."""
    return (D.nanmean(0).nan_to_num() + 1e-4).log()


def output_layer(n_inputs: int, D: Tensor) -> nn.Linear:
    """Return a layer of logits that starts near the mean of `D`."""
    layer = nn.Linear(n_inputs, D.shape[1])
    layer.weight.data *= 0.1
    layer.bias.data = log_mean(D)
    return layer
