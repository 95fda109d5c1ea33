"""Names, numbers and comparisons, in words."""

import math
from collections.abc import Sequence

from spikeldl.benchmarks.measure.intervals import Interval
from spikeldl.benchmarks.report.blocks import Cell, Tone
from spikeldl.benchmarks.results import Contender, Name
from spikeldl.benchmarks.verdict import ACCURACY_MARGIN, Accuracy, Comparison, outcome

LABELS: dict[Name, str] = {
    "snn": "SNN",
    "rival": "Rival MLP",
    "rival-sparse": "Rival, zeros skipped",
    "snn-text": "SNN, from text",
    "rival-text": "Rival, from text",
    "snn-stepwise": "SNN, stepwise",
    "snn-dense": "SNN, all firing",
    "mlp-event": "Same-shape MLP, native",
    "mlp-int8": "Same-shape MLP, int8",
    "mlp": "Same-shape MLP, float16",
    "snn-python": "SNN, from Python",
    "against": "Your model",
    "snn-again": "SNN again",
    "backbone": "Image backbone",
}
PHRASES: dict[Name, str] = {
    "rival": "the rival",
    "rival-sparse": "the rival with its own zeros skipped",
    "rival-text": "the rival",
    "mlp-event": "the same-shape MLP on our engine",
    "mlp-int8": "the same-shape int8 MLP",
    "mlp": "the same-shape float16 MLP",
}
FAMILIES = {"linear": "Linear model", "mlp": "MLP", "ann": "ANN to convert", "snn": "SNN"}
ENGINE_PHRASES = {"onnx": "in onnxruntime", "coreml": "in CoreML", "lynxi": "on the Lynxi card"}
MISSING = "–"
NO_DIFFERENCE = "no significant difference"
NOT_COMPARED = Cell("not compared", "too few usable windows", "quiet")

_PREFIXES = dict(zip(range(-12, 13, 3), [*"pnµm", "", *"kMGT"], strict=True))
_TONES: dict[str, Tone] = {"below": "win", "above": "loss", "level": "tie"}


def digits(value: float, n_digits: int = 3) -> str:
    """Write significant digits, without an exponent."""
    rounded = float(f"{value:.{n_digits}g}")
    decimals = n_digits - 1 - math.floor(math.log10(abs(rounded))) if rounded else 0
    return f"{rounded:,.{min(max(decimals, 0), 9)}f}".replace("-", "−")


def amount(value: float | None, unit: str = "", *, round_number: bool = False) -> str:
    if value is None:
        return MISSING
    power = _power(value)
    number = f"{value / 10.0**power:g}" if round_number else digits(value / 10.0**power)
    return f"{number} {_PREFIXES[power]}{unit}".strip()


def with_interval(found: Interval | None, unit: str) -> Cell:
    if found is None:
        return Cell(MISSING)
    half = (found.high - found.value) / 10.0 ** _power(found.value)
    return Cell(
        amount(found.value, unit), f"± {digits(half, 2)}" if found.is_bounded else "one window"
    )


def percent(share: float) -> str:
    """Write the size of a share, with decimals where it is near nothing or near the whole."""
    size = abs(share) * 100
    decimals = 2 if size < 0.095 or 99 < size < 99.995 else 1 if size < 9.95 else 0
    return f"{size:,.{decimals}f}%"


def rows(batch: int) -> str:
    return "single rows" if batch == 1 else f"batches of {batch:,}"


def speed(ratio: Interval | None) -> Cell:
    """Describe the SNN's time ÷ another's."""
    if ratio is None or ratio.side == "level":
        return change(ratio, "time")
    if ratio.side == "above":
        return Cell(f"{digits(ratio.value)}× as slow", _factors(ratio.low, ratio.high), "loss")
    most = 1 / ratio.low if ratio.low else math.inf
    return Cell(f"{digits(1 / ratio.value)}× as fast", _factors(1 / ratio.high, most), "win")


def change(ratio: Interval | None, noun: str) -> Cell:
    """Describe the SNN's cost ÷ another's."""
    if ratio is None:
        return NOT_COMPARED
    detail = signed_range(ratio)
    if outcome(ratio) == "unknown":
        return Cell("too noisy to tell", detail, "quiet")
    if ratio.side == "level":
        return Cell(NO_DIFFERENCE, detail, "tie")
    if ratio.value >= 3:
        return Cell(
            f"{digits(ratio.value)}× as much {noun}", _factors(ratio.low, ratio.high), "loss"
        )
    more = "less" if ratio.side == "below" else "more"
    return Cell(f"{percent(ratio.value - 1)} {more} {noun}", detail, _TONES[ratio.side])


def signed_range(ratio: Interval) -> str:
    return f"{_signed(ratio.low)} to {_signed(ratio.high)}" if ratio.is_bounded else "no bounds"


def error_cell(accuracy: Accuracy) -> Cell:
    if accuracy.finding == "unmeasured":
        return Cell("not measured", "synthetic rows", "quiet")
    if accuracy.finding in ("better", "worse"):
        return change(accuracy.ratio, "error")
    detail = signed_range(accuracy.ratio) if accuracy.ratio else "no interval"
    if accuracy.finding == "undecided":
        return Cell("too few rows to tell", detail, "quiet")
    return Cell(f"{accuracy.finding} within {ACCURACY_MARGIN:.0%}", detail, "tie")


def clause(comparisons: Sequence[Comparison], noun: str, by_batch: bool = True) -> str:
    """Finish a sentence about the SNN's "speed" or "energy", with a part for each batch size."""
    batches: dict[tuple[str, str], list[str]] = {}
    for each in comparisons:
        if each.outcome == "tie":
            said = "shows", f"{NO_DIFFERENCE} in {noun}"
        elif each.outcome == "unknown":
            said = "could", f"not be compared in {noun}"
        elif noun == "speed":
            said = "is", speed(each.ratio).text
        else:
            said = "uses", change(each.ratio, noun).text
        batches.setdefault(said, []).append(rows(each.batch))
    parts, last_verb = [], ""
    for (verb, text), sizes in batches.items():
        where = f" on {' and '.join(sizes)}" if by_batch else ""
        parts.append(f"{f'{verb} ' * (verb != last_verb)}{text}{where}")
        last_verb = verb
    return " and ".join(parts)


def than(cell: Cell) -> str:
    return f"{cell.text} {'as' if '× as' in cell.text else 'than'}"


def shape(widths: Sequence[int], n_steps: int | None = None, projection: int | None = None) -> str:
    if not widths:
        return "no hidden layer"
    layers = f"{len(widths)}×{widths[0]}" if len(set(widths)) == 1 else "+".join(map(str, widths))
    front, steps = f"{projection} → " * bool(projection), f", {n_steps} steps" * bool(n_steps)
    return f"{front}{layers} neurons{steps}"


def engine_label(contender: Contender, batch: int) -> str:
    engine = contender.engines[batch]
    caller = "native" if contender.compiled_bytes else "Python"
    return f"{'onnxruntime' if engine == 'onnx' else engine}, {caller}"


def _power(value: float) -> int:
    rounded = abs(float(f"{value:.3g}"))
    return min(max(3 * math.floor(math.log10(rounded) / 3), -12), 12) if rounded else 0


def _signed(ratio: float) -> str:
    return f"{'−' if ratio < 1 else '+'}{percent(ratio - 1)}"


def _factors(least: float, most: float) -> str:
    return (
        f"{digits(least)}× to {digits(most)}×" if most < math.inf else f"{digits(least)}× or more"
    )
