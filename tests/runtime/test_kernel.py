"""The compiled kernel gives the simulator's answers on every CPU, and stays in its buffers."""

import ctypes
import mmap
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
from networks import random_network, random_rows

from spikeldl.errors import SettingError
from spikeldl.formats import cache_folder
from spikeldl.network import encode, simulate
from spikeldl.network.integer import to_integers
from spikeldl.network.simulation import trunk_outputs
from spikeldl.runtime.engines.event.compiler import compile_object, compiled_bytes, load_object
from spikeldl.runtime.engines.event.cpus import CPUS, Cpu
from tools.speed.emulator import EMULATED_CPUS, emulate

# Spikes are exact; only the head's float32 rounding differs. One wrong spike moves about 1e-3.
ROUNDING = 1e-5
# Each family of x86 instructions, by what the host needs in order to run it.
X86 = {
    "sse2": "",
    "avxvnni": "+avx2,+fma,+avxvnni",
    "avx512vnni": "+avx512vnni,+avx512bw,+avx512vl",
}
HERE = ["host", "x86-64-v3", *X86]
EVERYWHERE = [*HERE, *EMULATED_CPUS]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def guarded(content, at_end):
    """Return a copy of `content` that touches a page which may be neither read nor written."""
    page, size = mmap.PAGESIZE, -(-len(content) // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for guard in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + guard), page, 0) == 0
    copy = pages[page + at_end * (size - len(content)) :][: len(content)]
    copy[:] = np.frombuffer(content, np.uint8)
    return copy


def runner(network, cpu, **options):
    """Return a function from rows to the kernel's status and answers."""
    if cpu in EMULATED_CPUS:
        compiled = compile_object(network, cpu, **options)

        def emulated(X):
            outcome = emulate(compiled, cpu, X, network.n_labels)
            return outcome.status, outcome.distributions

        return emulated
    needed = "avx2" if cpu == "x86-64-v3" else cpu
    if cpu != "host" and not llvm.get_host_cpu_features().get(needed):
        pytest.skip(f"this CPU has no {needed}")
    if cpu != "host":
        cpu = Cpu("", "x86-64", X86[cpu]) if cpu in X86 else CPUS[cpu]
        cpu = replace(cpu, triple=llvm.get_process_triple())
    compiled = compile_object(network, cpu, **options)
    address_of = load_object(compiled.content)
    signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)

    def native(X):
        for at_end in (False, True):  # At the end, the scratch also has an odd alignment.
            sizes = 4 * len(X) * network.n_labels, compiled.scratch_bytes
            rows, out, scratch = (
                guarded(b, at_end) for b in (X.tobytes(), *(b"\xff" * n for n in sizes))
            )
            predict = signature(address_of("model_predict"))
            status = predict(rows.ctypes.data, out.ctypes.data, len(X), scratch.ctypes.data)
        return status, out.view(np.float32).reshape(len(X), -1)

    return native


def assert_agrees(network, cpu, X, **options):
    status, found = runner(network, cpu, **options)(X)
    assert status == 0
    np.testing.assert_allclose(found, simulate(network, X), atol=ROUNDING)


def random_case(number, seed):
    """Return a network and rows. Five numbers in a row cover each kind of network."""
    rng = np.random.default_rng([seed, number])
    kind = ("count", "projected", "mlp", "stepwise", "views")[number % 5]
    n_features = int(rng.integers(1, 300))
    gaps = tuple(np.flatnonzero(rng.random(n_features) < rng.choice([0, 0.2])))
    steps = [7, 15, 31, 63, 127] if number % 5 < 2 else [1, 3, 7]
    network = random_network(
        n_features,
        width=int(rng.integers(1, 300)),
        depth=int(rng.integers(1, 5)),
        n_labels=int(rng.integers(2, 40)),
        n_steps=None if kind == "mlp" else int(rng.choice(steps)),
        key_width=int(rng.choice([0, 0, 2, 4, 18])),
        output=rng.choice(["softmax", "lnf"]),
        views=kind == "views",
        bent=rng.random() < 0.5,
        seed=number,
        projection=int(rng.integers(1, 70)) if kind in ("projected", "mlp") else None,
        n_extra_inputs=int(rng.choice([0, rng.integers(1, 80)])),
        gaps=gaps,
    )
    # Wrong densities change the code, and must change no answer.
    densities = tuple(rng.choice([0.01, 0.2, 1.0], len(network.layers) + 1))
    schedule = "stepwise" if kind in ("stepwise", "views") else "count"
    X = random_rows(39, n_features, seed=number)
    X[::3, list(gaps)] = np.nan
    X[1], X[2] = -3e38, 3e38
    return to_integers(replace(network, densities=densities), schedule), X


@pytest.mark.parametrize("number", range(5))
@pytest.mark.parametrize("cpu", EVERYWHERE)
def test_random_network_gives_the_simulators_answers(cpu, number):
    network, X = random_case(number, seed=EVERYWHERE.index(cpu))
    assert_agrees(network, cpu, X if cpu in HERE else X[:5])


