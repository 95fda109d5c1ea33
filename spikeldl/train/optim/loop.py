"""The one training loop: any module, any loss over a batch of row numbers."""

import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from spikeldl.errors import SettingError
from spikeldl.train.optim.soap import Soap

State = dict[str, Tensor]

_WARM_UP_SHARE = 0.1
_THREADED_WEIGHTS = 300_000


@dataclass(frozen=True)
class Plan:
    """How to optimise. `patience` and `soup` act only where `train` has a validation score."""

    epochs: int
    batch_size: int | None = None  # None: all rows at once, in order.
    learning_rate: float = 1e-3
    weight_decay: float = 0.0  # Decoupled, on matrices only. With 0 the optimiser is plain Adam.
    one_cycle: bool = False  # Warm up, then anneal to zero; otherwise a constant rate.
    warm_up: int = 0  # Updates over which a constant rate rises from zero.
    patience: int | None = None  # Stop after this many epochs without a better score.
    soup: int = 1  # Greedily average up to this many of the best epochs.


def choose_device(name: str = "auto") -> torch.device:
    """Return the torch device `name`, where "auto" prefers CUDA, then MPS, then the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present.get(name.partition(":")[0]):
        choices = ", ".join(kind for kind, found in present.items() if found)
        raise SettingError(f"This machine has no device {name!r}. Choose auto or {choices}.")
    return torch.device(name)


def seed_of(random_state: int | None) -> int:
    """Return `random_state`, or a fresh seed for None."""
    return secrets.randbits(31) if random_state is None else int(random_state)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@contextmanager
def fast_products() -> Iterator[None]:
    """Let matrix products inside the block round to bfloat16, where the hardware has it."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextmanager
def threads_for(model: nn.Module) -> Iterator[None]:
    """Use one thread for a small model. More would spend their time waiting for each other."""
    before = torch.get_num_threads()
    is_small = sum(parameter.numel() for parameter in model.parameters()) < _THREADED_WEIGHTS
    torch.set_num_threads(1 if is_small else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def train(
    model: nn.Module,
    batch_loss: Callable[[Tensor], Tensor],
    n_rows: int,
    plan: Plan,
    *,
    validate: Callable[[], float] | None = None,
    deadline: float | None = None,
    advance: Callable[[float], None] | None = None,
    preconditioned: Sequence[Tensor] = (),
) -> int:
    """Train `model` in place, leave it in eval mode, and return the epoch that was kept.

    Build the model and call this inside `seeded` for a reproducible result. After Ctrl-C the
    model holds its best state so far, and the interrupt goes on to the caller.

    Parameters
    ----------
    batch_loss
        Maps row numbers, on the model's device, to a scalar loss. It does any augmentation.
    validate
        Scores the model after each epoch, in eval mode and without gradients; lower is better.
        The best state is kept. Without it, the last one is.
    deadline
        A `time.monotonic` value. The schedule is compressed so that it ends by then.
    advance
        Is told of each epoch's share of the training.
    preconditioned
        Weight matrices to train with SOAP instead of AdamW.
    """
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    device = trained[0].device
    parameters = [p for p in trained if not any(p is matrix for matrix in preconditioned)]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": plan.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
    if preconditioned:
        optimisers.append(Soap(preconditioned, plan.learning_rate, plan.weight_decay))
    n_batches = math.ceil(n_rows / (plan.batch_size or n_rows))
    clock = _progress(plan.epochs * n_batches, deadline)
    best: list[tuple[float, int, State]] = []
    epoch = n_updates = 0
    try:
        for epoch in range(1, plan.epochs + 1):
            model.train()
            order = torch.arange(n_rows) if n_batches == 1 else torch.randperm(n_rows)
            done = 1.0
            for rows, done in zip(order.to(device).tensor_split(n_batches), clock, strict=False):
                batch_loss(rows).backward()
                rate = plan.learning_rate * (_one_cycle(done) if plan.one_cycle else 1)
                n_updates += 1
                rate *= min(1, n_updates / max(plan.warm_up, 1))
                for optimiser in optimisers:
                    for group in optimiser.param_groups:
                        group["lr"] = rate
                    optimiser.step()
                for parameter in trained:
                    parameter.grad = None
            if advance is not None:
                advance(1 / plan.epochs)
            if validate is not None:
                score = _score(model, validate)
                if len(best) < plan.soup or score < best[-1][0]:
                    best = sorted([*best, (score, epoch, _copy(model))])[: plan.soup]
                if plan.patience is not None and epoch - best[0][1] >= plan.patience:
                    break
            if done >= 1:
                break
    finally:
        model.eval()
        if best and validate is not None:
            _greedy_soup(model, best, validate)
    return best[0][1] if best else epoch


def _progress(n_updates: int, deadline: float | None) -> Iterator[float]:
    """Yield the share of training that is done at each update, in updates or in time."""
    start = time.monotonic()
    for update in range(n_updates):
        done = (update + 0.5) / n_updates
        if deadline is not None:
            done = max(done, (time.monotonic() - start) / max(deadline - start, 1e-9))
        yield min(done, 1.0)
        if done >= 1:
            return


def _one_cycle(done: float) -> float:
    return min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))


def _score(model: nn.Module, validate: Callable[[], float]) -> float:
    model.eval()
    with torch.no_grad():
        score = float(validate())
    return score if math.isfinite(score) else math.inf


def _copy(model: nn.Module) -> State:
    return {name: value.clone() for name, value in model.state_dict().items()}


def _greedy_soup(
    model: nn.Module, ranked: list[tuple[float, int, State]], validate: Callable[[], float]
) -> None:
    """Load the best state, averaged with each runner-up that improves it (Wortsman et al. 2022)."""
    (score, _, soup), count = ranked[0], 1
    for _, _, state in ranked[1:]:
        mixed = {
            name: value.lerp(state[name], 1 / (count + 1)) if value.is_floating_point() else value
            for name, value in soup.items()
        }
        model.load_state_dict(mixed)
        if (mixed_score := _score(model, validate)) < score:
            score, soup, count = mixed_score, mixed, count + 1
    model.load_state_dict(soup)
