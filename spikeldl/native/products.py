"""Build a model's products in a scratch folder, and only then put them in place."""

import re
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from spikeldl.errors import SettingError, needs_extra
from spikeldl.formats import PathLike, atomic_path, claim
from spikeldl.native.headers import public_header, stream_constants
from spikeldl.native.linking import Linker
from spikeldl.network.integer import IntegerNetwork
from spikeldl.runtime.engines.event.cpus import CPUS
from spikeldl.runtime.info import ModelInfo
from spikeldl.runtime.model_file import read_model

DEFAULT_PREFIX = "model"
_STREAM, _OBJECT = "stream", "predict.o"


@dataclass(frozen=True)
class Products:
    header: Path
    archive: Path
    library: Path | None  # This and `stream` need an operating system.
    stream: Path | None
    model_bytes: int  # Code and weights.
    scratch_bytes: int


def compile_model(
    model: PathLike | IntegerNetwork,
    folder: PathLike,
    cpu: str = "host",
    *,
    prefix: str = DEFAULT_PREFIX,
    skip_zeros: bool | None = None,
    force: bool = False,
) -> Products:
    """Write a model's header, its libraries and its `stream` for `cpu` to `folder`.

    Parameters
    ----------
    model
        The file of a spiking network or an int8 MLP. A network itself has no check rows.
    prefix
        Begins every C name, so that several models can be linked together.
    skip_zeros
        Whether the hidden layers skip inputs that are zero. By default, where that is faster.
    force
        Replace files of the same names.
    """
    if cpu not in CPUS:
        raise SettingError(f"Unknown CPU {cpu!r}. Choose from {', '.join(CPUS)}.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", prefix):
        raise SettingError(
            f"The prefix {prefix!r} cannot begin a name in C. Give a letter, and then up to 63 "
            "letters, digits or underscores."
        )
    network, info = (model, None) if isinstance(model, IntegerNetwork) else _compilable(model)
    with needs_extra("compile"):
        from spikeldl.runtime.engines.event.compiler import compile_object

    folder = Path(folder)
    with claim(folder), tempfile.TemporaryDirectory(prefix="spikeldl-") as scratch:
        work = Path(scratch)
        linker, has_os = Linker(CPUS[cpu], work), CPUS[cpu].has_os
        header, archive = f"{prefix}.h", f"lib{prefix}.a"
        libraries = [f"lib{prefix}.so", f"lib{prefix}.dylib"]
        library = libraries[linker.is_apple]
        _check_free(folder, [header, archive, *libraries, _STREAM], force)

        compiled = compile_object(network, cpu, prefix, skip_zeros=skip_zeros)
        (work / _OBJECT).write_bytes(compiled.content)
        linker.archive(_OBJECT, archive)
        if has_os:
            linker.shared_library(_OBJECT, library)
            text = public_header(network, cpu, DEFAULT_PREFIX, compiled.scratch_bytes)
            (work / "model.h").write_bytes(text.encode())
            (work / "constants.h").write_bytes(stream_constants(network, info).encode())
            linker.stream(_OBJECT, prefix, _STREAM)
        text = public_header(network, cpu, prefix, compiled.scratch_bytes)
        (work / header).write_bytes(text.encode())

        names = [header, archive, library, _STREAM] if has_os else [header, archive]
        _move_in(work, folder, names)
        # What an earlier model left for another CPU would pass for this one.
        for name in {*libraries, _STREAM}.difference(names):
            (folder / name).unlink(missing_ok=True)
    return Products(
        folder / header,
        folder / archive,
        folder / library if has_os else None,
        folder / _STREAM if has_os else None,
        compiled.n_bytes,
        compiled.scratch_bytes,
    )


def _compilable(path: PathLike) -> tuple[IntegerNetwork, ModelInfo]:
    model = read_model(path)
    if model.info.image_side:
        raise SettingError(
            f"{path} holds an image backbone, which only onnxruntime runs. To compile the rest, "
            "export it with --features-only."
        )
    if model.network is None:
        raise SettingError(
            f"{path} holds a floating-point MLP, a static graph or an int8 MLP of release 0.2. "
            "Only whole-number networks compile: export it again with --precision int8."
        )
    return model.network, model.info


def _check_free(folder: Path, names: list[str], force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise SettingError(f"{folder} is a file. Give --out the name of a folder.")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise SettingError(f"{path} is a folder, where a file must go. Choose another --out.")
        if path.exists() and not force:
            raise SettingError(f"{path} exists. Choose another --out, or replace it with --force.")


def _move_in(work: Path, folder: Path, names: list[str]) -> None:
    """Copy all the files before any takes its place, so that a full disk mixes no models."""
    with ExitStack() as stack:
        for name in names:
            shutil.copy(work / name, stack.enter_context(atomic_path(folder / name)))
