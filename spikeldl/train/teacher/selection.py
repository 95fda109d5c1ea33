"""Choose a teacher on the labelled rows, and refit it on all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from spikeldl.network import Encoding
from spikeldl.runtime.foreign import ForeignModel
from spikeldl.schema import Schema
from spikeldl.train.fit.rows import Rows, Split
from spikeldl.train.fit.validation import mean_distribution
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.model.conditioning import MOST_WHITENED
from spikeldl.train.model.decoding import one_hot_pairs, to_features
from spikeldl.train.optim.clock import is_late
from spikeldl.train.teacher.blend import Blend
from spikeldl.train.teacher.examples import Examples, Member
from spikeldl.train.teacher.neighbourhoods import Neighbourhoods, describe, find_neighbourhoods
from spikeldl.train.teacher.net import fit_net
from spikeldl.train.teacher.ordinal import OrdinalLink
from spikeldl.train.teacher.trial import Trial, fit_members

_MOST_NETS = 4
_FEWEST_NEIGHBOURHOOD_ROWS = 100


@dataclass(frozen=True, eq=False)
class Teacher:
    predict: Callable[[np.ndarray], np.ndarray]  # From (n, I) levels to (n, L) distributions.
    shares: dict[str, float]  # Of its members.
    neighbourhoods: Neighbourhoods | None = None
    # Gives the same teacher, learnt from all rows by a deadline. None if it learns nothing here.
    refit: Callable[[float | None], "Teacher"] | None = field(default=None, repr=False)
    # Row numbers, and the answers of members that did not learn from those rows.
    out_of_fold: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)


def foreign_teacher(model: ForeignModel, encoding: Encoding, schema: Schema) -> Teacher:
    """Return a user's own model as the teacher."""
    return Teacher(
        lambda levels: model(to_features(encoding, schema, levels)), {model.path.name: 1}
    )


def select_teacher(
    rows: Rows,
    split: Split,
    deadline: float | None = None,
    advance: Callable[[float], None] = lambda share: None,
    *,
    is_quick: bool = False,
) -> Teacher:
    """Cross-validate the members and blend them. The result has not seen the first fold."""
    steps, following = one_hot_pairs(rows.encoding, rows.schema)

    def one_hot(levels: np.ndarray) -> np.ndarray:
        """Undo the order that steps put on a category's names, which distances would heed."""
        if len(steps):
            levels = levels.copy()
            levels[:, steps] -= levels[:, following]
        return levels

    def as_teacher(blend: Blend) -> Teacher:
        shares = {name: round(float(weight.sum()), 3) for name, weight in blend.weights.items()}
        return Teacher(lambda levels: blend.predict(one_hot(levels)), shares, blend.neighbourhoods)

    features, labelled = one_hot(rows.levels), split.labelled
    observed, weights = torch.from_numpy(rows.D[labelled]), rows.weights[labelled]
    # Sharpening divides by the mean, which a label that never occurs would make explode.
    mean = torch.from_numpy(mean_distribution(observed.numpy(), weights)).float().clamp_min(1e-6)
    filled = fill_unobserved(mean.expand_as(observed), observed)
    examples = Examples(features[labelled], filled.numpy(), weights)
    trial = Trial(examples, observed, mean, split.folds, deadline, advance, is_quick)
    neighbourhoods = None
    # A new subject or day has no known neighbourhood.
    is_suited = split.by is None and 2 * features.shape[1] <= MOST_WHITENED
    if is_suited and len(features) >= _FEWEST_NEIGHBOURHOOD_ROWS:
        found = find_neighbourhoods(features[split.kept])
        neighbourhoods = found if trial.neighbourhoods_may_help(found) else None
    standing = trial.best_blend(neighbourhoods)
    if rows.schema.task == "ordered" and len(mean) > 2:
        seen = filled[standing.rows], torch.from_numpy(weights[standing.rows])
        link = OrdinalLink.fit(standing.answers, *seen, mean)
        linked = replace(standing.blend, link=link)
        standing = replace(standing, blend=linked, answers=link(standing.answers))
    if len(gaps := observed.isnan().any(1).nonzero()[:, 0]):
        guesses = torch.from_numpy(standing.blend.predict(examples.features[gaps.numpy()]))
        filled = filled.index_copy(0, gaps, fill_unobserved(guesses, observed[gaps]))
        examples = replace(examples, D=filled.numpy())

    def refit(deadline: float | None) -> Teacher:
        return as_teacher(refit_blend(standing.blend, standing.nets, examples, features, deadline))

    out_of_fold = labelled[standing.rows], standing.answers.numpy()
    return replace(as_teacher(standing.blend), refit=refit, out_of_fold=out_of_fold)


def refit_blend(
    blend: Blend,
    nets: list[Member],
    examples: Examples,
    features: np.ndarray,
    deadline: float | None,
) -> Blend:
    """Return `blend` learnt from `examples`. `features` are those of unlabelled rows too."""
    neighbourhoods = blend.neighbourhoods and find_neighbourhoods(features)
    examples = replace(examples, features=describe(examples.features, neighbourhoods))
    members, weights = fit_members(examples, blend.weights, deadline), blend.weights
    if "net" in members:
        # Nets differ by luck, so their mean is better than the single ones that were weighed.
        fresh = [members["net"]]
        while len(fresh) < min(_MOST_NETS, round(12 * float(weights["net"]))) and not is_late(
            deadline
        ):
            fresh.append(fit_net(examples, deadline))
        shares = torch.tensor([2.0] * len(fresh) + [1.0] * len(nets))
        members["net"] = lambda rows: torch.cat([net(rows) for net in [*fresh, *nets]])
        total = 1 + (len(fresh) - 1) * float(weights["net"])
        weights = weights | {"net": len(fresh) * weights["net"] * shares / shares.sum()}
        weights = {name: weight / total for name, weight in weights.items()}
    return replace(blend, members=members, weights=weights, neighbourhoods=neighbourhoods)
