"""The CPUs that the kernel is compiled for, as LLVM names them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    triple: str
    model: str
    features: str
    has_os: bool = True


_ARM64_LINUX = "aarch64-unknown-linux-gnu"

CPUS = {
    "host": Cpu("", "", ""),  # The compiler looks these up.
    "x86-64-v3": Cpu("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2"),
    "cortex-a53": Cpu(_ARM64_LINUX, "cortex-a53", ""),
    "cortex-a72": Cpu(_ARM64_LINUX, "cortex-a72", ""),
    "cortex-a76": Cpu(_ARM64_LINUX, "cortex-a76", "+dotprod"),
    "apple-m1": Cpu("arm64-apple-macosx11.0.0", "apple-m1", "+dotprod"),
    # LLVM's older scheduler, the default for these two, runs out of registers.
    "armv7": Cpu("armv7-unknown-linux-gnueabihf", "generic", "+neon,+use-misched"),
    "armv6": Cpu("armv6-unknown-linux-gnueabihf", "arm1176jzf-s", "+vfp2,+use-misched"),
    "cortex-m4": Cpu("thumbv7em-none-eabihf", "cortex-m4", "", has_os=False),
    "cortex-m33": Cpu("thumbv8m.main-none-eabihf", "cortex-m33", "", has_os=False),
}