@pytest.mark.parametrize("cpu", EVERYWHERE)
def test_ties_round_to_even_and_no_current_is_fused(cpu):
    network = to_integers(random_network(width=64, depth=1, key_width=0))
    X = (np.arange(12, dtype=np.float32)[None] * 9 + 0.5) / 16 - 4
    first, gain = network.trunk[0], np.linspace(0.1, 0.9, 64, dtype=np.float32)
    products = np.rint(encode(network.encoding, X)[0]) @ first.weight.T.astype(np.float32) * gain
    # Every charge is exactly 4. Without the product's rounding, half of them would fall short.
    network = replace(network, trunk=(replace(first, gain=gain, bias=4 - products),))
    assert (trunk_outputs(network, X)[0] == 4).all()
    assert_agrees(network, cpu, X)


@pytest.mark.parametrize("cpu", ["host", "x86-64-v3", "cortex-a76", "armv7", "cortex-m4"])
def test_one_hot_rows_are_answered_whether_nearly_empty_or_full(cpu):
    network = to_integers(random_network(700, width=32, depth=2, key_width=0))
    encoding = replace(network.encoding, centre=np.zeros(700), scale=np.full(700, 127))
    first = replace(network.trunk[0], bias=np.full(32, 5, np.float32))
    network = replace(network, encoding=encoding, trunk=(first, network.trunk[1]))
    X = np.float32(random_rows(5, 700) > np.c_[[9, 2.5, 2, 0, -9]])
    assert_agrees(network, cpu, X)


@pytest.mark.parametrize("skip_zeros", [False, True])
@pytest.mark.parametrize("cpu", ["host", "x86-64-v3", "cortex-a72", "cortex-m4"])
def test_largest_counts_and_weights_overflow_no_sum(cpu, skip_zeros):
    network = to_integers(random_network(4, width=600, depth=1, n_steps=None, key_width=0))
    saturated = replace(network.trunk[0], bias=np.full(600, 1e9, np.float32))
    weight = np.repeat(np.int8([[127], [-127], [-127], [127], [1]]), 600, axis=1)
    readout = replace(network.readout, weight=weight, gain=np.full(5, 1e-7, np.float32))
    network = replace(network, trunk=(saturated,), readout=readout)
    assert_agrees(network, cpu, random_rows(2, 4), skip_zeros=skip_zeros)


@pytest.mark.parametrize("cpu", ["host", "x86-64-v3", "cortex-m4"])
def test_more_inputs_than_16_bits_can_number(cpu):
    network = to_integers(random_network(66_000, width=4, depth=1, key_width=0))
    X = np.full((2, 66_000), -4, np.float32)
    X[:, [3, 65_999]] = [[4, -4], [-4, 4]]
    first = replace(network.trunk[0], gain=np.float32([1e-3] * 4), bias=np.float32([7] * 4))
    assert_agrees(replace(network, trunk=(first,), densities=(1e-4, 1.0)), cpu, X)


@pytest.mark.parametrize("cpu", ["host", "x86-64-v3", "cortex-a72", "armv7", "cortex-m4"])
def test_first_refused_row_is_named_and_those_before_it_are_answered(cpu):
    network = random_network(21, width=8, depth=1, gaps=(1, 2))
    schema = replace(network.schema, categories={2: tuple("abc"), 5: tuple("ab")})
    network, X = to_integers(replace(network, schema=schema)), random_rows(20, 21)
    X[:, 2], X[:, 5], X[3, 1:3] = 2, 0, np.nan
    run = runner(network, cpu)
    assert run(X)[0] == 0
    bad = [(20, np.nan), (1, np.inf), (0, -np.inf), (2, 3), (2, -1), (2, 0.5), (5, np.nan)]
    for row, (column, value) in zip([0, 1, 15, 16, 17, 18, 19], bad, strict=True):
        spoilt = X.copy()
        spoilt[row:, column] = value
        status, found = run(spoilt)
        assert status == row + 1
        np.testing.assert_allclose(found[:row], simulate(network, X)[:row], atol=ROUNDING)


def test_size_is_the_weights_and_a_few_kilobytes_of_code():
    network = to_integers(random_network(100, width=128, depth=3, key_width=0))
    n_weights = 128 * (100 + 128 + 128 + 5)
    for cpu in ("cortex-m4", "apple-m1"):
        assert n_weights < compiled_bytes(network, cpu) < n_weights + 20_000


def test_cache_holds_no_weights_and_a_damaged_entry_is_made_again():
    one, other = (to_integers(random_network(seed=seed)) for seed in (1, 2))
    expected = compile_object(one, "host")
    (entry,) = cache_folder("kernels").iterdir()
    whole, made = entry.read_bytes(), entry.stat().st_ino
    assert_agrees(other, "host", random_rows(3))
    assert [path.stat().st_ino for path in entry.parent.iterdir()] == [made]
    entry.write_bytes(whole[:-20])
    assert compile_object(one, "host") == expected
    assert entry.read_bytes() == whole


@pytest.mark.parametrize(("cpu", "prefix"), [("z80", "model"), ("host", 'a"b')])
def test_unknown_cpu_and_bad_prefix_are_refused(cpu, prefix):
    with pytest.raises(SettingError, match=r"Unknown CPU|no C name"):
        compile_object(to_integers(random_network()), cpu, prefix)
