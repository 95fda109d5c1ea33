"""What `compile` writes gives the host's answers on emulated CPUs.

`make test` runs one model on each CPU, and `make test-arm` all of them.
"""

import io
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import unicorn
from arm_cases import CASES, ROUNDING, write_case
from unicorn import arm_const

from spikeldl.native import compile_model

# An instruction that the CPU lacks ends the program.
EMULATORS = {
    "cortex-a53": ("qemu-aarch64", "cortex-a53"),
    "cortex-a72": ("qemu-aarch64", "cortex-a72"),
    "cortex-a76": ("qemu-aarch64", "cortex-a76"),
    "armv7": ("qemu-arm", "cortex-a7"),
    "armv6": ("qemu-arm", "arm1176"),
    "x86-64-v3": ("qemu-x86_64", "Haswell"),
}
MICROCONTROLLERS = {
    "cortex-m4": (arm_const.UC_CPU_ARM_CORTEX_M4, "thumbv7em"),
    "cortex-m33": (arm_const.UC_CPU_ARM_CORTEX_M33, "thumbv8m.main"),
}
FIRMWARE = """
#include "model.h"
int _start(const float *features, float *distribution, size_t n_rows) {
    static char scratch[MODEL_SCRATCH_BYTES];
    return model_predict(features, distribution, n_rows, scratch);
}
"""
FLASH, RAM, SIZE = 0x0800_0000, 0x2000_0000, 2**20
BOARD = f"""
MEMORY {{ flash (rx) : org = {FLASH}, len = {SIZE}  ram (w) : org = {RAM}, len = {SIZE // 4} }}
SECTIONS {{ .text : {{ *(.text*) *(.rodata*) }} > flash  .bss : {{ *(.bss*) }} > ram }}
"""
ROWS, ANSWERS, STACK_TOP, STACK_BYTES = RAM + SIZE // 4, RAM + SIZE // 2, RAM + SIZE, 1024


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=[] if name == "table" else pytest.mark.thorough) for name in CASES
    ],
)
def case(request, tmp_path_factory):
    return write_case(request.param, tmp_path_factory.mktemp("case"))


@pytest.mark.parametrize("cpu", EMULATORS)
def test_stream_gives_the_hosts_answers(case, cpu, tmp_path):
    (model, rows, answers), (name, emulated) = case, EMULATORS[cpu]
    qemu = shutil.which(f"{name}-static") or shutil.which(name) or pytest.skip(f"needs {name}")
    stream = [qemu, "-cpu", emulated, compile_model(model, tmp_path, cpu).stream]
    text = "\n".join(",".join(map(repr, row)) for row in rows.tolist())
    output = subprocess.check_output(stream, input=text, text=True)
    found = np.loadtxt(io.StringIO(output), delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, answers, rtol=0, atol=ROUNDING)
    subprocess.run([*stream, "--check"], check=True)
    timed = subprocess.check_output([*stream, "--time", "2", "0", "0", "1"], input=text, text=True)
    assert '"n_calls": 3,' in timed


@pytest.mark.parametrize("cpu", MICROCONTROLLERS)
def test_firmware_linked_with_nothing_else_gives_the_hosts_answers(case, cpu, tmp_path):
    (model, rows, answers), (core, architecture) = case, MICROCONTROLLERS[cpu]
    compile_model(model, tmp_path, cpu)
    chip = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, core)
    chip.mem_map(FLASH, SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    chip.mem_map(RAM, SIZE // 4 * 3, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
    chip.mem_map(STACK_TOP - STACK_BYTES, STACK_BYTES)  # A deeper stack faults.
    entry = flash(chip, link_firmware(tmp_path, cpu, architecture))
    rows, answers, end = rows[:8], answers[:8], FLASH + SIZE - 2
    chip.mem_write(ROWS, rows.tobytes())
    registers = {"R0": ROWS, "R1": ANSWERS, "R2": len(rows), "SP": STACK_TOP, "LR": end | 1}
    for name, value in registers.items():
        chip.reg_write(getattr(arm_const, f"UC_ARM_REG_{name}"), value)
    chip.emu_start(entry, end)
    assert chip.reg_read(arm_const.UC_ARM_REG_R0) == 0
    found = np.frombuffer(chip.mem_read(ANSWERS, answers.nbytes), np.float32)
    np.testing.assert_allclose(found, answers.ravel(), rtol=0, atol=ROUNDING)


def link_firmware(folder, cpu, architecture):
    (folder / "main.c").write_text(FIRMWARE)
    (folder / "board.ld").write_text(BOARD)
    (folder / "stddef.h").write_text("typedef __SIZE_TYPE__ size_t;\n#define NULL 0\n")
    for command in (
        f"clang --target={architecture}-none-eabihf -mcpu={cpu} -O1 -I. -c main.c",
        "ld.lld --fatal-warnings -T board.ld main.o libmodel.a",
    ):
        subprocess.run([sys.executable, "-m", "ziglang", *command.split()], cwd=folder, check=True)
    return (folder / "a.out").read_bytes()


def flash(chip, elf):
    """Load a 32-bit ELF file's segments, and return its entry point."""
    entry, table = struct.unpack_from("<2I", elf, 24)
    for index in range(struct.unpack_from("<H", elf, 44)[0]):
        kind, offset, address, _, size = struct.unpack_from("<5I", elf, table + 32 * index)
        if kind == 1:
            chip.mem_write(address, elf[offset : offset + size])
    return entry
