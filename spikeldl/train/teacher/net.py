"""The teacher's net: deep, narrow and residual, which learnt best for its time."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.model.head import LinearHead
from spikeldl.train.model.trunk import Trunk
from spikeldl.train.optim.loop import Plan, fast_products, threads_for, train
from spikeldl.train.teacher.examples import Examples, Member

_WIDTHS = (128,) * 8
_PLAN = Plan(60, 256, learning_rate=8e-3, weight_decay=0.15, one_cycle=True)
_MOST_ROWS_SEEN, _MOST_CELLS_SEEN = 150_000, 75_000_000
_NOISE, _MIXUP = 0.27, 0.35
# Noise and mixing shares are drawn once, for this many rows.
_N_DRAWS = 4_096


def fit_net(examples: Examples, deadline: float | None = None) -> Member:
    """Return a GELU net, regularised by mixup, input noise and weight decay."""
    real = torch.from_numpy(examples.features)
    targets = torch.from_numpy(examples.D * examples.weights[:, None])
    mean = torch.from_numpy(examples.features.mean(axis=0, dtype=np.float32))
    n_draws = min(_N_DRAWS, max(_PLAN.batch_size or 0, 2**24 // len(mean)))
    noise = _NOISE * real[:_N_DRAWS].float().std(0) * torch.randn(n_draws, len(mean)) - mean
    shares = torch.distributions.Beta(_MIXUP, _MIXUP).sample((_N_DRAWS, 1))
    trunk = Trunk(_WIDTHS, fit_conditioner(examples.features), activation=nn.functional.gelu)
    head = LinearHead.new(_WIDTHS[-1], torch.from_numpy(examples.mean).float(), "softmax")

    def batch_loss(rows: Tensor) -> Tensor:
        share = shares[torch.randint(_N_DRAWS, rows.shape)]
        features, D = real.index_select(0, rows).float(), targets[rows]
        centred = features.lerp(features.roll(1, 0), share)
        centred += noise.index_select(0, torch.randint(n_draws, rows.shape))
        Q = head(trunk(centred)[-1])[0]
        return -(D.lerp(D.roll(1, 0), share) * (Q + 1e-7).log()).sum() / len(rows)

    n_seen = min(_MOST_ROWS_SEEN, _MOST_CELLS_SEEN // len(mean))
    plan = replace(_PLAN, epochs=min(_PLAN.epochs, max(6, n_seen // len(real))))
    with fast_products(), threads_for(trunk):
        modules, matrices = nn.ModuleList([trunk, head]), [*trunk.weights, head.weight]
        train(modules, batch_loss, len(real), plan, deadline=deadline, preconditioned=matrices)

    @torch.no_grad()
    def predict(features: np.ndarray) -> Tensor:
        chunks = torch.from_numpy(features).split(1_024)
        with fast_products():
            return torch.cat([head(trunk(chunk - mean)[-1])[0] for chunk in chunks])[None]

    return predict
