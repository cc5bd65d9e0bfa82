import numpy as np
from numpy.typing import NDArray

def scale(
    rgbx: NDArray[np.uint8], box: tuple[float, float, float, float], rgb: NDArray[np.uint8]
) -> None:
    """Fills `rgb` (h, w, 3) from the `box` (left, top, right, bottom) of `rgbx` (H, W, 4)."""
