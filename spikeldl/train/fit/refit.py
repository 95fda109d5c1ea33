"""Train what was chosen once more, on all rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spikeldl.network import Network
from spikeldl.train.fit.search import Choice, tune_mlp, tuning_set
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import distillation_set, real_set
from spikeldl.train.teacher import TeacherSelection

# The last fine-tune, as a share of the recipe's epochs.
_TUNING = 0.4


@dataclass(frozen=True, eq=False)
class Models:
    """Networks trained on the same rows. Those not asked for, or not reached, are None."""

    ann: Network | None = None
    snn: Network | None = None
    mlp: Network | None = None


def refit(
    trainer: Trainer,
    selection: TeacherSelection | None,
    levels: np.ndarray,
    D: np.ndarray,
    graph: str,
    chosen_ann: Choice,
    chosen_snn: Choice | None,
    baseline: bool,
) -> Iterator[Models]:
    """Yield the final models, with one more each time."""
    recipe, clock, best = trainer.recipe, trainer.clock, chosen_ann.best
    epochs: float = recipe.epochs
    if selection is not None:
        teacher = selection.refit(clock.part(0.2))
        rows = distillation_set(teacher, levels, epochs, clock.part(0.25))
        model = trainer.unfold(best.network)
    else:
        rows = real_set(levels, D, np.arange(len(D)))
        model = trainer.new_model(best.network.widths[0], len(best.network.widths), graph)
        # Where the trial stopped early, more epochs would only overfit.
        epochs = best.epochs if best.epochs < 0.7 * epochs else epochs
    ann, _ = trainer.train(
        model, rows, epochs, n_subtasks=best.n_subtasks, deadline=clock.part(0.4)
    )
    epochs, snn = _TUNING * recipe.epochs, None
    if chosen_snn is not None:
        converted = trainer.convert(ann, chosen_snn.best.network.n_steps or 0)
        tuning = tuning_set(trainer, ann, rows, _TUNING)
        deadline = clock.part(0.5 if baseline else 0.9)
        snn = trainer.thin(converted, tuning, epochs, chosen_snn.best.penalty, deadline)
    yield Models(ann, snn)
    if baseline:
        yield Models(ann, snn, tune_mlp(trainer, ann, rows, epochs, clock.part(0.9)))
