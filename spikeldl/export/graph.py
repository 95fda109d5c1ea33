"""A small builder of ONNX graphs that names the values for its caller."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18
ML_DOMAIN = "ai.onnx.ml"
_ML_OPSET = 3
_IR_VERSION = 9


class Graph:
    """Collects nodes and constants. Arrays and numbers given to `add` become constants."""

    def __init__(self, prefix: str = "") -> None:
        """A graph that will lie inside another needs a `prefix` for its names."""
        self._prefix = prefix
        self._scalars: dict[tuple[str, bytes], str] = {}
        self.opsets = {"": OPSET}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.real: type[np.floating] = np.float32  # The type in which the graph now computes.

    def constant(self, value: Any, name: str | None = None, dtype: Any = None) -> str:
        """Store `value`; real numbers take the graph's type unless `dtype` is given."""
        array = np.asarray(value)
        array = array.astype(dtype or (self.real if array.dtype.kind == "f" else array.dtype))
        unused = f"{self._prefix}c{len(self.constants)}"
        if name is None and array.ndim == 0:
            name = self._scalars.setdefault((array.dtype.str, array.tobytes()), unused)
            if name != unused:
                return name
        name = name or unused
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def stored_as(self, value: np.ndarray, dtype: Any) -> str:
        """Store `value` as `dtype`, but compute in the graph's type. The cast folds on loading."""
        stored = self.constant(value, dtype=dtype)
        return stored if np.dtype(dtype) == self.real else self.cast(stored, self.real)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Append a node and return the name of its output."""
        output = output or f"{self._prefix}v{len(self.nodes)}"
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast(self, value: str, dtype: Any, output: str | None = None) -> str:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", value, output=output, to=to)

    def split(self, value: str, sizes: list[int], axis: int) -> list[str]:
        parts = [f"{self._prefix}v{len(self.nodes)}.{index}" for index in range(len(sizes))]
        inputs = [value, self.constant(sizes)]
        self.nodes.append(helper.make_node("Split", inputs, parts, axis=axis))
        return parts

    def choose(self, condition: str, then: "Graph", otherwise: "Graph") -> str:
        """Return the last value, a float32 table, of one of two inner graphs."""
        branches = {}
        for name, branch in (("then_branch", then), ("else_branch", otherwise)):
            last = branch.nodes[-1].output[0]
            table = helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, [None, None])
            branches[name] = helper.make_graph(branch.nodes, name, [], [table], branch.constants)
            if any(node.domain == ML_DOMAIN for node in branch.nodes):
                self.opsets[ML_DOMAIN] = _ML_OPSET
        return self.add("If", condition, **branches)

    def model(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, "spikeldl", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in self.opsets.items()],
            ir_version=_IR_VERSION,
            producer_name="spikeldl",
        )
