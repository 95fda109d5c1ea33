"""Compile a network's kernel to an object file, through a cache in the user's own folder."""

import hashlib
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from spikeldl.errors import SettingError
from spikeldl.formats import cache_folder, write_bytes
from spikeldl.network.integer import IntegerNetwork
from spikeldl.runtime.engines.event.cpus import CPUS, Cpu
from spikeldl.runtime.engines.event.kernel import PLACEHOLDER, write_kernel

_PASSES = ("sroa", "simplify_cfg")
_MACHINE = {"opt": 3, "codemodel": "small"}


@dataclass(frozen=True)
class Compiled:
    content: bytes  # An object file with no undefined symbols.
    scratch_bytes: int

    @property
    def n_bytes(self) -> int:
        """The size of the code and constants: what the model takes of a board's flash."""
        loaded = (b".text", b".rodata", b"__text", b"__const", b"__literal")
        sections = llvm.ObjectFileRef.from_data(self.content).sections()
        return sum(part.size() for part in sections if (part.name() or b"").startswith(loaded))


def compile_object(
    network: IntegerNetwork,
    cpu: str | Cpu,
    prefix: str = "model",
    *,
    skip_zeros: bool | None = None,
) -> Compiled:
    """Compile `int PREFIX_predict(const float *X, float *D, size_t n_rows, void *scratch)`.

    It returns 0, or 1 + the index of the first refused row, having answered those before it.
    `scratch` may have any alignment.

    Zero features are skipped wherever that is faster, and by default so are an SNN's silent
    neurons. `skip_zeros` makes the hidden layers of either kind of network all skip, or none.
    """
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
        raise SettingError(f"The prefix {prefix!r} is no C name. Use letters, digits and _.")
    target = cpu if isinstance(cpu, Cpu) else _named(cpu)
    kernel = write_kernel(network, target, prefix, skip_zeros)
    content = bytearray(_cached_object(kernel.ir, target))
    start = content.index(PLACEHOLDER)
    content[start : start + len(kernel.constants)] = kernel.constants
    return Compiled(bytes(content), kernel.scratch_bytes)


def compiled_bytes(network: IntegerNetwork, cpu: str = "cortex-m4") -> int:
    """Return the size of the compiled model; see `Compiled.n_bytes`."""
    return compile_object(network, cpu).n_bytes


def load_object(content: bytes) -> Callable[[str], int]:
    """Link a host object into this process, and return the look-up of its functions' addresses.

    The code stays for as long as that look-up does.
    """
    machine = _machine(_named("host"))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(content))
    engine.finalize_object()
    return engine.get_function_address


def _named(name: str) -> Cpu:
    if name not in CPUS:
        raise SettingError(f"Unknown CPU {name!r}. Choose from {', '.join(CPUS)}.")
    return _host() if name == "host" else CPUS[name]


@cache
def _host() -> Cpu:
    features = []
    with suppress(RuntimeError):  # Not every system lists them.
        features.append(llvm.get_host_cpu_features().flatten())
    # LLVM does not list Arm's dot product.
    if _multiarray_umath.__cpu_features__.get("ASIMDDP"):
        features.append("+dotprod")
    return Cpu(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), ",".join(filter(None, features))
    )


def _machine(cpu: Cpu) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    reloc = "pic" if cpu.has_os else "static"
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.model, cpu.features, reloc=reloc, **_MACHINE)


def _cached_object(ir: str, cpu: Cpu) -> bytes:
    """An entry holds code for a shape and no weights. zlib's checksum shows a damaged one."""
    key = repr((ir, cpu, llvm.llvm_version_info, _PASSES, _MACHINE))
    entry = None
    # With no home or no room, each process compiles for itself.
    with suppress(OSError, RuntimeError, zlib.error):
        entry = cache_folder("kernels") / hashlib.sha256(key.encode()).hexdigest()
        return zlib.decompress(entry.read_bytes())
    content = _emit_object(ir, cpu)
    if entry is not None:
        with suppress(OSError):
            write_bytes(entry, zlib.compress(content, 1))
    return content


def _emit_object(ir: str, cpu: Cpu) -> bytes:
    machine = _machine(cpu)
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = cpu.triple, str(machine.target_data)
        module.verify()
        # The IR is already as it should run. More passes would turn loops into calls of memset.
        passes = llvm.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(module)
