"""The text with which `train` ends: a few plain lines, and on request all that was tried."""

from pathlib import Path
from typing import Any

from tabulate import tabulate

from spikeldl.formats import PathLike
from spikeldl.runs import files

Summary = dict[str, Any]

_NAMES = {"mean": "training mean", "teacher": "teacher", "ann": "ANN", "snn": "SNN", "mlp": "MLP"}
_METRICS = ("kl", "chebyshev", "intersection", "accuracy", "auc", "mae", "epsilon_error")
_STAGES = {
    "linear": "linear",
    "mlp": "MLP",
    "ann": "ANN",
    "self-trained": "MLP, self-trained",
    "converted": "SNN, converted",
    "thinned": "SNN, tuned",
}
_HELD_OUT = {None: "rows", "group": "rows of whole groups", "time": "rows of later times"}
_FEW_ROWS = 30


def describe_run(summary: Summary, folder: PathLike, *, verbose: bool = False) -> str:
    """Return the closing text for the summary of a run."""
    details = [_choices(summary), _candidates(summary), _scores(summary)] if verbose else []
    lines = [*_validation(summary), *_warnings(summary), *_models(summary, Path(folder))]
    return "\n\n".join([*details, "\n".join(lines)])


def _validation(summary: Summary) -> list[str]:
    held = f"{summary['n_validation']:,} held-out {_HELD_OUT[summary.get('held_out_by')]}"
    lines = [f"On {held}, the SNN has {_against_mean(summary['scores'])}."]
    if apart := summary.get("without_near_copies"):
        lines.append(
            "Many rows are near-copies of others. With those held out whole, it has "
            f"{_against_mean(apart)}. Expect that on new subjects or days, and name them with "
            "--group or --time."
        )
    return lines


def _against_mean(scores: dict[str, dict[str, float]]) -> str:
    snn, mean = scores["snn"], scores["mean"]
    text = f"a KL of {snn['kl']:.4f} (the training mean: {mean['kl']:.4f})"
    if "accuracy" in snn:
        return f"an accuracy of {snn['accuracy']:.1%} and {text}"
    return f"a mean error of {snn['mae']:.3g} and {text}" if "mae" in snn else text


def _warnings(summary: Summary) -> list[str]:
    lines, scores = [], summary["scores"]
    if not summary["beats_mean"]:
        lines.append(
            "It does no better than always predicting the training mean, beyond chance. "
            "It needs more rows, more epochs or features that say more about the labels."
        )
    if not summary.get("within_budget", True):
        lines.append(
            f"It misses the accuracy budget: without spikes, the KL is {summary['dense_kl']:.4f} "
            f"and not {scores['snn']['kl']:.4f}. Deploy the MLP, or train with more --steps or "
            "--epochs."
        )
    if summary["n_validation"] < _FEW_ROWS:
        lines.append("With so few rows, these scores are rough.")
    if summary.get("foreign_teacher"):
        lines.append("If your teacher learnt from these rows, the scores are too good. Use --test.")
    return lines


def _models(summary: Summary, folder: Path) -> list[str]:
    snn, mlp = summary["models"]["snn"], summary["models"]["mlp"]
    spikes = f"{snn['n_steps']} steps, {snn['firing_share']:.0%} of neurons fire"
    lines = [f"SNN: {folder / files.SNN_MODEL} ({_shape(snn)}, {spikes}, {_reads(snn)})"]
    if rival := summary.get("rival"):
        facts = f"{_shape(mlp)}, KL {summary['scores']['mlp']['kl']:.4f}, {_reads(mlp)}"
        lines.append(f"MLP: {folder / files.MLP_MODEL} ({facts}): {rival['reason']}")
    if summary["refitted"]:
        lines.append("The saved models were then trained on all rows, the held-out ones included.")
    return lines


def _choices(summary: Summary) -> str:
    kinds = [f"{n} {kind.replace('_', '-')}" for kind, n in summary["columns"].items() if n]
    features = f"{summary['n_features']:,} features" + (f" ({', '.join(kinds)})" if kinds else "")
    if summary.get("n_inputs", 0) > summary["n_features"]:
        features += f" as {summary['n_inputs']:,} inputs"
    unlabelled = summary["n_rows"] - summary["n_labelled"]
    rows = f"{summary['n_rows']:,} rows" + (f" ({unlabelled:,} unlabelled)" if unlabelled else "")
    lines = [("Data", f"{rows}, {features}, {summary['n_labels']} labels")]
    if teacher := summary["teacher"]:
        shares = ", ".join(f"{weight:.0%} {name}" for name, weight in teacher.items())
        beside = "; it reads each row beside its neighbours" * summary.get("neighbourhoods", False)
        lines.append(("Teacher", shares + beside))
    lines.append(("Shape", f"{_shape(summary['models']['ann'])}: {summary['shape_reason']}"))
    lines.append(("Spikes", f"converted at {summary['recipe']['mode']}"))
    return tabulate(lines, tablefmt="plain", disable_numparse=True)


def _candidates(summary: Summary) -> str:
    rows = [
        (
            "*" if tried.get("chosen") else "",
            _STAGES[tried["stage"]],
            _shape(tried),
            tried["n_steps"],
            tried["kl"],
            f"{tried['firing_share']:.0%}" if "firing_share" in tried else "",
            tried["weights_read"],
        )
        for tried in summary["tried"]
    ]
    header = ("", "Tried", "Shape", "Steps", "KL", "Firing", "Weights read")
    return tabulate(rows, header, floatfmt=".4f", intfmt=",")


def _scores(summary: Summary) -> str:
    scores = summary["scores"]
    metrics = [metric for metric in _METRICS if metric in scores["mean"]]
    rows = [
        (title, *(scores[name].get(metric) for metric in metrics))
        for name, title in _NAMES.items()
        if name in scores
    ]
    return tabulate(rows, ("Validation", *metrics), floatfmt=".4f")


def _reads(model: dict[str, Any]) -> str:
    return f"{model['weights_read']:,} weights read a row"


def _shape(model: dict[str, Any]) -> str:
    widths = model["widths"]
    text = f"{len(widths)}×{widths[0]}" if len(set(widths)) == 1 else "-".join(map(str, widths))
    text = f"{model['projection']} + {text}" if model.get("projection") else text
    return f"{text} with attention" if model.get("key_width") else text
