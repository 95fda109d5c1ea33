"""From a folder of images, through the default backbone, to one ONNX file and its answers."""

import csv
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

from spikeldl.cli.main import main
from spikeldl.data.readers.images import read_image
from spikeldl.errors import DataError, SettingError
from spikeldl.network import load_network, simulate
from spikeldl.runtime import Predictor
from spikeldl.vision import DEFAULT_BACKBONE, extract_features, resolve_backbone

WEIGHTS = resolve_backbone(DEFAULT_BACKBONE)
PHOTOS = ("china", "flower")
KINDS = ("plain", "grey", "rgba", "turned")


def crop(photo, seed):
    top, left = np.random.default_rng(seed).integers(60, 160, size=2)
    return Image.fromarray(load_sample_image(f"{photo}.jpg")[top : top + 200, left : left + 300])


def save(image, kind, path):
    exif = Image.Exif()
    if kind == "turned":
        exif[ExifTags.Base.Orientation] = 6
        image = image.transpose(Image.Transpose.ROTATE_90)
    image.convert({"grey": "L", "rgba": "RGBA"}.get(kind, "RGB")).save(path, exif=exif)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds photos/, labels.csv and the run that was trained on them."""
    weights = huggingface_hub.try_to_load_from_cache(f"timm/{WEIGHTS}", "model.safetensors")
    if not weights and not os.environ.get("CI"):
        pytest.skip(f"needs the weights of timm/{WEIGHTS}, which `make test` fetches")
    folder = tmp_path_factory.mktemp("images")
    (folder / "photos").mkdir()
    lines = ["file,subject"]
    for photo in PHOTOS:
        for seed in range(12):
            save(crop(photo, seed), KINDS[seed % 4], folder / "photos" / f"{photo}{seed}.png")
            lines.append(f"{photo}{seed}.png,{photo}")
    (folder / "labels.csv").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("HF_HUB_CACHE", huggingface_hub.constants.HF_HUB_CACHE)
        patch.chdir(folder)
        command = "train labels.csv --labels subject --images photos --out run --width 64 --depth 2"
        assert main([*command.split(), "--epochs", "9", "--subtasks", "0"]) == 0
        yield folder


@pytest.fixture(scope="module")
def unseen(folder):
    """New crops of each photo, saved in every kind."""
    paths = []
    for photo in PHOTOS:
        for kind in KINDS:
            paths.append(folder / f"unseen-{photo}-{kind}.png")
            save(crop(photo, 99), kind, paths[-1])
    return paths


@pytest.mark.parametrize("engine", ["onnx", "event"])
def test_file_gives_the_hosts_answers_with_no_torch(folder, unseen, engine):
    code = "import sys; sys.modules['torch'] = None; import spikeldl.cli.main as m; m.main()"
    argv = [sys.executable, "-c", code, "predict", "run/snn.onnx", *unseen, "--engine", engine]
    printed = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    header, *rows = csv.reader(printed.splitlines())
    assert header == ["file", *PHOTOS]
    found = np.array([row[1:] for row in rows], float)
    host = simulate(load_network("run/snn.npz"), extract_features(unseen))
    np.testing.assert_allclose(found, host, atol=1e-5)
    assert found.argmax(axis=1).tolist() == [0] * 4 + [1] * 4
    assert np.array_equal(found[[2, 3, 6, 7]], found[[0, 0, 4, 4]])


def test_features_are_timms_own(folder, unseen):
    model = timm.create_model(WEIGHTS, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    with torch.no_grad():
        expected = model(transform(Image.open(unseen[0]))[None])[0].numpy()
    found, other = extract_features([unseen[0], unseen[4]])
    # The crop may lie one pixel aside, and the weights are stored in half precision.
    assert np.corrcoef(found, expected)[0, 1] > 0.98 > 0.6 > np.corrcoef(other, expected)[0, 1]


def test_stock_onnxruntime_takes_frames_of_any_size(folder, unseen):
    frames = np.stack([read_image(path)[:90, :170] for path in unseen[::4]])
    (stock,) = onnxruntime.InferenceSession("run/snn.onnx").run(None, {"pixels": frames})
    np.testing.assert_allclose(Predictor("run/snn.onnx").predict(frames), stock, atol=1e-5)


def test_file_holds_no_path_of_the_host(folder):
    assert sys.prefix.encode() not in (folder / "run/snn.onnx").read_bytes()


def test_features_are_cached_by_content(folder):
    path = folder / "changing.png"
    crop("china", 50).save(path)
    entries = set((folder / "cache").rglob("*.npy"))
    first = extract_features([path])
    (entry,) = set((folder / "cache").rglob("*.npy")) - entries
    np.save(entry, first[0] + 1)
    assert np.array_equal(extract_features([path]), first + 1)
    crop("flower", 50).save(path)
    assert not np.allclose(extract_features([path]), first + 1)


@pytest.mark.parametrize("pixels", [np.zeros((9, 9, 3)), np.zeros((1, 999, 3), np.uint8)])
def test_other_arrays_are_refused(folder, pixels):
    with pytest.raises(DataError, match="pixels"):
        Predictor("run/snn.onnx").predict(pixels)


def test_unknown_backbone_is_named(folder, unseen):
    with pytest.raises(SettingError, match="no model 'resnet19'"):
        extract_features(unseen, "resnet19")
