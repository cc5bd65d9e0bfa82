import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

import fastread
from fastread import _image, open_images
from fastread.formats.images import pixels
from fastread.formats.images.options import ImageOptions

SIDES = st.integers(1, 70)


def fitted(image, height, width):
    return np.atleast_3d(ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR))


def scaled(image, height, width):
    return pixels.as_row(image, ImageOptions((height, width), "RGB", upright=True), seed=0)


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(int) - theirs).max()


@given(SIDES, SIDES, SIDES, SIDES)
def test_scaling_is_within_a_level_of_pillows(noise, rows, columns, height, width):
    image = noise(rows, columns)
    assert difference(scaled(image, height, width), fitted(image, height, width)) <= 1


@given(SIDES, SIDES, SIDES, SIDES)
def test_every_cpu_scales_to_the_same_bytes(noise, rows, columns, height, width):
    rgbx = np.asarray(noise(rows, columns).convert("RGBA"))
    ours, portable = np.empty((2, height, width, 3), np.uint8)
    _image.scale(rgbx, (0.25, 0, columns, rows - 0.5), ours)
    _image.scale(rgbx, (0.25, 0, columns, rows - 0.5), portable, portably=True)
    np.testing.assert_array_equal(ours, portable)


@pytest.mark.parametrize(("setting", "value"), [("block_size", 4096), ("alignment", 64)])
def test_an_image_in_several_blocks_or_with_padded_rows(noise, setting, value):
    usual, change = getattr(Image.core, f"get_{setting}")(), getattr(Image.core, f"set_{setting}")
    change(value)
    try:
        image = noise(50, 61)
        out = scaled(image, 50, 61)
    finally:
        change(usual)
    np.testing.assert_array_equal(out, image)


def test_white_stays_white_however_far_it_shrinks():
    assert scaled(Image.new("RGB", (1500, 1500), "white"), 1, 1).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("box", [(0, 0, 5, 4), (-1, 0, 4, 4), (0, 2, 4, 2), (0, 0, 4, np.nan)])
def test_the_scaler_refuses_a_box_outside_the_image(box):
    with pytest.raises(ValueError, match="empty or leaves the image"):
        _image.scale(np.zeros((4, 4, 4), np.uint8), box, np.zeros((2, 2, 3), np.uint8))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "CMYK", "YCbCr", "HSV"])
def test_a_batch_is_converted_scaled_and_cropped(folder, noise, mode):
    images = [noise(40, 90), noise(64, 30), noise(5, 7)]
    for number, image in enumerate(images):
        folder.save(f"{number}.png", image)
    batch = open_images(folder, size=(16, 24), mode=mode).take([2, 0, 1, 0])["image"]
    expected = np.stack([fitted(images[row].convert(mode), 16, 24) for row in (2, 0, 1, 0)])
    assert batch.dtype == np.uint8
    assert difference(batch, expected) <= 1


def test_the_column_is_an_ordinary_array(folder, noise):
    images = np.stack([noise(6, 8) for _ in range(3)])
    for number, image in enumerate(images):
        folder.save(f"{number}.png", Image.fromarray(image))
    column = open_images(folder, size=(6, 8))["image"]
    assert column.shape == images.shape
    np.testing.assert_array_equal(column[::-1, 2:4, :, 1], images[::-1, 2:4, :, 1])
    np.testing.assert_array_equal(column.submit([1, 1]).result(), images[[1, 1]])
    np.testing.assert_array_equal(fastread.concat([column, column])[[5, 0]], images[[2, 0]])
    out = np.empty((2, 6, 8, 3), np.uint8)
    assert column.take([2, 0], out=out) is out
    np.testing.assert_array_equal(out, images[[2, 0]])
    assert column.take([]).shape == (0, 6, 8, 3)


