import gc
import io
import math
import pickle
import struct
import time
import weakref

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageFile, ImageOps
from scipy.stats import ks_2samp
from tfrecord_writer import example, integers, strings, write

import fastread
from fastread import CorruptDataError, Loader, Table, _core, _image, decode_images
from fastread.formats.images import pixels
from fastread.readers.batch import Batch

needs_libjpeg = pytest.mark.skipif(not _core.DECODES_JPEG, reason="built without libjpeg-turbo")
BILINEAR = Image.Resampling.BILINEAR


def encoded(image, kind="JPEG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def opened(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data)))


def epoch(source, seed=0):
    return np.concatenate(list(Loader(source, 16, seed=seed, shuffle=False)))


def difference(ours, theirs):
    assert ours.shape == np.shape(theirs)
    return np.abs(ours.astype(float) - np.asarray(theirs)).max()


def ragged(files):
    offsets = np.cumsum([0, *map(len, files)])
    return fastread.RaggedArray(np.frombuffer(b"".join(files), np.uint8), offsets)


@pytest.fixture
def no_pillow(monkeypatch):
    monkeypatch.delattr(pixels, "decode")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    stored=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    size=st.tuples(st.integers(46, 70), st.integers(46, 70)),
    orientation=st.integers(1, 8),
    crop=st.sampled_from(["center", "random", None]),
    mode=st.sampled_from(["RGB", "L"]),
    saving=st.fixed_dictionaries(
        {"subsampling": st.integers(0, 2), "progressive": st.booleans()},
        optional={"restart_marker_blocks": st.just(3)},
    ),
    channels_first=st.booleans(),
)
def test_a_jpeg_gives_what_its_pixels_give_as_a_png(
    noise, stored, size, orientation, crop, mode, saving, channels_first
):
    image = noise(*stored).convert(mode)
    jpeg = encoded(image, orientation=orientation, **saving)
    options = {"crop": crop, "flip": True, "mode": mode, "channels_first": channels_first}
    ours, theirs = (
        epoch(decode_images([data] * 4, size, **options))
        for data in (jpeg, encoded(opened(jpeg), "PNG"))
    )
    assert difference(ours, theirs) <= 1


@needs_libjpeg
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"orientation": 6}])
@pytest.mark.parametrize("stored_mode", ["RGB", "L"])
def test_the_core_matches_pillows_bilinear_filter(noise, no_pillow, options, stored_mode):
    data = encoded(noise(70, 95).convert(stored_mode), **options)
    image = opened(data).convert("RGB")
    centre, whole = (decode_images([data], (50, 56), crop=crop)[0] for crop in ("center", None))
    assert difference(centre, ImageOps.fit(image, (56, 50), BILINEAR)) <= 1
    assert difference(whole, image.resize((56, 50), BILINEAR)) <= 1


@needs_libjpeg
@pytest.mark.parametrize("side", [100, 50, 20, 7])
@pytest.mark.parametrize("crop", ["center", "random", None])
def test_a_reduced_decode_stays_close(noise, side, crop):
    jpeg = encoded(noise(3, 4).resize((403, 301), Image.Resampling.BICUBIC), quality=95)
    ours, theirs = (
        epoch(decode_images([data] * 8, (side, side), crop=crop))
        for data in (jpeg, encoded(opened(jpeg), "PNG"))
    )
    assert np.abs(ours.astype(int) - theirs).mean() < 2


def test_a_random_crop_is_cut_out_and_then_resized(noise):
    image = noise(60, 80)
    images = decode_images([encoded(image, "PNG")] * 8, (32, 32), crop="random", flip=True)
    batch = Batch(rng=lambda: np.random.default_rng(0))
    result = images._request(batch, np.arange(8))
    batch.run()
    for ours, seed in zip(result(), np.random.default_rng(0).integers(2**63, size=8), strict=True):
        box = _image.random_box(60, 80, (0.08, 1), (3 / 4, 4 / 3), seed)
        theirs = image.crop(box).resize((32, 32), BILINEAR)
        assert difference(ours, ImageOps.mirror(theirs) if seed % 2 else theirs) <= 1


