"""The SNN's rival: the cheapest dense MLP that is as accurate, from the same search."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.search import Candidate, Choice, Search
from spikeldl.train.fit.validation import Validation
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.shapes import Shape
from spikeldl.train.teacher.examples import Examples
from spikeldl.train.teacher.linear import fit_linear

# An MLP ties if its risk is at most this share of the stake above the SNN's.
_TIE = 0.005


def linear_kl(kept: Rows, held: Rows, validation: Validation) -> float:
    """Return the validation KL of a linear model, under the penalty that suits it best there."""
    kept = kept[kept.is_labelled]
    D = torch.from_numpy(kept.D)
    filled = fill_unobserved(torch.from_numpy(validation.mean).float().expand_as(D), D)
    model = fit_linear(Examples(kept.levels, filled.numpy(), kept.weights))
    return min(validation.kl(Q) for Q in model(held.levels).numpy())


def choose_rival(
    search: Search, snn: Candidate, known: Sequence[Candidate], shapes: Sequence[Shape]
) -> Choice:
    """Bisect `shapes`, which end below the SNN's own. `known` are the ANNs trained so far."""
    risk = search.validation.risk(snn.network)
    most_risk = risk + _TIE * search.validation.stake(risk)
    candidates = list(known)

    def ties(shape: Shape) -> bool:
        if not any(each.shape == shape for each in candidates):
            candidates.append(search.train(shape))
        return any(each.risk <= most_risk for each in candidates if each.shape == shape)

    tried = [index for index, shape in enumerate(shapes) if any(c.shape == shape for c in known)]
    high = next((index for index in tried if ties(shapes[index])), len(shapes))
    low = max((index for index in tried if index < high), default=-1)
    while high - low > 1 and not search.trainer.clock.is_past(0.6):
        middle = (low + high) // 2
        low, high = (low, middle) if ties(shapes[middle]) else (middle, high)
    # One more trial between two rungs, so that their spacing does not flatter the SNN.
    if high > 0 and not search.trainer.clock.is_past(0.6):
        upper = shapes[high] if high < len(shapes) else snn.shape
        if upper.width >= 96:
            ties(replace(upper, width=upper.width - 16))

    new = tuple(candidates[len(known) :])
    if tying := [each for each in candidates if each.risk <= most_risk]:
        best = min(tying, key=lambda each: (each.cost, each.risk))
        return Choice(best, new, "the cheapest MLP that ties with the SNN")
    best = min(candidates, key=lambda each: each.risk)
    return Choice(best, new, "the most accurate MLP tried; none ties with the SNN", is_met=False)
