"""Assemble the graph, describe it in its metadata, check it, and only then put it in place."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from spikeldl.errors import SettingError
from spikeldl.export.ann import add_float_trunk, add_int8_trunk
from spikeldl.export.checks import check_against, synthetic_rows
from spikeldl.export.ends import add_encoding, add_head, add_uncertainty
from spikeldl.export.graph import Graph
from spikeldl.export.images import prepend_backbone
from spikeldl.export.spiking import add_spiking_trunk
from spikeldl.formats import PathLike, atomic_path
from spikeldl.limits import MAX_STATIC_ROWS
from spikeldl.network import Network, feature_range, simulate
from spikeldl.network.integer import check_schedule
from spikeldl.runtime import ModelInfo, Predictor
from spikeldl.runtime.engines.onnx import OnnxEngine
from spikeldl.runtime.images import Backbone
from spikeldl.runtime.info import CHECK_IMAGE_SHAPE, METADATA_KEY

PRECISIONS = ("float16", "int8", "float32")
_N_CHECKED_ROWS = 64
_N_STORED_ROWS = 4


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
        How weights are stored. A spiking network gives the same spikes in all three.
    schedule
        `count` lets each layer integrate all steps before it fires; under `stepwise` all layers
        advance together. An ANN ignores it.
    uncertainty
        Add the output `uncertainty`: each label's spread in the label distribution matrix.
    static_rows
        For accelerators: fix the batch size, and compute in float16 after the encoding.
    backbone
        The file that made the network's features from images. The model then takes pixels.
    """
    if backbone is not None and static_rows is not None:
        raise SettingError("An image model cannot be a static graph. Export it for a CPU.")
    _check_options(network, precision, schedule, uncertainty, static_rows)
    model = _build(network, precision, schedule, uncertainty, static_rows)
    rows = synthetic_rows(network.encoding, _N_CHECKED_ROWS)
    expected = simulate(network, rows, schedule)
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
        check_rows=rows,
        check_outputs=expected,
    )
    found = OnnxEngine(model.SerializeToString(), info)(rows)
    exact = static_rows is None and (network.n_steps is not None or precision == "float32")
    check_against(found, expected, exact=exact)
    info = replace(info, check_rows=rows[:_N_STORED_ROWS], check_outputs=found[:_N_STORED_ROWS])
    if backbone is not None:
        info = _take_pixels(model, info, Path(backbone).read_bytes())
    helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    with atomic_path(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
        Predictor(scratch, engine="onnx").verify()


def _take_pixels(model: onnx.ModelProto, info: ModelInfo, backbone: bytes) -> ModelInfo:
    """Join the backbone to `model`, whose check rows become what the two give one by one."""
    head = OnnxEngine(model.SerializeToString(), info)
    side = prepend_backbone(model, backbone, info.n_features)
    pixels = np.random.default_rng(0).integers(256, size=(1, *CHECK_IMAGE_SHAPE), dtype=np.uint8)
    outputs = head(Backbone(backbone)(pixels))
    return replace(info, image_side=side, check_rows=pixels, check_outputs=outputs)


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
    if uncertainty and network.head.matrix is None:
        raise SettingError(
            "This network has no label distribution matrix. Export it without uncertainty."
        )


def _build(
    network: Network, precision: str, schedule: str, uncertainty: bool, static_rows: int | None
) -> onnx.ModelProto:
    graph, head, half = Graph(), network.head, static_rows is not None
    levels = add_encoding(graph, "features", network.encoding)
    if network.n_steps:
        last, projected = add_spiking_trunk(graph, levels, network, precision, schedule, half=half)
    elif precision == "int8":
        last, projected = add_int8_trunk(graph, levels, network)
    else:
        last, projected = add_float_trunk(graph, levels, network, precision, half=half)

    distribution = add_head(graph, projected, head, None if half else "distribution")
    if half:
        graph.cast(distribution, np.float32, output="distribution")
    names = ["distribution"]
    if uncertainty and head.matrix is not None:
        if network.n_steps:
            last = graph.add("Div", last, float(network.n_steps))
        stored = np.float32 if precision == "float32" else np.float16
        spread = add_uncertainty(graph, last, head.matrix, head.n_labels, stored)
        names.append(graph.cast(spread, np.float32, output="uncertainty"))

    def table(name: str, n_columns: int) -> onnx.ValueInfoProto:
        shape: list[int | str] = [static_rows or "n", n_columns]
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    outputs = [table(name, network.n_labels) for name in names]
    return graph.model([table("features", network.n_features)], outputs)
