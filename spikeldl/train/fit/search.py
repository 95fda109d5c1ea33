"""Choose the shape, the subtasks, the steps and the sparsity on validation rows."""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np

from spikeldl.network import Network, measure_activity, simulate
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, real_set, synthetic_set
from spikeldl.train.fit.validation import Validation, observed_kl
from spikeldl.train.recipe import Recipe
from spikeldl.train.spiking.sparsity import ActivityPenalty, drop_silent

logger = logging.getLogger(__name__)

# Shares of the recipe's epochs: for a trial of a shape, and for each strength of the penalty.
TRIAL, STAGE = 0.3, 0.1
# Models tie within this share of the stake (`Validation.stake`).
_TIE = 0.02
# Shares of the accuracy budget: what the conversion may cost, and what thinning may bring it to.
_CONVERSION, _HEADROOM = 0.4, 0.5
# Weights of the activity penalty, in stakes, for the default budget.
_PENALTIES, _WIDE_PENALTIES = (0.1, 0.35, 1.0, 3.0), (0.3, 0.6, 1.0, 1.6, 2.5)
# With fewer blocks active than this, other costs outweigh the spikes.
_ENOUGH_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Candidate:
    stage: str  # "ann", "self-trained", "converted" or "thinned"
    network: Network
    risk: float
    n_subtasks: int = 0
    epochs: float = 0.0  # That it trained for; for a spiking one, since its conversion.
    penalty: ActivityPenalty = field(
        default_factory=ActivityPenalty
    )  # Leads from the ANN to this sparsity.


@dataclass(frozen=True, eq=False)
class Choice:
    best: Candidate
    tried: tuple[Candidate, ...]
    reason: str = ""


def choose_ann(trainer: Trainer, rows: TrainingSet, validation: Validation, graph: str) -> Choice:
    """Try ever larger shapes while they can gain, and keep the cheapest that ties."""
    shapes, counts = trainer.recipe.shapes, trainer.recipe.subtask_counts
    answers = validation.teacher_answers
    teacher_kl = -math.inf if answers is None else observed_kl(validation.D, answers)
    # Subtasks cost nothing to run, so they are tried once, on the quickest shape.
    trials = [(shapes[0], n) for n in (counts if len(shapes) > 1 else counts[:1])]
    reason, best, tried = "the cheapest shape that ties with the best", None, []
    for shape, n_subtasks in [*trials, *((shape, None) for shape in shapes[1:])]:
        if n_subtasks is None:
            n_subtasks = best.n_subtasks if best else 0
        tried.append(new := train_new(trainer, shape, graph, rows, validation, n_subtasks))
        margin = _TIE * validation.stake(new.risk)
        if best is None or new.risk < best.risk - margin:
            best = new
        if best.risk <= teacher_kl + margin:
            reason = "the smallest shape that ties with its teacher"
            break
        if trainer.clock.is_past(0.4):
            reason = "the best shape tried within the time budget"
            break
    assert best is not None
    return Choice(best, tuple(tried), reason if len(shapes) > 1 else "as set")


def train_new(
    trainer: Trainer,
    shape: tuple[int, int],
    graph: str,
    rows: TrainingSet,
    validation: Validation,
    n_subtasks: int,
) -> Candidate:
    """Train an ANN from the start. On real rows, which it could overfit, it stops early."""
    recipe = trainer.recipe
    logger.info("Training %d layers of %d neurons.", *shape[::-1])
    network, epochs = trainer.train(
        trainer.new_model(*shape, graph),
        rows,
        recipe.epochs * (1 if rows.is_real else TRIAL),
        n_subtasks=n_subtasks,
        validation=validation if rows.is_real and recipe.early_stopping else None,
        deadline=trainer.clock.part(0.25 / len(recipe.shapes) if recipe.refit else 0.4),
    )
    return Candidate("ann", network, validation.risk(network), n_subtasks, epochs)


def self_train(
    trainer: Trainer,
    choice: Choice,
    levels: np.ndarray,
    D: np.ndarray,
    kept: np.ndarray,
    validation: Validation,
    graph: str,
) -> tuple[Choice, np.ndarray]:
    """Train again with the ANN's answers for unlabelled rows. Return the better, and its labels.

    A model that answered for them while it learnt would only repeat its early mistakes.
    """
    ann, unlabelled, guessed = choice.best, np.isnan(D).all(axis=1), D.copy()
    guessed[unlabelled] = trainer.answers_of(ann.network)(levels[unlabelled])
    shape, rows = (ann.network.widths[0], len(ann.network.widths)), real_set(levels, guessed, kept)
    new = train_new(trainer, shape, graph, rows, validation, ann.n_subtasks)
    choice = replace(choice, tried=(*choice.tried, new := replace(new, stage="self-trained")))
    return (replace(choice, best=new), guessed) if new.risk < ann.risk else (choice, D)


