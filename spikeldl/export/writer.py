"""Assemble the graph, describe it in its metadata, check it, and only then put it in place."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from spikeldl.errors import SettingError
from spikeldl.export.ann import add_float_trunk
from spikeldl.export.checks import check_against, synthetic_rows
from spikeldl.export.ends import add_encoding, add_head
from spikeldl.export.graph import Graph
from spikeldl.export.images import prepend_backbone
from spikeldl.export.inputs import add_category_names, add_refusal
from spikeldl.export.integer import add_integer_trunk
from spikeldl.export.uncertainty import add_matrix_spread, add_spread
from spikeldl.formats import PathLike, atomic_path
from spikeldl.limits import MAX_STATIC_ROWS
from spikeldl.network import TOP_LEVEL, Network, feature_range, simulate
from spikeldl.network.integer import IntegerNetwork, check_schedule, to_integers
from spikeldl.runtime import ModelInfo
from spikeldl.runtime.engines.onnx import in_batches, open_session
from spikeldl.runtime.images import Backbone
from spikeldl.runtime.info import CHECK_IMAGE_SHAPE, METADATA_KEY, PRECISIONS, SPREAD_OUTPUTS
from spikeldl.runtime.model_file import read_model, seal

_N_CHECKED_ROWS, _ROWS_AT_ONCE = 64, 8
# A file keeps as many of them as fit this many numbers, within the bounds.
_STORED_NUMBERS, _STORED_ROWS = 512, (2, 8)


def export(
    network: Network,
    path: PathLike,
    precision: str = "float16",
    schedule: str = "count",
    *,
    uncertainty: bool = False,
    static_rows: int | None = None,
    backbone: PathLike | None = None,
) -> None:
    """Write `network` to `path`, which is replaced only by a file that passed its check.

    Parameters
    ----------
    precision
        How weights are stored. A spiking network gives the same spikes in all three. In
        int8 an ANN's activations are whole numbers too, and every engine gives the same ones.
    schedule
        `count` lets each layer integrate all steps before it fires; under `stepwise` all layers
        advance together. An ANN ignores it.
    uncertainty
        Add the outputs `uncertainty`, `low` and `high`: each label's standard deviation and 90%
        interval. A network that was never calibrated, such as one of release 0.2, gets only the
        first, as the spread in its label distribution matrix.
    static_rows
        For accelerators: fix the batch size, and compute in float16 after the encoding.
    backbone
        The file that made the network's features from images. The model then takes pixels.
    """
    if backbone is not None and static_rows is not None:
        raise SettingError("An image model cannot be a static graph. Export it for a CPU.")
    _check_options(network, precision, schedule, uncertainty, static_rows)
    lowered = to_integers(network, schedule) if network.n_steps or precision == "int8" else None
    model = _build(network, lowered, precision, uncertainty, static_rows)
    rows = synthetic_rows(network, _N_CHECKED_ROWS)
    found = _answers(model, rows, static_rows)
    is_integer = lowered is not None and static_rows is None
    exact = is_integer or precision == "float32"
    check_against(found, simulate(lowered or network, rows), exact=exact)
    if lowered is not None and not network.n_steps:
        check_against(found, simulate(network, rows), exact=False)
    n_stored = np.clip(_STORED_NUMBERS // network.n_features, *_STORED_ROWS)
    info = ModelInfo(
        schema=network.schema,
        n_features=network.n_features,
        widths=tuple(network.widths),
        key_width=network.head.key_width,
        output=network.head.output,
        n_steps=network.n_steps,
        schedule=schedule if network.n_steps else None,
        precision=precision,
        static_rows=static_rows,
        has_uncertainty=uncertainty,
        feature_range=feature_range(network.encoding),
        check_rows=rows[:n_stored],
        check_outputs=found[:n_stored],
        has_interval=uncertainty and network.uncertainty is not None,
        is_integer=is_integer,
        densities=network.densities,
    )
    if backbone is not None:
        model, info = _take_pixels(model, info, Path(backbone).read_bytes())
    helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    with atomic_path(path) as scratch:
        scratch.write_bytes(seal(model.SerializeToString()))
        read_model(scratch)


def _answers(model: onnx.ModelProto, rows: np.ndarray, static_rows: int | None) -> np.ndarray:
    session = open_session(model.SerializeToString())

    def run(batch: np.ndarray) -> np.ndarray:
        return session.run(["distribution"], {"features": batch})[0]

    return in_batches(run, rows, static_rows or _ROWS_AT_ONCE, pad=True)


def _take_pixels(
    model: onnx.ModelProto, info: ModelInfo, backbone: bytes
) -> tuple[onnx.ModelProto, ModelInfo]:
    """Join the backbone to `model`, whose check rows become what the two give one by one."""
    whole = deepcopy(model)
    side = prepend_backbone(whole, backbone, info.n_features)
    pixels = np.random.default_rng(0).integers(256, size=(1, *CHECK_IMAGE_SHAPE), dtype=np.uint8)
    outputs = _answers(model, Backbone(backbone)(pixels), None)
    joined = open_session(whole.SerializeToString()).run(["distribution"], {"pixels": pixels})[0]
    check_against(joined, outputs, exact=False)
    return whole, replace(info, image_side=side, check_rows=pixels, check_outputs=outputs)


def _check_options(
    network: Network, precision: str, schedule: str, uncertainty: bool, static_rows: int | None
) -> None:
    check_schedule(schedule)
    if precision not in PRECISIONS:
        raise SettingError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    if static_rows is not None and not (
        precision == "float16" and 0 < static_rows <= MAX_STATIC_ROWS
    ):
        raise SettingError(f"A static graph needs float16 and 1 to {MAX_STATIC_ROWS} rows.")
    if uncertainty and network.uncertainty is None and network.head.matrix is None:
        raise SettingError(
            "This network has no label distribution matrix. Export it without uncertainty."
        )


def _build(
    network: Network,
    lowered: IntegerNetwork | None,
    precision: str,
    uncertainty: bool,
    static_rows: int | None,
) -> onnx.ModelProto:
    def table(name: str, n_columns: int) -> onnx.ValueInfoProto:
        shape: list[int | str] = [static_rows or "n", n_columns]
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    graph, head, schema, half = Graph(), network.head, network.schema, static_rows is not None
    features, inputs = "features", [table("features", network.n_features)]
    # An accelerator gets only the operators that it cannot do without; the host checks its rows.
    if schema.categories and not half:
        features, names = add_category_names(graph, features, schema, network.n_features)
        inputs.append(names)
    refusal = None if half else add_refusal(graph, features, schema, network.n_features)
    levels = add_encoding(graph, features, network.encoding, has_gaps=bool(schema.gaps))
    if lowered is None:
        last, projected = add_float_trunk(graph, levels, network, precision, half=half)
    else:
        last, projected = add_integer_trunk(graph, levels, lowered, precision, half=half)

    outputs = {"distribution": add_head(graph, projected, head)}
    if uncertainty and network.uncertainty is not None:
        found = add_spread(graph, outputs["distribution"], network.uncertainty)
        outputs |= zip(SPREAD_OUTPUTS, found, strict=True)
    elif uncertainty and head.matrix is not None:
        if lowered is not None:
            last = graph.add("Div", last, float(network.n_steps or _counts_per_unit(network)))
        stored = np.float32 if precision == "float32" else np.float16
        outputs["uncertainty"] = add_matrix_spread(graph, last, head.matrix, head.n_labels, stored)
    for name, value in outputs.items():
        if refusal is None:
            graph.cast(value, np.float32, output=name)
        else:
            graph.add("Add", value, refusal, output=name)
    return graph.model(inputs, [table(name, network.n_labels) for name in outputs])


def _counts_per_unit(mlp: Network) -> float:
    return TOP_LEVEL / mlp.layers[-1].ceiling
