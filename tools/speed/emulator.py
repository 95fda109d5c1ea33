"""Run a kernel on an emulated Arm CPU, and count its instructions.

A count is exact and repeatable, but it is neither time nor energy.
"""

import struct
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm64_const as a64
from unicorn import arm_const as a32

from spikeldl.runtime.engines.event.compiler import Compiled

_MODELS = {
    "cortex-a53": a64.UC_CPU_ARM64_A53,
    "cortex-a72": a64.UC_CPU_ARM64_A72,
    "cortex-a76": a64.UC_CPU_ARM64_MAX,
    "armv7": a32.UC_CPU_ARM_CORTEX_A7,
    "armv6": a32.UC_CPU_ARM_1176,
    "cortex-m4": a32.UC_CPU_ARM_CORTEX_M4,
    "cortex-m33": a32.UC_CPU_ARM_CORTEX_M33,
}
EMULATED_CPUS = tuple(_MODELS)

_PAGE = 4096
_IMAGE, _RETURN = 0x10000, 0x1000
_BUFFERS = 0x20000000
_STACK_BYTES = 2**14
_UNTOUCHED = 0xA5
# The first half of a 32-bit Thumb instruction is at least this.
_WIDE_THUMB = 0xE800


@dataclass(frozen=True)
class Outcome:
    status: int
    distributions: np.ndarray
    n_instructions: int
    stack_bytes: int


def link(compiled: Compiled) -> bytes:
    """Return the memory image, whose first word is the entry. An undefined symbol fails."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.o").write_bytes(compiled.content)
        layout = "LONG(model_predict) . = ALIGN(64); *(.text*) *(.rodata*) *(.bss*)"
        script = f"SECTIONS {{ .all {_IMAGE} : {{ {layout} }} /DISCARD/ : {{ *(.ARM.exidx*) }} }}"
        Path(folder, "script").write_text(script)
        options = ["-T", "script", "--oformat=binary", "-e", "model_predict", "-o", "image"]
        command = [sys.executable, "-m", "ziglang", "ld.lld", "model.o", *options]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "image").read_bytes()


def emulate(compiled: Compiled, cpu: str, X: np.ndarray, n_labels: int) -> Outcome:
    """Call the kernel once. Each buffer ends at an unmapped page, and the image is read-only."""
    is_thumb, is_64 = cpu.startswith("cortex-m"), cpu.startswith("cortex-a")
    mode = unicorn.UC_MODE_THUMB if is_thumb else unicorn.UC_MODE_ARM
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM64 if is_64 else unicorn.UC_ARCH_ARM, mode)
    machine.ctl_set_cpu_model(_MODELS[cpu])
    image = link(compiled)
    machine.mem_map(_RETURN, _PAGE)
    machine.mem_map(_IMAGE, _pages(len(image)), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    machine.mem_write(_IMAGE, image)

    starts, free = [], _BUFFERS
    out_bytes = 4 * len(X) * n_labels
    for size in (X.nbytes, out_bytes, compiled.scratch_bytes, _STACK_BYTES):
        machine.mem_map(free, _pages(size))
        machine.mem_write(free, bytes([_UNTOUCHED]) * _pages(size))
        starts.append(free + _pages(size) - size)
        free += _pages(size) + _PAGE
    features, out, scratch, stack = starts
    machine.mem_write(features, X.tobytes())

    if is_64:
        first, ends = a64.UC_ARM64_REG_X0, (a64.UC_ARM64_REG_SP, a64.UC_ARM64_REG_LR)
    else:
        first, ends = a32.UC_ARM_REG_R0, (a32.UC_ARM_REG_SP, a32.UC_ARM_REG_LR)
    if not is_64 and not is_thumb:  # Switch the floating-point unit on.
        machine.reg_write(a32.UC_ARM_REG_C1_C0_2, 0xF << 20)
        machine.reg_write(a32.UC_ARM_REG_FPEXC, 1 << 30)
    for number, argument in enumerate((features, out, len(X), scratch)):
        machine.reg_write(first + number, argument)
    for register, value in zip(ends, (stack + _STACK_BYTES, _RETURN + is_thumb), strict=True):
        machine.reg_write(register, value)

    blocks: Counter[tuple[int, int]] = Counter()
    machine.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, at, size, __: blocks.update([(at, size)]))
    machine.emu_start(struct.unpack_from("<I", image)[0], _RETURN)
    n_instructions = 0
    for (at, size), n_runs in blocks.items():
        code = image[at - _IMAGE :][:size]
        n_instructions += n_runs * (_count_thumb(code) if is_thumb else size // 4)
    distributions = np.frombuffer(machine.mem_read(out, out_bytes), np.float32)
    stack_bytes = len(machine.mem_read(stack, _STACK_BYTES).lstrip(bytes([_UNTOUCHED])))
    status = machine.reg_read(first) & 0xFFFFFFFF
    return Outcome(status, distributions.reshape(len(X), n_labels), n_instructions, stack_bytes)


def _pages(n_bytes: int) -> int:
    return -(-n_bytes // _PAGE) * _PAGE


def _count_thumb(code: bytes) -> int:
    halves, count = iter(np.frombuffer(code, "<u2")), 0
    for half in halves:
        count += 1
        if half >= _WIDE_THUMB:
            next(halves, None)
    return count
