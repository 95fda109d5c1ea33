"""Turn a model's object file into libraries and a program, with the tools in Zig's wheel.

No C library is built or linked: `driver/system.h` calls Linux itself, and macOS brings its own.
"""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from spikeldl.errors import ExportError, needs_extra
from spikeldl.runtime.engines.event.cpus import Cpu

DRIVER = Path(__file__).with_name("driver") / "stream.c"
# Pages are 16 kB on a Pi 5 and newer phones, and 64 kB on some servers.
_ELF_OPTIONS = ("-z", "max-page-size=65536", "-z", "noexecstack", "--no-undefined", "--strip-all")


@dataclass(frozen=True)
class Linker:
    """Reads and writes files, by name, in `folder`."""

    cpu: Cpu
    folder: Path

    @property
    def triple(self) -> str:
        system = "apple-macosx11.0.0" if sys.platform == "darwin" else "unknown-linux-gnu"
        return self.cpu.triple or f"{platform.machine()}-{system}"

    @property
    def is_apple(self) -> bool:
        return "apple" in self.triple

    def archive(self, model: str, out: str) -> None:
        self._zig("ar", f"--format={'darwin' if self.is_apple else 'gnu'}", "rcsD", out, model)

    def shared_library(self, model: str, out: str) -> None:
        if self.is_apple:
            self._for_macos("build-lib", out, "-dynamic", "-install_name", f"@rpath/{out}", model)
        else:
            self._zig("ld.lld", *_ELF_OPTIONS, "-shared", "-soname", out, "-o", out, model)

    def stream(self, model: str, prefix: str, out: str) -> None:
        """`folder` must hold the headers that the driver includes."""
        options = ["-O2", "-ffp-contract=off", "-I.", f"-Dmodel_predict={prefix}_predict"]
        if self.is_apple:
            self._for_macos("build-exe", out, "-cflags", *options, "--", str(DRIVER), model)
            return
        options += ["-ffreestanding", "-fno-stack-protector", "-fno-pic", "-fno-unwind-tables"]
        options += ["-nostdinc", "-isystem", str(_zig_folder() / "lib/include")]
        if self.triple.endswith("eabihf"):
            options.append(f"-mcpu={self.cpu.model}")
        self._zig("clang", f"--target={self.triple}", *options, "-c", str(DRIVER), "-o", "main.o")
        self._zig("ld.lld", *_ELF_OPTIONS, "-static", "--gc-sections", "-o", out, "main.o", model)

    def _for_macos(self, command: str, out: str, *inputs: str) -> None:
        target = f"{self.triple.partition('-')[0].replace('arm64', 'aarch64')}-macos.11.0"
        options = ["-target", target, "-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt", "-lc"]
        self._zig(command, *options, f"-femit-bin={out}", *inputs)

    def _zig(self, *words: str) -> None:
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(self.folder))
        done = subprocess.run(
            [_zig_folder() / "zig", *words],
            cwd=self.folder,
            env=os.environ | caches,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ExportError(
                f"zig {words[0]} failed for {self.triple}, so nothing was written. Check the space "
                f"in {self.folder.parent}, or install ziglang again.\n{done.stderr.strip()[-2000:]}"
            )


def _zig_folder() -> Path:
    with needs_extra("compile"):
        import ziglang
    return Path(ziglang.__file__).parent