ORANGE = Image.new("RGB", (20, 20), (200, 100, 50))
DEEP = np.full((20, 20), 0x80FF, np.uint16)
KINDS = {
    "grey.jpg": (Image.new("L", (20, 20), 90), {}, (90, 90, 90)),
    "bits.png": (Image.new("1", (20, 20), 1), {}, (255, 255, 255)),
    "palette.gif": (ORANGE.quantize(), {}, (200, 100, 50)),
    "clear.png": (ORANGE.quantize(), {"transparency": b"\x80"}, (200, 100, 50)),
    "cmyk.jpg": (ORANGE.convert("CMYK"), {}, (200, 100, 50)),
    "progressive.jpg": (ORANGE, {"progressive": True}, (200, 100, 50)),
    "alpha.png": (Image.new("RGBA", (20, 20), (200, 100, 50, 9)), {}, (200, 100, 50)),
    "grey-alpha.png": (Image.new("LA", (20, 20), (90, 9)), {}, (90, 90, 90)),
    "16.png": (Image.fromarray(DEEP), {}, (128, 128, 128)),
    "16.pgm": (Image.fromarray(DEEP.astype(np.int32)), {}, (128, 128, 128)),
    "16-big-endian.tif": (Image.fromarray(DEEP.astype(">u2")), {}, (128, 128, 128)),
    "really-png.jpg": (ORANGE, {"format": "PNG"}, (200, 100, 50)),
    "bad-exif.jpg": (ORANGE, {"exif": b"Exif\0\0nonsense"}, (200, 100, 50)),
    "lossless.webp": (ORANGE, {"lossless": True}, (200, 100, 50)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_image_gives_its_colour(folder, name):
    image, options, colour = KINDS[name]
    folder.save(name, image, **options)
    assert difference(open_images(folder, size=(1, 1))[0]["image"][0, 0], np.array(colour)) <= 2
    grey = np.asarray(Image.new("RGB", (1, 1), colour).convert("L"))
    assert difference(open_images(folder, size=(1, 1), mode="L")[0]["image"][0], grey) <= 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_images_are_turned_upright(folder, noise, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    with Image.open(folder.save(f"a.{suffix}", noise(16, 24), exif=exif)) as stored:
        upright = ImageOps.exif_transpose(stored)
    assert difference(open_images(folder, size=(14, 15))[0]["image"], fitted(upright, 14, 15)) <= 1
    whole = open_images(folder, transform=lambda image: image)[0]["image"]
    np.testing.assert_array_equal(whole, upright)


def test_a_transform_that_heeds_exif_does_not_turn_an_image_again(folder, noise):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    folder.save("a.jpg", noise(16, 24), exif=exif)
    assert open_images(folder, transform=ImageOps.exif_transpose)["image"].shape == (1, 24, 16, 3)


@pytest.mark.parametrize(("orientation", "drafted"), [(1, (100, 50)), (6, (100, 200))])
def test_a_large_jpeg_is_drafted_but_never_below_the_size(folder, orientation, drafted):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = folder.save("a.jpg", Image.radial_gradient("L").resize((800, 400)), exif=exif)
    assert pixels.decode(path.read_bytes(), "RGB", True, (30, 100)).size == drafted
    with Image.open(path) as stored:
        expected = fitted(ImageOps.exif_transpose(stored).convert("RGB"), 30, 100)
    assert difference(open_images(folder, size=(30, 100))[0]["image"], expected) <= 3


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "is empty"), (1, "not in a format"), (900, "truncated")]
)
def test_an_undecodable_image_is_named_and_the_rest_stay_readable(folder, noise, kept, cause):
    folder.add("a.png")
    for name in "b.jpg", "c.jpg":
        path = folder.save(name, noise(64, 64))
        path.write_bytes(path.read_bytes()[:kept])
    table = open_images(folder, size=(4, 4))
    with pytest.raises(fastread.CorruptDataError, match=cause) as caught:
        table.take([0, 2, 1])
    assert caught.value.path == str(folder.path / "c.jpg")
    assert table.take([0, 0])["image"].shape == (2, 4, 4, 3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 224}, TypeError, r"\(height, width\), not 224"),
        ({"size": (2.5, 2)}, TypeError, "two integers"),
        ({"size": (0, 2)}, ValueError, "positive"),
        ({"size": (2, 2), "mode": "rgb"}, ValueError, "mode must be one of 'RGB'"),
        ({"mode": "L"}, ValueError, "needs size or transform"),
        ({"transform": "flip"}, TypeError, "callable"),
        ({"split": 1}, TypeError, "split must be"),
    ],
)
def test_bad_options(folder, options, error, message):
    with pytest.raises(error, match=message):
        open_images(folder.add("a.png"), **options)


def test_only_decoding_needs_pillow(folder, monkeypatch):
    folder.add("a.png")
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert folder.names_in(open_images(folder)) == ["a.png"]
    with pytest.raises(ImportError, match="pip install pillow"):
        open_images(folder, size=(2, 2))


def test_the_allocator_supplies_pixels_but_no_encoded_bytes(folder):
    asked = []

    def allocator(shape, dtype):
        asked.append(shape)
        return np.empty(shape, dtype)

    images = open_images(folder.add("1.png", "2.png"), size=(4, 4))
    list(fastread.Loader(images, 2, allocator=allocator))
    assert asked == [(2, 4, 4, 3)]
