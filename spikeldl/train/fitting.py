"""One fit from start to end: choose on validation rows, then train what was chosen on all rows."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch

from spikeldl.network import Network
from spikeldl.schema import Schema
from spikeldl.train.clock import Clock
from spikeldl.train.encoding import fit_encoding, to_levels
from spikeldl.train.exam import Exam, make_folds, mean_distribution
from spikeldl.train.lessons import Lessons, invent_lessons
from spikeldl.train.recipe import Recipe
from spikeldl.train.school import School
from spikeldl.train.search import RUNG, TRIAL, Candidate, Search
from spikeldl.train.sparsity import drop_silent
from spikeldl.train.teacher import Teacher, TeacherSearch, search_teacher
from spikeldl.train.warm_start import has_same_features

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 2_048
_SAMPLE_LABELS = 10_000
# The rows in an epoch of a teacher's lessons.
_TAUGHT_EPOCH_ROWS = 5_120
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
    twins : Models
        Trained without the rows of `search.exam`.
    final : Models
        Trained on all rows, unless they are the twins.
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
        self.school = School(recipe, schema, encoding, sample, labels, start, device, progress)
        exam = Exam(X[held], D[held], mean_distribution(D[known]))
        self.search = Search(self.school, exam, self.clock)
        self.teaching: TeacherSearch | None = None
        self._guessed: np.ndarray | None = None  # D, with guesses for its unlabelled rows.
        self.twins, self.final = Models(), Models()
        self.is_interrupted = False

    def run(self, *, spiking: bool, baseline: bool) -> None:
        """Train the models asked for. After Ctrl-C `final` holds the best so far, if any."""
        graph = self.recipe.graph if spiking else "none"
        try:
            ann, snn = self._choose(graph, spiking, baseline)
            if self.recipe.literal:
                self.final = self.twins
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
        lessons = self._choose_teacher() if recipe.distil else self._real_lessons(self.kept)
        ann, snn = search.choose_ann(lessons, graph), None
        if lessons.is_real and len(self.labelled) < len(self.D):
            ann = self._try_guesses(ann, graph)
            lessons = self._real_lessons(self.kept)
        self.twins.ann = mlp = ann.network
        if spiking:
            tuning = self._tuning_lessons(ann.network, lessons, 2 * RUNG)
            snn = search.choose_snn(ann.network, tuning)
            self.twins.snn = snn.network
        if baseline:
            if recipe.literal and spiking:
                mlp = search.train_new(recipe.shapes[0], "none", lessons, ann.n_subtasks).network
            tuned = self._baseline(mlp, lessons, snn.epochs if snn else 0, self.clock.part(0.08))
            self.twins.mlp = min(tuned, mlp, key=search.exam.risk)
        return ann, snn

    def _choose_teacher(self) -> Lessons:
        logger.info("Choosing a teacher.")
        self.teaching = search_teacher(self.levels, self.D, self.folds, self.clock.part(0.2))
        teacher = self.teaching.teacher
        held = self.levels[self.labelled[self.folds[0]]]
        self.search.exam = replace(self.search.exam, taught=teacher.predict(held))
        epochs, deadline = TRIAL * self.recipe.epochs, self.clock.part(0.1)
        return _lessons_of(teacher, self.levels[self.kept], epochs, deadline)

    def _real_lessons(self, rows: np.ndarray) -> Lessons:
        """Return those of `rows` that have labels, given or guessed."""
        D = self.D if self._guessed is None else self._guessed
        rows = rows[~np.isnan(D).all(axis=1)[rows]]
        return Lessons(self.levels[rows], D[rows], len(rows), is_real=True)

    def _try_guesses(self, ann: Candidate, graph: str) -> Candidate:
        """Train again with `ann`'s answers for the unlabelled rows, and keep the better model.

        A model that answered for them while it learnt would only repeat its early mistakes.
        """
        unlabelled = np.isnan(self.D).all(axis=1)
        self._guessed = self.D.copy()
        self._guessed[unlabelled] = self.school.answers_of(ann.network)(self.levels[unlabelled])
        shape = ann.network.widths[0], len(ann.network.widths)
        new = self.search.train_new(shape, graph, self._real_lessons(self.kept), ann.n_subtasks)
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
        school, clock, final = self.school, self.clock, self.final
        epochs: float = self.recipe.epochs
        if self.teaching is not None:
            teacher = self.teaching.refit(clock.part(0.2))
            lessons = _lessons_of(teacher, self.levels, epochs, clock.part(0.25))
            model = school.unfold(ann.network)
        else:
            lessons = self._real_lessons(np.arange(len(self.D)))
            model = school.new_model(ann.network.widths[0], len(ann.network.widths), graph)
            # Where the trial stopped early, more epochs would only overfit.
            epochs = ann.epochs if ann.epochs < 0.7 * epochs else epochs
        final.ann, _ = school.teach(
            model, lessons, epochs, n_subtasks=ann.n_subtasks, deadline=clock.part(0.4)
        )
        epochs = _TUNING * self.recipe.epochs
        if snn is not None:
            converted = school.convert(final.ann, snn.network.n_steps or 0)
            tuning = self._tuning_lessons(final.ann, lessons, _TUNING)
            deadline = clock.part(0.5 if baseline else 0.9)
            final.snn = school.thin(converted, tuning, epochs, snn.thrift, deadline)
        if baseline:
            logger.info("Training the MLP baseline.")
            final.mlp = self._baseline(final.ann, lessons, epochs, clock.part(0.9))

    def _tuning_lessons(self, ann: Network, lessons: Lessons, share: float) -> Lessons:
        """Return what the SNN is tuned on: with no teacher, the answers of its own ANN.

        More passes over real labels would undo the ANN's early stopping.
        """
        if not lessons.is_real:
            return lessons
        epochs, deadline = share * self.recipe.epochs, self.clock.part(0.05)
        teacher = self.school.answers_of(ann)
        return invent_lessons(teacher, lessons.levels, epochs, lessons.epoch_rows, deadline)

    def _baseline(
        self, ann: Network, lessons: Lessons, epochs: float, deadline: float | None
    ) -> Network:
        """Return the MLP: an ANN with no graph left, given as much teaching as the SNN had."""
        if epochs and not lessons.is_real:
            model = self.school.unfold(ann)
            ann, _ = self.school.teach(model, lessons, epochs, tuning=True, deadline=deadline)
        return drop_silent(ann, self.school.sample)

    def _salvage(self, spiking: bool) -> None:
        """Make `final` the most complete set of models that there is."""
        if self.final.snn is not None:
            self.final.mlp = self.final.mlp or self.final.ann
            return
        search, twins = self.search, self.twins
        twins.ann = search.ann.network if search.ann else self.school.latest
        twins.mlp = twins.mlp or twins.ann
        if search.snn is not None:
            twins.snn = search.snn.network
        elif spiking and twins.ann is not None:
            twins.snn = self.school.convert(twins.ann, self.recipe.steps[-1])
        self.final = twins


def _lessons_of(
    teacher: Teacher, levels: np.ndarray, epochs: float, deadline: float | None
) -> Lessons:
    return invent_lessons(
        teacher.predict, levels, epochs, _TAUGHT_EPOCH_ROWS, deadline, teacher.groups
    )
