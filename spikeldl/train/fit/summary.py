"""What a fit chose and how well it did, as plain data for summary.json."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from spikeldl import metrics
from spikeldl.network import Network, measure_activity, simulate, weights_read
from spikeldl.schema import Schema
from spikeldl.train.fit.pipeline import Fit
from spikeldl.train.fit.refit import Models
from spikeldl.train.fit.validation import Validation
from spikeldl.train.model.encoding import describe

_ACTIVITY_ROWS = 512
# A model must cut the training mean's KL by this share, and beyond chance, to count as better.
_LEAST_GAIN = 0.01
# A difference that four decimals hardly show.
_UNSEEN_KL = 2e-4


def summarise(fit: Fit, holdout: Models, final: Models) -> dict[str, Any]:
    """Return the summary. Its scores are the holdout models', on the validation rows."""
    validation, trainer, teacher, split = fit.validation, fit.trainer, fit.teacher, fit.split
    rows, encoding = validation.X[:_ACTIVITY_ROWS], trainer.rows.encoding
    answers = {"mean": validation.mean, "teacher": validation.teacher_answers}
    answers |= {name: net and simulate(net, validation.X) for name, net in vars(holdout).items()}
    scores = {
        name: score(validation, Q, trainer.rows.schema)
        for name, Q in answers.items()
        if Q is not None
    }
    main = "snn" if "snn" in scores else "mlp"
    is_clear = validation.is_clearly_worse(validation.mean, np.asarray(answers[main]))
    choices = [each for each in (fit.shape, fit.ann, fit.snn, fit.rival) if each]
    chosen = [each.best for each in (fit.ann or fit.shape, fit.snn, fit.rival) if each]
    tried = [
        {
            "stage": each.stage,
            "kl": validation.kl(simulate(each.network, validation.X)),
            "risk": each.risk,
            "chosen": each in chosen,
            "graph": each.shape.graph,
            **_cost(each.network, rows),
        }
        for choice in choices
        for each in choice.tried
    ]
    summary = {
        "n_labelled": len(split.labelled),
        "n_validation": len(validation.D),
        "n_features": rows.shape[1],
        "n_inputs": encoding.n_inputs,
        "n_labels": validation.D.shape[1],
        "held_out_by": split.by,
        "columns": describe(encoding, trainer.rows.levels),
        "recipe": asdict(trainer.recipe),
        "teacher": teacher and teacher.shares,
        "neighbourhoods": bool(teacher and teacher.neighbourhoods),
        "tried": [*([_linear(fit)] if fit.linear_kl is not None else []), *tried],
        "shape_reason": fit.shape.reason if fit.shape else "the best so far",
        "scores": scores,
        "beats_mean": scores[main]["kl"] < (1 - _LEAST_GAIN) * scores["mean"]["kl"] and is_clear,
        **_against_dense(fit, np.asarray(answers[main])),
        "models": {name: _cost(net, rows) for name, net in vars(final).items() if net},
        "refitted": fit.refitted.ann is not None,
        "duration_s": trainer.clock.elapsed_s,
    }
    if fit.rival is not None:
        summary["rival"] = {"ties": fit.rival.is_met, "reason": fit.rival.reason}
    if (apart := fit.without_near_copies) and apart.snn:
        Q = simulate(apart.snn.best.network, apart.validation.X)
        summary["without_near_copies"] = {
            name: score(apart.validation, each, trainer.rows.schema)
            for name, each in {"mean": apart.validation.mean, "snn": Q}.items()
        }
    return summary


def score(validation: Validation, Q: np.ndarray, schema: Schema) -> dict[str, float]:
    """Return every metric on the complete rows, and KL on whatever is observed."""
    D, Q = validation.D, np.broadcast_to(Q, validation.D.shape)
    complete = ~np.isnan(D).any(axis=1)
    scores = metrics.score(D[complete], Q[complete], schema) if complete.any() else {}
    finite = {name: value for name, value in scores.items() if math.isfinite(value)}
    return finite | {"kl": validation.kl(Q)}


def _against_dense(fit: Fit, Q: np.ndarray) -> dict[str, Any]:
    """Compare the answers `Q` with those of the same shape without spikes."""
    if fit.shape is None or fit.snn is None:
        return {"within_budget": True, "dense_kl": None}
    dense = simulate(fit.shape.best.network, fit.validation.X)
    dense_kl = fit.validation.kl(dense)
    # The search allows more where next to no KL is left, but the user is told all the same.
    allowed = fit.trainer.recipe.accuracy_budget * dense_kl + _UNSEEN_KL
    is_behind = fit.validation.is_clearly_worse(Q, dense, allowed)
    return {"within_budget": fit.snn.is_met and not is_behind, "dense_kl": dense_kl}


def _linear(fit: Fit) -> dict[str, Any]:
    rows = fit.trainer.rows
    n_weights = round(rows.n_active_inputs * rows.D.shape[1])
    shape = {"widths": [], "projection": None, "n_steps": None, "weights_read": n_weights}
    return {"stage": "linear", "kl": fit.linear_kl, "chosen": False, **shape}


def _cost(network: Network, rows: np.ndarray) -> dict[str, Any]:
    return {
        "widths": network.widths,
        "projection": network.projection and network.projection.n_out,
        "key_width": network.head.key_width,
        "n_steps": network.n_steps,
        "weights_read": round(weights_read(network, rows)),
        **asdict(measure_activity(network, rows)),
    }
