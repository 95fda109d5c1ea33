"""`spikeldl inspect`: describe a model file."""

import argparse
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spikeldl.runtime import Predictor, available_engines

_NAMES_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--json", action="store_true", help="print everything as JSON")


def run(args: argparse.Namespace) -> None:
    info = Predictor(args.model, "onnx").info
    facts = asdict(info)
    del facts["check_rows"], facts["check_outputs"], facts["feature_range"]
    facts |= facts.pop("schema")
    facts |= {"n_labels": info.n_labels, "file_bytes": args.model.stat().st_size}
    facts["engines"] = available_engines(args.model)
    print(json.dumps(facts, indent=1) if args.json else _describe(facts))


def _describe(facts: dict[str, Any]) -> str:
    steps, side = facts["n_steps"], facts["image_side"]
    features = f"{facts['n_features']} features{_some(facts['feature_names'])}"
    spread = "uncertainty and 90% intervals" if facts["has_interval"] else "uncertainty"
    lines = {
        "Model": f"spiking, {steps} steps, {facts['schedule']} schedule"
        if steps
        else "not spiking",
        "Input": f"images, seen at {side}×{side} by {facts['backbone']}" if side else features,
        "Category": _features(facts, facts["categories"]),
        "Gaps": _features(facts, facts["gaps"]),
        "Output": f"{facts['n_labels']} labels{_some(facts['label_names'])}",
        "Task": facts["task"] + (f", with {spread}" if facts["has_uncertainty"] else ""),
        "Layers": ", ".join(map(str, facts["widths"])),
        "Head": ("attention and " if facts["key_width"] else "") + facts["output"],
        "Batch": f"{facts['static_rows']} rows" if facts["static_rows"] else "any size",
        "File": f"{facts['file_bytes']:,} bytes, {facts['precision']}; its check rows pass",
        "Engines": ", ".join(facts["engines"]),
    }
    return "\n".join(f"{name:<8} {text}" for name, text in lines.items() if text)


def _features(facts: dict[str, Any], numbers: Collection[int]) -> str:
    names = facts["feature_names"] or range(1, facts["n_features"] + 1)
    return _some([names[number] for number in numbers]).removeprefix(": ")


def _some(names: Sequence[str | int] | None) -> str:
    """List the first names, quoted so that control characters cannot reach the terminal."""
    if not names:
        return ""
    more = ", …" if len(names) > _NAMES_SHOWN else ""
    return f": {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}"
