"""`stream` reads and writes numbers exactly as Python does."""

import subprocess
from decimal import Decimal, localcontext

import numpy as np
import pytest

from spikeldl.native.linking import DRIVER

ECHO = r"""
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include "numbers.h"
int main(void) {
    static char buffer[4096], *line = buffer + REACH, text[64];
    for (float value; fgets(line, 4000, stdin); puts(text)) {
        const char *end = read_short_number(line, &value);
        if (!end) end = read_number(line, &value);
        if (!end || *end != ',') *write_number(text, 7) = 0, printf("refused ");
        else printf("%a ", value), *write_degree(text, value <= 1 ? value : 0) = 0;
    }
}
"""


@pytest.fixture(scope="module")
def echo(cc, tmp_path_factory):
    program = tmp_path_factory.mktemp("numbers") / "echo"
    program.with_suffix(".c").write_text(ECHO)
    checks = "-fsanitize=undefined,bounds", "-fsanitize-undefined-trap-on-error"
    cc("-O1", *checks, "-ffp-contract=off", "-I", DRIVER.parent, f"{program}.c", "-o", program)

    def run(texts):
        lines = "".join(f"{text},\n" for text in texts)
        done = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
        return zip(*map(str.split, done.stdout.splitlines()), strict=True)

    return run


def any_floats(n, below):
    return (
        np.random.default_rng(0)
        .integers(np.float32(below).view("i4"), size=n, dtype="i4")
        .view("f4")
    )


def near_ties():
    """Yield the middles of neighbouring floats, and the ends of the doubles that round to them."""
    for low in [*any_floats(1500, 3e38), np.float32(0), np.float32(2**24)]:
        middle = (float(low) + float(np.nextafter(low, np.float32("inf")))) / 2
        yield from (repr(middle), f"{middle:.18e}", f"{middle:.15g}")
        with localcontext(prec=400):
            for towards in (0, np.inf):
                end = (Decimal(middle) + Decimal(np.nextafter(middle, towards))) / 2
                yield from (f"{end:e}", f"{end.next_plus():f}", f"{end.next_minus():e}")


def test_text_gives_pythons_float32(echo):
    rng = np.random.default_rng(1)
    values = rng.normal(size=4000) * 10.0 ** rng.integers(-48, 42, size=4000)
    texts = [form % value for form in ("%g", "%.9g", "%.17g", "%.18e", "%f") for value in values]
    texts += [f"{value:.{at % 15}f}" for at, value in enumerate(rng.lognormal(0, 9, 9000) - 1)]
    texts += [
        "-0",
        "+.5",
        "5.",
        "007",
        "1E+2",
        "0e999999999999",
        "1e-999999999999",
        "1e999999999999",
    ]
    texts += ["0." + "0" * 900 + "1e901", "1" + "0" * 900 + "e-900", *near_ties()]
    texts += [f"{digits}e{power}" for digits in ("1", "0." + "9" * 25) for power in range(-50, 40)]
    found = np.float32([float.fromhex(text) for text in next(echo(texts))])
    with np.errstate(over="ignore"):
        expected = np.float32([float(text) for text in texts])
    assert [texts[at] for at in np.flatnonzero(found.view("i4") != expected.view("i4"))] == []


def test_other_text_is_refused(echo):
    texts = [
        "",
        "-",
        ".",
        "-.",
        "1-",
        "1:",
        "e5",
        "1e",
        "1e+",
        "1.2.3",
        "0x10",
        "1_000",
        "--1",
        "1 2",
        "1.5é",
        "nan",
    ]
    assert set(next(echo(texts))) == {"refused"}


def test_degrees_are_written_as_predict_writes_them(echo):
    tens = np.float32(10.0 ** np.arange(-45, 1))
    ties = np.arange(1, 2048, dtype="f4") / 2048
    degrees = np.r_[any_floats(30000, 1), tens, np.nextafter(tens, 0, dtype="f4"), ties].tolist()
    _, found = echo(degrees)
    assert list(found) == [f"{degree:.7g}" for degree in degrees]
