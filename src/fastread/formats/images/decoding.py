"""A column of encoded images as an array of pixels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastread.formats.images.options import (
    Crop,
    ImageOptions,
    bounds,
    check_mode,
    height_and_width,
    normalised_levels,
    require_pillow,
)
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table


def decode_images(
    source: Any,
    size: Sequence[int],
    *,
    crop: Crop = "center",
    flip: bool = False,
    scale: Sequence[float] = (0.08, 1),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    channels_first: bool = False,
    mode: str | None = "RGB",
    upright: bool = True,
) -> Array:
    """A lazy view that decodes, crops, scales, flips and normalises each image as it is read.

    Under a `Loader`, chance follows from its seed, the epoch and the image's position. Elsewhere
    it is unseeded.

    Parameters
    ----------
    source
        Has one image file's bytes in each row: a `RaggedArray` of uint8, an array of ``bytes`` or
        of HDF5's variable-length uint8, or Hugging Face's table of ``bytes`` and ``path``.
    size : (height, width)
    crop : {"center", "random", None}
        The centre of the image scaled to cover `size`; a box as torchvision's
        ``RandomResizedCrop`` draws it; or the whole image, squeezed.
    flip : bool
        Mirrors each image left to right, with a chance of one half.
    scale, ratio : (lowest, highest)
        Bound a random box's share of the image's area, and its width over its height.
    mean, std : float or one for each channel, optional
        Make the result float32, ``(x / 255 - mean) / std``. Otherwise it is uint8.
    channels_first : bool
        A batch is (B, C, H, W) in place of (B, H, W, C).
    mode, upright
        As for `open_images`.
    """
    if crop not in ("center", "random", None):
        raise ValueError(f"crop must be 'center', 'random' or None, not {crop!r}")
    if flip not in (True, False):
        raise TypeError(f"flip must be True or False, not {flip!r}")
    check_mode(mode)
    require_pillow()
    options = ImageOptions(
        size=height_and_width(size),
        mode=mode,
        upright=upright,
        crop=crop,
        flip=flip,
        scale=bounds("scale", scale),
        ratio=bounds("ratio", ratio),
        levels=normalised_levels(mean, std, mode),
        channels_first=channels_first,
    )
    if isinstance(source, list | tuple):  # NumPy would pad the bytes to one width
        source = np.fromiter(source, object, len(source))
    return _decoded(Table({"source": source})["source"], options)


def _decoded(source: Source[Any], options: ImageOptions) -> Array:
    from fastread.formats.images.readers import Encoded, Resized

    column, remark = source, None
    if isinstance(source, Table) and "bytes" in source:
        column = source["bytes"]
        remark = partial(_stored_path, source["path"]) if "path" in source else None
    if not _may_hold_files(column):
        raise TypeError(
            f"{source._label}: decode_images needs a column of encoded images, "
            f"but this has {source._row_description()}"
        )
    reader = Resized(Encoded(column._reader, column._label, remark), options, strict=True)
    return Array(reader, source._label)._with_recipe(partial(_decoded, source, options))


def _may_hold_files(column: Source[Any]) -> bool:
    if isinstance(column, RaggedArray):
        return column.dtype.itemsize == 1 and column._value_shape in ((), (-1,))
    if isinstance(column, Array):
        is_bytes = column.dtype == np.uint8 and column.ndim == 2
        return is_bytes or (column.dtype.kind in "OSV" and column.ndim == 1)
    return False


def _stored_path(paths: Source[Any], row: int) -> str:
    path = paths[row]
    return f"path {path!r}" if isinstance(path, str | bytes) and path else ""
