"""STAND-IN for Lynxi's runtime, not the real SDK. The "card" is onnxruntime.

Like the real one it is a loose file, imports pylynchipsdk, prints, and lists its outputs by row.
STAND_IN_LYNXI chooses a fault: no-card or constant-output.
"""

import os
from dataclasses import dataclass, replace

import onnxruntime
import pylynchipsdk  # noqa: F401

__version__ = "stand-in"


@dataclass
class Tensor:
    array: object = None
    on_card: bool = False

    def from_numpy(self, array):
        return replace(self, array=array)

    def apu(self):
        return replace(self, on_card=True)

    def cpu(self):
        return replace(self, on_card=False)

    def numpy(self):
        assert not self.on_card
        return self.array


class Model:
    def __init__(self, path, dev_id):
        if os.environ.get("STAND_IN_LYNXI") == "no-card":
            raise RuntimeError(f"no device {dev_id}")
        print("stand-in runtime at work", flush=True)
        self._session = onnxruntime.InferenceSession(f"{path}/model.onnx")

    def input_tensor(self):
        return Tensor()

    def __call__(self, tensor):
        assert tensor.on_card
        self._outputs = self._session.run(None, {"features": tensor.array})
        if os.environ.get("STAND_IN_LYNXI") == "constant-output":
            self._outputs[0][:] = self._outputs[0].mean(axis=0)

    def output_list(self):
        rows = zip(*self._outputs, strict=True)
        return [[Tensor(output[None], on_card=True) for output in row] for row in rows]
