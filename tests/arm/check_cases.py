"""On an emulated CPU: compare each engine with the host's answers, and read the kernel's code."""

import argparse
import platform
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from spikeldl.runtime import Predictor, read_info
from spikeldl.runtime.engines.event import kernel_assembly

# Spikes are exact, so only float32 rounding is left. One wrong spike moves about 1e-3.
ROUNDING = 5e-6
# An int8 MLP rounds again after each layer, and a tie may go either way. That touches few rows.
SHARE_OF_TIED_ROWS, TIE = 0.1, 0.02


def check_answers(model):
    info, case = read_info(model), np.load(model.with_suffix(".npz"))
    rows, expected = case["features"], case["answers"]
    for engine in ("onnx", "event") if info.n_steps else ("onnx",):
        predictor = Predictor(model, engine)
        # Single rows take other routines than a batch does.
        singles = np.vstack([predictor.predict(row[None]) for row in rows])
        gaps = np.abs([predictor.predict(rows), singles] - expected).max(axis=(0, 2))
        off = ~(gaps <= ROUNDING)
        may_tie = info.precision == "int8" and not info.n_steps
        good = off.mean() <= SHARE_OF_TIED_ROWS and gaps.max() <= TIE if may_tie else not off.any()
        yield good, f"{model.stem}, {engine}: largest gap {gaps.max():.1e}, {off.sum()} rows off"


def inner_loops(assembly):
    """Yield each run of code that has no label inside and jumps back to its own start."""
    _, *parts = re.split(r"^(\.LBB\w+):", assembly, flags=re.MULTILINE)
    for label, code in zip(parts[::2], parts[1::2], strict=True):
        if jump := re.search(rf"{re.escape(label)}\b", code):
            yield code[: jump.end()]


def check_instructions(wanted, unwanted):
    assembly = kernel_assembly()
    loops = [loop for loop in inner_loops(assembly) if re.search(rf"\b{wanted}\b", loop)]
    yield bool(loops), f"{len(loops)} inner loops of the event kernel use {wanted}"
    if loops:
        longest = max(loops, key=lambda loop: loop.count(wanted))
        mnemonics = re.findall(r"^\s+([a-z][\w.]*)", longest, re.MULTILINE)
        print("     ", ", ".join(f"{mnemonics.count(m)} {m}" for m in dict.fromkeys(mnemonics)))
    if unwanted:
        yield unwanted not in assembly, f"{assembly.count(unwanted)} uses of {unwanted}"


def check_that_bytes_saturate():
    """Show that this CPU has the trap which the int8 graphs must avoid."""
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
        yield from check_answers(model)
    yield from check_instructions(args.has, args.lacks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--has", required=True, help="an instruction that an inner loop must use")
    parser.add_argument("--lacks", help="an instruction that this CPU does not have")
    parser.add_argument("--saturates", action="store_true", help="this is x86 without VNNI")
    n_faults = 0
    for good, finding in checks(parser.parse_args()):
        print(f"{'ok' if good else 'FAIL':<6}{finding}", flush=True)
        n_faults += not good
    sys.exit(n_faults > 0)
