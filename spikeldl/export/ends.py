"""The two ends that all graphs share: the encoding of features, and the head."""

from spikeldl.export.graph import Graph
from spikeldl.network import LNF_FLOOR, Encoding, Head
from spikeldl.network.parts import BEND_LIMIT, head_rows


def add_encoding(graph: Graph, features: str, encoding: Encoding, *, has_gaps: bool) -> str:
    """Return the level of each input, not yet clipped or rounded."""

    def field(name: str) -> str:
        return graph.constant(getattr(encoding, name), f"encoding.{name}")

    if encoding.n_inputs > encoding.n_features:
        features = graph.add("Gather", features, field("source"), axis=1)
    levels = graph.add("Mul", graph.add("Sub", features, field("centre")), field("scale"))
    if not encoding.is_linear:
        scaled = graph.add("Clip", levels, -BEND_LIMIT, BEND_LIMIT)
        divisor = graph.add("Add", graph.add("Mul", graph.add("Abs", scaled), field("bend")), 1.0)
        levels = graph.add("Add", graph.add("Div", scaled, divisor), field("zero"))
    if has_gaps:
        return graph.add("Where", graph.add("IsNaN", features), field("gap"), levels)
    return levels


def add_head(graph: Graph, projected: str, head: Head) -> str:
    """Return the distribution for the readout's output."""
    scores = projected
    if width := head.key_width:
        rows = graph.add("Reshape", projected, [0, head_rows(width), head.n_labels])
        queries, keys, values, direct = graph.split(rows, [width, width, 1, 1], axis=1)
        affinity = graph.add("MatMul", graph.add("Transpose", queries, perm=[0, 2, 1]), keys)
        column = graph.add("Reshape", values, [0, head.n_labels, 1])
        mixed = graph.add("MatMul", graph.add("Softmax", affinity, axis=-1), column)
        scores = graph.add("Add", graph.add("Flatten", mixed), graph.add("Flatten", direct))
    if head.output == "softmax":
        return graph.add("Softmax", scores, axis=-1)
    lift = graph.add("Abs", graph.add("ReduceMin", scores, [1]))
    lifted = graph.add("Add", graph.add("Add", scores, lift), LNF_FLOOR)
    return graph.add("Div", lifted, graph.add("ReduceSum", lifted, [1]))
