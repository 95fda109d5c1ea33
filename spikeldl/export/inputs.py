"""What lets a graph take users' rows with no code around it: category names, and refusal."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from spikeldl.export.graph import ML_DOMAIN, Graph
from spikeldl.schema import Schema

_NAMES = "categories"
_UNKNOWN = -1.0


def add_category_names(
    graph: Graph, features: str, schema: Schema, n_features: int
) -> tuple[str, onnx.ValueInfoProto]:
    """Return the features, and an optional input of names that replace their category codes."""
    named, plain = Graph("named."), Graph("plain.")
    plain.add("Identity", features)
    order = sorted(schema.categories)
    columns = named.split(named.add("OptionalGetElement", _NAMES), [1] * len(order), axis=1)
    codes = []
    for feature, column in zip(order, columns, strict=True):
        names = schema.categories[feature]
        table = {"": np.nan} | {name: float(code) for code, name in enumerate(names)}
        code = named.add(
            "LabelEncoder",
            column,
            domain=ML_DOMAIN,
            keys_strings=list(table),
            values_floats=list(table.values()),
            default_float=_UNKNOWN,
        )
        codes.append(code)
    source = np.arange(n_features, dtype=np.int32)
    source[order] = n_features + np.arange(len(order))
    named.add("Gather", named.add("Concat", features, *codes, axis=1), source, axis=1)

    text = helper.make_tensor_type_proto(TensorProto.STRING, ["n", len(order)])
    declared = helper.make_value_info(_NAMES, helper.make_optional_type_proto(text))
    return graph.choose(graph.add("OptionalHasElement", _NAMES), named, plain), declared


def add_refusal(graph: Graph, features: str, schema: Schema, n_features: int) -> str:
    """Return (n, 1): NaN for a row that other engines refuse, else 0. A graph cannot raise."""
    if schema.gaps:
        may_lack = np.isin(np.arange(n_features), schema.gaps)
        is_gap = graph.add("And", graph.add("IsNaN", features), may_lack)
        features = graph.add("Where", is_gap, 0.0, features)
    # x − x is NaN for NaN and for infinity.
    refusal = graph.add("ReduceSum", graph.add("Sub", features, features), [1])
    if not schema.categories:
        return refusal
    codes = graph.add("Gather", features, list(schema.categories), axis=1)
    last = [len(names) - 1.0 for names in schema.categories.values()]
    nearest = graph.add("Min", graph.add("Relu", graph.add("Round", codes)), last)
    faults = graph.add("Where", graph.add("Equal", codes, nearest), 0.0, np.nan)
    return graph.add("Add", refusal, graph.add("ReduceSum", faults, [1]))
