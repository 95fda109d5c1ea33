"""One fit from start to end: choose on validation rows, then train what was chosen on all rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from spikeldl.network import Network
from spikeldl.train.fit.calibration import calibrate
from spikeldl.train.fit.candidates import candidate_shapes, smaller_shapes
from spikeldl.train.fit.near_copies import find_near_copies
from spikeldl.train.fit.refit import Models, final_training_set, refit_ann, refit_rival, refit_snn
from spikeldl.train.fit.rival import choose_rival, linear_kl
from spikeldl.train.fit.rows import Rows, Split, hold_out
from spikeldl.train.fit.search import TRIAL, Choice, Search, choose_shape, self_train
from spikeldl.train.fit.spikes import choose_ann, choose_snn
from spikeldl.train.fit.task import Task
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.fit.training_set import real_set, synthetic_set
from spikeldl.train.fit.validation import Validation, mean_distribution
from spikeldl.train.fit.warm_start import has_same_features
from spikeldl.train.model.encoding import fit_encoding, to_levels, widen_encoding
from spikeldl.train.model.refinement import refine_encoding
from spikeldl.train.optim.clock import Clock
from spikeldl.train.optim.progress import Progress
from spikeldl.train.shapes import Shape
from spikeldl.train.spiking.sparsity import drop_silent
from spikeldl.train.teacher import Teacher, foreign_teacher, select_teacher

_SAMPLE_ROWS = 2_048


@dataclass(frozen=True, eq=False)
class Fit:
    """What a fit has made so far. The choices never trained on the validation rows."""

    trainer: Trainer
    split: Split
    validation: Validation
    teacher: Teacher | None = None
    shape: Choice | None = None
    ann: Choice | None = None
    snn: Choice | None = None
    rival: Choice | None = None
    linear_kl: float | None = None
    without_near_copies: "Fit | None" = None  # The chosen shape, with those held out whole.
    refitted: Models = field(default_factory=Models)


def run_stages(task: Task, progress: Progress) -> Iterator[Fit]:
    """Yield the fit after each stage, so that Ctrl-C loses only one. Run it inside `seeded`."""
    recipe, clock = task.recipe, Clock(task.recipe.time_budget)
    split = hold_out(task.D, 5 if recipe.distil else 10, task.groups, task.times)
    rows = _encode(task, split)
    drawn = split.kept[rows[split.kept].draw(_SAMPLE_ROWS)]
    trainer = Trainer(recipe, rows[drawn], task.X[drawn], task.start, task.device, progress, clock)
    shapes = candidate_shapes(trainer)

    teacher = _choose_teacher(task, rows, split, trainer)
    search = _prepare_search(task, rows, split, trainer, teacher)
    yield (fit := Fit(trainer := search.trainer, split, search.validation, teacher))

    progress.begin("Searching for the cheapest shape", 0.45, min(len(shapes), 7))
    shape = choose_shape(search, shapes)
    yield (fit := replace(fit, shape=shape))
    if teacher is None and not rows.is_labelled.all():
        shape, rows = self_train(search, shape, rows, split.kept)
        search = replace(search, training_set=real_set(rows[split.kept]))
        yield (fit := replace(fit, shape=shape))

    if task.spiking:
        progress.begin(f"Converting to spikes at {recipe.mode}", 0.55, 3)
        ann = choose_ann(search, shape.best)
        snn = choose_snn(search, shape.best, ann.best)
        yield (fit := replace(fit, ann=replace(ann, best=snn.best.source or ann.best), snn=snn))
        if task.with_rival:
            progress.begin("Searching for the cheapest MLP that ties", 0.6, 2)
            mlps = _search_for_rival(task, rows, split, search)
            smaller = smaller_shapes(mlps.trainer, shape.best.shape)
            rival = choose_rival(mlps, snn.best, [*shape.tried, *ann.tried], smaller)
            linear = linear_kl(rows[split.kept], rows[split.held], search.validation)
            yield (fit := replace(fit, rival=rival, linear_kl=linear))

    if recipe.refit:
        copies = find_near_copies(rows.levels) if task.with_rival and split.by is None else None
        if copies is not None:
            progress.begin("Scoring again with near-copies held out whole", 0.65)
            apart = _fit_apart(task, shape.best.shape, copies)
            yield (fit := replace(fit, without_near_copies=apart))
        for models in _train_on_all_rows(fit, shape, rows, search.price(shape.best.risk)):
            yield replace(fit, refitted=models)


def _train_on_all_rows(fit: Fit, shape: Choice, rows: Rows, price: float) -> Iterator[Models]:
    trainer, chosen = fit.trainer, (fit.ann or shape).best
    trainer.progress.begin("Preparing to train on all rows", 0.75)
    training_set = final_training_set(trainer, fit.teacher, rows)
    trainer.progress.begin("Training on all rows", 1.0, 1 + bool(fit.snn) + bool(fit.rival))
    ann = refit_ann(trainer, chosen, training_set, 1, 0.45)
    snn = refit_snn(trainer, fit.snn.best, ann, training_set, price) if fit.snn else None
    yield Models(ann, snn)
    if fit.rival:
        yield Models(ann, snn, refit_rival(trainer, fit.rival.best, chosen, ann, training_set))


def finished_models(fit: Fit, task: Task) -> tuple[Models, Models]:
    """Return the holdout and the final models, as complete as the fit can make them."""
    trainer, final = fit.trainer, fit.refitted
    choices = fit.ann or fit.shape, fit.snn, fit.rival
    ann, snn, mlp = (choice.best.network if choice else None for choice in choices)
    ann = ann or trainer.latest
    if task.spiking and snn is None and ann is not None:
        snn = trainer.convert(ann, trainer.recipe.steps[-1])

    def finished(ann: Network | None, snn: Network | None, mlp: Network | None) -> Models:
        if task.with_rival or not task.spiking:
            mlp = (dense := mlp or ann) and drop_silent(dense, trainer.range_rows)
        return Models(*(each and trainer.finish(each) for each in (ann, snn, mlp)))

    holdout = finished(ann, snn, mlp)
    final = finished(final.ann, final.snn, final.mlp) if final.ann else holdout
    pairs = zip(vars(final).values(), vars(holdout).values(), strict=True)
    return holdout, Models(*(a and calibrate(a, b, task, fit.split, fit.teacher) for a, b in pairs))


def _search_for_rival(task: Task, rows: Rows, split: Split, search: Search) -> Search:
    """Return `search`, or `auto`'s where the paper's recipe would leave small MLPs half trained."""
    if task.rival_recipe is None:
        return search
    task = replace(task, recipe=task.rival_recipe)
    trainer = replace(search.trainer, recipe=task.recipe, start=None, progress=Progress(None))
    teacher = _choose_teacher(task, rows, split, trainer)
    return replace(
        _prepare_search(task, rows, split, trainer, teacher), validation=search.validation
    )


def _fit_apart(task: Task, shape: Shape, groups: np.ndarray) -> Fit:
    """Return holdout models of this shape, validated on whole `groups`."""
    recipe = replace(
        task.recipe,
        shapes=(shape,),
        additions=(),
        is_projection_fixed=True,
        refit=False,
        is_teacher_quick=True,
        time_budget=task.recipe.time_budget and task.recipe.time_budget / 5,
    )
    grouped = replace(task, recipe=recipe, groups=groups, with_rival=False)
    return list(run_stages(grouped, Progress(None)))[-1]


def _encode(task: Task, split: Split) -> Rows:
    X, schema, start = task.X, task.schema, task.start
    if start is not None and has_same_features(start, X.shape[1], schema):
        encoding = widen_encoding(start.encoding, X, schema)
    else:
        encoding = fit_encoding(X, schema)
    known = np.full_like(task.D, np.nan)
    known[split.kept] = task.D[split.kept]
    encoding = refine_encoding(encoding, X, known, schema)
    return Rows(to_levels(encoding, X), task.D, task.weights, encoding, schema)


def _choose_teacher(task: Task, rows: Rows, split: Split, trainer: Trainer) -> Teacher | None:
    if task.teacher is not None:
        return foreign_teacher(task.teacher, rows.encoding, rows.schema)
    if not task.recipe.distil:
        return None
    trainer.progress.begin("Choosing a teacher", 0.25, 5)
    deadline, advance = trainer.clock.part(0.2), trainer.progress.advance
    return select_teacher(rows, split, deadline, advance, is_quick=task.recipe.is_teacher_quick)


def _prepare_search(
    task: Task, rows: Rows, split: Split, trainer: Trainer, teacher: Teacher | None
) -> Search:
    kept, held = rows[split.kept], rows[split.held]
    mean = mean_distribution(kept.D, kept.weights)
    answers = None if teacher is None else teacher.predict(held.levels)
    validation = Validation(
        task.X[split.held], held.D, held.weights, mean, answers, split.held_groups
    )
    if teacher is None:
        return Search(trainer, real_set(kept), validation)
    epochs, deadline = TRIAL * task.recipe.epochs, trainer.clock.part(0.1)
    training_set = synthetic_set(teacher, kept, epochs, deadline)
    trainer = replace(trainer, synthetic=training_set.levels[:_SAMPLE_ROWS])
    return Search(trainer, training_set, validation)
