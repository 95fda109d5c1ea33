"""Cross-validate the teacher's members, with the rows' neighbourhoods and without."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.optim.clock import is_late
from spikeldl.train.optim.loop import seeded
from spikeldl.train.teacher.blend import Blend, blend, normalise
from spikeldl.train.teacher.examples import Examples, Member
from spikeldl.train.teacher.kernels import KERNELS, fit_kernels
from spikeldl.train.teacher.linear import fit_linear
from spikeldl.train.teacher.neighbourhoods import Neighbourhoods, describe
from spikeldl.train.teacher.net import fit_net
from spikeldl.train.teacher.trees import fit_boosting, fit_forest

_MEMBERS = {"linear": fit_linear, "trees": fit_forest, "boosting": fit_boosting, "net": fit_net}
# Folds are added until this many rows have been answered.
_ENOUGH_ROWS = 2_000
_MOST_FOLD_ROWS = 4_000
_FEWEST_NET_ROWS = 500
_MOST_JUDGED_CELLS = 2**16
# Two blends are compared on at least this many answers.
_COMPARED_ROWS = 180
# The quick trial of neighbourhoods: the most rows it learns from, and the fewest it answers.
_TRIAL_ROWS, _TRIAL_ANSWERS = 2_000, 800
# Neighbourhoods double the features and so cost time. They must lower the KL by this share.
_LEAST_GAIN = 0.03
# A member is dropped once it trails the blend by this share over the root of the rows answered,
# and by what a confident mistake on one of them would add.
_BEHIND, _SURE_KL = 2.0, 15.0

# The members to fit, by name, each with its variants' weights where only those are needed.
Wanted = Mapping[str, Tensor | None]


@dataclass(frozen=True, eq=False)
class Standing:
    """The best blend after some folds."""

    blend: Blend  # Of the first fold's members.
    nets: list[Member]  # Of every fold.
    rows: np.ndarray  # Answered so far.
    answers: Tensor  # (n, L): the blend's, each from members that did not learn from the row.
    kl: float  # Of those answers.


@dataclass(frozen=True, eq=False)
class Trial:
    """The labelled rows and their folds."""

    examples: Examples  # With estimates in place of unobserved labels.
    observed: Tensor
    mean: Tensor
    folds: list[np.ndarray]
    deadline: float | None = None
    advance: Callable[[float], None] = lambda share: None
    is_quick: bool = False

    @property
    def judged(self) -> list[np.ndarray]:
        return [
            fold[:: 1 + len(fold) * len(self.mean) // _MOST_JUDGED_CELLS] for fold in self.folds
        ]

    def best_blend(self, neighbourhoods: Neighbourhoods | None) -> Standing:
        """Cross-validate with `neighbourhoods`, unless they start out as well without."""
        rounds = self._cross_validate(neighbourhoods)
        standing = _until_comparable(rounds)
        if neighbourhoods and not is_late(self.deadline):
            # They can help a kernel machine and yet hide from a net what it would have found.
            plain_rounds = self._cross_validate(None)
            with seeded(0):  # If it loses, it leaves no trace in the model.
                plain = _until_comparable(plain_rounds)
            is_comparable = len(plain.rows) == len(standing.rows)
            if is_comparable and standing.kl > (1 - _LEAST_GAIN) * plain.kl:
                rounds, standing = plain_rounds, plain
        return standing if self.is_quick else [standing, *rounds][-1]

    def _cross_validate(self, neighbourhoods: Neighbourhoods | None) -> Iterator[Standing]:
        examples, mean, judged = self._seen_with(neighbourhoods), self.mean, self.judged
        answers: dict[str, Tensor] = {}
        first: dict[str, Member] = {}
        nets, wanted = [], dict.fromkeys([*KERNELS, *_MEMBERS])
        if self.is_quick or len(examples) < _FEWEST_NET_ROWS:
            del wanted["net"]
        for number, held in enumerate(judged):
            kept = examples[np.setdiff1d(np.arange(len(examples)), self.folds[number])]
            members = fit_members(kept, wanted, self.deadline)
            self.advance(1)
            first = first or members
            nets += [members["net"]] if "net" in members else []
            new = {
                n: normalise(n, ask(examples.features[held]), mean) for n, ask in members.items()
            }
            answers = {n: torch.cat([answers[n], new[n]], 1) if answers else new[n] for n in new}
            rows = np.concatenate(judged[: number + 1])
            D, weights = self.observed[rows], examples.weights[rows]
            mix, Q = blend(answers, D, weights, mean)
            chosen = {name: first[name] for name in mix.weights}
            mix = replace(mix, members=chosen, neighbourhoods=neighbourhoods)
            yield (standing := Standing(mix, nets, rows, Q, _kl(D, Q, weights)))
            wanted = {
                name: None
                for name, variants in answers.items()
                if name in mix.weights or (name != "net" and _may_join(variants, D, standing))
            }
            # Nets are slow, so the more they weigh, the sooner the folds end.
            enough = _ENOUGH_ROWS / (1 + 10 * float(mix.weights.get("net", 0)))
            is_large = len(kept) > _MOST_FOLD_ROWS or len(rows) * len(mean) > _MOST_JUDGED_CELLS
            if len(rows) >= enough or is_large or is_late(self.deadline):
                break

    def neighbourhoods_may_help(self, neighbourhoods: Neighbourhoods) -> bool:
        """Return whether one quick kernel machine answers clearly better with them."""
        losses, n_answered = [], 0
        both = self.examples, self._seen_with(neighbourhoods)
        for held in self.judged:
            if n_answered >= _TRIAL_ANSWERS or is_late(self.deadline):
                break
            n_answered += len(held)
            kept = np.delete(np.arange(len(self.examples)), held)
            kept = kept[torch.randperm(len(kept))[:_TRIAL_ROWS].numpy()]
            for examples in both:
                (machine,) = fit_kernels(examples[kept], {"kernel turned": None}).values()
                answers = normalise("kernel", machine(examples.features[held]), self.mean).numpy()
                losses.append([observed_kl(self.observed[held].numpy(), Q) for Q in answers])
        if not losses:
            return False
        without, within = np.reshape(losses, (-1, 2, len(losses[0]))).mean(axis=0).min(axis=1)
        return bool(within < (1 - _LEAST_GAIN) * without)

    def _seen_with(self, neighbourhoods: Neighbourhoods | None) -> Examples:
        return replace(self.examples, features=describe(self.examples.features, neighbourhoods))


def fit_members(examples: Examples, wanted: Wanted, deadline: float | None) -> dict[str, Member]:
    others = {name: fit(examples, deadline) for name, fit in _MEMBERS.items() if name in wanted}
    return {**fit_kernels(examples, wanted), **others}


def _may_join(variants: Tensor, D: Tensor, standing: Standing) -> bool:
    """Return whether a member with no weight so far is near enough to earn some in later folds."""
    if len(D) < 2:
        return True
    one_mistake = _SURE_KL * float(D.nan_to_num().var(0).sum()) / len(D)
    allowed = standing.kl * (1 + _BEHIND / len(D) ** 0.5) + one_mistake
    return min(_kl(D, Q) for Q in variants) <= allowed


def _kl(D: Tensor, Q: Tensor, weights: np.ndarray | None = None) -> float:
    return observed_kl(D.numpy(), Q.numpy(), weights)


def _until_comparable(rounds: Iterator[Standing]) -> Standing:
    for standing in rounds:
        if len(standing.rows) >= _COMPARED_ROWS:
            break
    return standing
