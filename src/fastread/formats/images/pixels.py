"""One image, from its file's bytes to pixels."""

import contextlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from fastread import _image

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

# Pillow imports its decoders on first use, and a fork in mid-import would leave the child stuck.
Image.preinit()


def decode(data: bytes, mode: str, at_least: tuple[int, int] | None = None) -> Image.Image:
    """The upright image in `mode`. A JPEG may shrink, to no less than (height, width)."""
    image: Image.Image = Image.open(io.BytesIO(data))
    if at_least and image.format in ("JPEG", "MPO"):
        image.draft(mode, at_least if _orientation(image) in _SIDEWAYS else at_least[::-1])
    if isinstance(image, ImageFile.ImageFile):
        # All at once: Pillow takes the GIL back after each block.
        image.decodermaxblock = max(len(data), image.decodermaxblock)
    image.load()
    # Asked only now, since Pillow turns a TIFF by itself as it loads.
    turn = _TURN_OF_ORIENTATION.get(_orientation(image))
    if turn is not None:
        image = image.transpose(turn)
        for key in _HOLDERS_OF_ORIENTATION:  # or a transform might turn it again
            image.info.pop(key, None)
    return _converted(image, mode)


def fit(image: Image.Image, out: NDArray[np.uint8]) -> None:
    """Scales `image` to cover `out`, of shape (height, width, channels), and keeps the centre."""
    height, width, _ = out.shape
    kept_width = min(image.width, image.height * width / height)
    kept_height = min(image.height, image.width * height / width)
    left, top = (image.width - kept_width) / 2, (image.height - kept_height) / 2
    box = left, top, image.width - left, image.height - top
    if image.mode == "RGB":
        rgbx = np.frombuffer(_rgbx(image), np.uint8)
        _image.scale(rgbx.reshape(image.height, image.width, 4), box, out)
    else:
        out[...] = as_pixels(image.resize((width, height), Image.Resampling.BILINEAR, box))


def as_pixels(result: Any) -> NDArray[Any]:
    """A Pillow image as (H, W, C), an array or a tensor as it is, and several views stacked."""
    if isinstance(result, Image.Image):
        return np.atleast_3d(np.asarray(result))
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


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        high_bytes = np.asarray(image) >> 8
        image = Image.fromarray(high_bytes.clip(0, 255).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns of any other step from here
    return image if image.mode == mode else image.convert(mode)
