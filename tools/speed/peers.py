"""A plain int8 MLP in onnxruntime and in LiteRT, in each form that may be the fastest there.

The peers are spared all that they can be: they get features already scaled, check nothing, and
have neither shortcuts nor attention. A dense net's time does not depend on its weights.
"""

import logging
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import quantization

from spikeldl.export.graph import Graph
from spikeldl.network import Affine, Head, Network
from spikeldl.network.integer import on_grid
from tools.speed.timing import Predict

# Without VNNI, onnxruntime adds two byte products in 16 bits, and 2 · 255 · 64 just fits.
_TOP_WEIGHT = 64
_LARGEST_BIAS = 2**30


@dataclass(frozen=True)
class Grid:
    """An unsigned byte b stands for (b − zero)·step."""

    step: float
    zero: int

    @classmethod
    def over(cls, values: np.ndarray) -> "Grid":
        low, high = min(values.min(), 0.0), max(values.max(), 1e-6)
        return cls(float(high - low) / 255, round(255 * low / (low - high)))


@dataclass(frozen=True, eq=False)
class Dense:
    affine: Affine
    has_relu: bool
    takes: Grid
    gives: Grid

    def quantised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the int8 weights, each neuron's step, and the int32 biases."""
        bias, unit = self.affine.bias, self.takes.step
        grid, step = on_grid(self.affine.weight, _TOP_WEIGHT, np.abs(bias) / unit / _LARGEST_BIAS)
        return grid, step, np.rint(bias / (unit * step)).astype(np.int32)


def plain(mlp: Network) -> Network:
    """Return `mlp` without its shortcuts, and with only the direct terms of its head."""
    readout, n_labels = mlp.head.readout, mlp.n_labels
    scores = Affine(readout.weight[-n_labels:], readout.bias[-n_labels:])
    layers = tuple(replace(layer, shortcut=None) for layer in mlp.layers)
    return replace(mlp, layers=layers, head=Head(scores, key_width=0))


def calibrated(mlp: Network, inputs: np.ndarray) -> list[Dense]:
    """Return the layers of a plain `mlp`, with grids that span what its centred levels cause."""
    steps = [(mlp.projection, False)] if mlp.projection else []
    steps += [*((layer.affine, True) for layer in mlp.layers), (mlp.head.readout, False)]
    layers = []
    for affine, has_relu in steps:
        outputs = inputs @ affine.weight.T + affine.bias
        outputs = np.maximum(outputs, 0) if has_relu else outputs
        layers.append(Dense(affine, has_relu, Grid.over(inputs), Grid.over(outputs)))
        inputs = outputs
    return layers


def peers(layers: list[Dense], n_rows: int) -> dict[str, Predict]:
    """Return every form for calls of `n_rows` rows, each named `runtime/form`."""
    forms = {
        "onnxruntime/static": _in_onnxruntime(_onnx(layers, static=True).SerializeToString()),
        "onnxruntime/dynamic": _in_onnxruntime(_dynamic(_onnx(layers, static=False))),
    }
    for form in ("static", "dynamic"):
        content = _tflite(layers, n_rows, static=form == "static")
        forms |= {f"LiteRT/{form}, {way}": call for way, call in _in_litert(content).items()}
    return forms


def _in_onnxruntime(content: bytes) -> Predict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    run = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"]).run
    return lambda X: run(["D"], {"X": X})[0]


def _onnx(layers: list[Dense], *, static: bool) -> onnx.ModelProto:
    """Return the float graph, or the QDQ one that onnxruntime fuses to a QGemm for each layer."""
    graph = Graph()

    def rounded(value: str, grid: Grid) -> str:
        scale = graph.constant(grid.step), graph.constant(np.uint8(grid.zero))
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", value, *scale), *scale)

    signal = "X"
    for layer in layers:
        if static:  # Rounding to unsigned bytes does the ReLU's work.
            grid, step, bias = layer.quantised()
            weight = graph.add("DequantizeLinear", grid.T, step, 0 * grid[:, 0], axis=1)
            offset = graph.add("DequantizeLinear", bias, layer.takes.step * step, axis=0)
            signal = graph.add("Gemm", rounded(signal, layer.takes), weight, offset)
        else:
            signal = graph.add("Gemm", signal, layer.affine.weight.T, layer.affine.bias)
            signal = graph.add("Relu", signal) if layer.has_relu else signal
    graph.add("Softmax", signal, output="D")
    X, D = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", width])
        for name, width in (("X", layers[0].affine.n_in), ("D", layers[-1].affine.n_out))
    )
    return graph.model([X], [D])


