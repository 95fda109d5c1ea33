"""Choose a teacher on the labelled rows, and refit it on all of them."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from spikeldl.train.fit.validation import mean_distribution
from spikeldl.train.losses import fill_unobserved
from spikeldl.train.model.conditioning import MOST_WHITENED
from spikeldl.train.optim.clock import is_late
from spikeldl.train.teacher.blend import Teacher
from spikeldl.train.teacher.groups import describe, find_groups
from spikeldl.train.teacher.members import Member, fit_net
from spikeldl.train.teacher.trial import Trial, fit_members

_MOST_NETS = 4
_FEWEST_GROUPED_ROWS = 100


@dataclass(frozen=True, eq=False)
class TeacherSelection:
    teacher: Teacher  # Has not seen the first fold.
    nets: list[Member]
    levels: np.ndarray  # Of all rows.
    labelled: np.ndarray  # Row numbers.
    D: np.ndarray  # Their labels, with unobserved cells estimated.

    def refit(self, deadline: float | None = None) -> Teacher:
        """Return the same blend, learnt from all rows."""
        groups = self.teacher.groups and find_groups(self.levels)
        features = describe(self.levels[self.labelled], groups)
        members = fit_members(features, self.D, self.teacher.weights, deadline)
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


def select_teacher(
    levels: np.ndarray, D: np.ndarray, folds: list[np.ndarray], deadline: float | None = None
) -> TeacherSelection:
    """Cross-validate the members and blend them. `folds` number the labelled rows alone."""
    labelled = np.flatnonzero(~np.isnan(D).all(axis=1))
    observed = torch.from_numpy(D[labelled])
    # Sharpening divides by the mean, which a label that never occurs would make explode.
    mean = torch.from_numpy(mean_distribution(D)).float().clamp_min(1e-6)
    filled = fill_unobserved(mean.expand_as(observed), observed)
    trial = Trial(levels[labelled], observed, filled.numpy(), mean, folds, deadline)
    groups = None
    if len(levels) >= _FEWEST_GROUPED_ROWS and 2 * levels.shape[1] <= MOST_WHITENED:
        found = find_groups(np.delete(levels, labelled[folds[0]], axis=0))
        groups = found if trial.groups_may_help(found) else None
    standing = trial.best_blend(groups)
    teacher = standing.teacher
    if len(gaps := observed.isnan().any(1).nonzero()[:, 0]):
        guesses = torch.from_numpy(teacher.predict(trial.levels[gaps.numpy()]))
        filled[gaps] = fill_unobserved(guesses, observed[gaps])
    return TeacherSelection(teacher, standing.nets, levels, labelled, filled.numpy())
