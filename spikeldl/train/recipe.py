"""Every setting of a fit, the presets that fill them in, and their checks. No torch is needed."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from spikeldl.errors import SettingError
from spikeldl.limits import MAX_DEPTH, MAX_STEPS, MAX_WIDTH
from spikeldl.network.parts import OUTPUTS
from spikeldl.train.shapes import LADDER, Shape

PRESETS = ("auto", "paper")
GRAPHS = ("correlation", "complete", "none")
AUGMENTATIONS = ("masked", "mixup", "none")
# The paper's six conversion modes, as SpikingJelly names them.
MODES: dict[str, str | float] = {"99.9%": "99.9%", "max": "max"} | {
    f"1/{n}": 1 / n for n in (2, 3, 4, 5)
}
# The share of features that a mask leaves visible, in mixup (Eq. 4) and in `views`.
VISIBLE_SHARE = 0.8
STEPS = (7, 15, 31, 63, 127)
# Wider layers are too slow to train twice, so they get their activity penalty after conversion.
_WIDEST_PENALISED = 384
_HIGHEST_RATE, _DECAY_BY_UPDATE = 0.02, 0.0035

# Beyond this many labelled rows a net learns more from the rows than from a teacher.
_MOST_DISTILLED_ROWS = 50_000
_FEWEST_DISTILLED_EPOCHS = 10
_FEWEST_MASKED_FEATURES = 32
# Attention costs L² a row.
_MOST_ATTENDING_LABELS = 128
# Fewer rows cannot show that it validates better.
_FEWEST_ATTENDING_ROWS = 500


@dataclass(frozen=True)
class Recipe:
    """What a fit does. Where a field lists several values, the fit chooses among them."""

    shapes: tuple[Shape, ...]  # Cheapest first.
    additions: tuple[dict[str, Any], ...]  # Changes to the best shape, kept while each pays.
    is_projection_fixed: bool  # Else a shape loses its projection where that saves nothing.
    steps: tuple[int, ...]
    epochs: int
    batch_size: int
    learning_rate: float | None  # None: by the width.
    weight_decay: float | None  # None: by the rate.
    distil: bool
    augment: str
    n_points: int
    output: str
    loss_weight: float
    l1_weight: float
    prior_weight: float
    perceptual_weight: float
    optimiser: str  # "soap" for the weight matrices, or "adamw" throughout.
    rate_schedule: str  # "one-cycle", or "constant" with a soup of the best epochs.
    freeze_coordinates: bool
    penalise_ann: bool  # Whether the activity penalty starts before the conversion.
    equalise: bool  # Whether a layer's neurons are scaled to one range before the conversion.
    refit: bool  # Whether the validation rows are used in a last training.
    early_stopping: bool = True
    lookup: bool = True  # Else a plain linear layer gives the matrix.
    is_teacher_quick: bool = False  # No net, and as few folds as will do.
    n_subtasks: int = 0
    loss: str = "kl"
    mode: str = "99.9%"
    views: bool = False
    accuracy_budget: float = 0.03
    time_budget: float | None = None
    max_kb: float | None = None

    def rate_for(self, width: int) -> float:
        return self.learning_rate or min(_HIGHEST_RATE, 1 / width)

    def decay_for(self, width: int) -> float:
        by_rate = min(_DECAY_BY_UPDATE / self.rate_for(width), 0.5)
        return by_rate if self.weight_decay is None else self.weight_decay


class _PaperRow(NamedTuple):
    n_rows: int
    batch_size: int
    epochs: int
    learning_rate: float
    augmented: bool
    early_stopping: bool = True


# IDR's Tables 5 and 6, by (features, labels).
_PAPER_ROWS = {
    (243, 12): [_PaperRow(500, 500, 200, 2e-3, True)],
    (243, 6): [_PaperRow(213, 213, 200, 2e-2, True), _PaperRow(2500, 1000, 200, 1e-3, False)],
    (294, 9): [_PaperRow(2000, 1000, 120, 1e-3, False)],
    (36, 68): [_PaperRow(17892, 5000, 150, 2e-3, False)],
    (1869, 5): [_PaperRow(7755, 2000, 100, 2e-3, False)],
    (250, 5): [_PaperRow(1240, 500, 150, 2e-3, True)],
    (300, 5): [_PaperRow(1500, 500, 150, 1e-2, True)],
    (512, 5): [_PaperRow(5500, 1500, 300, 2e-2, False)],
    (200, 6): [_PaperRow(4908, 2000, 100, 1e-3, False)],
    (200, 8): [
        _PaperRow(10040, 5000, 200, 1e-3, False, False),
        _PaperRow(11150, 5000, 200, 1e-2, False),
    ],
}
_COUNTS = {
    "width": (1, MAX_WIDTH),
    "projection": (0, MAX_WIDTH),
    "depth": (1, MAX_DEPTH),
    "n_steps": (1, MAX_STEPS),
    "epochs": (1, 1_000_000),
    "batch_size": (1, 1_000_000),
    "key_width": (0, 64),
    "n_subtasks": (0, 1_000),
    "random_state": (0, 2**32 - 1),
}
_AMOUNTS = (
    "learning_rate",
    "weight_decay",
    "loss_weight",
    "l1_weight",
    "prior_weight",
    "perceptual_weight",
    "accuracy_budget",
    "time_budget",
    "max_kb",
)
_CHOICES = {
    "preset": PRESETS,
    "graph": GRAPHS,
    "augment": AUGMENTATIONS,
    "output": OUTPUTS,
    "mode": tuple(MODES),
    "distil": (True, False),
    "balance": (True, False),
    "views": (True, False),
    "lookup": (True, False),
}


def check_settings(settings: dict[str, Any]) -> None:
    """Refuse an estimator's setting that is of the wrong kind or out of range."""
    for name, value in settings.items():
        if value is None:
            continue
        if name in _COUNTS:
            least, most = _COUNTS[name]
            fits = isinstance(value, Integral) and least <= int(value) <= most
            wanted = f"a whole number from {least} to {most:,}"
        elif name in _AMOUNTS:
            positive = name in ("learning_rate", "time_budget", "max_kb")
            fits = isinstance(value, Real) and 0 <= float(value) < math.inf
            fits = fits and (value != 0 or not positive)
            wanted = "a number above 0" if positive else "a number from 0"
        elif name in _CHOICES:
            fits, wanted = value in _CHOICES[name], f"one of {', '.join(map(str, _CHOICES[name]))}"
        else:
            continue
        if not fits:
            raise SettingError(f"{name} is {value!r}. Give {wanted}.")


