"""The preprocessing in a backbone's graph, and the comparison of backbones."""

import numpy as np
import onnx
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from spikeldl.export.images import backbone_file
from spikeldl.runtime.images import Backbone
from tools.backbones import probe, to_int8

CONFIG = {"input_size": (3, 56, 56), "crop_pct": 0.875, "mean": (0.5,) * 3, "std": (0.25,) * 3}


def body(lines):
    text = f"""<ir_version: 9, opset_import: ["" : 18]>
        body (float[n, 3, 56, 56] x) => (float[n, m] y) {lines}"""
    return onnx.parser.parse_model(text).SerializeToString()


def backbone(network):
    return Backbone(backbone_file(network, 56, 0.875, CONFIG["mean"], CONFIG["std"]))


@pytest.mark.parametrize(
    ("height", "width", "box"),
    [
        (400, 640, (145, 25, 495, 375)),
        (320, 80, (5, 125, 75, 195)),
        (32, 32, (2, 2, 30, 30)),
        (1, 3, (1, 0, 2, 1)),
    ],
)
def test_network_sees_the_centre_as_pillow_resizes_it(height, width, box):
    photo = np.ascontiguousarray(load_sample_image("flower.jpg")[:height, :width])
    seen = backbone(body("{ y = Flatten(x) }"))(photo[None]).reshape(3, 56, 56)
    expected = Image.fromarray(photo).crop(box).resize((56, 56), Image.Resampling.BICUBIC)
    # Pillow rounds and clips to bytes after each of its two passes.
    np.testing.assert_allclose(255 * (seen.transpose(1, 2, 0) / 4 + 0.5), expected, atol=3)


def test_int8_rival_is_quantised_and_close():
    network = body("<float[1, 3, 1, 1] w = {0.3, -0.2, 0.1}> { c = Conv(x, w) y = Flatten(c) }")
    photo = load_sample_image("china.jpg")[None]
    exact, rounded = (backbone(one)(photo) for one in (network, to_int8(network, CONFIG, photo)))
    assert len(np.unique(rounded)) <= 256 < len(np.unique(exact))
    assert np.corrcoef(exact, rounded)[0, 1] > 0.99


@pytest.mark.parametrize("few_shot", [False, True])
def test_probe_scores_only_images_that_it_has_not_seen(few_shot):
    classes = np.repeat(np.arange(4), 25)
    noise = np.random.default_rng(0).normal(size=(100, 200))
    assert probe(noise, classes, few_shot=few_shot) < 0.4
    assert probe(np.eye(4)[classes], classes, few_shot=few_shot) == 1
