"""An image file as people really save it, to plain RGB pixels."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from evenhand.core.errors import EvenhandError

MAX_PIXELS = 120_000_000

Size = tuple[int, int]
"""Height and width."""
Crop = float | None
"""The share of the shorter side that a central square keeps, or `None` for the whole image."""

_ORIENTATIONS_ON_THEIR_SIDE = (5, 6, 7, 8)

# Our own limit is higher than the one at which Pillow warns, and refuses instead.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class BrokenImageError(Exception):
    """The file holds no usable image. The message is the reason."""


def _open(path: Path) -> Image.Image:
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:
        found = f"over {MAX_PIXELS:,}"
    else:
        if image.width * image.height <= MAX_PIXELS:
            return image
        found = f"{image.width:,} x {image.height:,}"
        image.close()
    raise EvenhandError(
        f"{path} has {found} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels. "
        "Scale it down or cut it into tiles."
    )


def _reason(error: Exception) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return "not an image, or in a format that cannot be read"
    return getattr(error, "strerror", None) or str(error)


def upright_size(path: Path) -> Size:
    """The image's size once EXIF rotation is applied, without decoding it."""
    try:
        with _open(path) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in _ORIENTATIONS_ON_THEIR_SIDE
            return image.size if turned else (image.height, image.width)
    except (OSError, ValueError, SyntaxError) as error:
        raise BrokenImageError(_reason(error)) from None


def decode(path: Path, size: Size, crop: Crop = None) -> np.ndarray:
    try:
        with _open(path) as image:
            # JPEG can decode at a fraction of its size. Twice the target keeps the result sharp.
            image.draft(None, (2 * max(size), 2 * max(size)))
            ImageOps.exif_transpose(image, in_place=True)
            return to_pixels(image, size, crop)
    except (OSError, ValueError, SyntaxError) as error:
        raise BrokenImageError(_reason(error)) from None


def to_pixels(image: Image.Image, size: Size, crop: Crop = None) -> np.ndarray:
    """uint8 of shape (height, width, 3)."""
    box = kept_box(image, size, crop)
    return np.asarray(_to_rgb(image).resize(size[::-1], Image.Resampling.BICUBIC, box))


def kept_box(image: Image.Image, size: Size, crop: Crop) -> tuple[float, float, float, float]:
    """The part that resizing the shorter side and then cropping keeps, rounded as timm rounds."""
    if crop is None:
        return 0, 0, image.width, image.height

    def span(length: int, kept: int) -> tuple[float, float]:
        resized = int(max(size) / crop) * length // min(image.size)
        start = round((resized - kept) / 2)
        return start * length / resized, (start + kept) * length / resized

    (top, bottom), (left, right) = span(image.height, size[0]), span(image.width, size[1])
    return left, top, right, bottom


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise BrokenImageError(
                f"its values lie outside 0 to {white}; save it with 8 or 16 bits"
            )
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