def documented_box(generator, height, width, scale, ratio):
    """RandomResizedCrop: the first of ten draws that fits, or else the centre."""
    areas = height * width * generator.uniform(*scale, 10)
    ratios = np.exp(generator.uniform(*np.log(ratio), 10))
    for w, h in np.rint(np.sqrt([areas * ratios, areas / ratios])).T:
        if 0 < w <= width and 0 < h <= height:
            return generator.integers(width - w + 1), generator.integers(height - h + 1), w, h
    w, h = min(width, round(height * ratio[1])), min(height, round(width / ratio[0]))
    return (width - w) // 2, (height - h) // 2, w, h


@pytest.mark.parametrize(
    ("height", "width", "scale", "ratio"),
    [
        (375, 500, (0.08, 1), (3 / 4, 4 / 3)),
        (40, 400, (0.08, 1), (3 / 4, 4 / 3)),
        (9, 6, (0.5, 0.9), (0.2, 2)),
    ],
)
def test_boxes_follow_torchvisions_distribution(height, width, scale, ratio):
    generator = np.random.default_rng(0)
    seeds = generator.integers(2**63, size=4000)
    ours = np.array([_image.random_box(height, width, scale, ratio, seed) for seed in seeds], float)
    ours[:, 2:] -= ours[:, :2]
    theirs = np.array([documented_box(generator, height, width, scale, ratio) for _ in seeds])
    for left, right in zip(*((*b.T, b[:, 2] / b[:, 3]) for b in (ours, theirs)), strict=True):
        assert ks_2samp(left, right, method="asymp").pvalue > 0.001


def test_about_half_are_flipped(noise):
    data = encoded(noise(8, 8))
    plain = decode_images([data], (8, 8))[0]
    rows = epoch(decode_images([data] * 400, (8, 8), flip=True))
    flipped = (rows == plain[:, ::-1]).all(axis=(1, 2, 3))
    assert (rows[~flipped] == plain).all()
    assert 160 < flipped.sum() < 240


def test_chance_follows_from_seed_epoch_and_position(folder, noise):
    for number in range(12):
        folder.save(f"{number}.{'png' if number % 3 else 'jpg'}", noise(40, 50))

    def loader(threads, seed=0):
        files = fastread.open_images(folder, engine=fastread.Engine(threads=threads))["image"]
        return Loader(decode_images(files, (16, 16), crop="random", flip=True), 4, seed=seed)

    one = loader(1)
    first, second = list(one), list(one)
    assert_array_equal(first, list(loader(5)))
    assert not np.array_equal(first, second)
    assert not np.array_equal(first, list(loader(1, seed=1)))
    stopped, resumed = loader(2), loader(3)
    batches = iter(stopped)
    next(batches)
    resumed.load_state_dict(stopped.state_dict())
    assert_array_equal(list(resumed), first[1:])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("channels_first", [False, True])
def test_normalised_floats(noise, kind, channels_first):
    files = [encoded(noise(20, 30), kind, orientation) for orientation in (1, 6)]
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    images = decode_images(files, (10, 12), mean=mean, std=std, channels_first=channels_first)
    expected = (decode_images(files, (10, 12))[:].astype("f4") / 255 - mean) / std
    expected = expected.transpose(0, 3, 1, 2) if channels_first else expected
    assert images.shape == expected.shape
    assert_array_equal(pickle.loads(pickle.dumps(images))[:], expected, strict=True)


def test_what_the_core_leaves_to_pillow(noise):
    image = noise(24, 32)
    xmp = b'<x tiff:Orientation="6"/>'
    files = [encoded(image.convert("CMYK")), encoded(image, "PNG"), encoded(image, xmp=xmp)]
    images = decode_images([encoded(image), *files], (20, 20))
    for ours, data in zip(images[1:], files, strict=True):
        assert difference(ours, ImageOps.fit(opened(data).convert("RGB"), (20, 20), BILINEAR)) <= 1
    assert images.stats().chunks_decoded == 3


