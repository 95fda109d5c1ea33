"""What a fit chose and how well it did, as plain data for summary.json."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from spikeldl import metrics
from spikeldl.network import Network, measure_activity, simulate
from spikeldl.train.fit.pipeline import Fit
from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.model.encoding import describe
from spikeldl.train.spiking.sparsity import weights_read

_ACTIVITY_ROWS = 512
# A model must cut the training mean's KL by this share to count as having learnt something.
_LEAST_GAIN = 0.01


def summarise(fit: Fit) -> dict[str, Any]:
    """Return the summary. Its scores are the holdout models', on the validation rows."""
    search, validation = fit.search, fit.search.validation
    rows = validation.X[:_ACTIVITY_ROWS]
    answers = {
        "mean": np.broadcast_to(validation.mean, validation.D.shape),
        "teacher": validation.teacher_answers,
    }
    answers |= {
        name: holdout and simulate(holdout, validation.X)
        for name, holdout in vars(fit.holdout).items()
    }
    scores = {name: _score(fit, Q) for name, Q in answers.items() if Q is not None}
    main = "snn" if "snn" in scores else "mlp"
    teacher = fit.teaching and fit.teaching.teacher
    return {
        "n_rows": len(fit.D),
        "n_labelled": len(fit.labelled),
        "n_validation": len(validation.D),
        "n_features": rows.shape[1],
        "n_labels": fit.D.shape[1],
        "columns": describe(fit.trainer.encoding, fit.levels),
        "recipe": asdict(fit.recipe),
        "teacher": teacher and {n: round(float(w.sum()), 3) for n, w in teacher.weights.items()},
        "grouped": bool(teacher and teacher.groups),
        "tried": [
            {
                "stage": tried.stage,
                "n_subtasks": tried.n_subtasks,
                "kl": validation.kl(tried.network),
                "risk": tried.risk,
                "chosen": tried in (search.ann, search.snn),
                **_cost(tried.network, rows),
            }
            for tried in search.tried
        ],
        "shape_reason": search.shape_reason,
        "scores": scores,
        "beats_mean": scores[main]["kl"] < (1 - _LEAST_GAIN) * scores["mean"]["kl"],
        "models": {name: _cost(net, rows) for name, net in vars(fit.final).items() if net},
        "refitted": fit.final is not fit.holdout,
        "interrupted": fit.is_interrupted,
        "duration_s": fit.clock.elapsed_s,
    }


def _cost(network: Network, rows: np.ndarray) -> dict[str, Any]:
    return {
        "widths": network.widths,
        "n_steps": network.n_steps,
        "weights_read": round(weights_read(network, rows)),
        **asdict(measure_activity(network, rows)),
    }


def _score(fit: Fit, Q: np.ndarray) -> dict[str, float]:
    """Return every metric on the complete rows, and KL on whatever is observed."""
    D = fit.search.validation.D
    complete = ~np.isnan(D).any(axis=1)
    scores = metrics.score(D[complete], Q[complete], fit.trainer.schema) if complete.any() else {}
    finite = {name: value for name, value in scores.items() if math.isfinite(value)}
    return finite | {"kl": observed_kl(D, Q)}
