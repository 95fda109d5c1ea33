"""In Python on an emulated CPU: compare each engine with the host's answers."""

import argparse
import platform
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from spikeldl.runtime import Predictor


def check_answers(model, cpu):
    case = np.load(model.with_suffix(".npz"))
    rows, library = case["features"], model.with_suffix("") / cpu / "libmodel.so"
    engines = {"onnx": Predictor(model, "onnx"), "event": Predictor(model, library=library)}
    for engine, predictor in engines.items():
        # Single rows take other routines than a batch does.
        singles = np.vstack([predictor.predict(row[None]) for row in rows])
        gap = np.abs([predictor.predict(rows), singles] - case["answers"]).max()
        yield gap <= case["rounding"], f"{model.stem}, {engine}: largest gap {gap:.1e}"


def check_that_bytes_saturate():
    """Show that this CPU has the trap which the int8 graphs must avoid."""
    from onnx import TensorProto, helper  # The Arm devices do not have it.

    weights = helper.make_tensor("w", TensorProto.INT8, (64, 16), [127] * 64 * 16)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "trap",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, (2, 64))],
        [helper.make_tensor_value_info("y", TensorProto.INT32, (2, 16))],
        [weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    found = session.run(None, {"x": np.full((2, 64), 255, np.uint8)})[0][0, 0]
    yield found != 64 * 255 * 127, f"control: 64 × 255 × 127 saturates to {found:,}"


def checks(args):
    models = sorted(args.cases.glob("*.onnx"))
    yield bool(models), f"{len(models)} models on {platform.machine()}"
    if args.saturates:
        yield from check_that_bytes_saturate()
    for model in models:
        yield from check_answers(model, args.cpu)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("cpu", help="for which the libraries were compiled")
    parser.add_argument("--saturates", action="store_true", help="this is x86 without VNNI")
    n_faults = 0
    for good, finding in checks(parser.parse_args()):
        print(f"{'ok' if good else 'FAIL':<6}{finding}", flush=True)
        n_faults += not good
    sys.exit(n_faults > 0)
