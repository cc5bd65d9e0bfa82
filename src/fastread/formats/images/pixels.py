"""One image, from its file's bytes to pixels."""

import contextlib
import io
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from fastread import _image
from fastread.formats.images.options import ImageOptions

_TURN_OF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = 5, 6, 7, 8
_HOLDERS_OF_ORIENTATION = "exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif"
_SIXTEEN_BITS = re.compile(r"(RGB[AXa]?|LA|CMYK);16[BLN]")  # in the raw mode of a file's tiles
_NEARLY_BLACK = 16  # of 255: all that the high byte keeps of 12-bit values is below it

# Pillow imports its decoders on first use, and a fork in mid-import would leave the child stuck.
Image.preinit()


class TooDeep(Exception):
    """The pixels can't be had as they are stored."""


def decode(
    data: bytes,
    mode: str | None,
    upright: bool,
    at_least: tuple[int, int] | None = None,
    strict: bool = False,
) -> Image.Image:
    """The image, not yet converted. For a `mode`, a JPEG may shrink to `at_least` (H, W).

    With `strict`, an image of more pixels than Pillow's limit is refused, where Pillow would warn.
    """
    image: Image.Image = Image.open(io.BytesIO(data))
    if strict and image.width * image.height > (Image.MAX_IMAGE_PIXELS or math.inf):
        raise Image.DecompressionBombError(
            f"its {image.width} x {image.height} pixels exceed the limit of "
            f"{Image.MAX_IMAGE_PIXELS:,}, which is PIL.Image.MAX_IMAGE_PIXELS"
        )
    if mode and at_least and image.format in ("JPEG", "MPO"):
        sideways = upright and _orientation(image) in _SIDEWAYS
        image.draft(mode, at_least if sideways else at_least[::-1])
    if isinstance(image, ImageFile.ImageFile):
        if mode is None and len(image.getbands()) > 1 and _SIXTEEN_BITS.search(str(image.tile)):
            raise TooDeep("Pillow reads only 8 of its 16 bits a channel; give a mode")
        # All at once: Pillow takes the GIL back after each block.
        image.decodermaxblock = max(len(data), image.decodermaxblock)
    # Pillow turns a TIFF by itself as it loads, and then drops the tag.
    applied = _orientation(image) if image.format == "TIFF" else 1
    image.load()
    if not upright:
        turn = _TURN_OF_ORIENTATION.get({6: 8, 8: 6}.get(applied, applied))
        return image if turn is None else image.transpose(turn)
    turn = _TURN_OF_ORIENTATION.get(_orientation(image))
    if turn is not None:
        image = image.transpose(turn)
        for key in _HOLDERS_OF_ORIENTATION:  # or a transform might turn it again
            image.info.pop(key, None)
    return image


def converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        high_bytes = np.asarray(image) >> 8
        image = Image.fromarray(high_bytes.clip(0, 255).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns of any other step from here
    return image if image.mode == mode else image.convert(mode)


def loses_values(image: Image.Image) -> bool:
    """Whether eight bits leave next to nothing of a wider image, as of a mask of small labels."""
    if image.mode[0] not in "IF":
        return False
    wide, narrow = np.asarray(image), np.asarray(converted(image, "L"))
    flattened = narrow.min() == narrow.max() and wide.min() < wide.max()
    return bool(flattened or (narrow.max() < _NEARLY_BLACK and (narrow != wide).any()))


def is_tiff_stack(image: Image.Image, data: bytes) -> bool:
    """Whether a page of the same size follows. A smaller one is a preview."""
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        with contextlib.suppress(Exception), Image.open(io.BytesIO(data)) as pages:
            size = pages.size
            pages.seek(1)
            return pages.size == size
    return False


def as_row(image: Image.Image, options: ImageOptions, seed: int) -> NDArray[Any]:
    """What the core makes of a JPEG with the same seed."""
    if options.crop == "random":
        image = image.crop(
            _image.random_box(image.height, image.width, options.scale, options.ratio, seed)
        )
    height, width = options.size
    box = _centre(image, height, width) if options.crop == "center" else (0, 0, *image.size)
    if options.mode == "RGB":
        row = np.empty((height, width, 3), np.uint8)
        rgbx = np.frombuffer(_rgbx(image), np.uint8)
        _image.scale(rgbx.reshape(image.height, image.width, 4), box, row)
    else:  # stored values may be labels, which can't be blended
        resampling = Image.Resampling.BILINEAR if options.mode else Image.Resampling.NEAREST
        row = as_pixels(image.resize((width, height), resampling, box))
    if options.flip and seed % 2:
        row = row[:, ::-1]
    if options.levels is not None:
        return _normalised(row, options.levels, axis=0 if options.channels_first else 2)
    return row.transpose(2, 0, 1) if options.channels_first else row


def _normalised(row: NDArray[Any], levels: NDArray[np.float32], axis: int) -> NDArray[Any]:
    return np.stack([each.take(row[..., channel]) for channel, each in enumerate(levels)], axis)


def _centre(image: Image.Image, height: int, width: int) -> tuple[float, float, float, float]:
    kept_width = min(image.width, image.height * width / height)
    kept_height = min(image.height, image.width * height / width)
    left, top = (image.width - kept_width) / 2, (image.height - kept_height) / 2
    return left, top, image.width - left, image.height - top


def as_pixels(result: Any) -> NDArray[Any]:
    """A Pillow image as (H, W, C), an array or a tensor as it is, and several views stacked."""
    if isinstance(result, Image.Image):
        pixels = np.atleast_3d(np.asarray(result))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if isinstance(result, list | tuple):
        return np.stack([as_pixels(view) for view in result])
    pixels = np.asarray(result)
    if pixels.dtype.kind not in "biufc":
        raise TypeError(
            "transform must return a Pillow image, an array or a tensor, "
            f"not {type(result).__name__}"
        )
    return pixels


def _rgbx(image: Image.Image) -> Any:
    """An RGB image's bytes, four a pixel. Copying them costs as much as scaling them."""
    # Pillow lends its memory from 11.2 on, if that is one block, but doesn't mention padded rows.
    padded = Image.core.get_alignment() > 1  # type: ignore[attr-defined]
    if hasattr(image, "__arrow_c_array__") and not padded:
        with contextlib.suppress(ValueError):
            return _image.ArrowBytes(image.__arrow_c_array__()[1], image.width * image.height)
    return image.tobytes("raw", "RGBX")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # of many kinds; a viewer shows a picture with broken EXIF as it is stored
        return 1
