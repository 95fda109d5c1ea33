"""Choose the shape, the subtasks, the steps and the sparsity on validation rows."""

import logging
import math
from dataclasses import dataclass, field, replace

from spikeldl.network import Network, measure_activity, simulate
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet
from spikeldl.train.fit.validation import Validation, observed_kl
from spikeldl.train.optim.clock import Clock
from spikeldl.train.recipe import Recipe
from spikeldl.train.spiking.sparsity import ActivityPenalty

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


@dataclass(eq=False)
class Search:
    """Tries candidates, and holds the best `ann` and `snn` so far."""

    trainer: Trainer
    validation: Validation
    clock: Clock
    tried: list[Candidate] = field(default_factory=list)
    ann: Candidate | None = None
    snn: Candidate | None = None
    shape_reason: str = "the best so far"

    def choose_ann(self, training_set: TrainingSet, graph: str) -> Candidate:
        """Try ever larger shapes while they can gain, and keep the cheapest that ties."""
        recipe, validation = self.trainer.recipe, self.validation
        shapes, counts = recipe.shapes, recipe.subtask_counts
        teacher_kl = (
            -math.inf
            if validation.teacher_answers is None
            else observed_kl(validation.D, validation.teacher_answers)
        )
        # Subtasks cost nothing to run, so they are tried once, on the quickest shape.
        trials = [(shapes[0], n) for n in (counts if len(shapes) > 1 else counts[:1])]
        reason = "the cheapest shape that ties with the best"
        for shape, n_subtasks in [*trials, *((shape, None) for shape in shapes[1:])]:
            if n_subtasks is None:
                n_subtasks = self.ann.n_subtasks if self.ann else 0
            new = self.train_new(shape, graph, training_set, n_subtasks)
            self.tried.append(new)
            margin = _TIE * validation.stake(new.risk)
            if self.ann is None or new.risk < self.ann.risk - margin:
                self.ann = new
            if self.ann.risk <= teacher_kl + margin:
                reason = "the smallest shape that ties with its teacher"
                break
            if self.clock.is_past(0.4):
                reason = "the best shape tried within the time budget"
                break
        self.shape_reason = reason if len(shapes) > 1 else "as set"
        assert self.ann is not None
        return self.ann

    def train_new(
        self, shape: tuple[int, int], graph: str, training_set: TrainingSet, n_subtasks: int
    ) -> Candidate:
        """Train an ANN from the start. On real rows, which it could overfit, it stops early."""
        recipe = self.trainer.recipe
        logger.info("Training %d layers of %d neurons.", *shape[::-1])
        network, epochs = self.trainer.train(
            self.trainer.new_model(*shape, graph),
            training_set,
            recipe.epochs * (1 if training_set.is_real else TRIAL),
            n_subtasks=n_subtasks,
            validation=self.validation if training_set.is_real and recipe.early_stopping else None,
            deadline=self.clock.part(0.4 if recipe.literal else 0.25 / len(recipe.shapes)),
        )
        return Candidate("ann", network, self.validation.risk(network), n_subtasks, epochs)

    def choose_snn(self, ann: Network, training_set: TrainingSet) -> Candidate:
        """Convert, then thin the spikes out in stages while the accuracy budget allows."""
        trainer, recipe, validation = self.trainer, self.trainer.recipe, self.validation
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
            self.snn = best = Candidate("converted", network, validation.risk(network))
            if keeps(best, _CONVERSION) and keeps_kl(best):
                break
        self.tried.append(best)
        # The better ANN that is trained last loses more, unless it has neurons to spare.
        headroom, weights = (1, _WIDE_PENALTIES) if recipe.is_wide else (_HEADROOM, _PENALTIES)
        # Near the optimum the L1 term of Eq. 5 changes about twice as fast as KL does.
        unit = stake * (recipe.loss_weight + 2 * recipe.l1_weight)
        unit *= max(1, recipe.accuracy_budget / Recipe.accuracy_budget)
        epochs = STAGE * recipe.epochs
        for stage, weight in enumerate(weights, 1):
            penalty = ActivityPenalty(weight * unit, _ENOUGH_SHARE)
            network = trainer.thin(network, training_set, epochs, penalty, self.clock.part(0.05))
            share = measure_activity(network, validation.X).block_share
            penalty = replace(penalty, share=share * sum(network.widths) / sum(ann.widths))
            new = Candidate(
                "thinned", network, validation.risk(network), 0, stage * epochs, penalty
            )
            self.tried.append(new)
            is_good = keeps(new, headroom) or new.risk < best.risk
            if is_good and (keeps_kl(new) or not keeps_kl(best)):
                self.snn = best = new
            if not keeps(new, headroom) or share < 1.2 * _ENOUGH_SHARE or self.clock.is_past(0.55):
                break
        return best
