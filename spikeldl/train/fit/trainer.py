"""Build an IDR model and train it on training_set, as an ANN or as a spiking network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from spikeldl.errors import SettingError
from spikeldl.network import Encoding, Network
from spikeldl.schema import Schema
from spikeldl.train.fit.training_set import Answers, TrainingSet
from spikeldl.train.fit.validation import Validation, observed_kl
from spikeldl.train.fit.warm_start import take_over
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.model.encoding import to_levels
from spikeldl.train.model.head import AttentionHead
from spikeldl.train.model.idr import IDR
from spikeldl.train.model.lookup import Coordinates, Lookup, label_graph
from spikeldl.train.model.objective import Objective, mixup
from spikeldl.train.model.trunk import Trunk
from spikeldl.train.optim.clock import Clock
from spikeldl.train.optim.loop import Plan, fast_products, train
from spikeldl.train.recipe import VISIBLE_SHARE, Recipe
from spikeldl.train.spiking.conversion import convert
from spikeldl.train.spiking.sparsity import (
    ActivityPenalty,
    activity_cost,
    drop_silent,
    gather_blocks,
)
from spikeldl.train.subtasks import build_masks

_MAP_SIDE = 32
# With many labels and neurons, a smaller map keeps its weights below this count.
_MOST_MAP_WEIGHTS = 2**25
# Coordinates learn for this long, at no more than this rate, before they are frozen.
_WARM_UP_UPDATES, _WARM_UP_RATE = 10, 5e-4
_PATIENCE, _SOUP = 50, 5
# The paper's rates, applied at once, silence a wide net for good. They rise by this each update.
_RISE = 3e-5
_TUNING_RATE, _FIRST_LAYER_PACE = 0.5, 0.5
_PAPER_TUNING = Plan(0, 256, learning_rate=5e-4, one_cycle=True)
_CHUNK_ROWS = 512


@dataclass(eq=False)
class Trainer:
    """What all the trainings of one fit share. `latest` outlives an interrupted one."""

    recipe: Recipe
    schema: Schema
    encoding: Encoding
    sample: np.ndarray  # Raw features of some training rows.
    labels: np.ndarray  # Distributions of some labelled ones.
    start: Network | None = None  # For a warm start.
    device: torch.device | str = "cpu"
    progress: bool = False
    clock: Clock = field(default_factory=lambda: Clock(None))
    latest: Network | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._levels = to_levels(self.encoding, self.sample)
        self._conditioner = fit_conditioner(self._levels)

    def new_model(self, width: int, depth: int, graph: str) -> IDR:
        """Return a model to train, whose coordinates come from the label graph `graph`."""
        recipe, n_labels = self.recipe, self.labels.shape[1]
        side = min(_MAP_SIDE, max(4, int((_MOST_MAP_WEIGHTS / (n_labels * width)) ** 0.5)))
        coordinates = Coordinates(n_labels, recipe.n_points, label_graph(self.labels, graph))
        head = AttentionHead(Lookup(width, coordinates, side), recipe.key_width, recipe.output)
        model = IDR(self.encoding, Trunk([width] * depth, self._conditioner), head)
        if self.start is not None:
            take_over(model, self.start, self.schema)
        return model

    def unfold(self, network: Network) -> IDR:
        """Return `network` as a model to train further."""
        unit = 1.0
        if network.n_steps:
            # Conversion shrank the first layer by its threshold. Its steps must shrink alike.
            currents = (self._levels - self.encoding.mean) @ network.layers[0].affine.weight.T
            unit = _FIRST_LAYER_PACE * max(float(currents.std(axis=0).mean()), 1e-3)
        return IDR.unfold(network, unit * self._conditioner)

    def answers_of(self, network: Network) -> Answers:
        """Return `network` as a teacher."""
        model = self.unfold(network).to(self.device)
        return lambda levels: self._predict(model, levels)

    def convert(self, ann: Network, n_steps: int) -> Network:
        """Return the spiking form of `ann`, with neurons that fire together side by side."""
        views = None
        if self.recipe.views:
            # Every feature is hidden in a fifth of the steps, as nearly as whole steps allow.
            phases = np.random.default_rng(0).random(ann.n_features)
            marks = np.floor(np.arange(n_steps + 1)[:, None] * VISIBLE_SHARE + phases)
            views = np.diff(marks, axis=0)
        snn = convert(ann, self.sample, self.recipe.mode, n_steps, views)
        return gather_blocks(snn, self.sample)

    def thin(
        self,
        snn: Network,
        training_set: TrainingSet,
        epochs: float,
        penalty: ActivityPenalty,
        deadline: float | None,
    ) -> Network:
        """Fine-tune `snn` under an activity penalty, and drop silent blocks."""
        model = self.unfold(snn)
        snn, _ = self.train(
            model, training_set, epochs, tuning=True, penalty=penalty, deadline=deadline
        )
        return drop_silent(snn, self.sample)

    def train(
        self,
        model: IDR,
        training_set: TrainingSet,
        epochs: float,
        *,
        n_subtasks: int = 0,
        tuning: bool = False,
        penalty: ActivityPenalty | None = None,
        validation: Validation | None = None,
        deadline: float | None = None,
    ) -> tuple[Network, float]:
        """Train `model`; return it folded, and after how many epochs it was kept.

        `tuning` is gentler, for a trained model. With `validation` the best epoch is kept.
        """
        recipe = self.recipe
        model.to(self.device)
        masks = build_masks(self.labels, n_subtasks, seed=0)
        objective = Objective(recipe, len(model.trunk.biases[-1]), masks).to(self.device)
        modules = nn.ModuleList([model, objective])
        batch_loss = self.batch_loss(model, objective, training_set, penalty)
        plan = replace(self._plan(tuning), epochs=max(1, round(epochs)))
        n_rows = max(1, round(training_set.epoch_rows * epochs / plan.epochs))
        with_muon = recipe.optimiser == "muon" and not recipe.is_wide
        title = "SNN" if model.trunk.n_steps else "ANN"
        try:
            with fast_products():
                if isinstance(model.head.lookup, Lookup) and recipe.freeze_coordinates:
                    warm_up = Plan(1, recipe.batch_size, min(plan.learning_rate, _WARM_UP_RATE))
                    n_early = min(n_rows, _WARM_UP_UPDATES * recipe.batch_size)
                    train(modules, batch_loss, n_early, warm_up, deadline=deadline)
                    model.head.freeze()
                kept = train(
                    modules,
                    batch_loss,
                    n_rows,
                    plan,
                    validate=self._validation(model, validation) if validation else None,
                    deadline=deadline,
                    progress=title if self.progress else None,
                    orthogonal=model.trunk.matrices_for_muon() if with_muon else (),
                )
        finally:
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise SettingError("Training diverged. Lower the learning rate or loss weights.")
            self.latest = model.fold(self.schema, torch.from_numpy(self._levels))
        return self.latest, epochs * kept / plan.epochs

    def batch_loss(
        self,
        model: IDR,
        objective: Objective,
        training_set: TrainingSet,
        penalty: ActivityPenalty | None = None,
    ) -> Callable[[Tensor], Tensor]:
        """Return the loss that `train` minimises."""
        all_levels = torch.from_numpy(training_set.levels).to(self.device)
        all_labels = torch.from_numpy(training_set.D).to(self.device)
        has_gaps = bool(all_labels.isnan().any())
        augment = self.recipe.augment if training_set.is_real else "none"
        order = all_labels.new_empty(0, dtype=torch.long)

        def batch_loss(places: Tensor) -> Tensor:
            # An epoch may be a fraction of the training_set, so their order runs on across epochs.
            nonlocal order
            if len(order) < len(places):
                order = torch.randperm(len(all_labels)).to(self.device)
            rows, order = order[: len(places)], order[len(places) :]
            levels, D = all_levels.index_select(0, rows).float(), all_labels[rows]
            if has_gaps:
                with torch.no_grad():
                    D = fill_unobserved(model(levels).distribution, D)
            if augment != "none":
                levels, D = mixup(levels, D, model.mean if augment == "masked" else None)
            outputs = model(levels)
            loss = objective(outputs, D)
            if penalty and penalty.weight and model.trunk.n_steps:
                cost, share = activity_cost(outputs.layers, model.trunk.n_steps)
                loss = loss + penalty.weight * cost if share > penalty.share else loss
            return loss

        return batch_loss

    def _plan(self, tuning: bool) -> Plan:
        recipe = self.recipe
        plan = Plan(0, recipe.batch_size, recipe.learning_rate, recipe.weight_decay, one_cycle=True)
        if recipe.rate_schedule == "constant":
            rise = round(plan.learning_rate / _RISE)
            constant = replace(plan, one_cycle=False, warm_up=rise, patience=_PATIENCE, soup=_SOUP)
            return _PAPER_TUNING if tuning else constant
        return replace(plan, learning_rate=_TUNING_RATE * plan.learning_rate) if tuning else plan

    def _validation(self, model: IDR, validation: Validation) -> Callable[[], float]:
        levels = to_levels(self.encoding, validation.X)
        return lambda: observed_kl(validation.D, self._predict(model, levels))

    @torch.no_grad()
    def _predict(self, model: IDR, levels: np.ndarray) -> np.ndarray:
        chunks = torch.from_numpy(levels).to(self.device).split(_CHUNK_ROWS)
        return torch.cat([model(chunk).distribution for chunk in chunks]).cpu().numpy()
