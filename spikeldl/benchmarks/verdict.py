"""The verdict of one measurement, as a value. `report.headline` puts it into words."""

from dataclasses import dataclass
from typing import Literal

from spikeldl.benchmarks.measure.intervals import Interval
from spikeldl.benchmarks.results import Name
from spikeldl.benchmarks.summary import Quantity, Summary

# Two models are equally accurate if the whole interval of their KLs' ratio is this close to 1.
ACCURACY_MARGIN = 0.05
# A process's memory moves by a few pages from one start to the next.
_MEMORY_MARGIN = 0.1
_WIDEST_TIE = 0.25

Outcome = Literal["win", "loss", "tie", "unknown"]
Finding = Literal["equal", "better", "no worse", "worse", "undecided", "unmeasured"]
# What the two sides have in common. Only against a "rival" is a gain owed to spikes.
Footing = Literal["rival", "unsearched", "other engine"]
_OUTCOMES: dict[str, Outcome] = {"below": "win", "above": "loss", "level": "tie"}


def outcome(ratio: Interval | None) -> Outcome:
    """A tie needs a narrow interval: a wide one holds large gains and losses as well as none."""
    if ratio is None:
        return "unknown"
    is_narrow = ratio.low > 1 / (1 + _WIDEST_TIE) and ratio.high < 1 + _WIDEST_TIE
    return _OUTCOMES[ratio.side] if ratio.side != "level" or is_narrow else "unknown"


@dataclass(frozen=True)
class Comparison:
    """The cost of a spiking contender against that of another."""

    name: Name
    against: Name
    batch: int
    ratio: Interval | None

    @property
    def outcome(self) -> Outcome:
        return outcome(self.ratio)


@dataclass(frozen=True)
class Sizes:
    against: Name
    own_bytes: int
    other_bytes: int
    margin: float = 0.02

    @property
    def outcome(self) -> Outcome:
        ratio = self.own_bytes / self.other_bytes
        return outcome(Interval(ratio, ratio, ratio, self.margin))


@dataclass(frozen=True)
class Accuracy:
    against: Name
    ratio: Interval | None  # The SNN's KL ÷ the other's.
    finding: Finding


@dataclass(frozen=True)
class Verdict:
    footing: Footing
    time: list[Comparison]  # One for each batch size.
    energy: list[Comparison]  # Empty without a meter.
    text_time: Comparison | None  # From a line of text to its answer.
    text_energy: Comparison | None
    # Against the rival with its own zeros skipped, at the batch sizes where that helps it.
    sparse: list[Comparison]
    # Against an MLP of the SNN's own shape, where the SNN beats the rival but not that.
    same_shape: list[Comparison]
    accuracy: Accuracy
    size: Sizes | None  # In one precision.
    memory: Sizes | None
    backbone_share: float | None

    @property
    def costs(self) -> list[Comparison]:
        """What decides: energy where it could be compared, and otherwise time."""
        return self.energy if _is_telling(self.energy) else self.time

    @property
    def spikes(self) -> Literal["gain", "mixed", "shape", "nothing", "lose", "unknown"]:
        outcomes = {each.outcome for each in self.costs} - {"unknown"}
        if self.footing == "other engine" or not outcomes:
            return "unknown"
        if "win" not in outcomes:
            return "lose" if "loss" in outcomes else "nothing"
        if self.footing == "unsearched":
            return "unknown"
        if len(self.same_shape) == sum(each.outcome == "win" for each in self.costs):
            return "shape"
        outcomes |= {each.outcome for each in (*self.sparse, *self.same_shape)}
        return (
            "gain"
            if outcomes <= {"win", "unknown"} and self.accuracy.finding != "worse"
            else "mixed"
        )

    @property
    def deploy(self) -> dict[int, Literal["snn", "mlp", "either"]]:
        """The better model for each batch size; "either" where cost and accuracy disagree."""
        if self.spikes == "unknown" or self.accuracy.finding == "unmeasured":
            return {}
        choices: dict[tuple[Outcome, Finding], Literal["snn", "either"]] = {
            ("win", "worse"): "either",
            ("tie", "better"): "snn",
            ("loss", "better"): "either",
        }
        return {
            each.batch: choices.get(
                (each.outcome, self.accuracy.finding), "snn" if each.outcome == "win" else "mlp"
            )
            for each in self.costs
            if each.outcome != "unknown"
        }