def tuning_set(trainer: Trainer, ann: Network, rows: TrainingSet, share: float) -> TrainingSet:
    """Return what the SNN is tuned on: with no teacher, the answers of its own ANN.

    More passes over real labels would undo the ANN's early stopping.
    """
    if not rows.is_real:
        return rows
    epochs, deadline = share * trainer.recipe.epochs, trainer.clock.part(0.05)
    return synthetic_set(trainer.answers_of(ann), rows.levels, epochs, rows.epoch_rows, deadline)


def choose_snn(
    trainer: Trainer, source: Candidate, rows: TrainingSet, validation: Validation
) -> Choice:
    """Convert, then thin the spikes out in stages while the accuracy budget allows."""
    recipe, ann = trainer.recipe, source.network
    rows = tuning_set(trainer, ann, rows, 2 * STAGE)
    logger.info("Converting at %s and thinning out the spikes.", recipe.mode)
    if validation.teacher_answers is None:
        validation = replace(validation, teacher_answers=simulate(ann, validation.X))
    ann_risk, most_kl = validation.risk(ann), validation.kl(ann) * (1 + recipe.accuracy_budget)
    stake = validation.stake(ann_risk)

    def keeps(candidate: Candidate, share: float) -> bool:
        return candidate.risk <= ann_risk + share * recipe.accuracy_budget * stake

    def keeps_kl(candidate: Candidate) -> bool:
        return validation.kl(candidate.network) <= most_kl

    for n_steps in recipe.steps:
        network = trainer.convert(ann, n_steps)
        best = Candidate("converted", network, validation.risk(network))
        if keeps(best, _CONVERSION) and keeps_kl(best):
            break
    tried = [best]
    # The better ANN that is trained last loses more, unless it has neurons to spare.
    headroom, weights = (1, _WIDE_PENALTIES) if recipe.is_wide else (_HEADROOM, _PENALTIES)
    # Near the optimum the L1 term of Eq. 5 changes about twice as fast as KL does.
    unit = stake * (recipe.loss_weight + 2 * recipe.l1_weight)
    unit *= max(1, recipe.accuracy_budget / Recipe.accuracy_budget)
    epochs = STAGE * recipe.epochs
    for stage, weight in enumerate(weights, 1):
        penalty = ActivityPenalty(weight * unit, _ENOUGH_SHARE)
        network = trainer.thin(network, rows, epochs, penalty, trainer.clock.part(0.05))
        share = measure_activity(network, validation.X).block_share
        penalty = replace(penalty, share=share * sum(network.widths) / sum(ann.widths))
        new = Candidate("thinned", network, validation.risk(network), 0, stage * epochs, penalty)
        tried.append(new)
        is_good = keeps(new, headroom) or new.risk < best.risk
        if is_good and (keeps_kl(new) or not keeps_kl(best)):
            best = new
        if not keeps(new, headroom) or share < 1.2 * _ENOUGH_SHARE or trainer.clock.is_past(0.55):
            break
    return Choice(best, tuple(tried))


def choose_mlp(
    trainer: Trainer, ann: Candidate, snn: Choice | None, rows: TrainingSet, validation: Validation
) -> Choice:
    """Return the baseline: the ANN, or one with no graph, trained for as long as the SNN was."""
    recipe = trainer.recipe
    if snn is not None and not recipe.freeze_coordinates:
        ann = train_new(trainer, recipe.shapes[0], "none", rows, validation, ann.n_subtasks)
    epochs = snn.best.epochs if snn else 0
    tuned = tune_mlp(trainer, ann.network, rows, epochs, trainer.clock.part(0.08))
    network = min(tuned, ann.network, key=validation.risk)
    return Choice(Candidate("mlp", network, validation.risk(network)), ())


def tune_mlp(
    trainer: Trainer, ann: Network, rows: TrainingSet, epochs: float, deadline: float | None
) -> Network:
    if epochs and not rows.is_real:
        ann, _ = trainer.train(trainer.unfold(ann), rows, epochs, tuning=True, deadline=deadline)
    return drop_silent(ann, trainer.sample)
