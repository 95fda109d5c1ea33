"""Cross-validate the teacher's members, with the rows' groups and without."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.optim.clock import is_late
from spikeldl.train.optim.loop import seeded
from spikeldl.train.teacher.blend import Teacher, blend, normalise
from spikeldl.train.teacher.groups import Groups, describe
from spikeldl.train.teacher.kernels import fit_kernels
from spikeldl.train.teacher.members import Member, fit_net, fit_trees

# Folds are added until this many rows have been answered.
_ENOUGH_ROWS = 2_000
_MOST_FOLD_ROWS = 4_000
_FEWEST_NET_ROWS = 400
_MOST_JUDGED_CELLS = 2**16
# Two blends are compared on at least this many answers.
_COMPARED_ROWS = 180
# The quick trial of groups: the most rows it learns from, and the fewest it answers.
_TRIAL_ROWS, _TRIAL_ANSWERS = 2_000, 800
_JUDGE = ("kernel turned",)
# Groups double the features and so cost time. They must lower the KL by this share.
_LEAST_GROUP_GAIN = 0.03


@dataclass(frozen=True, eq=False)
class Standing:
    """The best blend after some folds."""

    teacher: Teacher  # Of the first fold's members.
    nets: list[Member]  # Of every fold.
    n_rows: int  # Answered so far.
    cross_entropy: float  # The cross-entropy, summed over those rows.


@dataclass(frozen=True, eq=False)
class Trial:
    """The labelled rows and their folds."""

    levels: np.ndarray
    observed: Tensor
    filled: np.ndarray  # `observed`, with estimates in place of NaN.
    mean: Tensor
    folds: list[np.ndarray]
    deadline: float | None

    @property
    def judged(self) -> list[np.ndarray]:
        return [
            fold[:: 1 + len(fold) * len(self.mean) // _MOST_JUDGED_CELLS] for fold in self.folds
        ]

    def best_blend(self, groups: Groups | None) -> Standing:
        """Cross-validate with `groups`, unless the members start out better without them."""
        rounds = self._cross_validate(groups)
        standing = _until_comparable(rounds)
        if groups and not is_late(self.deadline):
            # Groups can help a kernel machine and yet hide from a net what it would have found.
            rival_rounds = self._cross_validate(None)
            with seeded(0):  # A rival that loses leaves no trace in the model.
                rival = _until_comparable(rival_rounds)
            if rival.n_rows == standing.n_rows and rival.cross_entropy < standing.cross_entropy:
                rounds, standing = rival_rounds, rival
        return [standing, *rounds][-1]

    def _cross_validate(self, groups: Groups | None) -> Iterator[Standing]:
        features, mean, judged = describe(self.levels, groups), self.mean, self.judged
        answers: dict[str, Tensor] = {}
        first: dict[str, Member] = {}
        nets, wanted = [], None
        for number, held in enumerate(judged):
            kept = np.setdiff1d(np.arange(len(features)), self.folds[number])
            members = fit_members(features[kept], self.filled[kept], wanted, self.deadline)
            first = first or members
            nets += [members["net"]] if "net" in members else []
            new = {name: normalise(ask(features[held]), mean) for name, ask in members.items()}
            answers = {n: torch.cat([answers[n], new[n]], 1) if answers else new[n] for n in new}
            rows = np.concatenate(judged[: number + 1])
            weights, sharpness, cross_entropy = blend(answers, self.observed[rows], mean)
            chosen = {name: first[name] for name in weights}
            teacher = Teacher(chosen, weights, mean, sharpness, groups)
            yield Standing(teacher, nets, len(rows), cross_entropy)
            wanted = [name for name in answers if name != "net" or name in weights]
            # Nets are slow, so the more they weigh, the sooner the folds end.
            enough = _ENOUGH_ROWS / (1 + 10 * float(weights.get("net", 0)))
            is_large = len(kept) > _MOST_FOLD_ROWS or len(rows) * len(mean) > _MOST_JUDGED_CELLS
            if len(rows) >= enough or is_large or is_late(self.deadline):
                break

    def groups_may_help(self, groups: Groups) -> bool:
        """Return whether one quick kernel machine answers clearly better with `groups`."""
        losses, n_answered = [], 0
        for held in self.judged:
            if n_answered >= _TRIAL_ANSWERS or is_late(self.deadline):
                break
            n_answered += len(held)
            kept = np.delete(np.arange(len(self.levels)), held)
            kept = kept[torch.randperm(len(kept))[:_TRIAL_ROWS].numpy()]
            for seen in (None, groups):
                features = describe(self.levels[kept], seen)
                (machine,) = fit_kernels(features, self.filled[kept], _JUDGE).values()
                answers = normalise(machine(describe(self.levels[held], seen)), self.mean)
                losses.append(
                    [observed_kl(self.observed[held].numpy(), Q) for Q in answers.numpy()]
                )
        if not losses:
            return False
        without, within = np.reshape(losses, (-1, 2, len(losses[0]))).mean(axis=0).min(axis=1)
        return bool(within < (1 - _LEAST_GROUP_GAIN) * without)


def fit_members(
    levels: np.ndarray, D: np.ndarray, wanted: Collection[str] | None, deadline: float | None
) -> dict[str, Member]:
    members: dict[str, Member] = {**fit_kernels(levels, D, wanted)}
    if wanted is None or "trees" in wanted:
        members["trees"] = fit_trees(levels, D)
    if (wanted is None and len(D) >= _FEWEST_NET_ROWS) or "net" in (wanted or ()):
        members["net"] = fit_net(levels, D, deadline)
    return members


def _until_comparable(rounds: Iterator[Standing]) -> Standing:
    for standing in rounds:
        if standing.n_rows >= _COMPARED_ROWS:
            break
    return standing
