"""Image files as upright RGB pixels. Resizing and cropping are part of the model file."""

import warnings
from pathlib import Path

import numpy as np

from spikeldl.data.readers.table import parsing
from spikeldl.errors import DataError, needs_extra
from spikeldl.formats import PathLike
from spikeldl.limits import check_limit

MAX_PIXELS = 80_000_000
# Pillow knows many more formats, and starts other programs for some.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".ppm", ".pgm", ".pnm"),
}
SUFFIXES = frozenset(suffix for suffixes in _FORMATS.values() for suffix in suffixes)
# A large photo is shrunk by a whole factor to no less than this, which is more than backbones see.
_AMPLE_SIDE = 768


def read_image(path: PathLike) -> np.ndarray:
    """Return uint8 (height, width, 3), turned as its EXIF tag says and laid on white."""
    with needs_extra("images"):
        from PIL import Image, ImageOps

    with (
        Path(path).open("rb") as file,
        parsing(path, "image"),
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        try:
            image: Image.Image = Image.open(file, formats=list(_FORMATS))
        except Image.UnidentifiedImageError:
            raise DataError(f"{path} is no image of a known kind: {', '.join(_FORMATS)}.") from None
        except Image.DecompressionBombError:
            raise DataError(f"{path} has over {MAX_PIXELS:,} pixels. Shrink it.") from None
        check_limit(str(path), image.width * image.height, MAX_PIXELS, "pixels")
        image.draft(None, (_AMPLE_SIDE, _AMPLE_SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            image = Image.fromarray(_to_bytes(np.asarray(image), path))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").reduce(max(1, min(image.size) // _AMPLE_SIDE)))


def list_images(folder: PathLike) -> list[Path]:
    """Return the images in and below `folder`, sorted, without hidden files."""
    folder = Path(folder)
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
    if not paths:
        raise DataError(
            f"There are no images in {folder}. Give a folder of {', '.join(_FORMATS)} files."
        )
    return paths


def _to_bytes(values: np.ndarray, path: PathLike) -> np.ndarray:
    """Scale 16-bit or floating-point grey to 8 bits, where Pillow would clip it."""
    top = 1 if values.dtype.kind == "f" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise DataError(f"{path} has values outside 0 to {top}. Save it with 8 or 16 bits.")
    return np.rint(values.astype(np.float32) * (255 / top)).astype(np.uint8)
