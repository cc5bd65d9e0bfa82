"""What is done to each image on its way into a batch."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Crop = Literal["center", "random"] | None

# Pillow's modes of one byte a channel, to which it can convert any picture.
CHANNELS_OF_MODE = {"RGB": 3, "RGBA": 4, "L": 1, "LA": 2, "CMYK": 4, "YCbCr": 3, "HSV": 3}


@dataclass(frozen=True, eq=False)
class ImageOptions:
    """The options of `decode_images`, checked. The core reads these fields too."""

    size: tuple[int, int]
    mode: str | None
    upright: bool
    crop: Crop = "center"
    flip: bool = False
    scale: tuple[float, float] = (1, 1)
    ratio: tuple[float, float] = (1, 1)
    #: For each channel, the float32 that each of the 256 values becomes.
    levels: NDArray[np.float32] | None = None
    channels_first: bool = False

    @property
    def is_random(self) -> bool:
        return self.flip or self.crop == "random"


def height_and_width(size: Sequence[int]) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise TypeError(f"size must be two integers, (height, width), not {size!r}") from None
    if min(height, width) < 1:
        raise ValueError(f"size must be positive, not {size!r}")
    return height, width


def bounds(name: str, given: Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be two numbers, (lowest, highest), not {given!r}") from None
    if not (0 <= low <= high < math.inf and (high if name == "scale" else low) > 0):
        raise ValueError(f"{name} must be positive, with the lower bound first, not {given!r}")
    return low, high


def normalised_levels(mean: Any, std: Any, mode: str | None) -> NDArray[np.float32] | None:
    if mean is None and std is None:
        return None
    if mean is None or std is None:
        raise ValueError("mean and std go together; 0 and 1 give values from 0 to 1")
    if mode is None:
        raise ValueError("mean and std are for values from 0 to 255, so they need a mode")
    channels = CHANNELS_OF_MODE[mode]
    centres, spreads = (np.asarray(each, np.float32).reshape(-1, 1) for each in (mean, std))
    for name, values in ("mean", centres), ("std", spreads):
        if len(values) not in (1, channels) or not np.isfinite(values).all():
            raise ValueError(
                f"{name} must be a finite number, or one for each of the {channels} channels of "
                f"mode={mode!r}, not {values.ravel().tolist()}"
            )
    if not spreads.all():
        raise ValueError(f"std must not be zero, but is {std!r}")
    levels = (np.arange(256, dtype=np.float32) / 255 - centres) / spreads
    return np.broadcast_to(levels, (channels, 256))


def check_mode(mode: str | None) -> None:
    if mode not in (modes := (*CHANNELS_OF_MODE, None)):
        raise ValueError(f"mode must be one of {', '.join(map(repr, modes))}, not {mode!r}")


def require_pillow() -> None:
    if not find_spec("PIL"):
        raise ImportError("decoding images needs Pillow: pip install pillow")
