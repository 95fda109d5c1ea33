"""A new model must fit the programs that use the running one, whichever spikeldl deployed that."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from deployed_models import assert_runs
from networks import random_network

from spikeldl.cli.main import main
from spikeldl.devices.replacement import differences
from spikeldl.export import export
from spikeldl.runtime import read_info
from spikeldl.schema import Schema

TESTS = Path(__file__).parents[1]
RELEASE_0_2_0 = "373aedd"
NAMES = tuple("abcdefghijkl")
OLD = Schema(tuple("vwxyz"), NAMES, categories={1: ("red", "blue")}, gaps=(2,))


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({}, None),
        ({"gaps": (2, 3)}, None),
        ({"gaps": ()}, "'c' may no longer be missing."),
        ({"label_names": tuple("wvxyz")}, "Label 1 is 'w', not 'v'."),
        ({"feature_names": NAMES[::-1]}, "Feature 1 is 'l', not 'a'."),
        ({"feature_names": None}, "Feature 1 is 'feature_1', not 'a'."),
        ({"categories": {1: ("blue", "red")}}, "In 'b': Category 1 is 'blue', not 'red'."),
        ({"categories": {}}, "In 'b': The category count is 0, not 2."),
    ],
)
def test_what_a_caller_would_notice_is_named(models, changes, found):
    old = replace(read_info(models[0]), schema=OLD)
    new = replace(old, schema=replace(OLD, **changes))
    assert next(iter(differences(old, new)), None) == found


@pytest.fixture
def spikeldl_0_2_0(tmp_path):
    """Run the released code itself, from this clone's history."""
    archive = ["git", "archive", RELEASE_0_2_0, "spikeldl"]
    packed = subprocess.run(archive, cwd=TESTS.parent, capture_output=True)
    if packed.returncode:
        pytest.skip("needs a clone with the history of release 0.2.0")
    subprocess.run(["tar", "-x"], input=packed.stdout, cwd=tmp_path, check=True)

    def run(*words):
        argv = [sys.executable, "-m", "spikeldl", *words]
        return subprocess.check_output(argv, cwd=tmp_path, text=True)

    assert run("--version") == "spikeldl 0.2.0\n"
    return run


def test_a_release_of_0_2_0_is_protected_and_can_be_returned_to(
    spikeldl_0_2_0, home, write_profile, device_directory, tmp_path, capsys
):
    old, new = TESTS / "samples/model-v1.onnx", tmp_path / "new.onnx"
    for _ in range(2):
        command = spikeldl_0_2_0("deploy", old, "--device", write_profile(event_engine=False))
    assert not list(device_directory.glob("code/*/spikeldl/devices/releases.sh"))
    export(random_network(n_features=read_info(old).n_features + 1), new)
    options = ["--device", write_profile(engine="auto"), "--no-python"]
    assert main(["deploy", str(new), *options]) == 1
    said = capsys.readouterr().err
    assert "The feature count is" in said and "--force" in said
    assert main(["deploy", str(new), *options, "--force"]) == 0
    assert_runs(command, new)
    for _ in range(2):
        assert main(["deploy", "--rollback", *options]) == 0
    assert_runs(command, old)
