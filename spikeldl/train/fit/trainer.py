"""Build an IDR model and train it, as an ANN or as a spiking network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from spikeldl.errors import SettingError
from spikeldl.network import Network
from spikeldl.network.simulation import measure_densities, trunk_inputs
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.training_set import TrainingSet
from spikeldl.train.fit.validation import Validation, mean_distribution
from spikeldl.train.fit.warm_start import take_over
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.model.decoding import to_features
from spikeldl.train.model.encoding import to_levels
from spikeldl.train.model.head import AttentionHead, LinearHead
from spikeldl.train.model.idr import IDR
from spikeldl.train.model.lookup import Coordinates, Lookup, label_graph
from spikeldl.train.model.objective import Objective, mixup, with_matrix
from spikeldl.train.model.trunk import Trunk
from spikeldl.train.optim.clock import Clock
from spikeldl.train.optim.loop import Plan, fast_products, threads_for, train
from spikeldl.train.optim.progress import Progress
from spikeldl.train.recipe import VISIBLE_SHARE, Recipe
from spikeldl.train.shapes import Shape
from spikeldl.train.spiking.conversion import convert, equalise
from spikeldl.train.spiking.sparsity import activity_cost
from spikeldl.train.subtasks import build_masks
from spikeldl.train.teacher import Teacher

_MAP_SIDE = 32
# With many labels and neurons, a smaller map keeps its weights below this count.
_MOST_MAP_WEIGHTS = 2**25
# Coordinates learn for this long, at no more than this rate, before they are frozen.
_WARM_UP_UPDATES, _WARM_UP_RATE = 10, 5e-4
_PATIENCE, _SOUP = 50, 5
# The paper's rates, applied at once, silence a wide net for good. They rise by this each update.
_RISE = 3e-5
_TUNING_RATE, _FIRST_LAYER_PACE = 0.25, 0.5
_PAPER_TUNING = Plan(0, 256, learning_rate=5e-4, one_cycle=True)
# A net that is penalised from its first update loses neurons before it knows which it needs.
_RAMP = 0.4
_CHUNK_ROWS = 512


@dataclass(eq=False)
class Trainer:
    """What all the trainings of one fit share. `latest` outlives an interrupted one."""

    recipe: Recipe
    rows: Rows  # A sample of the training rows.
    sample: np.ndarray  # Their raw features.
    start: Network | None = None  # For a warm start.
    device: torch.device | str = "cpu"
    progress: Progress = field(default_factory=Progress)
    clock: Clock = field(default_factory=lambda: Clock(None))
    synthetic: np.ndarray | None = None  # Levels of rows that reach as far as new ones may.
    latest: Network | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._conditioner = fit_conditioner(self.rows.levels)
        self._labels = self.rows.D[self.rows.is_labelled]
        # The rows that set the ranges of activations, as levels and as raw features.
        self._range_levels, self.range_rows = self.rows.levels, self.sample
        if self.synthetic is not None:
            raw = to_features(self.rows.encoding, self.rows.schema, self.synthetic)
            self._range_levels = np.vstack([self.rows.levels, self.synthetic])
            self.range_rows = np.vstack([self.sample, raw])

    def new_model(self, shape: Shape) -> IDR:
        """Return a model to train."""
        recipe, n_labels, width = self.recipe, self.rows.D.shape[1], shape.width
        head: AttentionHead | LinearHead
        if shape.key_width or shape.graph != "none" or not recipe.freeze_coordinates:
            side = min(_MAP_SIDE, max(4, int((_MOST_MAP_WEIGHTS / (n_labels * width)) ** 0.5)))
            points = Coordinates(n_labels, recipe.n_points, label_graph(self._labels, shape.graph))
            head = AttentionHead(Lookup(width, points, side), shape.key_width, recipe.output)
            if not recipe.lookup:
                head.freeze()
        else:
            mean = torch.from_numpy(mean_distribution(self._labels)).float()
            head = LinearHead.new(width, mean, recipe.output)
        trunk = Trunk([width] * shape.depth, self._conditioner, projection=shape.projection)
        model = IDR(self.rows.encoding, trunk, head)
        if self.start is not None and shape == recipe.shapes[-1]:
            take_over(model, self.start, self.rows.schema)
        return model

    def unfold(self, network: Network) -> IDR:
        """Return `network` as a model to train further."""
        pace = 1.0
        if network.n_steps:
            # Conversion shrank the first layer by its threshold. Its steps must shrink alike.
            currents = trunk_inputs(network, self.sample) @ network.layers[0].affine.weight.T
            pace = _FIRST_LAYER_PACE * max(float(currents.std(axis=0).mean()), 1e-3)
        return IDR.unfold(network, self._conditioner, pace)

    def as_teacher(self, network: Network) -> Teacher:
        model = self.unfold(network).to(self.device)
        return Teacher(lambda levels: self._predict(model, levels), {})

    def convert(self, ann: Network, n_steps: int) -> Network:
        """Return the spiking form of `ann`."""
        views = None
        if self.recipe.views:
            # Every input is hidden in a fifth of the steps, as nearly as whole steps allow.
            phases = np.random.default_rng(0).random(ann.encoding.n_inputs)
            marks = np.floor(np.arange(n_steps + 1)[:, None] * VISIBLE_SHARE + phases)
            views = np.diff(marks, axis=0)
        ann = equalise(ann, self.range_rows) if self.recipe.equalise else ann
        return convert(ann, self.range_rows, self.recipe.mode, n_steps, views)

    def finish(self, network: Network) -> Network:
        """Return `network` with what a saved one holds beside its weights."""
        network = with_matrix(network, self.sample, self.recipe.n_points)
        return replace(network, densities=measure_densities(network, self.sample))

    def train(
        self,
        model: IDR,
        training_set: TrainingSet,
        epochs: float,
        *,
        tuning: bool = False,
        activity_penalty: float = 0.0,
        validation: Validation | None = None,
        deadline: float | None = None,
    ) -> tuple[Network, float]:
        """Train `model`; return it folded, and after how many epochs it was kept.

        `tuning` is gentler, for a trained model. With `validation` the best epoch is kept.
        """
        recipe, width = self.recipe, len(model.trunk.biases[-1])
        model.to(self.device)
        masks = build_masks(self._labels, 0 if tuning else recipe.n_subtasks, seed=0)
        objective = Objective(recipe, width, masks).to(self.device)
        modules = nn.ModuleList([model, objective])
        ramp_rows = 0 if tuning else _RAMP * epochs * training_set.epoch_rows
        batch_loss = self.batch_loss(model, objective, training_set, activity_penalty, ramp_rows)
        plan = replace(self._plan(width, tuning), epochs=max(1, round(epochs)))
        n_rows = max(1, round(training_set.epoch_rows * epochs / plan.epochs))
        try:
            with fast_products(), threads_for(model.trunk):
                head = model.head
                if isinstance(head, AttentionHead) and head.is_moving and recipe.freeze_coordinates:
                    warm_up = Plan(1, recipe.batch_size, min(plan.learning_rate, _WARM_UP_RATE))
                    n_early = min(n_rows, _WARM_UP_UPDATES * recipe.batch_size)
                    train(modules, batch_loss, n_early, warm_up, deadline=deadline)
                    head.freeze()
                kept = train(
                    modules,
                    batch_loss,
                    n_rows,
                    plan,
                    validate=self._validation(model, validation) if validation else None,
                    deadline=deadline,
                    advance=self.progress.advance,
                    preconditioned=model.matrices() if recipe.optimiser == "soap" else (),
                )
        finally:
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise SettingError("Training diverged. Lower the learning rate or loss weights.")
            self.latest = model.fold(self.rows.schema, torch.from_numpy(self._range_levels))
        return self.latest, epochs * kept / plan.epochs

    def batch_loss(
        self,
        model: IDR,
        objective: Objective,
        training_set: TrainingSet,
        activity_penalty: float = 0.0,
        ramp_rows: float = 0.0,
    ) -> Callable[[Tensor], Tensor]:
        """Return the loss that `train` minimises. The penalty rises over the first `ramp_rows`."""
        all_levels = torch.from_numpy(training_set.levels).to(self.device)
        all_labels = torch.from_numpy(training_set.D).to(self.device)
        real = training_set.real
        has_gaps = real is not None and bool(all_labels.isnan().any())
        augment = "none" if real is None else self.recipe.augment
        weights = real.weights if real is not None and np.ptp(real.weights) else None
        order = all_labels.new_empty(0, dtype=torch.long)
        n_seen = 0

        def batch_loss(places: Tensor) -> Tensor:
            # An epoch may be a fraction of the rows, so their order runs on across epochs.
            nonlocal order, n_seen
            if len(order) < len(places):
                order = _shuffled(len(all_labels), weights).to(self.device)
            rows, order = order[: len(places)], order[len(places) :]
            levels, D = all_levels.index_select(0, rows).float(), all_labels.index_select(0, rows)
            if has_gaps:
                with torch.no_grad():
                    D = fill_unobserved(model(levels).distribution, D)
            if augment != "none":
                levels, D = mixup(levels, D, model.mean if augment == "masked" else None)
            outputs = model(levels)
            loss = objective(outputs, D)
            if activity_penalty:
                n_seen += len(rows)
                weight = activity_penalty * n_seen / max(n_seen, ramp_rows)
                loss = loss + weight * activity_cost(outputs.layers)
            return loss

        return batch_loss

    def _plan(self, width: int, tuning: bool) -> Plan:
        recipe, rate = self.recipe, self.recipe.rate_for(width)
        plan = Plan(0, recipe.batch_size, rate, recipe.decay_for(width), one_cycle=True)
        if recipe.rate_schedule == "constant":
            rise = round(rate / _RISE)
            constant = replace(plan, one_cycle=False, warm_up=rise, patience=_PATIENCE, soup=_SOUP)
            return _PAPER_TUNING if tuning else constant
        return replace(plan, learning_rate=_TUNING_RATE * rate) if tuning else plan

    def _validation(self, model: IDR, validation: Validation) -> Callable[[], float]:
        levels = to_levels(self.rows.encoding, validation.X)
        return lambda: validation.kl(self._predict(model, levels))

    @torch.no_grad()
    def _predict(self, model: IDR, levels: np.ndarray) -> np.ndarray:
        chunks = torch.from_numpy(levels).to(self.device).split(_CHUNK_ROWS)
        return torch.cat([model(chunk).distribution for chunk in chunks]).cpu().numpy()


def _shuffled(n_rows: int, weights: np.ndarray | None) -> Tensor:
    """Return `n_rows` row numbers in random order, each about as often as its weight says."""
    order = torch.randperm(n_rows)
    if weights is None:
        return order
    ends = torch.from_numpy(weights).double().cumsum(0)
    marks = (order + torch.rand(n_rows)) * (ends[-1] / n_rows)
    return torch.searchsorted(ends, marks).clamp_max_(n_rows - 1)
