"""One fit from start to end: choose on validation rows, then train what was chosen on all rows."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from spikeldl.network import Network
from spikeldl.schema import Schema
from spikeldl.train.fit.refit import Models, refit
from spikeldl.train.fit.search import TRIAL, Choice, choose_ann, choose_mlp, choose_snn, self_train
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import distillation_set, real_set
from spikeldl.train.fit.validation import Split, Validation, hold_out
from spikeldl.train.fit.warm_start import has_same_features
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.optim.clock import Clock
from spikeldl.train.recipe import Recipe
from spikeldl.train.teacher import Teacher, select_teacher

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 2_048
_SAMPLE_LABELS = 10_000


@dataclass(frozen=True, eq=False)
class Fit:
    """What a fit has made so far. The choices never trained on the validation rows."""

    trainer: Trainer
    split: Split
    validation: Validation
    teacher: Teacher | None = None
    ann: Choice | None = None
    snn: Choice | None = None
    mlp: Choice | None = None
    refitted: Models = field(default_factory=Models)

    @property
    def holdout(self) -> Models:
        return Models(*(each and each.best.network for each in (self.ann, self.snn, self.mlp)))


def run_stages(
    X: np.ndarray,
    D: np.ndarray,
    schema: Schema,
    recipe: Recipe,
    *,
    spiking: bool,
    baseline: bool,
    device: torch.device,
    progress: bool = False,
    start: Network | None = None,
) -> Iterator[Fit]:
    """Yield the fit after each stage, so that Ctrl-C loses only one. Run it inside `seeded`."""
    clock = Clock(recipe.time_budget)
    split = hold_out(D, 5 if recipe.distil else 10)
    same = start is not None and has_same_features(start, X.shape[1], schema)
    encoding = start.encoding if start is not None and same else fit_encoding(X)
    levels = to_levels(encoding, X)
    sample = X[split.kept[torch.randperm(len(split.kept))[:_SAMPLE_ROWS].numpy()]]
    labels = D[split.known[:: 1 + len(split.known) // _SAMPLE_LABELS]]
    trainer = Trainer(recipe, schema, encoding, sample, labels, start, device, progress, clock)
    validation = Validation.of(X, D, split)
    yield (fit := Fit(trainer, split, validation))

    selection = None
    if recipe.distil:
        logger.info("Choosing a teacher.")
        selection = select_teacher(levels, D, split.folds, clock.part(0.2))
        teacher = selection.teacher
        validation = replace(validation, teacher_answers=teacher.predict(levels[split.held]))
        fit = replace(fit, teacher=teacher, validation=validation)
        rows = distillation_set(teacher, levels[split.kept], TRIAL * recipe.epochs, clock.part(0.1))
    else:
        rows = real_set(levels, D, split.kept)

    graph = recipe.graph if spiking else "none"
    ann = choose_ann(trainer, rows, validation, graph)
    yield (fit := replace(fit, ann=ann))
    if rows.is_real and len(split.labelled) < len(D):
        ann, D = self_train(trainer, ann, levels, D, split.kept, validation, graph)
        rows = real_set(levels, D, split.kept)
        yield (fit := replace(fit, ann=ann))
    if spiking:
        yield (fit := replace(fit, snn=choose_snn(trainer, ann.best, rows, validation)))
    if baseline:
        yield (fit := replace(fit, mlp=choose_mlp(trainer, ann.best, fit.snn, rows, validation)))

    if recipe.refit:
        logger.info("Training on all rows.")
        for models in refit(trainer, selection, levels, D, graph, ann, fit.snn, baseline):
            yield replace(fit, refitted=models)


def salvage(fit: Fit, *, spiking: bool) -> tuple[Models, Models]:
    """Return the most complete holdout and final models that an interrupted fit can give."""
    holdout, final, trainer = fit.holdout, fit.refitted, fit.trainer
    ann = holdout.ann or trainer.latest
    snn = holdout.snn
    if spiking and snn is None and ann is not None:
        snn = trainer.convert(ann, trainer.recipe.steps[-1])
    holdout = Models(ann, snn, holdout.mlp or ann)
    return holdout, replace(final, mlp=final.mlp or final.ann) if final.snn else holdout
