"""Train what was chosen once more, on all rows."""

from dataclasses import dataclass

from spikeldl.network import Network, simulate
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.search import Candidate
from spikeldl.train.fit.spikes import TUNING, tune, tuning_set
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, real_set, synthetic_set
from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.teacher import Teacher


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
        model, epochs = trainer.unfold(chosen.network), share * epochs
    else:
        model = trainer.new_model(chosen.shape)
        # Where the trial stopped early, more epochs would only overfit.
        epochs = chosen.epochs if chosen.epochs < 0.7 * epochs else epochs
    penalty, deadline = chosen.activity_penalty, trainer.clock.part(time_share)
    return trainer.train(model, training_set, epochs, activity_penalty=penalty, deadline=deadline)[
        0
    ]


def refit_snn(
    trainer: Trainer, chosen: Candidate, ann: Network, training_set: TrainingSet, allowed_kl: float
) -> Network:
    """Convert and tune `ann` as `chosen` was. Spend more steps if it loses over `allowed_kl`."""
    recipe, n_steps = trainer.recipe, chosen.network.n_steps or 0
    epochs, answers = TUNING * recipe.epochs, simulate(ann, trainer.sample)
    training_set = tuning_set(trainer, ann, training_set, epochs)

    def loss(snn: Network) -> float:
        return observed_kl(answers, simulate(snn, trainer.sample))

    # This ANN has learnt finer detail than the one on which the steps were chosen.
    for more in (steps for steps in recipe.steps if steps > n_steps):
        if loss(trainer.convert(ann, n_steps)) <= loss(trainer.convert(ann, more)) + allowed_kl / 3:
            break
        n_steps = more
    converted = trainer.convert(ann, n_steps)
    return tune(trainer, converted, training_set, epochs, chosen.activity_penalty, 0.3)
