import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastread import CorruptDataError, Loader, _core, decode_images

pytestmark = pytest.mark.skipif(not _core.DECODES_JPEG, reason="built without libjpeg-turbo")
# These leave the same coefficients to libjpeg's own decoder.
RESTARTS = {"restart_marker_rows": 1}


def jpeg(image, **options):
    image.save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def crops(data, side, **options):
    images = decode_images([data] * 8, (side, side), crop="random", **options)
    return np.concatenate(list(Loader(images, 8, seed=side)))


@settings(max_examples=200)
@given(
    stored=st.tuples(st.integers(20, 130), st.integers(20, 130)),
    mode=st.sampled_from(["RGB", "L"]),
    grain=st.sampled_from([1, 9]),
    side=st.sampled_from([3, 7, 15, 40]),
    saving=st.fixed_dictionaries(
        {
            "subsampling": st.integers(0, 2),
            "quality": st.sampled_from([5, 60, 90, 100]),
            "optimize": st.booleans(),
        }
    ),
)
def test_crops_are_exactly_those_of_libjpegs_own_decoder(noise, stored, mode, grain, side, saving):
    image = noise(*(length // grain for length in stored)).resize(stored).convert(mode)
    ours, theirs = (crops(jpeg(image, **saving, **more), side) for more in ({}, RESTARTS))
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("saving", "ending", "cause"),
    [
        ({}, b"", "premature end"),
        (RESTARTS, b"", "premature end"),
        ({}, b"\xff\0" * 99, "bad Huff"),
    ],
)
def test_damage_below_a_random_crop_is_found(noise, saving, ending, cause):
    damaged = jpeg(noise(800, 24), **saving)[:-60] + ending + b"\xff\xd9"
    with pytest.raises(CorruptDataError, match=cause):
        crops(damaged, 8, scale=(0.01, 0.01))


def test_a_lossless_jpeg_is_left_to_pillow():
    """libjpeg-turbo 3 opens one, though it has no blocks and no table for their codes."""
    segments = {
        0xC3: [8, 0, 8, 0, 8, 1, 1, 0x11, 0],  # 8 by 8, grey
        0xC4: [0, 1, *[0] * 15, 0],  # one code of one bit, for no difference
        0xDA: [1, 1, 0, 1, 0, 0],  # each pixel is predicted from its left neighbour
    }
    header = b"".join(bytes([0xFF, key, 0, len(data) + 2, *data]) for key, data in segments.items())
    lossless = b"\xff\xd8" + header + bytes(8) + b"\xff\xd9"
    if pytest.importorskip("PIL.features").version("libjpeg_turbo") < "3":
        pytest.skip("this Pillow decodes no lossless JPEG")
    assert_array_equal(crops(lossless, 4, mode="L"), 128)