def judge(summary: Summary) -> Verdict:
    measurement = summary.measurement
    contenders, metered = measurement.contenders, measurement.power is not None

    def by_batch(quantity: Quantity) -> list[Comparison]:
        best = {batch: summary.against_best(batch, quantity) for batch in measurement.batches}
        return [Comparison("snn", name, batch, ratio) for batch, (name, ratio) in best.items()]

    def from_text(quantity: Quantity) -> Comparison | None:
        if not contenders.keys() >= {"snn-text", "rival-text"}:
            return None
        return compare(summary, "snn-text", "rival-text", 1, quantity)

    time, energy = by_batch("latency_s"), by_batch("total_j") if metered else []
    decides: Quantity = "total_j" if _is_telling(energy) else "latency_s"
    sparse = [
        compare(summary, "snn", "rival-sparse", batch, decides)
        for batch in measurement.batches
        if compare(summary, "rival-sparse", "rival", batch, decides).outcome == "win"
    ]
    same_shape = [
        own
        for each in (energy if decides == "total_j" else time)
        if each.outcome == "win"
        and (own := compare(summary, "snn", "mlp-event", each.batch, decides)).outcome
        in ("tie", "loss")
    ]
    rivals = summary.rivals
    most_accurate = min(rivals, key=lambda name: sum(measurement.models[name].kl_by_group))
    memory = [contenders[name].peak_memory_bytes or 0 for name in ("snn", rivals[0])]
    return Verdict(
        _footing(summary, time),
        time,
        energy,
        from_text("latency_s"),
        from_text("total_j") if metered else None,
        sparse,
        same_shape,
        judge_accuracy(summary, most_accurate),
        _size(summary),
        Sizes(rivals[0], memory[0], memory[1], _MEMORY_MARGIN) if all(memory) else None,
        backbone_share(summary),
    )


def compare(
    summary: Summary, name: Name, against: Name, batch: int, quantity: Quantity
) -> Comparison:
    return Comparison(name, against, batch, summary.ratio(name, against, batch, quantity))


def judge_accuracy(summary: Summary, against: Name) -> Accuracy:
    """Test for equivalence: to find no difference is not to show that there is none."""
    if summary.measurement.run.synthetic:
        return Accuracy(against, None, "unmeasured")
    ratio, most = summary.error_ratio("snn", against), 1 + ACCURACY_MARGIN
    finding: Finding = "undecided"
    if ratio and 1 / most < ratio.low <= ratio.high < most:
        finding = "equal"
    elif ratio and ratio.side != "level":
        finding = "better" if ratio.side == "below" else "worse"
    elif ratio and ratio.high < most:
        finding = "no worse"
    return Accuracy(against, ratio, finding)


def backbone_share(summary: Summary, quantity: Quantity = "row_s") -> float | None:
    """Return the backbone's part of what one image costs with the SNN behind it."""
    backbone = summary.mean("backbone", 1, quantity)
    head = summary.mean("snn", summary.measurement.batches[0], quantity)
    if backbone is None or head is None or backbone.value <= 0:
        return None
    return backbone.value / (backbone.value + max(head.value, 0))


def _is_telling(comparisons: list[Comparison]) -> bool:
    return any(each.outcome != "unknown" for each in comparisons)


def _footing(summary: Summary, time: list[Comparison]) -> Footing:
    contenders = summary.measurement.contenders
    own = contenders["snn"].engines
    if any(contenders[each.against].engines.get(each.batch) != own[each.batch] for each in time):
        return "other engine"
    return "unsearched" if summary.measurement.run.rival == "unsearched" else "rival"


def _size(summary: Summary) -> Sizes | None:
    contenders, models = summary.measurement.contenders, summary.measurement.models
    snn = contenders["snn"]
    for name in summary.rivals:
        other = contenders[name]
        if snn.compiled_bytes and other.compiled_bytes:
            return Sizes(name, snn.compiled_bytes, other.compiled_bytes)
        if other.model and other.model.precision == models["snn"].precision:
            return Sizes(name, snn.file_bytes, other.file_bytes)
    return None
