"""Train what was chosen once more, on all rows."""

from dataclasses import dataclass

from spikeldl.network import Network
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.search import Candidate
from spikeldl.train.fit.spikes import TUNING, convert_with_fewest_steps, tune, tuning_set
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, real_set, synthetic_set
from spikeldl.train.teacher import Teacher

# A net with fewer weights trains for longer, up to twice as long. It is quick, and gains most,
# unless the teacher had too few rows to know any detail.
_SMALL_WEIGHTS, _FEW_ROWS, _MOST_STRETCH = 40_000, 500, 2


@dataclass(frozen=True, eq=False)
class Models:
    """Networks trained on the same rows. Those not asked for, or not reached, are None."""

    ann: Network | None = None
    snn: Network | None = None
    mlp: Network | None = None


def final_training_set(trainer: Trainer, teacher: Teacher | None, rows: Rows) -> TrainingSet:
    if teacher is None:
        return real_set(rows)
    teacher = teacher.refit(trainer.clock.part(0.2)) if teacher.refit else teacher
    return synthetic_set(teacher, rows, trainer.recipe.epochs, trainer.clock.part(0.25))


def refit_ann(
    trainer: Trainer, chosen: Candidate, training_set: TrainingSet, share: float, time_share: float
) -> Network:
    """Train `chosen` on with a teacher's answers, for `share` of the epochs, or anew without."""
    epochs: float = trainer.recipe.epochs
    if training_set.real is None:
        n_weights = chosen.shape.n_weights(training_set.levels.shape[1])
        stretch = min(_SMALL_WEIGHTS / n_weights, len(trainer.rows) / _FEW_ROWS, _MOST_STRETCH)
        epochs *= share * max(stretch, 1)
        model = trainer.unfold(chosen.network)
    else:
        model = trainer.new_model(chosen.shape)
        # Where the trial stopped early, more epochs would only overfit.
        epochs = chosen.epochs if chosen.epochs < 0.7 * epochs else epochs
    penalty, deadline = chosen.activity_penalty, trainer.clock.part(time_share)
    ann, _ = trainer.train(model, training_set, epochs, activity_penalty=penalty, deadline=deadline)
    return ann


def refit_rival(
    trainer: Trainer, chosen: Candidate, ann: Candidate, final: Network, training_set: TrainingSet
) -> Network:
    """Train the rival for as long as the SNN was, tuning included. `final` is `ann`, refitted."""
    if chosen.shape != ann.shape or training_set.real is not None:
        return refit_ann(trainer, chosen, training_set, 1 + TUNING, 0.9)
    model, epochs = trainer.unfold(final), TUNING * trainer.recipe.epochs
    deadline = trainer.clock.part(0.9)
    return trainer.train(model, training_set, epochs, tuning=True, deadline=deadline)[0]


def refit_snn(
    trainer: Trainer, chosen: Candidate, ann: Network, training_set: TrainingSet, price: float
) -> Network:
    """Convert `ann` and tune it. Having learnt more than `chosen`, it may need more steps."""
    snn = convert_with_fewest_steps(trainer, ann, price, chosen.network.n_steps or 0)
    epochs = TUNING * trainer.recipe.epochs
    training_set = tuning_set(trainer, ann, training_set, epochs)
    return tune(trainer, snn, training_set, epochs, chosen.activity_penalty, 0.3)