def test_masks_keep_their_labels():
    mask = np.arange(400, dtype="u2").reshape(20, 20) * 50
    masks = decode_images([encoded(Image.fromarray(mask), "PNG")], (9, 9), crop="random", mode=None)
    assert masks.dtype == np.uint16
    assert np.isin(masks[0], mask).all()


def test_every_way_to_hold_the_bytes(tmp_path, noise):
    files = [encoded(noise(12, 14)), encoded(noise(9, 9), "PNG"), encoded(noise(30, 20))]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        varying = file.create_dataset("varying", (3,), h5py.vlen_dtype("u1"))
        for row, data in enumerate(files):
            varying[row] = np.frombuffer(data, "u1")
        file["strings"] = np.array(files)
        file["padded"] = ragged(files)[:].padded()
    expected = decode_images(files, (8, 8))[[2, 1, 1, 0]]
    for source in [
        ragged(files),
        fastread.concat([ragged(files[:1]), ragged(files[::-1]).subset([1, 0])]),
        Table({"bytes": ragged(files), "path": np.array(["a", "b", "c"], object)}),
        [{"bytes": data, "path": None} for data in files],
        *(fastread.open(tmp_path / "a.h5", name) for name in ("strings", "padded")),
    ]:
        images = pickle.loads(pickle.dumps(decode_images(source, (8, 8))))
        assert_array_equal(images[[2, 1, 1, 0]], expected)
    varying = fastread.open(tmp_path / "a.h5", "varying")
    assert_array_equal(decode_images(varying, (8, 8))[[2, 1, 1, 0]], expected)


def test_a_tfrecord_feature_and_the_shard_of_a_bad_row(tmp_path, noise):
    data = encoded(noise(20, 20))
    for number, content in enumerate([data, data[:-100]]):
        record = example(image=strings([content]), label=integers([number]))
        write(tmp_path / f"{number}.tfrecord", [record])
    records = fastread.open_tfrecord(str(tmp_path / "*.tfrecord"), ["image", "label"])
    table = Table({"x": decode_images(records["image"], (8, 8)), "y": records["label"]})
    assert_array_equal(table[0]["x"], decode_images([data], (8, 8))[0])
    with pytest.raises(CorruptDataError, match=r"1\.tfrecord: .*row 1: .*truncated"):
        table[:]


def test_an_error_names_the_row_its_file_and_its_path(tmp_path, noise):
    good = encoded(noise(20, 20))
    for name, files in ("0", [good, good]), ("1", [good, b"<html>"]):
        np.save(tmp_path / name, np.array(files, f"S{len(good)}"))
    column = fastread.open(str(tmp_path / "*.npy")).subset([0, 3])
    table = Table({"bytes": column, "path": np.array(["a.jpg", "b.jpg"], object)})
    with pytest.raises(CorruptDataError, match=r"row 1 \(path 'b\.jpg'\): not in a") as caught:
        decode_images(table, (4, 4))[:]
    assert caught.value.path == str(tmp_path / "1.npy")


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize("crop", ["center", "random"])
def test_a_file_cut_anywhere_is_an_error_whatever_is_cropped(noise, options, crop):
    data = encoded(noise(64, 24), **options)
    between_scans = data.rindex(b"\xff\xc4")
    for kept in [*range(0, len(data) - 8, 37), between_scans]:
        with pytest.raises(CorruptDataError, match="row 0"):
            decode_images([data[:kept]], (8, 8), crop=crop, scale=(0.05, 0.05))[0]


