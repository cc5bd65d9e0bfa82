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
    rgbx: NDArray[np.uint8], box: tuple[float, float, float, float], rgb: NDArray[np.uint8]
) -> None:
    """Fills `rgb` (h, w, 3) from the `box` (left, top, right, bottom) of `rgbx` (H, W, 4)."""
