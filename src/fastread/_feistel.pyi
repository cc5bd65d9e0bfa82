import numpy as np
from numpy.typing import NDArray

KEY_WORDS: int

def permute_in_place(values: NDArray[np.int64], length: int, keys: list[int]) -> None:
    """Permutes `range(length)`, in which all `values` lie. `keys` are `KEY_WORDS` of 32 bits."""