@needs_libjpeg
@pytest.mark.parametrize(("stored", "mode"), [("RGB", "RGB"), ("CMYK", "RGB"), ("RGB", "HSV")])
def test_missing_data_never_becomes_grey(noise, monkeypatch, stored, mode):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(noise(96, 24).convert(stored))
    for end in b"", b"\xff\xd9", bytes(5000):
        with pytest.raises(CorruptDataError, match=r"truncated|premature end"):
            decode_images([data[:-200] + end], (8, 8), mode=mode)[0]


@needs_libjpeg
def test_harmless_oddities_are_read(noise):
    data = encoded(noise(32, 32))
    odd = [data + b"trailer", data[:-2], data[:-2] + bytes(20) + data[-2:]]
    assert (decode_images(odd, (32, 32))[:] == np.asarray(opened(data))).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 65_000])
def test_more_pixels_than_pillows_limit_are_refused(noise, side):
    data = encoded(noise(8, 8), progressive=True)
    at = data.index(b"\xff\xc2") + 5
    with pytest.raises(CorruptDataError, match=r"row 0: .*pixels.* limit"):
        decode_images([data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]], (8, 8))[0]


@needs_libjpeg
def test_endless_scans_are_refused(noise):
    data = encoded(noise(8, 8), progressive=True)
    first = data.index(b"\xff\xda")
    scan = data[first : data.index(b"\xff\xc4", first)]
    with pytest.raises(CorruptDataError, match="over 500 scans"):
        decode_images([data[:first] + scan * 600 + data[first:]], (8, 8))[0]


def test_a_dropped_batch_stops_its_decoding(noise):
    images = decode_images([encoded(noise(300, 300))], (1, 1), crop="random", scale=(1, 1))
    pending = images.submit(np.zeros(3000, int))
    while not images.stats().chunks_decoded:
        time.sleep(0.001)
    del pending
    count = 0
    while count != (count := images.stats().chunks_decoded):
        time.sleep(0.2)
    assert count < 3000


def test_the_allocator_supplies_only_pixels_and_no_cycle_keeps_them(noise):
    made = []

    def allocator(shape, dtype):
        made.append((shape, weakref.ref(array := np.empty(shape, dtype))))
        return array

    images = decode_images(ragged([encoded(noise(8, 8))] * 2), (4, 4))
    gc.disable()
    try:
        batch = Batch(allocator)
        images._request(batch, np.arange(2))
        batch.run()
        assert [(shape, array()) for shape, array in made] == [((2, 4, 4, 3), None)]
    finally:
        gc.enable()


def test_a_build_without_libjpeg_says_what_to_install(monkeypatch):
    assert decode_images([], (4, 4)).native == _core.DECODES_JPEG
    monkeypatch.setattr(_core, "DECODES_JPEG", False)
    images = decode_images([], (4, 4))
    assert "libjpeg62-turbo-dev" in images.fallback_reason
    assert "through Pillow" in repr(images)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"crop": "centre"}, ValueError, "crop must be"),
        ({"flip": 0.3}, TypeError, "flip must be"),
        ({"scale": 0.5}, TypeError, "scale must be two numbers"),
        ({"scale": (1, 0.5)}, ValueError, "lower bound first"),
        ({"ratio": (0, math.nan)}, ValueError, "ratio must be positive"),
        ({"mean": 0.5}, ValueError, "go together"),
        ({"mean": (0, 0), "std": 1}, ValueError, "each of the 3 channels"),
        ({"mean": 0, "std": 0}, ValueError, "std must not be zero"),
        ({"mean": 0, "std": 1, "mode": None}, ValueError, "need a mode"),
        ({"source": np.zeros((2, 8, 8, 3), "u1")}, TypeError, "needs a column of encoded images"),
        ({"source": Table({"image": np.zeros(2)})}, TypeError, "has columns 'image'"),
        ({"source": ["cat.jpg"]}, TypeError, r"row 0 must hold one image's bytes, not 'cat\.jpg'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        decode_images(**{"source": [b""], "size": (4, 4)} | options)[:]
