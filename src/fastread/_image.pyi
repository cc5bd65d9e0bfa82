from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class ArrowBytes:
    """The memory of an image of four bytes a pixel, which Pillow has exported as an Arrow array.

    Raises ValueError if the array is not laid out so.
    """

    def __init__(self, capsule: object, pixels: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def scale(
    rgbx: NDArray[np.uint8],
    box: tuple[float, float, float, float],
    rgb: NDArray[np.uint8],
    portably: bool = False,
) -> None:
    """Fills `rgb` (h, w, 3) from the `box` (left, top, right, bottom) of `rgbx` (H, W, 4).

    `portably` runs the code for CPUs without AVX2.
    """

def random_box(
    height: int, width: int, area: tuple[float, float], ratio: tuple[float, float], seed: int
) -> tuple[int, int, int, int]:
    """The (left, top, right, bottom) that the core crops from an image with this seed."""
