"""`spikeldl train`: fit the spiking model and its rival, and say what came of it."""

import argparse
from pathlib import Path
from typing import Any

from spikeldl.cli.data_options import add_data_options, describe_columns, load_data
from spikeldl.data.writing import check_output
from spikeldl.errors import needs_extra
from spikeldl.network import load_network, simulate
from spikeldl.runs import files
from spikeldl.train.recipe import MODES, PRESETS, check_settings

_SETTINGS = (
    "preset",
    "width",
    "depth",
    "projection",
    "max_kb",
    "epochs",
    "mode",
    "n_steps",
    "loss",
    "n_subtasks",
    "views",
    "distil",
    "balance",
    "time_budget",
    "accuracy_budget",
    "warm_start",
    "device",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="one or more files, or a public data set's name")
    add("--out", required=True, metavar="RUN", help="the folder to write")
    add("--force", action="store_true", help="replace an earlier run in RUN")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--test", metavar="DATA", help="score the saved model on these rows, which guide nothing")
    add(
        "--teacher", metavar="MODEL.onnx", help="copy your own model, instead of the built-in blend"
    )
    add("--verbose", action="store_true", help="show the teacher, and every candidate")
    add_training_options(parser)
    add_data_options(parser)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `training_settings` reads. The seed is the command's own."""
    add = parser.add_argument_group("training", "The preset chooses what is left out.").add_argument
    add("--preset", choices=PRESETS, help="auto (default) adapts to the data; paper follows IDR")
    add("--width", type=int, metavar="N", help="neurons in each layer")
    add("--depth", type=int, metavar="N", help="layers")
    add(
        "--projection",
        type=int,
        metavar="N",
        help="numbers that the inputs are reduced to; 0: none",
    )
    add("--max-kb", type=float, metavar="N", help="the most that the compiled model may take")
    add("--balance", action="store_true", default=None, help="give every label the same weight")
    add("--epochs", type=int, metavar="N", help="length of the main training")
    modes = ", ".join(MODES).replace("%", "%%")
    add("--mode", choices=MODES, metavar="MODE", help=f"how thresholds are set: {modes}")
    add("--steps", type=int, dest="n_steps", metavar="N", help="time steps of the spiking net")
    add("--loss", metavar="NAME", help="kl (default), lrr, cjs, qfd2 and others")
    add("--subtasks", type=int, dest="n_subtasks", metavar="N", help="S-LDL subtasks; 0 for none")
    add("--views", action="store_true", default=None, help="mask the input anew at each step")
    add(
        "--distil",
        action=argparse.BooleanOptionalAction,
        help="learn from a teacher ensemble, or straight from the rows",
    )
    add("--time-budget", type=float, metavar="SECONDS", help="shorten training to about this")
    add(
        "--accuracy-budget",
        type=float,
        metavar="SHARE",
        help="the share of KL that may be given up for fewer spikes (default: 0.03)",
    )
    add("--warm-start", metavar="RUN", help="start from an earlier run's network")
    add("--train-on", dest="device", metavar="DEVICE", help="auto (default), cpu, cuda or mps")


def training_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `SpikingLDL` that were given."""
    settings = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    check_settings(settings)
    return settings


def run(args: argparse.Namespace) -> None:
    settings = training_settings(args)
    inputs = [*args.data, *filter(None, (args.test, args.teacher))]
    for name in files.ALL:
        check_output(Path(args.out, name), inputs, force=True)
    dataset = load_data(args.data, args)
    schema = dataset.schema
    if columns := describe_columns(schema):
        print(columns, end="\n\n", flush=True)
    with needs_extra("train"):
        from spikeldl.cli.score import describe_classes, describe_scores, load_test
        from spikeldl.cli.train_summary import describe_run
        from spikeldl.runs import train_run
        from spikeldl.runs.reading import load_run

    # A fault in the test file should show before the training, not after it.
    test = args.test and load_test(args.test, schema, dataset.X.shape[1], args)
    settings |= {"teacher": args.teacher, "random_state": args.seed, "progress": True}
    summary = train_run(dataset, args.out, force=args.force, **settings)
    if schema.task == "classes" and not test and "accuracy" in summary["scores"]["snn"]:
        run = load_run(args.out)
        print(describe_classes(run.D, simulate(run.holdout_snn, run.X), schema), end="\n\n")
    print(describe_run(summary, args.out, verbose=args.verbose))
    if test:
        Q = simulate(load_network(Path(args.out, files.SNN)), test.X)
        print(f"\nThe saved SNN on {args.test}:\n{describe_scores(test.D, Q, schema, test.values)}")
