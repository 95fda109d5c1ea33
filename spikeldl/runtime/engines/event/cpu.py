"""The instruction set that numba compiles for, and the vector sizes that suit it."""

import platform

import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba import config
from numba.core.codegen import get_host_cpu_features


def _instruction_set() -> str:
    if platform.machine().lower() in ("aarch64", "arm64"):
        # LLVM does not list the dot product on Arm. It knows of it only from the CPU's name.
        extensions = np.show_config(mode="dicts")["SIMD Extensions"]
        present = "ASIMDDP" in extensions.get("baseline", []) + extensions.get("found", [])
        known = (config.CPU_NAME or get_host_cpu_name()) != "generic"
        return "neon-dot" if present and known else "neon"
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {name[1:] for name in listed.split(",") if name.startswith("+")}
    if {"avx512vnni", "avx512bw"} <= features:
        return "avx512-vnni"
    if "avx2" in features:
        return "avx2-vnni" if "avxvnni" in features else "avx2"
    return "portable"


INSTRUCTION_SET = _instruction_set()
# 32-bit values in a register.
LANES = {"avx512-vnni": 16, "avx2-vnni": 8, "avx2": 8}.get(INSTRUCTION_SET, 4)
# Neurons whose sums are held in registers together.
TILE = 4 * LANES
# Above this share of active blocks, rows in pairs that share each load beat skipping. That takes
# 32 registers and a dot product, without which arithmetic is the limit and not loading.
DENSE_SHARE = 0.65 if INSTRUCTION_SET in ("avx512-vnni", "neon-dot") else 1.0
