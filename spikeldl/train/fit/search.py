"""Train candidates, and choose the shape that is cheapest for its accuracy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikeldl.network import Network, weights_read
from spikeldl.train.fit.candidates import fits
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, real_set
from spikeldl.train.fit.validation import Validation
from spikeldl.train.shapes import Shape

# The share of the recipe's epochs that a candidate has with a teacher.
TRIAL = 0.3
# What twice the cost must gain, as a share of the accuracy budget.
_PRICE = 1 / 3
# With fewer rows than this the teacher is rough itself, so copying it closely is worth less.
_ENOUGH_ROWS = 800
# The engine's work, in dense weights: for a call, a neuron, a weight that is reached by skipping,
# and attention between two labels.
_CALL, _NEURON, _SKIPPED, _ATTENTION = 2_000, 15, 1.3, 40
# At this cost a model leaves a small CPU's cache, and growth has twice the price.
_LARGE = 100_000
# The share of its distance from the teacher that a model makes up when its cost doubles, at most.
_CLOSING = 0.3
_COST_ROWS = 256


@dataclass(frozen=True, eq=False)
class Candidate:
    # "mlp" has no activity penalty, and "ann" may have. Or "self-trained", "converted", "thinned".
    stage: str
    shape: Shape
    network: Network
    risk: float
    weights_read: float
    epochs: float = 0.0
    activity_penalty: float = 0.0
    source: "Candidate | None" = None  # The ANN that an SNN was converted from.

    @property
    def cost(self) -> float:
        """Return the work for one row, in weights."""
        network = self.network
        cost = self.weights_read + _CALL + _NEURON * sum(network.widths)
        if network.n_steps:
            cost += (_SKIPPED - 1) * min(self.weights_read, self.hidden_weights)
        return cost + (_ATTENTION * network.n_labels**2 if network.head.key_width else 0)

    @property
    def hidden_weights(self) -> int:
        """Return how many weights follow a neuron, and so can be skipped with it."""
        later = [layer.affine for layer in self.network.layers[1:]]
        return sum(affine.weight.size for affine in (*later, self.network.head.readout))


@dataclass(frozen=True, eq=False)
class Choice:
    best: Candidate
    tried: tuple[Candidate, ...]
    reason: str = ""
    is_met: bool = True  # Whether `best` has the accuracy that was looked for.


@dataclass(frozen=True, eq=False)
class Search:
    """Trains candidates on one training set, and judges them on the validation rows."""

    trainer: Trainer
    training_set: TrainingSet
    validation: Validation

    @property
    def epochs(self) -> float:
        return self.trainer.recipe.epochs * (TRIAL if self.training_set.real is None else 1)

    def judge(self, stage: str, shape: Shape, network: Network) -> Candidate:
        cost = weights_read(network, self.validation.X[:_COST_ROWS])
        return Candidate(stage, shape, network, self.validation.risk(network), cost)

    def train(self, shape: Shape, activity_penalty: float = 0.0) -> Candidate:
        """Train an ANN from the start. On real rows, which it could overfit, it stops early."""
        trainer, is_real = self.trainer, self.training_set.real is not None
        network, epochs = trainer.train(
            trainer.new_model(shape),
            self.training_set,
            self.epochs,
            activity_penalty=activity_penalty,
            validation=self.validation if is_real and trainer.recipe.early_stopping else None,
            deadline=trainer.clock.part(0.06 if trainer.recipe.refit else 0.4),
        )
        candidate = self.judge("ann" if activity_penalty else "mlp", shape, network)
        return replace(candidate, epochs=epochs, activity_penalty=activity_penalty)

    def price(self, risk: float) -> float:
        """Return the KL that a doubling of the cost must gain, for models of about this risk."""
        roughness = max(1, _ENOUGH_ROWS / len(self.trainer.rows)) ** 0.5
        return (
            _PRICE * roughness * self.trainer.recipe.accuracy_budget * self.validation.stake(risk)
        )

    def cheapest_that_ties(self, candidates: Sequence[Candidate]) -> Candidate:
        """Choose by a margin that grows with the ratio of costs.

        With one margin for all, a little noise would tip the choice between far-apart sizes.
        """
        price = self.price(min(each.risk for each in candidates))
        return min(candidates, key=lambda each: each.risk + price * _doublings(each.cost))


def choose_shape(search: Search, shapes: Sequence[Shape]) -> Choice:
    """Climb `shapes` two at a time while that can pay, then try the best one's neighbours."""
    recipe, clock, answers = search.trainer.recipe, search.trainer.clock, search.validation
    teacher_kl = None if answers.teacher_answers is None else answers.kl(answers.teacher_answers)
    tried: dict[int, Candidate] = {}
    reason = "the cheapest that ties with the best" if len(shapes) > 1 else "as set"
    for index in sorted({*range(0, len(shapes), 2), len(shapes) - 1}):
        tried[index] = last = search.train(shapes[index])
        best = search.cheapest_that_ties(list(tried.values()))
        if clock.is_past(0.4) and len(shapes) > 1:
            return Choice(best, tuple(tried.values()), "the best tried within the time budget")
        n_misses = list(tried.values())[::-1].index(best)
        if n_misses > 1 or (
            teacher_kl is not None and not _may_pay(search, best, last, teacher_kl)
        ):
            break
    chosen = next(index for index, each in tried.items() if each is best)
    for index in (chosen - 1, chosen + 1):
        if 0 <= index < max(tried) and index not in tried:
            tried[index] = search.train(shapes[index])
    candidates = [tried[index] for index in sorted(tried)]
    best = search.cheapest_that_ties(candidates)
    # The graph only places the points that attention reads, so it is tried only where that won.
    for change in recipe.additions:
        if not fits(search.trainer, shape := replace(best.shape, **change)):
            break
        candidates.append(new := search.train(shape))
        is_luck = new.risk > best.risk - search.price(best.risk)
        if is_luck or search.cheapest_that_ties([best, new]) is best:
            break
        best = new
    return Choice(best, tuple(candidates), reason)


def self_train(search: Search, choice: Choice, rows: Rows, kept: np.ndarray) -> tuple[Choice, Rows]:
    """Train again with the ANN's answers for unlabelled rows. Return the better, and its rows.

    A model that answered for them while it learnt would only repeat its early mistakes.
    """
    D, unlabelled = rows.D.copy(), ~rows.is_labelled
    D[unlabelled] = search.trainer.as_teacher(choice.best.network).predict(rows.levels[unlabelled])
    guessed = replace(rows, D=D)
    new = replace(search, training_set=real_set(guessed[kept])).train(choice.best.shape)
    choice = replace(choice, tried=(*choice.tried, new := replace(new, stage="self-trained")))
    return (replace(choice, best=new), guessed) if new.risk < choice.best.risk else (choice, rows)


def _may_pay(search: Search, best: Candidate, last: Candidate, teacher_kl: float) -> bool:
    """Return whether a model of twice the cost of `last` could still be chosen over `best`."""
    hoped = last.risk - _CLOSING * (last.risk - teacher_kl)
    larger = replace(last, risk=hoped, weights_read=2 * last.weights_read)
    return search.cheapest_that_ties([best, larger]) is larger


def _doublings(cost: float) -> float:
    return math.log2(cost) + cost / _LARGE
