"""What a fit chose and how well it did, as plain data for summary.json."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from spikeldl import metrics
from spikeldl.network import Network, measure_activity, simulate
from spikeldl.train.fit.pipeline import Fit
from spikeldl.train.fit.refit import Models
from spikeldl.train.fit.validation import observed_kl
from spikeldl.train.model.encoding import describe, to_levels
from spikeldl.train.spiking.sparsity import weights_read

_ACTIVITY_ROWS = 512
# A model must cut the training mean's KL by this share to count as having learnt something.
_LEAST_GAIN = 0.01


def summarise(fit: Fit, holdout: Models, final: Models) -> dict[str, Any]:
    """Return the summary. Its scores are the holdout models', on the validation rows."""
    validation, trainer, teacher, split = fit.validation, fit.trainer, fit.teacher, fit.split
    rows = validation.X[:_ACTIVITY_ROWS]
    answers = {
        "mean": np.broadcast_to(validation.mean, validation.D.shape),
        "teacher": validation.teacher_answers,
    }
    answers |= {name: net and simulate(net, validation.X) for name, net in vars(holdout).items()}
    scores = {name: _score(fit, Q) for name, Q in answers.items() if Q is not None}
    main = "snn" if "snn" in scores else "mlp"
    return {
        "n_rows": len(split.kept) + len(split.held),
        "n_labelled": len(split.labelled),
        "n_validation": len(validation.D),
        "n_features": rows.shape[1],
        "n_labels": validation.D.shape[1],
        "columns": describe(trainer.encoding, to_levels(trainer.encoding, trainer.sample)),
        "recipe": asdict(trainer.recipe),
        "teacher": teacher and {n: round(float(w.sum()), 3) for n, w in teacher.weights.items()},
        "grouped": bool(teacher and teacher.groups),
        "tried": [
            {
                "stage": tried.stage,
                "n_subtasks": tried.n_subtasks,
                "kl": validation.kl(tried.network),
                "risk": tried.risk,
                "chosen": tried is choice.best,
                **_cost(tried.network, rows),
            }
            for choice in (fit.ann, fit.snn)
            if choice
            for tried in choice.tried
        ],
        "shape_reason": fit.ann.reason if fit.ann else "the best so far",
        "scores": scores,
        "beats_mean": scores[main]["kl"] < (1 - _LEAST_GAIN) * scores["mean"]["kl"],
        "models": {name: _cost(net, rows) for name, net in vars(final).items() if net},
        "refitted": final.ann is not holdout.ann,
        "duration_s": trainer.clock.elapsed_s,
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
    D = fit.validation.D
    complete = ~np.isnan(D).any(axis=1)
    scores = metrics.score(D[complete], Q[complete], fit.trainer.schema) if complete.any() else {}
    finite = {name: value for name, value in scores.items() if math.isfinite(value)}
    return finite | {"kl": observed_kl(D, Q)}
