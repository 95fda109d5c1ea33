"""The text with which `train` ends: choices, the trade of accuracy against cost, and scores."""

from pathlib import Path
from typing import Any

from tabulate import tabulate

from spikeldl.formats import PathLike
from spikeldl.runs import files

_NAMES = {"mean": "training mean", "teacher": "teacher", "ann": "ANN", "snn": "SNN", "mlp": "MLP"}
_METRICS = ("kl", "chebyshev", "intersection", "accuracy", "auc", "mae", "epsilon_error")
_STAGES = {
    "ann": "ANN",
    "self-trained": "ANN, self-trained",
    "converted": "SNN, converted",
    "thinned": "SNN, thinned",
}
_FEW_ROWS = 30


def describe_run(summary: dict[str, Any], folder: PathLike) -> str:
    """Return the closing text for the summary of a run."""
    parts = [_choices(summary), _candidates(summary), _scores(summary), _verdict(summary)]
    return "\n\n".join([*parts, f"Model: {Path(folder, files.SNN_MODEL)}"])


def _choices(summary: dict[str, Any]) -> str:
    snn, ann, recipe = summary["models"]["snn"], summary["models"]["ann"], summary["recipe"]
    kinds = [f"{n} {kind.replace('_', '-')}" for kind, n in summary["columns"].items() if n]
    features = f"{summary['n_features']:,} features" + (f" ({', '.join(kinds)})" if kinds else "")
    unlabelled = summary["n_rows"] - summary["n_labelled"]
    rows = f"{summary['n_rows']:,} rows" + (f" ({unlabelled:,} unlabelled)" if unlabelled else "")
    lines = [("Data", f"{rows}, {features}, {summary['n_labels']} labels")]
    if teacher := summary["teacher"]:
        shares = [f"{weight:.0%} {name}" for name, weight in teacher.items()]
        lines.append(("Teacher", ", ".join(shares)))
    if summary.get("grouped"):
        lines.append(
            ("Groups", "similar rows form groups, and the teacher reads each beside its group")
        )
    lines.append(("Shape", f"{_shape(ann['widths'])}: {summary['shape_reason']}"))
    steps = "the fewest that keep the accuracy" if len(recipe["steps"]) > 1 else "as set"
    lines.append(("Spikes", f"{snn['n_steps']} steps ({steps}), converted at {recipe['mode']}"))
    return tabulate(lines, tablefmt="plain", disable_numparse=True)


def _candidates(summary: dict[str, Any]) -> str:
    rows = [
        (
            "*" if tried.get("chosen") else "",
            _STAGES[tried["stage"]] + (" with subtasks" if tried.get("n_subtasks") else ""),
            _shape(tried["widths"]),
            tried["kl"],
            f"{tried['block_share']:.0%}" if tried["n_steps"] else "",
            tried["weights_read"],
        )
        for tried in summary["tried"]
    ]
    header = ("", "Tried", "Shape", "KL", "Active blocks", "Weights read")
    return tabulate(rows, header, floatfmt=".4f", intfmt=",")


def _scores(summary: dict[str, Any]) -> str:
    scores, models = summary["scores"], summary["models"]
    metrics = [metric for metric in _METRICS if metric in scores["mean"]]
    rows = [
        (
            title,
            *(scores[name][metric] for metric in metrics),
            f"{models[name]['firing_share']:.0%}" if name in models else "",
        )
        for name, title in _NAMES.items()
        if name in scores
    ]
    header = (f"{summary['n_validation']:,} validation rows", *metrics, "neurons firing")
    return tabulate(rows, header, floatfmt=".4f")


def _verdict(summary: dict[str, Any]) -> str:
    kl = {name: scores["kl"] for name, scores in summary["scores"].items()}
    if summary["beats_mean"]:
        lines = [f"The SNN's KL is {1 - kl['snn'] / kl['mean']:.0%} below the training mean's."]
    else:
        lines = [
            "The SNN does no better than always predicting the training mean. "
            "It needs more rows, more epochs or features that say more about the labels."
        ]
    if kl["snn"] > kl["ann"] * (1 + summary["recipe"]["accuracy_budget"]) + 1e-6:
        lines.append("The SNN misses the accuracy budget. Try more --steps or --epochs.")
    if summary["n_validation"] < _FEW_ROWS:
        lines.append("With so few validation rows, these scores are rough.")
    if summary["refitted"]:
        lines.append("The saved models were then trained on all rows, validation rows included.")
    return "\n".join(lines)


def _shape(widths: list[int]) -> str:
    return f"{len(widths)}×{widths[0]}" if len(set(widths)) == 1 else "-".join(map(str, widths))
