"""From the trunk to a distribution: directly, or through the matrix and self-attention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from spikeldl.network import LNF_FLOOR, Head
from spikeldl.network.parts import head_rows
from spikeldl.train.model.lookup import FrozenLookup
from spikeldl.train.model.trunk import on_grid, to_affine


def lnf(scores: Tensor) -> Tensor:
    """The linear normalisation of Eq. 2, with a floor so that no label gets exactly zero."""
    lifted = scores + scores.amin(1, keepdim=True).abs() + LNF_FLOOR
    return lifted / lifted.sum(1, keepdim=True)


def unfold_head(head: Head) -> "AttentionHead | LinearHead":
    """Return a trainable head that folds to `head`."""
    if head.key_width:
        return AttentionHead.unfold(head)
    readout = head.readout
    return LinearHead(torch.tensor(readout.weight), torch.tensor(readout.bias), head.output)


def _normalise(scores: Tensor, output: str) -> Tensor:
    """Return (n, L) distributions for (L, n) scores. With rows last, the softmax is vectorised."""
    return scores.softmax(0).T if output == "softmax" else lnf(scores.T)


class LinearHead(nn.Module):
    """One score for each label. Without attention, the lookup and the squeeze fold to no more."""

    key_width = 0

    def __init__(self, weight: Tensor, bias: Tensor, output: str) -> None:
        super().__init__()
        self.weight, self.bias, self.output = nn.Parameter(weight), nn.Parameter(bias), output

    @classmethod
    def new(cls, width: int, mean: Tensor, output: str) -> "LinearHead":
        """Return a head whose answers start near the distribution `mean`."""
        bias = (mean + 1e-4).log() if output == "softmax" else mean * len(mean)
        return cls(0.1 * torch.randn(len(mean), width) / width**0.5, bias, output)

    def forward(self, features: Tensor, *, rounded: bool = False) -> tuple[Tensor, None]:
        weight = on_grid(self.weight) if rounded else self.weight
        return _normalise(torch.addmm(self.bias[:, None], weight, features.T), self.output), None

    def fold(self) -> Head:
        return Head(to_affine(self.weight, self.bias), 0, self.output)


class AttentionHead(nn.Module):
    """Each label's row of the matrix is a token, which `tokens` maps to its query, key and value.

    The attention's result is added to the token and squeezed to one score by a linear layer. That
    squeeze is merged into `tokens`, so a value is one number, and so is the token's own term.
    """

    def __init__(self, lookup: nn.Module, key_width: int, output: str) -> None:
        super().__init__()
        self.lookup, self.key_width, self.output = lookup, key_width, output
        n_labels, n_points = lookup()[1].shape
        tokens = torch.randn(head_rows(key_width), n_points) / n_points**0.5
        # Small scores start every prediction near the uniform distribution.
        tokens[-2:] *= 0.3
        offsets = torch.zeros(len(tokens), n_labels)
        offsets[-1] = float(output == "lnf")
        self.tokens, self.offsets = nn.Parameter(tokens), nn.Parameter(offsets.flatten())

    @classmethod
    def unfold(cls, head: Head) -> "AttentionHead":
        """Return a trainable head that folds to `head`."""
        assert head.matrix is not None, "a head with attention stores its matrix"
        weight = torch.tensor(head.matrix.weight).view(head.n_labels, -1, head.matrix.n_in)
        lookup = FrozenLookup(weight, torch.tensor(head.matrix.bias))
        unfolded = cls(lookup, head.key_width, head.output)
        sources = weight.transpose(1, 2).flatten(0, 1).double()
        results = torch.tensor(head.readout.weight).view(-1, len(sources)).double()
        with torch.no_grad():
            unfolded.tokens.copy_(torch.linalg.lstsq(sources, results.T, driver="gelsd")[0].T)
            unfolded.offsets.zero_()
            reached = unfolded._project(*lookup())[1]
            unfolded.offsets.copy_(torch.tensor(head.readout.bias) - reached)
        return unfolded

    @property
    def is_moving(self) -> bool:
        """Return whether the coordinates are still learnt."""
        return not isinstance(self.lookup, FrozenLookup)

    def freeze(self) -> None:
        """Fix the coordinates. From now on only the values that they look up are learnt."""
        self.lookup = FrozenLookup(*(part.detach() for part in self.lookup()))

    def forward(self, features: Tensor, *, rounded: bool = False) -> tuple[Tensor, Tensor]:
        """Return the (n, L) distributions and the (n, L, n_points) matrices."""
        weight, bias = self.lookup()
        projection, offsets = self._project(weight, bias)
        projection = on_grid(projection) if rounded else projection
        # With rows last, the many small products and softmaxes below are vectorised.
        rows = torch.addmm(offsets[:, None], projection, features.T)
        rows = rows.view(-1, len(bias), len(features))
        scores = rows[-1]
        if width := self.key_width:
            queries, keys, values, direct = rows.split([width, width, 1, 1])
            attention = (queries[:, :, None] * keys[:, None]).sum(0).softmax(1)
            scores = (attention * values).sum(1) + direct[0]
        matrix = linear(features, weight.flatten(0, 1), bias.flatten()).view(-1, *bias.shape)
        return _normalise(scores, self.output), matrix

    @torch.no_grad()
    def fold(self) -> Head:
        """Return the head for a `Network`."""
        weight, bias = self.lookup()
        matrix = to_affine(weight.flatten(0, 1), bias.flatten())
        return Head(to_affine(*self._project(weight, bias)), self.key_width, self.output, matrix)

    def _project(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Multiply out the lookup and `tokens`. The queries' 1/√key_width lies within `tokens`."""
        projection = (self.tokens @ weight).transpose(0, 1).flatten(0, 1)
        return projection, (self.tokens @ bias.T).flatten() + self.offsets
