"""`spikeldl demo`: the whole job, offline, on data that scikit-learn ships."""

import argparse
import logging
from dataclasses import replace
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from spikeldl.benchmarks.bench import bench
from spikeldl.benchmarks.report import write_report
from spikeldl.benchmarks.report.headline import headlines, remarks
from spikeldl.benchmarks.summary import Summary
from spikeldl.cli.train_summary import describe_run
from spikeldl.data import demo_dataset, write_dataset
from spikeldl.devices.device import connect
from spikeldl.devices.profiles import load_profile
from spikeldl.errors import SettingError

logger = logging.getLogger(__name__)

_FOLDER = "spikeldl-demo"
# Half the default, on one thread, so that the whole demo takes under a minute of CPU time.
_EPOCHS = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"default: {_FOLDER}, numbered")


def run(args: argparse.Namespace) -> None:
    from spikeldl.runs import train_run  # Torch takes seconds, which --help should not.

    folder = args.out or _unused_folder()
    data, trained = folder / "digits.csv", folder / "run"
    result, report = folder / "result.json", folder / "report.html"
    if taken := [path for path in (data, trained, result, report) if path.exists()]:
        raise SettingError(f"{taken[0]} exists. Choose another --out, or remove it.")

    logger.info(
        "1/3 Training on scikit-learn's handwritten digits. Their label distributions are "
        "derived from each image's digit and those of its neighbours."
    )
    dataset = demo_dataset()
    write_dataset(data, dataset)
    with threadpool_limits(1):
        summary = train_run(dataset, trained, random_state=0, progress=True, epochs=_EPOCHS)
    print(describe_run(summary, trained), end="\n\n", flush=True)

    logger.info("2/3 Timing the SNN against its rival. To measure energy, use `spikeldl bench`.")
    with connect(replace(load_profile("local"), meter="none")) as device:
        (measurement,) = bench(trained, result, [device])
    outcome = Summary(measurement)
    print(*headlines(outcome), *remarks(outcome), sep="\n", end="\n\n", flush=True)

    logger.info("3/3 Writing the report.")
    write_report([result], report)
    print(f"Report: {report.resolve()}")


def _unused_folder() -> Path:
    folders = (Path(_FOLDER if number == 1 else f"{_FOLDER}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())
