"""One fit from start to end: choose on validation rows, then train what was chosen on all rows."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch

from spikeldl.network import Network
from spikeldl.schema import Schema
from spikeldl.train.fit.search import STAGE, TRIAL, Candidate, Search
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import TrainingSet, synthetic_set
from spikeldl.train.fit.validation import Validation, make_folds, mean_distribution
from spikeldl.train.fit.warm_start import has_same_features
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.optim.clock import Clock
from spikeldl.train.recipe import Recipe
from spikeldl.train.spiking.sparsity import drop_silent
from spikeldl.train.teacher import Teacher, TeacherSelection, select_teacher

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 2_048
_SAMPLE_LABELS = 10_000
# The rows in an epoch of a teacher's training_set.
_DISTILLED_EPOCH_ROWS = 5_120
# The last fine-tune, as a share of the recipe's epochs.
_TUNING = 0.4


@dataclass
class Models:
    """Networks trained on the same rows. Those not asked for, or not reached, are None."""

    ann: Network | None = None
    snn: Network | None = None
    mlp: Network | None = None


class Fit:
    """The state of one fit, which stays usable after Ctrl-C. Make and run it inside `seeded`.

    Attributes
    ----------
    holdout : Models
        Trained without the rows of `search.validation`.
    final : Models
        Trained on all rows, unless they are the holdout.
    """

    def __init__(
        self,
        X: np.ndarray,
        D: np.ndarray,
        schema: Schema,
        recipe: Recipe,
        *,
        device: torch.device,
        progress: bool = False,
        start: Network | None = None,
    ) -> None:
        self.clock, self.recipe, self.D = Clock(recipe.time_budget), recipe, D
        self.labelled = np.flatnonzero(~np.isnan(D).all(axis=1))
        shuffled = torch.randperm(len(self.labelled)).numpy()
        self.folds = make_folds(D[self.labelled], 5 if recipe.distil else 10, shuffled)
        held, known = self.labelled[self.folds[0]], np.delete(self.labelled, self.folds[0])
        self.kept = np.delete(np.arange(len(X)), held)

        same = start is not None and has_same_features(start, X.shape[1], schema)
        encoding = start.encoding if start is not None and same else fit_encoding(X)
        self.levels = to_levels(encoding, X)
        sample = X[self.kept[torch.randperm(len(self.kept))[:_SAMPLE_ROWS].numpy()]]
        labels = D[known[:: 1 + len(known) // _SAMPLE_LABELS]]
        self.trainer = Trainer(recipe, schema, encoding, sample, labels, start, device, progress)
        validation = Validation(X[held], D[held], mean_distribution(D[known]))
        self.search = Search(self.trainer, validation, self.clock)
        self.teaching: TeacherSelection | None = None
        self._guessed: np.ndarray | None = None  # D, with guesses for its unlabelled rows.
        self.holdout, self.final = Models(), Models()
        self.is_interrupted = False

    def run(self, *, spiking: bool, baseline: bool) -> None:
        """Train the models asked for. After Ctrl-C `final` holds the best so far, if any."""
        graph = self.recipe.graph if spiking else "none"
        try:
            ann, snn = self._choose(graph, spiking, baseline)
            if self.recipe.literal:
                self.final = self.holdout
            else:
                self._use_all_rows(graph, ann, snn, baseline)
        except KeyboardInterrupt:
            self.is_interrupted = True
            self._salvage(spiking)
            raise

    def _choose(
        self, graph: str, spiking: bool, baseline: bool
    ) -> tuple[Candidate, Candidate | None]:
        search, recipe = self.search, self.recipe
        training_set = self._choose_teacher() if recipe.distil else self._real_set(self.kept)
        ann, snn = search.choose_ann(training_set, graph), None
        if training_set.is_real and len(self.labelled) < len(self.D):
            ann = self._try_guesses(ann, graph)
            training_set = self._real_set(self.kept)
        self.holdout.ann = mlp = ann.network
        if spiking:
            tuning = self._tuning_set(ann.network, training_set, 2 * STAGE)
            snn = search.choose_snn(ann.network, tuning)
            self.holdout.snn = snn.network
        if baseline:
            if recipe.literal and spiking:
                mlp = search.train_new(
                    recipe.shapes[0], "none", training_set, ann.n_subtasks
                ).network
            tuned = self._baseline(
                mlp, training_set, snn.epochs if snn else 0, self.clock.part(0.08)
            )
            self.holdout.mlp = min(tuned, mlp, key=search.validation.risk)
        return ann, snn

    def _choose_teacher(self) -> TrainingSet:
        logger.info("Choosing a teacher.")
        self.teaching = select_teacher(self.levels, self.D, self.folds, self.clock.part(0.2))
        teacher = self.teaching.teacher
        held = self.levels[self.labelled[self.folds[0]]]
        self.search.validation = replace(
            self.search.validation, teacher_answers=teacher.predict(held)
        )
        epochs, deadline = TRIAL * self.recipe.epochs, self.clock.part(0.1)
        return _distillation_set(teacher, self.levels[self.kept], epochs, deadline)

    def _real_set(self, rows: np.ndarray) -> TrainingSet:
        """Return those of `rows` that have labels, given or guessed."""
        D = self.D if self._guessed is None else self._guessed
        rows = rows[~np.isnan(D).all(axis=1)[rows]]
        return TrainingSet(self.levels[rows], D[rows], len(rows), is_real=True)

    def _try_guesses(self, ann: Candidate, graph: str) -> Candidate:
        """Train again with `ann`'s answers for the unlabelled rows, and keep the better model.

        A model that answered for them while it learnt would only repeat its early mistakes.
        """
        unlabelled = np.isnan(self.D).all(axis=1)
        self._guessed = self.D.copy()
        self._guessed[unlabelled] = self.trainer.answers_of(ann.network)(self.levels[unlabelled])
        shape = ann.network.widths[0], len(ann.network.widths)
        new = self.search.train_new(shape, graph, self._real_set(self.kept), ann.n_subtasks)
        self.search.tried.append(new := replace(new, stage="self-trained"))
        if new.risk >= ann.risk:
            self._guessed = None
            return ann
        self.search.ann = new
        return new

    def _use_all_rows(
        self, graph: str, ann: Candidate, snn: Candidate | None, baseline: bool
    ) -> None:
        logger.info("Training on all rows.")
        trainer, clock, final = self.trainer, self.clock, self.final
        epochs: float = self.recipe.epochs
        if self.teaching is not None:
            teacher = self.teaching.refit(clock.part(0.2))
            training_set = _distillation_set(teacher, self.levels, epochs, clock.part(0.25))
            model = trainer.unfold(ann.network)
        else:
            training_set = self._real_set(np.arange(len(self.D)))
            model = trainer.new_model(ann.network.widths[0], len(ann.network.widths), graph)
            # Where the trial stopped early, more epochs would only overfit.
            epochs = ann.epochs if ann.epochs < 0.7 * epochs else epochs
        final.ann, _ = trainer.train(
            model, training_set, epochs, n_subtasks=ann.n_subtasks, deadline=clock.part(0.4)
        )
        epochs = _TUNING * self.recipe.epochs
        if snn is not None:
            converted = trainer.convert(final.ann, snn.network.n_steps or 0)
            tuning = self._tuning_set(final.ann, training_set, _TUNING)
            deadline = clock.part(0.5 if baseline else 0.9)
            final.snn = trainer.thin(converted, tuning, epochs, snn.penalty, deadline)
        if baseline:
            logger.info("Training the MLP baseline.")
            final.mlp = self._baseline(final.ann, training_set, epochs, clock.part(0.9))

    def _tuning_set(self, ann: Network, training_set: TrainingSet, share: float) -> TrainingSet:
        """Return what the SNN is tuned on: with no teacher, the answers of its own ANN.

        More passes over real labels would undo the ANN's early stopping.
        """
        if not training_set.is_real:
            return training_set
        epochs, deadline = share * self.recipe.epochs, self.clock.part(0.05)
        teacher = self.trainer.answers_of(ann)
        return synthetic_set(
            teacher, training_set.levels, epochs, training_set.epoch_rows, deadline
        )

    def _baseline(
        self, ann: Network, training_set: TrainingSet, epochs: float, deadline: float | None
    ) -> Network:
        """Return the MLP: an ANN with no graph left, given as much teaching as the SNN had."""
        if epochs and not training_set.is_real:
            model = self.trainer.unfold(ann)
            ann, _ = self.trainer.train(model, training_set, epochs, tuning=True, deadline=deadline)
        return drop_silent(ann, self.trainer.sample)

    def _salvage(self, spiking: bool) -> None:
        """Make `final` the most complete set of models that there is."""
        if self.final.snn is not None:
            self.final.mlp = self.final.mlp or self.final.ann
            return
        search, holdout = self.search, self.holdout
        holdout.ann = search.ann.network if search.ann else self.trainer.latest
        holdout.mlp = holdout.mlp or holdout.ann
        if search.snn is not None:
            holdout.snn = search.snn.network
        elif spiking and holdout.ann is not None:
            holdout.snn = self.trainer.convert(holdout.ann, self.recipe.steps[-1])
        self.final = holdout


def _distillation_set(
    teacher: Teacher, levels: np.ndarray, epochs: float, deadline: float | None
) -> TrainingSet:
    return synthetic_set(
        teacher.predict, levels, epochs, _DISTILLED_EPOCH_ROWS, deadline, teacher.groups
    )
