"""Cross-validate the teacher's members, and refit the chosen ones on all rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.clock import is_late
from spikeldl.train.conditioning import MOST_WHITENED
from spikeldl.train.exam import mean_distribution, observed_kl
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.teacher.blend import Teacher, blend, normalise
from spikeldl.train.teacher.groups import Groups, describe, find_groups
from spikeldl.train.teacher.kernels import fit_kernels
from spikeldl.train.teacher.members import Member, fit_net, fit_trees

# Folds are added until this many rows have been answered.
_ENOUGH_ROWS = 2_000
_MOST_FOLD_ROWS = 4_000
_FEWEST_NET_ROWS = 400
_MOST_NETS = 4
_MOST_JUDGED_CELLS = 2**16
_FEWEST_GROUPED_ROWS = 100
# The trial of groups: the most rows it learns from, and the fewest it answers.
_TRIAL_ROWS, _TRIAL_ANSWERS = 2_000, 800
_JUDGE = ("kernel turned",)
# Groups double the features and so cost time. They must lower the KL by this share.
_LEAST_GROUP_GAIN = 0.03


@dataclass(frozen=True, eq=False)
class TeacherSearch:
    teacher: Teacher  # Has not seen the first fold.
    nets: list[Member]
    levels: np.ndarray  # Of all rows.
    labelled: np.ndarray  # Row numbers.
    D: np.ndarray  # Their labels, with unobserved cells estimated.

    def refit(self, deadline: float | None = None) -> Teacher:
        """Return the same blend, learnt from all rows."""
        groups = self.teacher.groups and find_groups(self.levels)
        features = describe(self.levels[self.labelled], groups)
        members = _fit_members(features, self.D, self.teacher.weights, deadline)
        weights = self.teacher.weights
        if "net" in members:
            # Nets differ by luck, so their mean is better than the single ones that were weighed.
            fresh = [members["net"]]
            while len(fresh) < min(_MOST_NETS, 8 * float(weights["net"])) and not is_late(deadline):
                fresh.append(fit_net(features, self.D, deadline))
            shares = torch.tensor([2.0] * len(fresh) + [1.0] * len(self.nets))
            nets = [*fresh, *self.nets]
            members["net"] = lambda rows: torch.cat([net(rows) for net in nets])
            total = 1 + (len(fresh) - 1) * float(weights["net"])
            weights = weights | {"net": len(fresh) * weights["net"] * shares / shares.sum()}
            weights = {name: weight / total for name, weight in weights.items()}
        return replace(self.teacher, members=members, weights=weights, groups=groups)


def search_teacher(
    levels: np.ndarray, D: np.ndarray, folds: list[np.ndarray], deadline: float | None = None
) -> TeacherSearch:
    """Cross-validate the members and blend them. `folds` number the labelled rows alone."""
    labelled = np.flatnonzero(~np.isnan(D).all(axis=1))
    observed = torch.from_numpy(D[labelled])
    # Sharpening divides by the mean, which a label that never occurs would make explode.
    mean = torch.from_numpy(mean_distribution(D)).float().clamp_min(1e-6)
    filled = fill_unobserved(mean.expand_as(observed), observed)
    answers: dict[str, Tensor] = {}
    first: dict[str, Member] = {}
    nets, wanted = [], None
    judged = [fold[:: 1 + len(fold) * len(mean) // _MOST_JUDGED_CELLS] for fold in folds]
    groups = None
    if len(levels) >= _FEWEST_GROUPED_ROWS and 2 * levels.shape[1] <= MOST_WHITENED:
        found = find_groups(np.delete(levels, labelled[folds[0]], axis=0))
        if _groups_help(found, levels[labelled], observed, mean, judged, deadline):
            groups = found
    features = describe(levels[labelled], groups)
    for number, held in enumerate(judged):
        kept = np.setdiff1d(np.arange(len(labelled)), folds[number])
        members = _fit_members(features[kept], filled[kept].numpy(), wanted, deadline)
        first = first or members
        nets += [members["net"]] if "net" in members else []
        new = {name: normalise(ask(features[held]), mean) for name, ask in members.items()}
        answers = {n: torch.cat([answers[n], new[n]], 1) if answers else new[n] for n in new}
        rows = np.concatenate(judged[: number + 1])
        weights, sharpness = blend(answers, observed[rows], mean)
        wanted = [name for name in answers if name != "net" or name in weights]
        # Nets are slow, so the more they weigh, the sooner the folds end.
        enough = _ENOUGH_ROWS / (1 + 10 * float(weights.get("net", 0)))
        is_large = len(kept) > _MOST_FOLD_ROWS or len(rows) * len(mean) > _MOST_JUDGED_CELLS
        if len(rows) >= enough or is_large or is_late(deadline):
            break
    teacher = Teacher({name: first[name] for name in weights}, weights, mean, sharpness, groups)
    if len(gaps := observed.isnan().any(1).nonzero()[:, 0]):
        guesses = torch.from_numpy(teacher.predict(levels[labelled[gaps.numpy()]]))
        filled[gaps] = fill_unobserved(guesses, observed[gaps])
    return TeacherSearch(teacher, nets, levels, labelled, filled.numpy())


def _groups_help(
    groups: Groups,
    levels: np.ndarray,
    D: Tensor,
    mean: Tensor,
    folds: list[np.ndarray],
    deadline: float | None,
) -> bool:
    """Return whether a kernel machine answers clearly better when it sees the rows' groups."""
    filled = fill_unobserved(mean.expand_as(D), D).numpy()
    losses, n_answered = [], 0
    for held in folds:
        if n_answered >= _TRIAL_ANSWERS or is_late(deadline):
            break
        n_answered += len(held)
        kept = np.delete(np.arange(len(D)), held)
        kept = kept[torch.randperm(len(kept))[:_TRIAL_ROWS].numpy()]
        for seen in (None, groups):
            (machine,) = fit_kernels(describe(levels[kept], seen), filled[kept], _JUDGE).values()
            answers = normalise(machine(describe(levels[held], seen)), mean)
            losses.append([observed_kl(D[held].numpy(), Q) for Q in answers.numpy()])
    if not losses:
        return False
    without, within = np.reshape(losses, (-1, 2, len(losses[0]))).mean(axis=0).min(axis=1)
    return bool(within < (1 - _LEAST_GROUP_GAIN) * without)


def _fit_members(
    levels: np.ndarray, D: np.ndarray, wanted: Collection[str] | None, deadline: float | None
) -> dict[str, Member]:
    members: dict[str, Member] = {**fit_kernels(levels, D, wanted)}
    if wanted is None or "trees" in wanted:
        members["trees"] = fit_trees(levels, D)
    if (wanted is None and len(D) >= _FEWEST_NET_ROWS) or "net" in (wanted or ()):
        members["net"] = fit_net(levels, D, deadline)
    return members
