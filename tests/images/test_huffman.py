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
