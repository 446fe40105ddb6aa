import numpy as np
import pytest
from PIL import ExifTags, Image

from evenhand import EvenhandError
from evenhand.vision.data import decoding
from evenhand.vision.data.decoding import BrokenImageError, decode, upright_size
from evenhand.vision.data.images import FileImages
from evenhand.vision.data.pixels import decode_once

SIZE = (32, 48)
QUARTERS = np.array([[[204, 51, 51], [51, 204, 51]], [[51, 51, 204], [255, 255, 255]]], np.uint8)
COLOURED = QUARTERS.repeat(16, 0).repeat(24, 1)
GREY = COLOURED[..., 0]


def picture():
    return Image.fromarray(COLOURED)


def see_through():
    pixels = np.dstack([COLOURED, np.full(SIZE, 255, np.uint8)])
    pixels[16:, 24:] = 0
    return Image.fromarray(pixels)


def on_its_side(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture().rotate(90, expand=True).save(path, exif=exif, quality=100, subsampling=0)


COLOURED_FORMS = {
    "palette.png": lambda path: picture().quantize(4).save(path),
    "cmyk.jpg": lambda path: picture().convert("CMYK").save(path, quality=100),
    "transparent.png": lambda path: see_through().save(path),
    "transparent.gif": lambda path: see_through().save(path),
    "turned.jpg": on_its_side,
    "lossless.webp": lambda path: picture().save(path, lossless=True),
    "scan.tiff": lambda path: picture().save(path, compression="tiff_lzw"),
    "really-png.jpg": lambda path: picture().save(path, "PNG"),
    "LOUD.PNG": lambda path: picture().save(path),
    "larger.png": lambda path: picture().resize((96, 128), Image.Resampling.NEAREST).save(path),
}
GREY_FORMS = {
    "grey.png": GREY,
    "16-bit.png": GREY.astype(np.uint16) * 257,
    "16-bit.tiff": GREY.astype(np.uint16) * 257,
    "float.tiff": GREY.astype(np.float32) / 255,
}


@pytest.mark.parametrize("name", COLOURED_FORMS)
def test_each_form_gives_the_same_picture(name, tmp_path):
    COLOURED_FORMS[name](tmp_path / name)
    assert np.abs(decode(tmp_path / name, SIZE).astype(int) - COLOURED).mean() < 2


@pytest.mark.parametrize("name", GREY_FORMS)
def test_grey_keeps_its_shades_at_any_depth(name, tmp_path):
    Image.fromarray(GREY_FORMS[name]).save(tmp_path / name)
    np.testing.assert_array_equal(decode(tmp_path / name, SIZE), np.dstack([GREY] * 3))


def test_the_size_of_a_turned_photo_is_upright(tmp_path):
    on_its_side(tmp_path / "a.jpg")
    assert upright_size(tmp_path / "a.jpg") == SIZE


@pytest.mark.parametrize("kept", [0, 10, 700])
def test_a_cut_file_is_broken(kept, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    Image.fromarray(noise).save(file := tmp_path / "a.jpg")
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(BrokenImageError):
        decode(file, SIZE)


def test_an_image_past_the_limit_is_refused(tmp_path):
    Image.new("1", (11_000, 11_000)).save(tmp_path / "map.png")
    with pytest.raises(EvenhandError, match=r"map\.png has 11,000 x 11,000 pixels.*120 megapixels"):
        decode(tmp_path / "map.png", SIZE)


def test_the_cache_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    files = [tmp_path / f"{index}.png" for index in range(3)]
    for file in files:
        picture().save(file)
    decode_once(FileImages(files), SIZE)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "_open", lambda path: pytest.fail("decoded again"))
        again = decode_once(FileImages(files), SIZE)
    np.testing.assert_array_equal(again.take(np.array([1]))[0], COLOURED)
    Image.new("RGB", SIZE).save(files[1])
    assert decode_once(FileImages(files), SIZE).take(np.array([1])).max() == 0


@pytest.mark.parametrize("shape", [(183, 275), (499, 333), (256, 256), (90, 700)])
@pytest.mark.parametrize("crop", [0.875, 0.95, 1])
def test_a_crop_is_that_of_timm(tmp_path, shape, crop):
    from timm.data import create_transform

    coarse = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)
    photo = Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC)
    photo.save(tmp_path / "photo.png")
    usual = create_transform(224, interpolation="bicubic", crop_pct=crop, normalize=False)
    expected = usual(photo).permute(1, 2, 0).numpy().astype(int)
    gaps = np.abs(decode(tmp_path / "photo.png", (224, 224), crop) - expected)
    assert gaps.max() <= 2 and gaps.mean() < 0.05
