"""Graphs that start from pixels: preprocessing, a backbone, and the model that follows it."""

from collections.abc import Sequence

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from spikeldl.errors import FormatError
from spikeldl.export.graph import Graph
from spikeldl.runtime.model_file import BACKBONE_PREFIX

_SIDE_KEY = "spikeldl.image_side"


def backbone_file(
    body: bytes, side: int, crop_share: float, mean: Sequence[float], std: Sequence[float]
) -> bytes:
    """Return a model from uint8 RGB `pixels`, (n, h, w, 3) of any size, to `features`.

    As in timm's evaluation, `body` sees a central square of `crop_share` of the shorter side,
    resized to `side` and normalised. Its weights are stored in float16.
    """
    graph = Graph()
    # Cutting first, and resizing floats, takes under half the time of timm's order on bytes.
    image = _central_square(graph, "pixels", side / int(side / crop_share))
    image = graph.add(
        "Resize",
        *(graph.cast(graph.add("Transpose", image, perm=[0, 3, 1, 2]), np.float32), "", ""),
        # All four sizes: onnxruntime's optimiser mangles `axes` when it moves a Transpose past.
        graph.add("Concat", graph.add("Shape", "pixels", end=1), [3, side, side], axis=0),
        # Together these are Pillow's bicubic filter.
        mode="cubic",
        cubic_coeff_a=-0.5,
        antialias=1,
        exclude_outside=1,
    )
    image = graph.add("Clip", image, 0.0, 255.0)
    centre, spread = (255 * np.reshape(values, (3, 1, 1)) for values in (mean, std))

    network = onnx.compose.add_prefix_graph(onnx.load_model_from_string(body).graph, "body.")
    graph.add("Div", graph.add("Sub", image, centre), spread, output=network.input[0].name)
    for tensor in network.initializer:
        weight = numpy_helper.to_array(tensor)
        if weight.dtype == np.float32 and weight.ndim > 1:
            graph.cast(graph.constant(weight, dtype=np.float16), np.float32, output=tensor.name)
        else:
            graph.constants.append(tensor)
    for node in network.node:
        # The exporter notes its Python stack there, and with it the paths of this machine.
        del node.metadata_props[:]
        graph.nodes.append(node)
    graph.add("Identity", network.output[0].name, output="features")

    shape: list[int | str] = ["n", "height", "width", 3]
    features = helper.make_value_info("features", network.output[0].type)
    model = graph.model(
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape)], [features]
    )
    helper.set_model_props(model, {_SIDE_KEY: str(side)})
    return model.SerializeToString()


def _central_square(graph: Graph, pixels: str, share: float) -> str:
    sides = graph.add("Shape", pixels, start=1, end=3)
    short = graph.cast(graph.add("ReduceMin", sides), np.float32)
    kept = graph.cast(graph.add("Round", graph.add("Mul", short, min(share, 1.0))), np.int64)
    kept = graph.add("Max", kept, 1)
    starts = graph.add("Div", graph.add("Sub", sides, kept), 2)
    return graph.add("Slice", pixels, starts, graph.add("Add", starts, kept), [1, 2])


def prepend_backbone(model: onnx.ModelProto, backbone: bytes, n_features: int) -> int:
    """Make `model` take pixels in place of features. Return the side that the backbone sees."""
    try:
        front = onnx.load_model_from_string(backbone)
        side = int({item.key: item.value for item in front.metadata_props}[_SIDE_KEY])
        fits = front.graph.output[0].type.tensor_type.shape.dim[1].dim_value == n_features
    except (DecodeError, KeyError, IndexError, ValueError):
        fits = False
    if not fits:
        raise FormatError(
            f"The backbone is damaged, or does not give the {n_features} features that the "
            "network takes. Use the backbone.onnx of the same run."
        )
    first = onnx.compose.add_prefix_graph(
        front.graph, BACKBONE_PREFIX, rename_inputs=False, rename_outputs=False
    )
    graph = model.graph
    nodes = [*first.node, *graph.node]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.extend(first.input)
    graph.initializer.extend(first.initializer)
    graph.value_info.extend(first.output)
    return side
