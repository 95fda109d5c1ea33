"""The steps of the kernel that use a CPU's own instructions, one class for each family."""

from spikeldl.runtime.engines.event.cpus import Cpu
from spikeldl.runtime.engines.event.instructions.dsp import ArmDsp
from spikeldl.runtime.engines.event.instructions.neon import Neon32, Neon64, NeonDot
from spikeldl.runtime.engines.event.instructions.portable import Instructions
from spikeldl.runtime.engines.event.instructions.x86 import Avx2, Avx512, Avx512Compress, AvxVnni


def instructions_of(cpu: Cpu) -> Instructions:
    """Return the best family that `cpu` has."""
    features = {name[1:] for name in cpu.features.split(",") if name.startswith("+")}
    if cpu.triple.startswith(("aarch64", "arm64")):
        return NeonDot() if "dotprod" in features else Neon64()
    if cpu.triple.startswith(("arm", "thumb")):
        return Neon32() if "neon" in features else ArmDsp()
    if {"avx512vnni", "avx512bw", "avx512vl"} <= features:
        return Avx512Compress() if "avx512vbmi2" in features else Avx512()
    if "avx2" in features:
        return AvxVnni() if "avxvnni" in features else Avx2()
    return Instructions()
