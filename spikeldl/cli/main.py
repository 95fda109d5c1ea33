"""Choose a command, import only that one, and turn failures into messages."""

import argparse
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from spikeldl import __version__
from spikeldl.errors import SpikeLDLError, needs_extra
from spikeldl.formats import claim

# name: (summary, the extra to suggest when an import fails)
COMMANDS = {
    "demo": ("train, export, benchmark and report on built-in data", "train"),
    "train": ("train a spiking model and its MLP baseline", "train"),
    "export": ("write a trained network as an ONNX file", "fast"),
    "compile": ("turn an ONNX file into a C library and a program", "compile"),
    "predict": ("predict label distributions with an ONNX file", "train"),
    "score": ("score an ONNX file on labelled rows", "train"),
    "inspect": ("describe an ONNX file", "fast"),
    "evaluate": ("cross-validate methods on data sets", "train"),
    "enhance": ("turn 0/1 labels into distributions", "train"),
    "plot": ("draw predictions, label correlation and more", "train"),
    "doctor": ("check that a device is ready", "devices"),
    "deploy": ("install a model and the runtime on a device", "devices"),
    "bench": ("measure speed and energy against the MLP", "train"),
    "power": ("read a saved power meter log", "devices"),
    "report": ("turn benchmark results into a report", "train"),
}


class _Terminated(KeyboardInterrupt):
    """A signal, by number, that ends a command as Ctrl-C does, so that it cleans up."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spikeldl").setLevel(logging.INFO)
    try:
        with _terminating_cleanly(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _dispatch(words)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except _Terminated as stop:
        return _fail("Terminated.", status=128 + stop.args[0])
    except KeyboardInterrupt:
        return _fail("Interrupted.", status=130)
    except SpikeLDLError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Out of memory. Use fewer rows or a smaller model.")
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        return _fail(f"{subject}{error.strerror or error}. Check the path, its rights and space.")


def parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line. Only the chosen command's module is imported, to add its options."""
    parser = argparse.ArgumentParser(
        prog="spikeldl", description="Spiking label distribution models for small devices."
    )
    parser.add_argument("--version", action="version", version=f"spikeldl {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, extra) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            with needs_extra(extra):
                import_module(f"spikeldl.cli.{name}").configure(command)
    return parser.parse_args(words or ["--help"])


def _dispatch(words: list[str]) -> int:
    args, name = parse(words), words[0]
    out = getattr(args, "out", None) or []
    with needs_extra(COMMANDS[name][1]), ExitStack() as claims:
        for path in out if isinstance(out, list) else [out]:
            claims.enter_context(claim(path))
        return import_module(f"spikeldl.cli.{name}").run(args) or 0


@contextmanager
def _terminating_cleanly() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise _Terminated(number)

    is_main = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    numbers = [signal.SIGTERM, signal.SIGHUP] if is_main else []
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"spikeldl: warning: {message}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print(f"spikeldl: {message}", file=sys.stderr)
    return status