def make_recipe(settings: dict[str, Any], n_rows: int, n_features: int, n_labels: int) -> Recipe:
    """Return the preset's recipe for labelled data of this size, changed by what is not None."""
    check_settings(settings)
    given = {name: value for name, value in settings.items() if value is not None}
    if given.get("preset") == "paper":
        recipe = _paper(n_rows, n_features, n_labels)
    else:
        recipe = _auto(n_rows, n_features, n_labels, given)
    if "n_steps" in given:
        given["steps"] = (int(given["n_steps"]),)
    fixed = {f.name: given[f.name] for f in fields(Shape) if f.name in given}
    if given.get("views") and fixed.get("projection"):
        raise SettingError("Views mask the first layer's inputs. Leave the projection out.")
    given["shapes"] = tuple(dict.fromkeys(replace(shape, **fixed) for shape in recipe.shapes))
    given["additions"] = tuple(each for each in recipe.additions if not each.keys() & fixed.keys())
    return replace(recipe, **{f.name: given[f.name] for f in fields(Recipe) if f.name in given})


def _auto(n_rows: int, n_features: int, n_labels: int, given: dict[str, Any]) -> Recipe:
    distil = given.get("distil")
    if distil is None:
        # A short run could not absorb a teacher's answers, and only real rows are augmented.
        long_enough = given.get("epochs", math.inf) >= _FEWEST_DISTILLED_EPOCHS
        distil = long_enough and "augment" not in given and n_rows <= _MOST_DISTILLED_ROWS
    # Few features cannot stand in for a masked one.
    augment = "masked" if n_features >= _FEWEST_MASKED_FEATURES else "mixup"
    is_searched, is_wide = "width" not in given, given.get("width", 0) > _WIDEST_PENALISED
    can_tell = n_rows >= _FEWEST_ATTENDING_ROWS and n_labels <= _MOST_ATTENDING_LABELS
    may_attend = is_searched and can_tell and given.get("key_width") != 0
    is_large = n_rows > _MOST_DISTILLED_ROWS
    return Recipe(
        shapes=LADDER if is_searched else (Shape(given["width"], 4),),
        additions=({"key_width": 2}, {"graph": "correlation"}) if may_attend else (),
        is_projection_fixed=not is_searched or "projection" in given,
        steps=STEPS,
        epochs=(80 if is_wide else 100) if distil else min(60, max(1, 1_000_000 // n_rows)),
        batch_size=1_024 if is_large else 512 if distil and not is_wide else 256,
        learning_rate=None,
        weight_decay=(0.2 if is_wide else None) if distil else 0.05,
        distil=distil,
        augment="none" if is_large else augment,
        n_points=min(2 * n_labels, 16),
        output="softmax",
        loss_weight=1.0,
        l1_weight=0.0,
        prior_weight=0.01,
        perceptual_weight=0.0,
        optimiser="adamw" if is_wide else "soap",
        rate_schedule="one-cycle",
        freeze_coordinates=True,
        penalise_ann=not is_wide,
        equalise=True,
        refit=True,
    )


def _paper(n_rows: int, n_features: int, n_labels: int) -> Recipe:
    """Return the tables' row for data of this shape, and their commonest values for any other."""
    usual = _PaperRow(n_rows, 1000, 200, 1e-3, n_rows < 2000)
    rows = _PAPER_ROWS.get((n_features, n_labels), [usual])
    row = min(rows, key=lambda row: abs(row.n_rows - n_rows))
    many_labels, key_width = n_labels > 20, 4 if n_labels <= _MOST_ATTENDING_LABELS else 0
    return Recipe(
        shapes=(Shape(64 if n_features <= 64 else 1024, 8, 0, key_width, "complete"),),
        additions=(),
        is_projection_fixed=True,
        steps=(15,),
        epochs=row.epochs,
        batch_size=row.batch_size,
        learning_rate=row.learning_rate,
        weight_decay=1e-4,
        distil=False,
        augment="masked" if row.augmented else "none",
        n_points=2 * n_labels if n_labels <= _MOST_ATTENDING_LABELS else 16,
        output="lnf",
        loss_weight=0.01,
        l1_weight=1.0,
        prior_weight=0.08 if many_labels else 0.1,
        perceptual_weight=0.01 if many_labels else 0.0,
        optimiser="adamw",
        rate_schedule="constant",
        freeze_coordinates=False,
        penalise_ann=False,
        equalise=False,
        refit=False,
        early_stopping=row.early_stopping,
    )
