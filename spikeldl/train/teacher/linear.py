"""Multinomial logistic regression, which holds up best on rows unlike those it learnt from."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array
from torch import Tensor

from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.teacher.examples import Examples, Member

# Ridge penalties for classes, strongest first. Labels that vary less get less.
_PENALTIES = np.geomspace(3_000, 0.03, 9)
_MOST_ITERATIONS = 25
_MOST_PRODUCTS = 30_000_000


def fit_linear(examples: Examples, deadline: float | None = None) -> Member:
    """Return one variant for each penalty."""
    n_labels = examples.D.shape[1]
    n_used = max(int(np.count_nonzero(examples.features)), 1)
    examples = examples.sample(max(500, _MOST_PRODUCTS * len(examples) // (n_used * n_labels)))
    factors = fit_conditioner(examples.features).numpy()
    scaled = examples.features * factors
    mean, table = scaled.mean(axis=0), csr_array(scaled) if examples.is_sparse else scaled
    weights, targets = examples.weights, np.ascontiguousarray(examples.D.T) * examples.weights

    def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        both = flat.reshape(n_labels, -1).astype(np.float32)
        slopes = both[:, 1:]
        scores = np.ascontiguousarray((table @ slopes.T).T) + (both[:, 0] - slopes @ mean)[:, None]
        powers = np.exp(scores := scores - scores.max(axis=0))
        totals = powers.sum(axis=0)
        errors = powers * (weights / totals) - targets
        value = (weights * np.log(totals) - (targets * scores).sum(axis=0)).sum(dtype=np.float64)
        offsets = errors.sum(axis=1, keepdims=True)
        gradient = np.hstack([offsets, errors @ table - offsets * mean + penalty * slopes])
        return value + penalty / 2 * np.square(slopes).sum(), gradient.ravel().astype(np.float64)

    fitted = np.zeros((n_labels, 1 + len(mean)))
    fitted[:, 0], path = np.log(examples.mean + 1e-6), []
    for penalty in (_PENALTIES * examples.dispersion).tolist():
        options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
        found = minimize(loss, fitted.ravel(), (penalty,), "L-BFGS-B", True, options=options)
        path.append(fitted := found.x.reshape(fitted.shape))
    both = torch.tensor(np.array(path), dtype=torch.float32)
    bias = both[..., :1] - both[..., 1:] @ torch.from_numpy(mean)[:, None]
    weight = both[..., 1:] * torch.from_numpy(factors)

    def predict(features: np.ndarray) -> Tensor:
        return (weight @ torch.from_numpy(features).float().T + bias).softmax(1).mT

    return predict
