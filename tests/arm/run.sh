#!/bin/sh
# Runs the compiled products on every emulated CPU. Then deploys to an emulated Pi, with the real
# wheels, and checks both engines in its Python and on an old x86.
# Needs Debian 12 on x86-64. It installs nothing outside .arm/, so any user can run it.
set -eu
repo=$(cd "$(dirname "$0")/../.." && pwd)
python=${HOST_PYTHON:-$repo/.venv/bin/python}
work=$repo/.arm
arm_python=$work/root/usr/bin/emulated-python
check=$repo/tests/arm/check_cases.py

# Unpacks Debian packages and their dependencies, with apt state of our own: nothing is installed.
unpack_debs() {
    architecture=$1 target=$2 state=$work/apt
    shift 2
    rm -rf "$state" "$target" "$target.part"
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$target.part"
    : >"$state/status"
    cat >"$state/apt.conf" <<END
APT::Architecture "$architecture";
APT::Architectures { "$architecture"; };
APT::Sandbox::User "$(id -un)";
Debug::NoLocking "true";
Dir::State::Lists "$state/lists";
Dir::State::status "$state/status";
Dir::State::extended_states "$state/extended_states";
Dir::Cache "$state";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    apt-get -qq -c "$state/apt.conf" update
    apt-get -qq -c "$state/apt.conf" install --download-only --no-install-recommends "$@"
    for deb in "$state"/archives/*.deb; do dpkg-deb -x "$deb" "$target.part"; done
    rm -rf "$state"
    mv "$target.part" "$target"
}

# Starts Debian's Arm Python on $QEMU_CPU. It passes on its own name, so that virtual environments
# link to it and no binfmt handler is needed.
write_arm_python() {
    cat >"$arm_python" <<END
#!/bin/sh
exec "$work/qemu/usr/bin/qemu-aarch64-static" -L "$work/root" -0 "\$0" "$work/root/usr/bin/python3.11" "\$@"
END
    chmod +x "$arm_python"
}

# onnxruntime reads /proc/cpuinfo, and QEMU 7 would show it the host's.
write_cpuinfo() {
    mkdir -p "$work/root/proc"
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf '%s\t: %s\n' processor "$core" BogoMIPS 108.00 \
            Features "fp asimd evtstrm crc32 cpuid $2" 'CPU implementer' 0x41 \
            'CPU architecture' 8 'CPU variant' 0x0 'CPU part' "$1" 'CPU revision' 3
        echo
    done >"$work/root/proc/cpuinfo"
}

# The device is bare and offline, so the host brings the wheels, as it would to a new Pi.
# Only its Python is emulated, so `deploy` could not try a `stream` there, and ships none.
check_arm() {
    echo "== $QEMU_CPU"
    current=$work/device/current
    cat >"$work/pi.toml" <<END
python = "$arm_python"
directory = "$work/device"
event_engine = false
launcher = ["env", "PIP_NO_INDEX=1"]
END
    "$python" -m spikeldl deploy "$work/cases/count-float16.onnx" --device "$work/pi.toml"
    PYTHONPATH=$current/code "$current/environment/bin/python" "$check" "$work/cases" "$QEMU_CPU"
}

# Runs share one emulated system, whose CPU they set, so they take turns.
mkdir -p "$work"
exec 9>"$work/lock"
flock 9

[ -d "$work/qemu" ] || unpack_debs amd64 "$work/qemu" qemu-user-static
[ -d "$work/root" ] || unpack_debs arm64 "$work/root" python3 libstdc++6 libgomp1
write_arm_python

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PATH=$work/qemu/usr/bin:$PATH "$python" -m pytest -v -m "" "$repo/tests/arm"

rm -rf "$work/cases"
"$python" "$repo/tests/arm_cases.py" "$work/cases" cortex-a72 cortex-a76 x86-64-v3

export QEMU_CPU=cortex-a72
write_cpuinfo 0xd08 ""
check_arm

export QEMU_CPU=cortex-a76
write_cpuinfo 0xd0b "aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
check_arm

# The flags left out are those that QEMU cannot emulate and would warn about.
export QEMU_CPU=Haswell-noTSX,-pcid,-x2apic,-tsc-deadline,-invpcid
echo "== Haswell"
"$work/qemu/usr/bin/qemu-x86_64-static" "$python" "$check" "$work/cases" x86-64-v3 --saturates
