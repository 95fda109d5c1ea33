import pytest

from spikeldl.cli.main import main
from spikeldl.devices.device import connect
from spikeldl.devices.meters import METERS
from spikeldl.devices.profiles import BUILT_IN, load_profile
from spikeldl.errors import SettingError


@pytest.mark.parametrize("name", ["local", "raspberry-pi", "apple-m1", "android", "lynxi-hp300"])
def test_a_shown_profile_can_be_saved_and_used(name, tmp_path, capsys):
    assert main(["doctor", "--device", name, "--show-profile"]) == 0
    copy = tmp_path / f"{name}.toml"
    copy.write_text(capsys.readouterr().out, encoding="utf-8-sig", newline="\r\n")
    assert load_profile(copy) == load_profile(name)


def test_built_in_profiles_name_meters_that_exist():
    profiles = [load_profile(name) for name in BUILT_IN]
    fitted = [each.for_board(board) for each in profiles for board in ("", *each.boards)]
    assert {each.meter for each in fitted} <= {*METERS, "auto"}


@pytest.mark.parametrize(
    ("board", "meter"),
    [("Raspberry Pi 5 Model B Rev 1.0", "pi5-pmic"), ("Raspberry Pi 4 Model B Rev 1.5", "auto")],
)
def test_pis_are_told_apart_by_what_they_call_themselves(board, meter):
    assert load_profile("raspberry-pi").for_board(board).meter == meter


def test_connecting_applies_the_boards_settings(tmp_path):
    with connect(load_profile("local")) as device:
        (tmp_path / "mine.toml").write_text(f'[boards."{device.board}"]\nthreads = 3\n')
    with connect(load_profile(tmp_path / "mine.toml")) as device:
        assert device.profile.threads == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "unknown setting 'thread'"),
        ("threads = 0", "whole number"),
        ("threads = true", "whole number"),
        ('engine = "gpu"', "one of auto, onnx"),
        ('event_engine = "no"', "true or false"),
        ('launcher = "nice"', "list of words"),
        ('cpu = "cortex-m4"', "one of host"),
        ("python = true", "or false"),
        ("directory = 3", "text"),
        ('[boards."Pi"]\nprecision = "int4"', "one of float16"),
        ("engine = onnx", "not TOML"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SettingError, match=message):
        load_profile(tmp_path / "mine.toml")


def test_an_unknown_profile_lists_the_known_ones():
    with pytest.raises(SettingError, match="raspberry-pi"):
        load_profile("raspberry")


def test_a_remote_profile_without_a_host_asks_for_one():
    with pytest.raises(SettingError, match="--host"), connect(load_profile("raspberry-pi")):
        pass
