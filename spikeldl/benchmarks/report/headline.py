"""A verdict in words: the headline, the lines below it, the scorecard and the losses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from spikeldl.benchmarks.report.blocks import Block, Cell, Points, ReportTable, Row, Section, Text
from spikeldl.benchmarks.report.cautions import cautions
from spikeldl.benchmarks.report.wording import (
    ENGINE_PHRASES,
    MISSING,
    PHRASES,
    amount,
    change,
    clause,
    digits,
    error_cell,
    percent,
    rows,
    shape,
    signed_range,
    speed,
    than,
)
from spikeldl.benchmarks.results import Measurement, Name
from spikeldl.benchmarks.summary import BASELINES, Quantity, Summary
from spikeldl.benchmarks.verdict import (
    ACCURACY_MARGIN,
    Accuracy,
    Comparison,
    Sizes,
    Verdict,
    compare,
    judge,
    judge_accuracy,
)
from spikeldl.runs import files

_LEADS = {
    "gain": "Spikes pay here",
    "mixed": "Spikes pay only in part",
    "shape": "The gain here is owed to the shape, not to spikes",
    "nothing": "Spikes gain nothing measurable here",
    "lose": "Spikes lose here",
    "unknown": "There is no verdict",
}
_RIVALS = {
    "ties": "the cheapest {} MLP that tied with it in training",
    "closest": "the most accurate {} MLP that training found",
    "unsearched": "the {} MLP of its own shape",
}


def verdict_section(summary: Summary) -> Section:
    verdict = judge(summary)
    blocks: list[Block] = [Text(line, "verdict") for line in headlines(summary)]
    blocks.append(Text(" ".join(remarks(summary))))
    if doubts := cautions(summary):
        blocks.append(Points("Read with care", doubts, "caution"))
    header = ["", "SNN", "Rival MLP" if verdict.footing == "rival" else "MLP", "The SNN against it"]
    blocks += [
        ReportTable(header, list(_card(summary, verdict)), "scorecard"),
        Text(_legend(summary.measurement, verdict), "note"),
    ]
    if found := losses(summary):
        blocks.append(Points("Where the SNN loses", found, "loss"))
    return Section("", blocks)


def headlines(summary: Summary) -> list[str]:
    """Say what spikes gain, how the accuracy compares, and which file to deploy."""
    measurement, verdict = summary.measurement, judge(summary)
    if _withholds_figures(verdict):
        lines = [_no_claim(measurement, verdict)]
    else:
        precision = measurement.models[verdict.time[0].against].precision
        rival = _RIVALS[measurement.run.rival].format(precision)
        noun = "energy" if verdict.costs is verdict.energy else "speed"
        lines = [
            f"{_LEADS[verdict.spikes]}: against {rival}, on the same engine, the spiking model "
            f"{clause(verdict.costs, noun)}."
        ]
        if sparse := clause(verdict.sparse, noun):
            lines.append(f"Against that MLP with its own zeros skipped, it {sparse}.")
        if same_shape := clause(verdict.same_shape, noun):
            lines.append(f"Against an int8 MLP of its own shape, it {same_shape}.")
    lines.append(accuracy_sentence(verdict.accuracy, measurement.run.n_scored_rows))
    if verdict.backbone_share is not None:
        lines.append(
            f"The image backbone, which does not spike, takes {percent(verdict.backbone_share)} of "
            "the time for one image. These figures are for the rest."
        )
    elif measurement.run.backbone:
        lines.append("These figures leave out the image backbone, which does not spike.")
    return [*lines, *_advice(verdict)]


def remarks(summary: Summary) -> list[str]:
    """Return the sentences that follow the headline."""
    measurement, verdict = summary.measurement, judge(summary)
    found = []
    if _withholds_figures(verdict):
        clauses = [clause(verdict.time, "speed")]
        clauses += [clause(verdict.energy, "energy")] if verdict.energy else []
        found.append(f"On those unequal terms, the spiking model {', and it '.join(clauses)}.")
    elif verdict.costs is verdict.energy:
        found.append(f"The spiking model {clause(verdict.time, 'speed')}.")
    elif verdict.energy:
        found.append(f"The spiking model {clause(verdict.energy, 'energy')}.")
    if verdict.text_time:
        timing = clause([verdict.text_time], "speed", by_batch=False)
        found.append(f"As shipped, from a line of text to its answer, the spiking model {timing}.")
    if not measurement.power:
        found.append("Energy was not measured.")
    if verdict.deploy and verdict.footing == "unsearched":
        export = f"spikeldl export RUN/{files.MLP} --precision int8 --out {files.MLP_MODEL}"
        found.append(f"This run has no {files.MLP_MODEL} yet: “{export}” writes it.")
    return [*found, *own_model_sentences(summary)]


def own_model_sentences(summary: Summary) -> Iterator[str]:
    measurement = summary.measurement
    if "against" not in measurement.models:
        return
    name: Name = "snn-python" if "snn-python" in measurement.contenders else "snn"
    quantity: Quantity = "total_j" if measurement.power else "latency_s"
    found = [compare(summary, name, "against", each, quantity) for each in measurement.batches]
    error = error_cell(judge_accuracy(summary, "against"))
    yield (
        f"Against {measurement.run.against}, with both called from Python, it "
        f"{clause(found, 'energy' if measurement.power else 'speed')}. Its accuracy: {error.text} "
        f"({error.detail}), on rows that {measurement.run.against} may have trained on."
    )


def accuracy_sentence(accuracy: Accuracy, n_rows: int) -> str:
    if accuracy.finding == "unmeasured":
        return (
            "Both are stand-ins, trained on made-up rows, so the rival's size and their accuracy "
            "say nothing about real data."
        )
    margin, ratio = f"{ACCURACY_MARGIN:.0%}", accuracy.ratio
    span = f" (error {signed_range(ratio)})" if ratio else ""
    return {
        "equal": f"The two are equally accurate, to within {margin}{span}.",
        "no worse": f"The spiking model is as accurate, to within {margin}, or better{span}.",
        "better": f"The spiking model is more accurate{span}.",
        "worse": f"The spiking model is less accurate{span}.",
        "undecided": f"Equal accuracy is not shown: {n_rows:,} validation rows are too few to "
        f"tell{span}.",
    }[accuracy.finding]


def losses(summary: Summary) -> list[str]:
    measurement, verdict = summary.measurement, judge(summary)
    found = [
        f"{row.text}, {row.detail}: {than(_worded(each, quantity))} {PHRASES[each.against]}."
        for row, each, quantity in _cost_rows(verdict)
        if each.outcome == "loss"
    ]
    if verdict.accuracy.finding == "worse":
        error = change(verdict.accuracy.ratio, "error")
        found.append(f"Accuracy: {than(error)} {PHRASES[verdict.accuracy.against]}.")
    for title, sizes in (("Size", verdict.size), ("Memory", verdict.memory)):
        if sizes and sizes.outcome == "loss":
            found.append(f"{title}: {than(_size(sizes))} {PHRASES[sizes.against]}.")
    others: list[tuple[str, Name, Name]] = [
        ("Run step by step, as in the paper, it", "snn-stepwise", verdict.time[0].against)
    ]
    if "rival" in measurement.contenders:
        others += [("It", "snn", name) for name in ("rival-sparse", "mlp-event", *BASELINES)]
    for subject, name, against in others:
        times = (compare(summary, name, against, size, "latency_s") for size in measurement.batches)
        if lost := [each for each in times if each.outcome == "loss"]:
            found.append(f"{subject} {clause(lost, 'speed')}, against {PHRASES[against]}.")
    return found


def _withholds_figures(verdict: Verdict) -> bool:
    return verdict.spikes == "unknown" and verdict.footing != "rival"


def _no_claim(measurement: Measurement, verdict: Verdict) -> str:
    own, other = (_engines(measurement, name) for name in ("snn", verdict.time[0].against))
    if verdict.footing == "other engine":
        unsearched = ", which was never searched for size," * (measurement.run.rival != "ties")
        cause = f"the spiking model ran {own}, and its MLP{unsearched} {other}"
    else:
        cause = f"both ran {own}, but the MLP was never searched for size"
    return (
        f"This result does not show what spikes gain: {cause}. For a fair verdict, train and "
        "benchmark again with this release."
    )


def _advice(verdict: Verdict) -> Iterator[str]:
    snn, mlp = files.SNN_MODEL, files.MLP_MODEL
    cheaper = {each.batch: each.outcome == "win" for each in verdict.costs}
    batches: dict[str, list[str]] = {}
    for batch, choice in verdict.deploy.items():
        for_cost, for_accuracy = (snn, mlp) if cheaper[batch] else (mlp, snn)
        either = f"{for_cost} to save cost or {for_accuracy} for accuracy"
        batches.setdefault({"snn": snn, "mlp": mlp}.get(choice, either), []).append(rows(batch))
    if len(batches) > 1:
        parts = (f"on {' and '.join(sizes)}, deploy {file}" for file, sizes in batches.items())
        yield f"O{'; '.join(parts)[1:]}."
    elif batches:
        yield f"Deploy {next(iter(batches))}."


def _cost_rows(verdict: Verdict) -> Iterator[tuple[Cell, Comparison, Quantity]]:
    kinds: tuple[tuple[str, Sequence[Comparison], Comparison | None, Quantity], ...] = (
        ("Energy per row", verdict.energy, verdict.text_energy, "total_j"),
        ("Time per call", verdict.time, verdict.text_time, "latency_s"),
    )
    for title, comparisons, from_text, quantity in kinds:
        for each in comparisons:
            yield Cell(title, rows(each.batch)), each, quantity
        if from_text:
            yield Cell(title, "a line of text to its answer"), from_text, quantity


def _card(summary: Summary, verdict: Verdict) -> Iterator[Row]:
    measurement, accuracy = summary.measurement, verdict.accuracy
    models = [measurement.models[name] for name in ("snn", accuracy.against)]

    def row(subject: Cell, figures: Sequence[str], result: Cell) -> Row:
        # A win on unequal terms is a fact, but earns no tick.
        if result.tone == "win" and verdict.footing != "rival":
            result = replace(result, tone="")
        return [subject, *(Cell(figure, tone="figure") for figure in figures), result]

    for subject, each, quantity in _cost_rows(verdict):
        means = (summary.mean(name, each.batch, quantity) for name in (each.name, each.against))
        figures = [
            amount(m.value if m else None, "J" if quantity == "total_j" else "s") for m in means
        ]
        yield row(subject, figures, _worded(each, quantity))
    shown = accuracy.finding != "unmeasured"
    errors = [digits(m.scores["kl"]) if shown and "kl" in m.scores else MISSING for m in models]
    yield row(Cell("Error", "KL divergence"), errors, error_cell(accuracy))
    is_compiled = measurement.contenders["snn"].compiled_bytes
    stored = "compiled, with 8-bit weights" if is_compiled else f"file in {models[0].precision}"
    for subject, sizes in (
        (Cell("Size", stored), verdict.size),
        (Cell("Memory", "the whole process"), verdict.memory),
    ):
        if sizes:
            figures = [amount(each, "B") for each in (sizes.own_bytes, sizes.other_bytes)]
            yield row(subject, figures, _size(sizes))


def _legend(measurement: Measurement, verdict: Verdict) -> str:
    snn, mlp = (measurement.models[name] for name in ("snn", verdict.accuracy.against))
    own, other = (_engines(measurement, name) for name in ("snn", verdict.time[0].against))
    loop = "in a native loop" if measurement.contenders["snn"].compiled_bytes else "from Python"
    engines = f"Both ran {own}" if own == other else f"The SNN ran {own} and the MLP {other}"
    return (
        f"The SNN is the spiking model: {shape(snn.widths, snn.n_steps)}. The MLP is an ordinary "
        f"network, trained on the same rows: {shape(mlp.widths)}. {engines}, called {loop}. "
        "Ranges are 95% intervals."
    )


def _worded(comparison: Comparison, quantity: Quantity) -> Cell:
    ratio = comparison.ratio
    return speed(ratio) if quantity == "latency_s" else change(ratio, "energy")


def _size(sizes: Sizes) -> Cell:
    ratio = sizes.own_bytes / sizes.other_bytes
    if sizes.outcome == "win":
        return Cell(f"{percent(ratio - 1)} smaller", tone="win")
    if sizes.outcome == "loss":
        return Cell(f"{digits(ratio)}× as large", tone="loss")
    return Cell("about the same", tone="tie")


def _engines(measurement: Measurement, name: Name) -> str:
    engines = dict.fromkeys(measurement.contenders[name].engines.values())
    return " or ".join(ENGINE_PHRASES.get(each, f"on the {each} engine") for each in engines)