def _dynamic(model: onnx.ModelProto) -> bytes:
    # The quantiser logs advice for graphs that have not been optimised by hand.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_dynamic(model, Path(folder, "model.onnx"), reduce_range=True)
            return Path(folder, "model.onnx").read_bytes()
    finally:
        logging.disable(logging.NOTSET)


def _in_litert(content: bytes) -> dict[str, Predict]:
    """Return both ways to call the interpreter, whose default delegate is XNNPACK."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    target = interpreter.get_output_details()[0]["index"]
    put, invoke, get = interpreter.set_tensor, interpreter.invoke, interpreter.get_tensor
    view = interpreter.tensor(source)

    def by_copy(X: np.ndarray) -> np.ndarray:
        put(source, X)
        invoke()
        return get(target)

    def by_view(X: np.ndarray) -> np.ndarray:
        view()[:] = X
        invoke()
        return get(target)

    return {"copy": by_copy, "view": by_view}


def _tflite(layers: list[Dense], n_rows: int, *, static: bool) -> bytes:
    """Return a model with int8 weights. Its activations are int8 too if `static`, else float."""
    graph: Any = tflite.SubGraphT(tensors=[], operators=[])
    model: Any = tflite.ModelT(3, operatorCodes=[], subgraphs=[graph], buffers=[tflite.BufferT()])
    types, operators = tflite.TensorType, tflite.BuiltinOperator

    def tensor(shape: Any, kind: int, steps: Any = None, zero: int = 0, buffer: int = 0) -> int:
        graph.tensors.append(tflite.TensorT(list(shape), kind, buffer, f"t{len(graph.tensors)}"))
        if steps is not None:
            scales = np.atleast_1d(steps).tolist()
            grid = tflite.QuantizationParametersT(scale=scales, zeroPoint=[zero] * len(scales))
            graph.tensors[-1].quantization = grid
        return len(graph.tensors) - 1

    def constant(array: np.ndarray, steps: Any = None) -> int:
        model.buffers.append(tflite.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        kind = getattr(types, array.dtype.name.upper())
        return tensor(array.shape, kind, steps, buffer=len(model.buffers) - 1)

    def signal(width: int, grid: Grid | None = None) -> int:
        if grid is None or not static:
            return tensor((n_rows, width), types.FLOAT32)
        return tensor((n_rows, width), types.INT8, grid.step, grid.zero - 128)

    def apply(operator: int, inputs: list[int], output: int, options: Any = None) -> int:
        model.operatorCodes.append(tflite.OperatorCodeT(operator, builtinCode=operator))
        step = tflite.OperatorT(len(model.operatorCodes) - 1, inputs, [output])
        if options:
            step.builtinOptionsType = getattr(tflite.BuiltinOptions, type(options).__name__[:-1])
            step.builtinOptions = options
        graph.operators.append(step)
        return output

    n_inputs, n_labels = layers[0].affine.n_in, layers[-1].affine.n_out
    value = signal(n_inputs)
    graph.inputs = [value]
    if static:
        value = apply(operators.QUANTIZE, [value], signal(n_inputs, layers[0].takes))
    for layer in layers:
        grid, step, bias = layer.quantised()
        offset = constant(bias, layer.takes.step * step) if static else constant(layer.affine.bias)
        options = tflite.FullyConnectedOptionsT(fusedActivationFunction=int(layer.has_relu))
        inputs, output = [value, constant(grid, step), offset], signal(len(grid), layer.gives)
        value = apply(operators.FULLY_CONNECTED, inputs, output, options)
    if static:
        value = apply(operators.DEQUANTIZE, [value], signal(n_labels))
    unscaled = tflite.SoftmaxOptionsT(beta=1.0)
    graph.outputs = [apply(operators.SOFTMAX, [value], signal(n_labels), unscaled)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
