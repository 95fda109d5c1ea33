import numpy as np
import pytest
from PIL import Image

from spikeldl.data.labels.image_labels import load_image_labels
from spikeldl.data.readers.images import read_image
from spikeldl.errors import DataError

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]


def saved(tmp_path, image, name="a.png", **options):
    image.save(tmp_path / name, **options)
    return read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (GREY, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.pgm"),
        (GREY.astype(np.float32) / 255, "a.tif"),
    ],
)
def test_grey_of_any_depth_becomes_the_same_rgb(tmp_path, values, name):
    np.testing.assert_array_equal(saved(tmp_path, Image.fromarray(values), name).T, [GREY.T] * 3)


def test_a_palette_is_looked_up(tmp_path):
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    image.putpalette(PIXELS.tobytes())
    np.testing.assert_array_equal(saved(tmp_path, image), PIXELS)


def test_transparent_parts_become_white(tmp_path):
    alpha = np.where(GREY > 127, 255, 0).astype(np.uint8)[..., None]
    found = saved(tmp_path, Image.fromarray(np.dstack([PIXELS, alpha])))
    np.testing.assert_array_equal(found, np.where(alpha, PIXELS, 255))


def test_a_photo_taken_sideways_comes_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    found = saved(tmp_path, Image.fromarray(np.rot90(PIXELS)), exif=exif)
    np.testing.assert_array_equal(found, PIXELS)


@pytest.mark.parametrize("name", ["a.jpg", "a.bmp"])
def test_a_large_photo_is_shrunk(tmp_path, name):
    found = saved(tmp_path, Image.new("RGB", (2000, 1600), (200, 30, 90)), name)
    assert found.shape == (800, 1000, 3)
    np.testing.assert_allclose(found[400, 500], (200, 30, 90), atol=2)  # JPEG rounds colours.


def test_damaged_foreign_and_huge_images_are_refused(tmp_path):
    with pytest.raises(DataError, match="90,000,000 pixels, but the limit"):
        saved(tmp_path, Image.new("1", (10_000, 9_000)))
    with pytest.raises(DataError, match="no image of a known kind"):
        saved(tmp_path, Image.fromarray(PIXELS), "b.png", format="EPS")
    saved(tmp_path, Image.fromarray(PIXELS))
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:70])
    with pytest.raises(DataError, match=r"a\.png.*damaged"):
        read_image(tmp_path / "a.png")


@pytest.fixture
def load(tmp_path):
    folder = tmp_path / "photos"
    for name in ("1.JPG", "2.png", "old/3.png", "new/3.png", "._1.JPG"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()

    def load_text(text, labels="pet", **options):
        (tmp_path / "labels.csv").write_text(text)
        found = load_image_labels(folder, tmp_path / "labels.csv", labels, **options)
        return [path.relative_to(folder).as_posix() for path in found.paths], found.D.tolist()

    return load_text


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("photo,pet\n2.png,dog\nold/3.png,cat\n", "pet"),
        ("pet;photo\ndog;2\ncat;old\\3.PNG\n", "pet"),
        ("n,photo,pet\n1,photos/2.png,dog\n2,./old/3.png,cat\n", "pet"),
        ("2.png,dog\nold/3.png,cat\n", "2"),
    ],
)
def test_a_table_may_name_its_images_in_several_ways(load, caplog, text, labels):
    caplog.set_level("INFO")
    assert load(text, labels) == (["2.png", "old/3.png"], [[0, 1], [1, 0]])
    assert "2 images are not in" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [("9.png", "0 images"), ("3.png", "2 images"), ("../labels.csv", "0 images"), ("2", "already")],
)
def test_a_row_without_an_image_of_its_own_is_named(load, name, message):
    with pytest.raises(DataError, match=f"row 3, column 'photo'.*{message}"):
        load(f"photo,pet\n2.png,dog\n{name},cat\n")


def test_votes_on_images_are_pooled(load):
    found = load("photo,pet\n2.png,dog\n1.jpg,cat\n2.png,cat\n", votes_by="photo")
    assert found == (["2.png", "1.JPG"], [[0.5, 0.5], [1, 0]])


def test_images_of_one_subject_are_a_group(tmp_path):
    for number in range(4):
        Image.fromarray(PIXELS).save(tmp_path / f"{number}.png")
    rows = "".join(f"{n}.png,S{n // 2},{'ab'[n % 2]}\n" for n in range(4))
    (tmp_path / "labels.csv").write_text("file,subject,mood\n" + rows)
    found = load_image_labels(tmp_path, tmp_path / "labels.csv", "mood")
    assert found.groups.tolist() == [0, 0, 1, 1]
    assert [column.role for column in found.schema.columns] == ["group", "label"]
